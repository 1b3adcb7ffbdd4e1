"""One person: their fits smoothed, corrected by the motion decoder, and held by their contacts."""

import math
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from unicon3r_cli.body.model import Body
from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core.evidence import Estimate, Evidence
from unicon3r_cli.core.geometry import Array, to_axis_angle, to_matrix
from unicon3r_cli.core.levels import drop, nearest_level
from unicon3r_cli.people.motion.corrections import Corrections, DecoderInput
from unicon3r_cli.people.motion.cues import Pointmap
from unicon3r_cli.people.motion.fit import Fitter
from unicon3r_cli.people.motion.hands import Hands
from unicon3r_cli.people.motion.hold import GRIP, Hold
from unicon3r_cli.people.motion.inputs import DecoderOutput
from unicon3r_cli.people.motion.samples import MAX_GAP_SECONDS, Sample, Sampler
from unicon3r_cli.people.motion.shapes import Shape
from unicon3r_cli.people.motion.smoothing import Fits, Smoothed
from unicon3r_cli.people.motion.state import PersonState

FAR = 14.0
"""Metres beyond which a body's own distance is so unsure that the floor under its feet alone decides it.
Contact is less sure there too."""
FLIGHT_SECONDS = 0.1
BASE_HEIGHT = 0.05


class Surface(Protocol):
    """What the world knows of the scene around people, in `odom`."""

    up: Array
    levels: Array
    pointmap: Pointmap

    def support(self, soles: Array, size: float) -> tuple[Array, Array]: ...


class Guess(NamedTuple):
    """A person in one frame, before the decoder has had its say."""

    body: Smoothed
    nearest: Sample
    support: float
    grounded: bool
    """The height of what they stand over, and whether that is a storey's floor."""
    decoder_input: DecoderInput | None


