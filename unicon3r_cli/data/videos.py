"""Seeded videos, with the truth about the camera, the body and the scene."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.model import default_body
from unicon3r_cli.core.files import atomic
from unicon3r_cli.core.geometry import invert, pinhole, project, rigid, to_axis_angle, to_matrix, transform
from unicon3r_cli.core.shapes import Points, Rgb, Vector
from unicon3r_cli.data.cameras import Shot, handheld
from unicon3r_cli.data.film import Film
from unicon3r_cli.data.motions.gait import walk
from unicon3r_cli.data.motions.take import Take, random_shape
from unicon3r_cli.data.motions.walks import steps_of, winding_way
from unicon3r_cli.data.render import Lighting, Renderer, Truth
from unicon3r_cli.data.sets.indoors import room
from unicon3r_cli.data.sets.outdoors import outdoors
from unicon3r_cli.data.sets.people import Outfit
from unicon3r_cli.data.sets.stage import Piece, Stage
from unicon3r_cli.data.sets.stairs import Flight
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.data.shapes import Trajectory

TRAINING_SEEDS = 2**20
"""Training draws its seeds from here up, which leaves the lower ones for scoring."""
SHUTTER = 1 / 90
"""Seconds."""
SKETCH_MARGIN = 6
"""Pixels around the bare body's box, since clothes and hair reach beyond it."""


class Video:
    """A take and a shot, in a room of the given size or outdoors. `build` adds the take's blocks to the stage."""

    def __init__(
        self, take: Take, shot: Shot, stage: Stage, size: Vector | None, build: Callable[[Stage], None]
    ) -> None:
        self.take = take
        self.shot = shot
        self.stage = stage
        if size is None:
            outdoors(stage)
        else:
            room(stage, size)
        before = len(stage.pieces)
        build(stage)
        self.blocks = stage.pieces[before:]
        self.outfit = Outfit(stage)
        self.film = Film.random(stage.rng)
        self.lighting = Lighting(size, stage.rng)

    @cached_property
    def scene(self) -> Renderer:
        """Without the person."""
        return Renderer(self.stage.pieces, self.stage.textures)

    def renderer(self, frame: int, around: list[Piece] | None = None) -> Renderer:
        """Of the person among some pieces, or in the whole scene."""
        actor = Stage(self.stage.textures, self.stage.rng)
        self.outfit.wear(actor, self.take.motion.vertices[frame])
        return Renderer((self.stage.pieces if around is None else around) + actor.pieces, self.stage.textures)

    def box(self, frame: int, margin: float = 0) -> Float[np.ndarray, "2 2"]:
        """The corners around the person in the picture."""
        pixels = project(self.shot.K, transform(invert(self.shot.T_world_cam[frame]), self.take.motion.vertices[frame]))
        return np.array([pixels.min(0) - margin, pixels.max(0) + margin])

    def sketches(self) -> Iterator[Rgb]:
        """The person over the first frame's scene: enough for the pose prior, and four times as fast."""
        rng = np.random.default_rng(3)
        K = self.shot.K
        T_world_cam = self.shot.T_world_cam
        backdrop = self.film.radiance(self.scene.picture(K, T_world_cam[0], self.lighting, self.film, rng))
        for frame in range(len(T_world_cam)):
            sketch = self.renderer(frame, self.blocks).sketch(
                K, T_world_cam[frame], self.lighting, backdrop, self.box(frame, SKETCH_MARGIN)
            )
            yield self.film.develop(sketch, None, rng)

    def picture(self, frame: int, rng: np.random.Generator) -> Rgb:
        T_world_cam = self.shot.T_world_cam
        step = np.linalg.solve(T_world_cam[max(frame - 1, 0)], T_world_cam[frame])
        share = min(SHUTTER * self.take.fps, 1)
        T_world_later = T_world_cam[frame] @ rigid(to_matrix(share * to_axis_angle(step[:3, :3])), share * step[:3, 3])
        return self.renderer(frame).picture(
            self.shot.K, T_world_cam[frame], self.lighting, self.film, rng, T_world_later
        )

    def pictures(self) -> Iterator[Rgb]:
        rng = np.random.default_rng(3)
        return (self.picture(frame, rng) for frame in range(len(self.take.time)))

    def truth(self, frame: int, width: int, height: int) -> Truth:
        return self.renderer(frame).truth(self.shot.K, self.shot.T_world_cam[frame], width, height)

    def write(self, path: Path) -> None:
        with atomic(path) as scratch:
            writer = imageio_ffmpeg.write_frames(
                scratch, self.shot.size, fps=self.take.fps, quality=7, macro_block_size=2
            )
            writer.send(None)
            for picture in self.pictures():
                writer.send(picture)
            writer.close()


