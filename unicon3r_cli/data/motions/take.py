"""A take: one body in motion, and the blocks that hold it up. The floor is at y = 0."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.model import Shape, default_body, skin
from unicon3r_cli.body.skeleton import BODY_JOINTS, OTHER_JOINT
from unicon3r_cli.core.geometry import invert, to_axis_angle, to_matrix, transform
from unicon3r_cli.core.shapes import Transform, Vector
from unicon3r_cli.data.shapes import BodyRotations, Contact, Trajectory
from unicon3r_cli.people.motion.hold import Hold

FPS = 15.0
TOUCHING = 0.025
"""Metres. A vertex this near the scene is labelled as in contact."""
PATCH_DEPTH = 0.03
"""Metres. A touching part is held by the vertices this near to its furthest towards the support."""
X, Y, Z = np.eye(3)
MIRROR = np.outer([-1, 1, 1, 1], [-1, 1, 1, 1])
"""A pose times this, entry by entry, is its mirror image across x = 0."""
BLOCK_REACH = 0.6
"""Metres around a block's bounding box, outside which the distance to it is not worked out."""
GRIP = 4.0
"""About the speed, in metres a second, that a part's contact can cancel."""


@dataclass(frozen=True)
class Motion:
    """As in the result file, with one shape."""

    pose: Float[np.ndarray, "frames 55 3"]
    translation: Trajectory
    shape: Shape

    @classmethod
    def of(cls, rotations: BodyRotations, pelvis: Trajectory, shape: Shape) -> "Motion":
        pose = np.pad(to_axis_angle(rotations), [(0, 0), (0, 55 - BODY_JOINTS), (0, 0)])
        return cls(pose, pelvis - default_body().rest_joints(shape)[0], shape)

    @cached_property
    def rotations(self) -> BodyRotations:
        return to_matrix(self.pose[:, :BODY_JOINTS])

    @cached_property
    def joints(self) -> Float[np.ndarray, "frames 22 3"]:
        return default_body().joints(self.pose[:, :BODY_JOINTS], self.translation, self.shape)

    @cached_property
    def vertices(self) -> Float[np.ndarray, "frames vertices 3"]:
        body = default_body()
        rest = body.rest_vertices(self.shape)
        joints = body.rest_joints(self.shape)
        return np.array([skin(rest, joints, body.weights, R) for R in self.rotations]) + self.translation[:, None]

    def moved(self, shifts: Float[np.ndarray, "*#frames 3"]) -> "Motion":
        moved = Motion(self.pose, self.translation + shifts, self.shape)
        vars(moved)["vertices"] = self.vertices + shifts[..., None, :]  # fills the cache, which saves skinning again
        return moved

    def mirrored(self) -> "Motion":
        """Across x = 0."""
        return Motion(self.pose[:, OTHER_JOINT] * [1, -1, -1], self.translation * [-1, 1, 1], self.shape)

    def held(self, contact: Float[np.ndarray, "frames vertices"]) -> "Motion":
        """With the touching vertices kept still, and on the floor if they are near it."""
        hold = Hold(default_body(), self.shape, GRIP, limb_leash=0.2)
        frames = zip(self.rotations, self.joints[:, 0], contact)
        for _ in range(3):  # settle into the first frame
            hold(self.rotations[0], self.joints[0, 0], contact[0], 1 / FPS, Y, 0.0, 0 * Y)
        rotations, pelvis, vertices = map(np.array, zip(*(hold(*frame, 1 / FPS, Y, 0.0, 0 * Y) for frame in frames)))
        held = Motion.of(rotations, pelvis, self.shape)
        vars(held)["vertices"] = vertices
        return held


@dataclass(frozen=True)
class Block:
    T_world_block: Transform
    """At its centre."""
    size: Vector

    def distance(self, points_world: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch"]:
        """Negative inside."""
        x, y, z = np.moveaxis(abs(transform(invert(self.T_world_block), points_world)) - self.size / 2, -1, 0)
        outside = np.sqrt(x.clip(0) ** 2 + y.clip(0) ** 2 + z.clip(0) ** 2)
        return outside + np.maximum(np.maximum(x, y), z).clip(max=0)


@dataclass(frozen=True)
class Take:
    name: str
    motion: Motion
    blocks: list[Block] = field(default_factory=list)
    fps: float = FPS

    @property
    def time(self) -> Float[np.ndarray, " frames"]:
        return np.arange(len(self.motion.pose)) / self.fps

    def mirrored(self) -> "Take":
        blocks = [Block(MIRROR * block.T_world_block, block.size) for block in self.blocks]
        return Take(self.name, self.motion.mirrored(), blocks, self.fps)

    def distance(self, points_world: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch"]:
        """To the floor or the nearest block; negative inside."""
        distance = points_world[..., 1].copy()
        for block in self.blocks:
            reach = abs(block.T_world_block[:3, :3]) @ block.size / 2 + BLOCK_REACH
            low = block.T_world_block[:3, 3] - reach
            high = block.T_world_block[:3, 3] + reach
            near = np.logical_and.reduce(
                [(points_world[..., k] > low[k]) & (points_world[..., k] < high[k]) for k in range(3)]
            )
            distance[near] = np.minimum(distance[near], block.distance(points_world[near]))
        return distance

    @cached_property
    def contact(self) -> Contact:
        return self.distance(self.motion.vertices) < TOUCHING


def random_shape(rng: np.random.Generator) -> Shape:
    return rng.normal(0, 0.8, default_body().vertex_directions.shape[-1:])


def turn(axis: Vector, angles: Float[np.ndarray, "*batch"] | float) -> Float[np.ndarray, "*batch 3 3"]:
    return to_matrix(np.multiply.outer(angles, axis))
