"""One person: their fits smoothed, corrected by the motion decoder, and held by their contacts."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from unicon3r_cli.body.fit import Fit, Fitter
from unicon3r_cli.body.model import Body
from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.evidence import Estimate, Evidence
from unicon3r_cli.geometry import Array, to_axis_angle, to_matrix, unit
from unicon3r_cli.world.cues import Pointmap, describe
from unicon3r_cli.world.floors import drop, nearest_level
from unicon3r_cli.world.hold import GRIP, Hold
from unicon3r_cli.world.samples import MAX_GAP_SECONDS, Sampler
from unicon3r_cli.world.sight import kept_in_sight
from unicon3r_cli.world.smoothing import Fits, Smoothed
from unicon3r_cli.world.states import PersonState
from unicon3r_cli.world.surface import Surface

if TYPE_CHECKING:
    from unicon3r_cli.models.motion.model import MotionModel

FAR = 14.0
"""Metres beyond which a body's own distance is so unsure that the floor under its feet alone decides it.
Contact is less sure there too."""
FLIGHT_SECONDS = 0.1
TICK_SECONDS = 1 / 16
"""The least time between two runs of the decoder. Its corrections change slowly, and frames between share them."""


@dataclass(frozen=True)
class _Tick:
    time: float
    changes: Array
    """(23, 3): the pelvis's shift over `size` and its turn, both in `odom`, then changes to the other joints."""
    logits: Array