def _sight_lines(shot: Shot, pelvis: Trajectory) -> Points:
    lines = np.linspace(shot.T_world_cam[::4, :3, 3], pelvis[::4], 6).reshape(-1, 3)
    return np.r_[lines, lines * [1, 0, 1], pelvis[::4] * [1, 0.5, 1]]


def staged(take: Take, shot: Shot, indoors: bool, textures: Textures, rng: np.random.Generator) -> Video:
    """Any take, among furniture that keeps out of its way."""
    stage = Stage(textures, rng)
    joints = take.motion.joints
    stage.clear = np.r_[_sight_lines(shot, joints[:, 0]), joints[::3].reshape(-1, 3)]
    size = abs(stage.clear).max(0) * [2, 1, 2] + rng.uniform([2.5, 0.9, 2.5], [5, 1.8, 5])

    def build(s: Stage) -> None:
        look = s.finish()
        for block in take.blocks:
            with s.within(block.T_world_block):
                s.solid("box", block.size, look, (0, -block.size[1] / 2, 0))

    return Video(take, shot, stage, size if indoors else None, build)


@dataclass(frozen=True)
class Walk:
    """A handheld camera goes along with a walker. Everything else is drawn from the seed."""

    seed: int
    indoors: bool = False
    stairs: int = 0
    """1 to go up a flight, -1 to go down one."""
    distance: float = 3.2
    """From the camera to the walker, who is followed; led if negative."""
    metres: float = 10.0
    fps: float = 15.0
    size: tuple[int, int] = (512, 288)

    def _filmed(self, flight: Flight, rng: np.random.Generator) -> tuple[Take, Shot]:
        way = winding_way(flight if self.stairs else None, rng)[:: self.stairs or 1]
        pace = rng.uniform(1.65, 1.9)
        along = np.r_[0, np.linalg.norm(np.diff(way, axis=0), axis=1).cumsum()]
        # The camera, too, gets to the stairs.
        middle = np.interp(0, way[:: self.stairs or 1, 2], along[:: self.stairs or 1]) + self.distance / 2
        first, last = np.interp(middle + self.metres * np.array([-0.5, 0.5]), along, np.arange(len(way)))
        steps = first + pace * np.arange(0, (last - first) / pace, 1 / self.fps)
        motion = walk(default_body(), random_shape(rng), way, steps, rng, np.zeros(len(way)))
        take = Take("walk", motion, steps_of(flight) if self.stairs else [], self.fps)
        pelvis = motion.joints[:, 0]

        K = pinhole(rng.uniform(0.55, 0.85) * np.hypot(*self.size), *self.size)
        places = np.interp(steps, np.arange(len(way)), along) - self.distance
        eyes = np.stack([np.interp(places, along, axis) for axis in way.T], 1)
        eyes += [rng.uniform(-1, 1) * min(abs(self.distance) / 4, 0.8), rng.uniform(1.25, 1.6), 0]
        subject = pelvis + np.array([0, 0.4 * (abs(self.distance) < 2), 0])
        return take, Shot(K, handheld(eyes, subject, self.fps, rng))

    def video(self, textures: Textures) -> Video:
        rng = np.random.default_rng([self.seed, 2])
        flight = Flight(rng.uniform(2.6, 4), rng.uniform(0.15, 0.18), 0.32, int(rng.integers(5, 10)), 14.0)
        take, shot = self._filmed(flight, rng)
        stage = Stage(textures, rng)
        top = flight.steps * flight.rise * abs(self.stairs)
        stage.clear = _sight_lines(shot, take.motion.joints[:, 0])
        size = np.array([rng.uniform(5.5, 10), top + rng.uniform(2.8, 4), self.metres + 2 * abs(self.distance) + 8])
        return Video(take, shot, stage, size if self.indoors else None, flight.build if self.stairs else lambda _: None)
