"""A take: one body in motion, and the blocks that hold it up. The floor is at y = 0."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from unicon3r_cli.body.model import default_body, skin
from unicon3r_cli.body.skeleton import BODY_JOINTS, OTHER_JOINT
from unicon3r_cli.core.geometry import Array, invert, to_axis_angle, to_matrix, transform
from unicon3r_cli.people.motion.hold import Hold

FPS = 15.0
TOUCHING = 0.025
"""A vertex this near the scene is labelled as in contact."""
X, Y, Z = np.eye(3)
MIRROR = np.outer([-1, 1, 1, 1], [-1, 1, 1, 1])
"""A pose times this, entry by entry, is its mirror image across x = 0."""


@dataclass(frozen=True)
class Motion:
    """As in the result file, with one shape."""

    pose: Array
    translation: Array
    shape: Array

    @classmethod
    def of(cls, rotations: Array, pelvis: Array, shape: Array) -> "Motion":
        """From the body joints' (T, 22, 3, 3) rotations in their parents."""
        pose = np.pad(to_axis_angle(rotations), [(0, 0), (0, 55 - BODY_JOINTS), (0, 0)])
        return cls(pose, pelvis - default_body().rest_joints(shape)[0], shape)

    @cached_property
    def rotations(self) -> Array:
        return to_matrix(self.pose[:, :BODY_JOINTS])

    @cached_property
    def joints(self) -> Array:
        return default_body().joints(self.pose[:, :BODY_JOINTS], self.translation, self.shape)

    @cached_property
    def vertices(self) -> Array:
        body = default_body()
        rest = body.rest_vertices(self.shape)
        joints = body.rest_joints(self.shape)
        return np.array([skin(rest, joints, body.weights, R) for R in self.rotations]) + self.translation[:, None]

    def moved(self, shifts: Array) -> "Motion":
        moved = Motion(self.pose, self.translation + shifts, self.shape)
        vars(moved)["vertices"] = self.vertices + shifts[..., None, :]  # fills the cache, which saves skinning again
        return moved

    def mirrored(self) -> "Motion":
        """Across x = 0."""
        return Motion(self.pose[:, OTHER_JOINT] * [1, -1, -1], self.translation * [-1, 1, 1], self.shape)

    def held(self, contact: Array) -> "Motion":
        """With the (T, V) touching vertices kept still, and on the floor if they are near it."""
        hold = Hold(default_body(), self.shape, 4.0, limb_leash=0.2)
        frames = zip(self.rotations, self.joints[:, 0], contact)
        for _ in range(3):  # settle into the first frame
            hold(self.rotations[0], self.joints[0, 0], contact[0], 1 / FPS, Y, 0.0, 0 * Y)
        rotations, pelvis, vertices = map(np.array, zip(*(hold(*frame, 1 / FPS, Y, 0.0, 0 * Y) for frame in frames)))
        held = Motion.of(rotations, pelvis, self.shape)
        vars(held)["vertices"] = vertices
        return held


@dataclass(frozen=True)
class Block:
    T_world_block: Array
    """At its centre."""
    size: Array

    def distance(self, points: Array) -> Array:
        """Negative inside."""
        x, y, z = np.moveaxis(abs(transform(invert(self.T_world_block), points)) - self.size / 2, -1, 0)
        outside = np.sqrt(x.clip(0) ** 2 + y.clip(0) ** 2 + z.clip(0) ** 2)
        return outside + np.maximum(np.maximum(x, y), z).clip(max=0)


@dataclass(frozen=True)
class Take:
    name: str
    motion: Motion
    blocks: list[Block] = field(default_factory=list)
    fps: float = FPS

    @property
    def time(self) -> Array:
        return np.arange(len(self.motion.pose)) / self.fps

    def mirrored(self) -> "Take":
        blocks = [Block(MIRROR * block.T_world_block, block.size) for block in self.blocks]
        return Take(self.name, self.motion.mirrored(), blocks, self.fps)

    def distance(self, points: Array) -> Array:
        """From (..., 3) points to the floor or the nearest block; negative inside."""
        distance = points[..., 1].copy()
        for block in self.blocks:
            reach = abs(block.T_world_block[:3, :3]) @ block.size / 2 + 0.6
            low = block.T_world_block[:3, 3] - reach
            high = block.T_world_block[:3, 3] + reach
            near = np.logical_and.reduce([(points[..., k] > low[k]) & (points[..., k] < high[k]) for k in range(3)])
            distance[near] = np.minimum(distance[near], block.distance(points[near]))
        return distance

    @cached_property
    def contact(self) -> Array:
        """(T, V) labels."""
        return self.distance(self.motion.vertices) < TOUCHING


def random_shape(rng: np.random.Generator) -> Array:
    return rng.normal(0, 0.8, default_body().vertex_directions.shape[-1:])


def turn(axis: Array, angles: Array | float) -> Array:
    return to_matrix(np.multiply.outer(angles, axis))
