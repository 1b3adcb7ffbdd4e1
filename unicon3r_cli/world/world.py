"""Evidence in, people standing in a scene out, half a second behind."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from copy import copy, deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from unicon3r_cli.body.model import Body
from unicon3r_cli.body.postures import default_postures
from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core.evidence import UNKNOWN_UP, Estimate, Evidence, Keyframe, Revision
from unicon3r_cli.people.motion.fit import Fitter
from unicon3r_cli.people.motion.samples import Sample
from unicon3r_cli.people.motion.shapes import Shape
from unicon3r_cli.people.motion.state import PersonState
from unicon3r_cli.people.motion.track import Track
from unicon3r_cli.world.alignment import Alignment, find_footing, head_excess
from unicon3r_cli.world.fusion import Fusion
from unicon3r_cli.world.given import MetricGround, as_given
from unicon3r_cli.world.ground import Footprint, Ground
from unicon3r_cli.world.states import FrameState
from unicon3r_cli.world.surface import Surface

if TYPE_CHECKING:
    from unicon3r_cli.people.motion.model import MotionModel

LOOKAHEAD = 0.5
"""A frame's result uses no frame more than this many seconds after it."""


class World:
    def __init__(self, body: Body, motion: "MotionModel | None", ground: Ground, shot: int) -> None:
        self.shot = shot
        self.body = body
        self.motion = motion
        self.fitter = Fitter(body, default_postures())
        self.ground = ground
        self.fusion = Fusion()
        self.alignment = Alignment(self.ground)
        self.seat = body.part("seat")
        self.as_given = motion is None and isinstance(ground, MetricGround)
        self.tracks: dict[int, Track] = {}
        self.shapes: dict[int, Shape] = {}
        """They outlast the tracks, since people come back."""
        self.pending: deque[Evidence] = deque()
        self.surface: Surface | None = None
        self.solved_at = -math.inf
        self.news = False
        self.camera_moved = False

    def follow(self, stream: Iterable[Evidence]) -> Iterator[FrameState]:
        """Each frame, before any evidence that it may not wait for. After the last, the scene is complete."""
        for evidence in stream:
            yield from self._finish_before(evidence.time - LOOKAHEAD)
            self._add(evidence)
        self.solved_at = -math.inf
        yield from self._finish_before(math.inf)
        self._fuse_last()

    def so_far(self) -> "World":
        """A copy whose scene is as it would be if the shot ended here."""
        ended = copy(self)
        ended.fusion = deepcopy(self.fusion)
        ended._fuse_last()
        return ended

    def _fuse_last(self) -> None:
        if self.surface is not None:
            self.fusion.add(self.surface, only_view=not len(self.fusion.patches))

    def _add(self, evidence: Evidence) -> None:
        self.latest = evidence
        self.camera_moved |= not np.array_equal(evidence.T_odom_cam, np.eye(4))
        if evidence.revision is not None:
            self._revise(evidence.revision, evidence.time)
        blind = self.ground.keyframe is None or self.ground.keyframe.view.up_sigma == UNKNOWN_UP
        if evidence.is_keyframe:
            self.ground.add_keyframe(evidence.keyframe)
            self.news = True
        if blind and evidence.is_keyframe:
            self.ground.solve()
        for sighting in evidence.people:
            if isinstance(sighting, Estimate) and isinstance(self.ground, MetricGround):
                self.ground.sizes[sighting.person] = sighting.size
            if sighting.person not in self.tracks:
                shape = self.shapes.setdefault(sighting.person, Shape(self.body))
                decoded = self.motion is not None
                self.tracks[sighting.person] = Track(sighting.person, self.body, self.fitter, shape, decoded)
                self.solved_at = -math.inf
            sampler = self.tracks[sighting.person].sampler
            size = self.ground.size(sighting.person)
            sample = sampler.add(
                sighting, evidence.time, evidence.K, evidence.T_odom_cam, self.ground.up, size, evidence.magnification
            )
            self._measure(sighting.person, sample, evidence)
        self.pending.append(evidence)

    def _revise(self, revision: Revision, now: float) -> None:
        """Move the frames that are still waiting. The oldest move least, to join those already given."""
        for index, old in enumerate(list(self.pending)):
            T_odom_cam = revision.applied(old.time, old.T_odom_cam, min((old.time - now + LOOKAHEAD) / 0.3, 1))
            self.pending[index] = replace(old, T_odom_cam=T_odom_cam)
            for sighting in old.people:
                sampler = self.tracks[sighting.person].sampler
                sampler.samples = [
                    s.moved(old.T_odom_cam, T_odom_cam) if s.time == old.time else s for s in sampler.samples
                ]

    def _measure(self, person: int, sample: Sample, evidence: Evidence) -> None:
        """Tell the ground how large the scene says this person is, and where they stand."""
        keyframe = evidence.keyframe
        view = evidence.keyframe.view
        up = self.ground.up
        size = self.ground.size(person)
        glimpse = head_excess(keyframe, sample.camera + sample.to_vertices, 1) if evidence.is_keyframe else None
        self.ground.add_sighting(person, sample.seconds / float(np.linalg.norm(sample.to_joints[0])), glimpse)
        self.news = True
        if isinstance(self.ground, MetricGround):
            return

        cells, (ratio,) = find_footing(keyframe, view.depth, sample.camera + size * sample.to_sole[None], up, size)
        if ratio > 0 and sample.resting > 0.02:
            heights = (sample.to_vertices - sample.to_sole) @ up
            lean = sample.to_vertices.mean(0) - sample.to_vertices[heights < 0.08].mean(0)
            on_ground = self.ground.on_floor[cells].item()
            seconds = sample.seconds * sample.resting * sample.confidence[:BODY_JOINTS].mean() ** 2
            self.ground.add_footprint(
                person, Footprint(sample.camera, sample.to_sole, lean, math.log(size * ratio), on_ground, seconds)
            )

    def _finish_before(self, time: float) -> Iterator[FrameState]:
        while self.pending and self.pending[0].time < time:
            evidence = self.pending.popleft()
            ground = self.ground
            if self.news and evidence.time - self.solved_at >= (0.2 if ground.settling else 1.0):
                ground.solve()
                self.solved_at = evidence.time
                self.news = False
            surface = self._surface_of(evidence.keyframe)
            self.tracks = {p: t for p, t in self.tracks.items() if t.sampler.samples[-1].time >= evidence.time}
            people = sorted(self._people(evidence, surface), key=lambda state: state.person)
            yield FrameState(
                evidence.time, evidence.first_focal, evidence.magnification, evidence.T_odom_cam, people, evidence.lost
            )

    def _people(self, evidence: Evidence, surface: Surface) -> Iterator[PersonState]:
        ground = self.ground
        if self.as_given:
            yield from (as_given(s, evidence, self.body, ground.up) for s in evidence.people if isinstance(s, Estimate))
            return
        guesses = {
            track: guess
            for person, track in self.tracks.items()
            if not self._is_blip(track.sampler.samples)
            and (guess := track.guess(evidence, ground.size(person), ground.size_sigma(person), surface))
        }
        asked = {
            track: (g.decoder_input.cues, track.corrections.carried) for track, g in guesses.items() if g.decoder_input
        }
        answers = dict(zip(asked, self.motion(list(asked.values())))) if self.motion and asked else {}
        for track, guess in guesses.items():
            state, vertices = track.place(evidence, guess, answers.get(track), surface)
            if evidence.is_keyframe:
                self.alignment.add_glimpse(evidence.keyframe, vertices, state.size)
            if (seated := self.seat[state.contact[self.seat] > 180]).size > 5 and state.confidence[0] > 0.5:
                self.alignment.add_seat(vertices[seated].mean(0))
            yield state

    def _is_blip(self, samples: list[Sample]) -> bool:
        """Seen for an instant and then missed twice: more likely a false detection than a person."""
        return samples[-1].time - samples[0].time < 0.1 and sum(e.time > samples[-1].time for e in self.pending) > 1

    def _surface_of(self, keyframe: Keyframe) -> Surface:
        last = self.surface
        if (
            last is not None
            and last.keyframe is keyframe
            and last.version == (self.ground.version, self.alignment.version)
        ):
            return last
        if last is not None and last.keyframe.number != keyframe.number:
            if not last.keyframe.same_lens(keyframe):
                self.fusion = Fusion()  # it was built on a focal length that has proved wrong
            self.fusion.add(Surface(keyframe.previous, self.ground, self.alignment) if keyframe.previous else last)
        self.surface = Surface(keyframe, self.ground, self.alignment)
        return self.surface