class Track:
    def __init__(self, person: int, body: Body, fitter: Fitter, shape: Shape, decoded: bool) -> None:
        """Unless `decoded`, the fits are only smoothed."""
        self.person = person
        self.body = body
        self.decoded = decoded
        self.sampler = Sampler(body, fitter, shape)
        self.hold = Hold(body, shape.coefficients)
        self.corrections = Corrections(body.vertex_joint)
        self.hands = Hands(body)
        self.last: tuple[Evidence, PersonState] | None = None

    def guess(self, evidence: Evidence, size: float, size_sigma: float, surface: Surface) -> Guess | None:
        """None if the person was away for longer than a blink."""
        # Distances go with the focal length, so samples from either side of a new estimate do not mix.
        samples = [s for s in self.sampler.samples if abs(s.first_focal / evidence.first_focal - 1) < 0.03]
        body = Smoothed(Fits.of(samples), np.array(evidence.time), size) if samples else None
        if body is None or body.gap > MAX_GAP_SECONDS:
            self.corrections.ticks = []
            self.last = None
            return None
        if self.last and abs(size / self.last[1].size - 1) > 0.1:  # what was corrected and held no longer applies
            self.corrections.ticks = []
            self.last = None
        (support,), (grounded,) = surface.support(body.points(body.fits.to_sole[:, None]), size)
        scene = surface.pointmap
        if not grounded and math.isfinite(support):  # a stage or a step is this person's floor
            scene = replace(scene, levels=np.append(scene.levels, support))
        decoder_input = (
            self.corrections.next_input(body.fits, evidence.time, size, size_sigma, scene) if self.decoded else None
        )
        return Guess(body, samples[int(abs(body.lags).argmin())], support, grounded, decoder_input)

    def place(
        self, evidence: Evidence, guessed: Guess, answer: DecoderOutput | None, surface: Surface
    ) -> tuple[PersonState, Array]:
        """The person in a frame, and their vertices. `answer` is the decoder's, if the guess has an input for it."""
        (guess, nearest, support, grounded, decoder_input) = guessed
        size = guessed.body.size
        # A model that gives whole bodies knows their joints better than the decoder does.
        estimate = self.sampler.estimate
        own = next((s for s in evidence.people if s.person == self.person and isinstance(s, Estimate)), None)
        rotations = guess.rotations
        up = surface.up
        pelvis = guess.pelvis
        contact = np.zeros(len(self.body.template))
        if own:
            rotations = np.r_[evidence.T_odom_cam[None, :3, :3] @ own.rotations[0], own.rotations[1:BODY_JOINTS]]
        seconds, on_ground = self._resume(evidence, size, surface)
        self.hold.rest = self.sampler.rest_vertices
        self.hold.rest_joints = self.sampler.rest_joints
        if not self.decoded:
            pelvis, vertices = pelvis / size, self.hold.posed(rotations, pelvis / size)
        else:
            if decoder_input and answer:
                self.corrections.add(decoder_input, answer, None if estimate else self.sampler.fitter)
            changes, contact = self.corrections.at(evidence.time)
            if estimate is None:
                rotations[0] = to_matrix(changes[1]) @ rotations[0]
                rotations[1:] = to_matrix(to_axis_angle(rotations[1:]) + changes[2:])
            # Other supports than the floor are less sure than a fitted body is, and surer than an estimate.
            floor = support / size if grounded or estimate else math.nan
            rotations, pelvis, vertices = self._held(
                guess, rotations, pelvis / size + changes[0], contact, seconds, up, floor
            )
        own = own or estimate
        fingers = to_axis_angle(own.rotations[BODY_JOINTS:]) if own else self.hands.pose(contact)
        vertices = size * vertices
        sole = vertices[lowest := (heights := vertices @ up).argmin()]
        lowness = np.exp((heights[lowest] - heights) / (BASE_HEIGHT * size))
        base = lowness @ vertices / lowness.sum()
        clearance = float(sole @ up - nearest_level(surface.levels, sole @ up)) / size
        # In flight, somebody still belongs to what they left.
        landed = contact[lowest] * (1 - math.exp(-seconds / 0.1)) if self.last else 1.0
        state = PersonState(
            person=self.person,
            pose=np.concatenate([to_axis_angle(rotations), fingers], dtype=np.float32),
            shape=own.shape if own else np.zeros(20),
            pelvis=size * pelvis,
            size=size,
            pivot=sole if own else evidence.T_odom_cam[:3, 3],
            confidence=nearest.confidence * (guess.gap == 0),
            contact=np.rint(255 * contact).astype(np.uint8),
            sole=sole,
            base=base + up * ((sole - base) @ up),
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
        seen = guess.mean(guess.fits.confidence).clip(0, 1)
        to_sole = guess.mean(guess.fits.to_sole)
        self.hold.grip = GRIP * (0.05 + 0.95 * seen[self.body.vertex_joint] ** 2)
        if contact.max() < 0.3:  # a foot held a moment too long would take the top off a jump
            self.hold.change *= math.exp(-seconds / FLIGHT_SECONDS)
        if (far := 1 - math.exp(-((np.linalg.norm(to_sole) / FAR) ** 4))) > 0.05:
            self.hold.grip *= 1 - 0.8 * far
            down = far * drop(np.ones(()), to_sole, up, np.ones(()))
            pelvis = self.hold.settled(rotations, pelvis, contact, seconds, up, floor, down)
        return self.hold(rotations, pelvis, contact, seconds, up, floor, guess.ray)

    def _resume(self, evidence: Evidence, size: float, surface: Surface) -> tuple[float, float]:
        """Bring the last body under the current size and floor, as the result will. Gives its age and `on_ground`."""
        if self.last is None or self.hold.vertices is None:
            self.hold = Hold(self.body, self.sampler.shape.coefficients, rigid=self.sampler.estimate is not None)
            return 0.2, 0.0
        (then, state) = self.last
        up = surface.up
        base = state.pivot + (state.base - state.pivot) * size / state.size
        gap = base @ up - nearest_level(surface.levels, base @ up) - size * state.clearance
        lowered = drop(gap * state.on_ground, base - then.T_odom_cam[:3, 3], up, np.array(size))
        self.hold.vertices = self.hold.vertices + (state.pivot + lowered) / size - state.pivot / state.size
        return evidence.time - then.time, state.on_ground
