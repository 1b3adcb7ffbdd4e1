"""The body asset and its skinning. Poses are axis-angle, relative to a T-pose that faces +Z with its left at +X."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from io import BytesIO

import numpy as np
from scipy.sparse import csr_array

from unicon3r_cli.body.skeleton import BODY_JOINTS, PARENTS
from unicon3r_cli.geometry import Array, to_matrix

BODY_NAME = "anny-smplx-1"
STATURE = 1.70
"""Metres from sole to crown at shape zero, and what a person is taken to be when nobody says otherwise."""
SIZE_STEP = 0.05
"""The first shape direction scales the whole body, by this much a unit."""


def forward_kinematics(rest_joints: Array, R_parent_joint: Array) -> tuple[Array, Array]:
    """Global (..., J, 3, 3) rotations and (..., J, 3) positions of the first J joints, with the pelvis at rest."""
    count = R_parent_joint.shape[-3]
    rotations = R_parent_joint.copy()
    positions = np.zeros((*rotations.shape[:-1], 1))
    positions[..., 0, :, 0] = rest_joints[..., 0, :]
    bones = (rest_joints[..., :count, :] - rest_joints[..., PARENTS[:count], :])[..., None]
    for joints, parents in _levels(count):
        above = rotations[..., parents, :, :]
        rotations[..., joints, :, :] = above @ rotations[..., joints, :, :]
        positions[..., joints, :, :] = positions[..., parents, :, :] + above @ bones[..., joints, :, :]
    return rotations, positions[..., 0]


@cache
def _levels(count: int) -> list[tuple[Array, Array]]:
    """Joints and their parents by depth in the tree, so that each depth is one array operation."""
    levels, joints = [], np.array([0])
    while len(joints := np.flatnonzero(np.isin(PARENTS[:count], joints))):
        levels.append((joints, PARENTS[joints]))
    return levels


def skin(rest_vertices: Array, rest_joints: Array, weights: Array | csr_array, R_parent_joint: Array) -> Array:
    """Linear blend skinning of one body, with (V, J) weights. Joints past the rotations given are at rest."""
    unturned = np.broadcast_to(np.eye(3), (len(rest_joints) - len(R_parent_joint), 3, 3))
    R_parent_joint = np.concatenate([R_parent_joint, unturned])
    rotations, positions = forward_kinematics(rest_joints, R_parent_joint)
    offsets = positions[..., None] - rotations @ rest_joints[..., None]
    blended = (weights @ np.concatenate([rotations, offsets], -1).reshape(-1, 12)).reshape(-1, 3, 4)
    return np.einsum("vij,vj->vi", blended, np.c_[rest_vertices, np.ones(len(blended))])


@dataclass(frozen=True, eq=False)
class Body:
    name: str
    sha256: str
    template: Array
    """(V, 3). The default body's soles are at y = 0."""
    vertex_directions: Array
    """(V, 3, B) change for one unit of each shape coefficient."""
    joint_template: Array
    joint_directions: Array
    faces: Array
    skin_joints: Array
    """(V, 4 or more), the strongest first."""
    skin_weights: Array
    vertex_part: Array
    """(V) indices into `part_names`."""
    part_names: Array
    pose_directions: Array | None = None
    """(3 V, 54 x 9) change for each entry of the joints' rotations."""

    @cached_property
    def weights(self) -> csr_array:
        starts = np.arange(0, self.skin_joints.size + 1, self.skin_joints.shape[1])
        return csr_array((self.skin_weights.ravel(), self.skin_joints.ravel(), starts), (len(self.template), 55))

    @cached_property
    def vertex_joint(self) -> Array:
        """(V): the joint that moves each vertex most, counting fingers as the wrist and the face as the head."""
        joints = self.skin_joints[:, 0].astype(int)
        while (joints >= BODY_JOINTS).any():
            joints = np.where(joints >= BODY_JOINTS, PARENTS[joints], joints)
        return joints

    def part(self, name: str) -> Array:
        """The vertices of a named part."""
        return np.flatnonzero(self.part_names[self.vertex_part] == name)

    def part_contact(self, contact: Array) -> Array:
        """(R, P) chances from (R, V) x 255: a part touches as surely as its three surest vertices do."""
        parts = [np.sort(contact[:, self.part(name)], 1)[:, -3:].mean(1) / 255 for name in self.part_names]
        return np.stack(parts, 1).astype(np.float32)

    def shapes_of_sizes(self, sizes: Array) -> Array:
        """(N, B) shapes of the average body, `sizes` times as tall."""
        return np.outer((sizes - 1) / SIZE_STEP, np.eye(self.vertex_directions.shape[-1])[0])

    def stature(self, shape: Array) -> float:
        return float(np.ptp(self.rest_vertices(shape)[:, 1]))

    def rest_vertices(self, shape: Array) -> Array:
        return self.template + (self.vertex_directions.reshape(-1, len(shape)) @ shape).reshape(-1, 3)

    def rest_joints(self, shape: Array) -> Array:
        return self.joint_template + np.einsum("jcb,...b->...jc", self.joint_directions, shape)

    def joints(self, pose: Array, translation: Array, shape: Array) -> Array:
        """(..., 55, 3) positions, for any batch of (..., 55, 3) poses."""
        return forward_kinematics(self.rest_joints(shape), to_matrix(pose))[1] + translation[..., None, :]

    def bones(self, pose: Array, translation: Array, shape: Array) -> Array:
        """(N, 3, 55, 4) transforms from the rest pose. With `basis`, they skin many poses in one product."""
        rest = self.rest_joints(shape)
        rotations, joints = forward_kinematics(rest, to_matrix(pose))
        offsets = (joints + translation[:, None])[..., None] - rotations @ rest[..., None]
        return np.ascontiguousarray(np.concatenate([rotations, offsets], -1).swapaxes(1, 2), np.float32)

    def basis(self, shape: Array) -> Array:
        """(V, 55 x 4). It leaves out `pose_directions`."""
        rest = np.c_[self.rest_vertices(shape), np.ones(len(self.template))]
        return (self.weights.toarray()[..., None] * rest[:, None]).reshape(len(rest), -1).astype(np.float32)

    def lowest(self, pose: Array, translation: Array, shape: Array) -> Array:
        """(N) heights of the lowest vertex."""
        heights, basis = self.bones(pose, translation, shape)[:, 1].reshape(len(pose), -1), self.basis(shape)
        return np.concatenate([(x @ basis.T).min(1) for x in np.array_split(heights, len(pose) // 500 + 1)])

    def vertices(self, pose: Array, translation: Array, shape: Array) -> Array:
        """(V, 3) positions for one (55, 3) pose."""
        rest, rotations = self.rest_vertices(shape), to_matrix(pose)
        if self.pose_directions is not None:
            rest = rest + (self.pose_directions @ (rotations[1:] - np.eye(3)).astype(np.float32).ravel()).reshape(-1, 3)
        return skin(rest, self.rest_joints(shape), self.weights, rotations) + translation


@cache
def default_body() -> Body:
    data = (files("unicon3r_weights") / f"{BODY_NAME}.npz").read_bytes()
    return Body(BODY_NAME, hashlib.sha256(data).hexdigest(), **np.load(BytesIO(data)))