class Track:
    def __init__(self, person: int, body: Body, fitter: Fitter, motion: "MotionModel | None") -> None:
        """Without `motion`, the fits are only smoothed."""
        self.person, self.body, self.motion, self.sampler = person, body, motion, Sampler(body, fitter)
        self.shape = np.zeros(body.vertex_directions.shape[-1])
        self.hold = Hold(body, self.shape)
        self.ticks: list[_Tick] = []
        self.carried: Any = None
        self.last: tuple[Evidence, PersonState] | None = None

    def place(
        self, evidence: Evidence, size: float, doubt: float, surface: Surface
    ) -> tuple[PersonState, Array] | None:
        """The person in a frame, and their vertices. None if they were away for longer than a blink."""
        # Distances go with the focal length, so samples from either side of a change in it do not mix.
        samples = [s for s in self.sampler.samples if abs(s.focal / evidence.K[0, 0] - 1) < 0.03]
        guess = Smoothed(Fits.of(samples), np.array(evidence.time), size) if samples else None
        if guess is None or guess.gap > MAX_GAP_SECONDS:
            self.ticks, self.last = [], None
            return None
        if self.last and abs(size / self.last[1].size - 1) > 0.1:  # what was corrected and held no longer applies
            self.ticks, self.last = [], None
        (support,), (grounded,) = surface.support(guess.points(guess.fits.to_sole[:, None]), size)
        scene = surface.pointmap
        if not grounded and math.isfinite(support):  # a stage or a step is this person's floor
            scene = replace(scene, levels=np.append(scene.levels, support))
        # A model that gives whole bodies knows their joints better than the decoder does.
        estimate = self.sampler.estimate
        own = next((s for s in evidence.people if s.person == self.person and isinstance(s, Estimate)), None)
        rotations, up, pelvis, contact = guess.rotations(), surface.up, guess.pelvis, np.zeros(len(self.body.template))
        if own:
            rotations = np.r_[evidence.T_odom_cam[None, :3, :3] @ own.rotations[0], own.rotations[1:BODY_JOINTS]]
        seconds, on_ground = self._resume(evidence, size, surface)
        if self.motion is None:
            pelvis, vertices = pelvis / size, self.hold.posed(rotations, pelvis / size)
        else:
            changes, contact = self._decoded(self.motion, guess.fits, evidence.time, size, doubt, scene)
            if estimate is None:
                rotations[0] = to_matrix(changes[1]) @ rotations[0]
                rotations[1:] = to_matrix(to_axis_angle(rotations[1:]) + changes[2:])
            # Other supports than the floor are less sure than a fitted body is, and surer than an estimate.
            floor = support / size if grounded or estimate else math.nan
            rotations, pelvis, vertices = self._held(
                guess, rotations, pelvis / size + changes[0], contact, seconds, up, floor
            )
        own = own or estimate
        fingers = own.rotations[BODY_JOINTS:] if own else np.tile(np.eye(3), (55 - BODY_JOINTS, 1, 1))
        vertices, nearest = size * vertices, samples[int(abs(guess.lags).argmin())]
        sole = vertices[lowest := (vertices @ up).argmin()].copy()  # a view would keep every frame's mesh alive
        clearance = float(sole @ up - nearest_level(surface.levels, sole @ up)) / size
        # In flight, somebody still belongs to what they left.
        landed = contact[lowest] * (1 - math.exp(-seconds / 0.1)) if self.last else 1.0
        state = PersonState(
            person=self.person,
            pose=to_axis_angle(np.r_[rotations, fingers]).astype(np.float32),
            shape=own.shape if own else np.zeros(20),
            pelvis=size * pelvis,
            size=size,
            pivot=sole if own else evidence.T_odom_cam[:3, 3],
            confidence=nearest.confidence * (guess.gap == 0),
            contact=np.rint(255 * contact).astype(np.uint8),
            sole=sole,
            rests=contact[lowest] > 0.5 and nearest.confidence[self.body.vertex_joint[lowest]] > 0.3,
            clearance=clearance,
            on_ground=on_ground + landed * (grounded * (abs(clearance) < 0.15) - on_ground),
        )
        self.last = evidence, state
        return state, vertices

    def _held(
        self, guess: Smoothed, rotations: Array, pelvis: Array, contact: Array, seconds: float, up: Array, floor: float
    ) -> tuple[Array, Array, Array]:
        # Hidden legs are imagined standing, and held firmly they would keep a walker back.
        seen, to_sole = guess.mean(guess.fits.confidence).clip(0, 1), guess.mean(guess.fits.to_sole)
        self.hold.grip = GRIP * (0.05 + 0.95 * seen[self.body.vertex_joint] ** 2)
        if contact.max() < 0.3:  # a foot held a moment too long would take the top off a jump
            self.hold.change *= math.exp(-seconds / FLIGHT_SECONDS)
        if (far := 1 - math.exp(-((np.linalg.norm(to_sole) / FAR) ** 4))) > 0.05:
            self.hold.grip *= 1 - 0.8 * far
            down = far * drop(np.ones(()), to_sole, up, np.ones(()))
            pelvis = self.hold.settled(rotations, pelvis, contact, seconds, up, floor, down)
        return self.hold(rotations, pelvis, contact, seconds, up, floor, guess.ray)

    def _decoded(
        self, motion: "MotionModel", fits: Fits, time: float, size: float, doubt: float, scene: Pointmap
    ) -> tuple[Array, Array]:
        """A tick's changes and the chances of contact, from the ticks on either side of this time."""
        if not self.ticks or self.ticks[-1].time < time:
            due = fits.time[fits.time >= (max(time, self.ticks[-1].time + TICK_SECONDS) if self.ticks else math.inf)]
            at = float(due[0]) if len(due) and due[0] - time < 1.5 * TICK_SECONDS else time
            seconds = max(at - self.ticks[-1].time, TICK_SECONDS) if self.ticks else 0.0
            cues, now, (axes,) = describe(fits, np.array([at]), np.array([seconds]), size, doubt, scene)
            turns, shift, logits, self.carried = motion(cues, self.carried)
            shift = axes @ _within_doubt(shift, cues.ways[0, 0], min(doubt, 0.085))
            changes, (rotations,) = np.r_[[shift, axes @ turns[0]], turns[1:]], now.rotations()
            if self.sampler.estimate is None:
                guess = Fit(rotations[0], (now.pelvis - now.camera)[0] / size, to_axis_angle(rotations[1:]))
                touching = np.bincount(self.body.vertex_joint, logits > 0, BODY_JOINTS).clip(max=5) / 5
                seen = now.mean(fits.confidence)[0].clip(0, 1)
                changes = kept_in_sight(self.sampler.fitter, guess, changes, seen, touching, scene.up)
            self.ticks = [*self.ticks[-1:], _Tick(at, changes, logits)]
        a, b = self.ticks[0], self.ticks[-1]
        share = (time - a.time) / (b.time - a.time) if a is not b else 0.0
        return a.changes + share * (b.changes - a.changes), expit(a.logits + share * (b.logits - a.logits))

    def _resume(self, evidence: Evidence, size: float, surface: Surface) -> tuple[float, float]:
        """Bring the last body under the current size and floor, as the result will. Gives its age and `on_ground`."""
        if self.last is None or self.hold.vertices is None:
            self.hold = Hold(self.body, self.shape, rigid=self.sampler.estimate is not None)
            return 0.2, 0.0
        (then, state), up = self.last, surface.up
        sole = state.pivot + (state.sole - state.pivot) * size / state.size
        gap = sole @ up - nearest_level(surface.levels, sole @ up) - size * state.clearance
        lowered = drop(gap * state.on_ground, sole - then.T_odom_cam[:3, 3], up, np.array(size))
        self.hold.vertices = self.hold.vertices + (state.pivot + lowered) / size - state.pivot / state.size
        return evidence.time - then.time, state.on_ground


def _within_doubt(shift: Array, way: Array, doubt: float) -> Array:
    """A body must still cover the person in the picture, even if that leaves it off a floor that is wrong."""
    ray, distance = unit(way), way @ way
    across = shift - (further := shift @ ray) * ray
    most_further, most_across = (0.04 + 3 * doubt) * distance, 0.04 + 2 * doubt
    further /= (1 + (further / most_further) ** 4) ** 0.25
    return further * ray + across / (1 + (across @ across / most_across**2) ** 2) ** 0.25
