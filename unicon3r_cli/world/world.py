"""Evidence in, people standing in a scene out, half a second behind."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unicon3r_cli.body.fit import Fitter
from unicon3r_cli.body.model import Body
from unicon3r_cli.body.postures import default_postures
from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.evidence import Evidence, Keyframe
from unicon3r_cli.geometry import Array
from unicon3r_cli.world.fusion import Fusion
from unicon3r_cli.world.ground import Footprint, Ground
from unicon3r_cli.world.samples import Sample
from unicon3r_cli.world.surface import Surface, find_footing
from unicon3r_cli.world.track import PersonState, Track

LOOKAHEAD = 0.5
"""A frame's result uses no frame more than this many seconds after it."""


@dataclass(frozen=True)
class FrameState:
    time: float
    K: Array
    T_odom_cam: Array
    people: list[PersonState]


class World:
    def __init__(self, body: Body, heights: dict[int | None, float]) -> None:
        self.body, self.fitter = body, Fitter(body, default_postures())
        self.ground, self.fusion = Ground(heights), Fusion()
        self.tracks: dict[int, Track] = {}
        self.pending: deque[Evidence] = deque()
        self.surface: Surface | None = None
        self.solved_at, self.news = -math.inf, False

    def push(self, evidence: Evidence) -> list[FrameState]:
        """Take a frame's evidence, and return the earlier frames that may not wait for it."""
        done = list(self._finish_before(evidence.time - LOOKAHEAD))
        if evidence.is_keyframe:
            self.ground.add_keyframe(evidence.keyframe)
            self.news = True
        if not self.ground.version:
            self.ground.solve()
        for sighting in evidence.people:
            if sighting.person not in self.tracks:
                self.tracks[sighting.person] = Track(sighting.person, self.body, self.fitter)
                self.solved_at = -math.inf
            sampler, size = self.tracks[sighting.person].sampler, self.ground.size(sighting.person)
            self._measure(sighting.person, sampler.add(sighting, evidence, self.ground.up, size), evidence)
        self.pending.append(evidence)
        return done

    def finish(self) -> list[FrameState]:
        """The frames still waiting. After this the scene is complete."""
        self.solved_at = -math.inf
        done = list(self._finish_before(math.inf))
        if self.surface is not None:
            self.fusion.add(self.surface, only_view=not len(self.fusion.patches))
        return done

    def _measure(self, person: int, sample: Sample, evidence: Evidence) -> None:
        """Tell the ground how large the scene says this person is, and where they stand."""
        keyframe, view, up = evidence.keyframe, evidence.keyframe.view, self.ground.up
        size, glimpse = self.ground.size(person), None
        if evidence.is_keyframe:
            cells, inside, depths = keyframe.look_up(sample.camera + sample.to_vertices[::10], view.depth.shape)
            if (on_person := inside & (view.person[cells] > 0.7)).sum() > 20:
                glimpse = float(
                    np.median(np.log(view.person_depth[cells][on_person] / (depths[on_person] - 0.06).clip(0.1)))
                )
        self.ground.add_sighting(person, sample.seconds / float(np.linalg.norm(sample.to_pelvis)), glimpse)
        self.news = True

        cells, (ratio,) = find_footing(keyframe, view.depth, sample.camera + size * sample.to_sole[None], up, size)
        if ratio > 0 and sample.resting > 0.02:
            heights = (sample.to_vertices - sample.to_sole) @ up
            lean = sample.to_vertices.mean(0) - sample.to_vertices[heights < 0.08].mean(0)
            on_ground, seconds = (
                view.ground[cells].item(),
                sample.seconds * sample.resting * sample.confidence[:BODY_JOINTS].mean() ** 2,
            )
            self.ground.add_footprint(
                person, Footprint(sample.camera, sample.to_sole, lean, math.log(size * ratio), on_ground, seconds)
            )

    def _finish_before(self, time: float) -> Iterator[FrameState]:
        while self.pending and self.pending[0].time < time:
            evidence, ground = self.pending.popleft(), self.ground
            if self.news and evidence.time - self.solved_at >= (0.2 if ground.settling else 1.0):
                ground.solve()
                self.solved_at, self.news = evidence.time, False
            surface = self._surface_of(evidence.keyframe)
            self.tracks = {p: t for p, t in self.tracks.items() if t.sampler.samples[-1].time >= evidence.time}
            shown = sorted(p for p, track in self.tracks.items() if not self._is_blip(track.sampler.samples))
            states = (self.tracks[p].state(evidence, ground.size(p), surface, ground.level) for p in shown)
            yield FrameState(evidence.time, evidence.K, evidence.T_odom_cam, [state for state in states if state])

    def _is_blip(self, samples: list[Sample]) -> bool:
        """Seen for an instant and then missed twice: more likely a false detection than a person."""
        return samples[-1].time - samples[0].time < 0.1 and sum(e.time > samples[-1].time for e in self.pending) > 1

    def _surface_of(self, keyframe: Keyframe) -> Surface:
        last = self.surface
        if last is not None and last.keyframe is keyframe and last.version == self.ground.version:
            return last
        if last is not None and not last.keyframe.same_lens(keyframe):
            self.fusion = Fusion()  # it was built on a focal length that has proved wrong
        elif last is not None and last.keyframe.number != keyframe.number:
            self.fusion.add(last)
        self.surface = Surface(keyframe, self.ground)
        return self.surface
