"""The body asset and its skinning. Poses are axis-angle, relative to a T-pose that faces +Z with its left at +X."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from io import BytesIO

import numpy as np
from scipy.sparse import csr_array

from unicon3r_cli.body.skeleton import BODY_JOINT_OF, BODY_JOINTS, PARENTS
from unicon3r_cli.core.geometry import Array, to_matrix

BODY_NAME = "anny-smplx-1"
STATURE = 1.70
"""Metres from sole to crown at shape zero, and what a person is taken to be when nobody says otherwise."""
SIZE_STEP = 0.05
"""The first shape direction scales the whole body, by this much a unit."""
_UNMOVED = np.eye(4)


def _bones(rest_joints: Array, R_parent_joint: Array) -> Array:
    """(..., J, 4, 4) transforms of the first J joints from the rest pose, with the pelvis left where it is."""
    pivots = rest_joints[..., : R_parent_joint.shape[-3], :]
    T = np.zeros((*R_parent_joint.shape[:-3], pivots.shape[-2] + 1, 4, 4))
    T[..., :-1, :3, :3], T[..., :-1, :3, 3] = R_parent_joint, pivots - (R_parent_joint @ pivots[..., None])[..., 0]
    T[..., 3, 3], T[..., -1, :, :] = 1, _UNMOVED
    for ancestors in _leaps(pivots.shape[-2]):
        T = T.take(ancestors, -3) @ T
    return T[..., :-1, :, :]


@cache
def _leaps(count: int) -> list[Array]:
    """Each joint's parent, grandparent, fourth ancestor and so on, so that a few products span any chain.

    Above the pelvis is -1: one more joint, which never moves.
    """
    leaps, ancestors = [], np.append(PARENTS[:count], -1)
    while (ancestors >= 0).any():
        leaps.append(ancestors)
        ancestors = ancestors[ancestors]
    return leaps


def forward_kinematics(rest_joints: Array, R_parent_joint: Array) -> tuple[Array, Array]:
    """Global (..., J, 3, 3) rotations and (..., J, 3) positions of the first J joints, with the pelvis at rest."""
    T = _bones(rest_joints, R_parent_joint)
    return T[..., :3, :3], (T[..., :3, :3] @ rest_joints[..., : T.shape[-3], :, None])[..., 0] + T[..., :3, 3]


def skin(rest_vertices: Array, rest_joints: Array, weights: Array | csr_array, R_parent_joint: Array) -> Array:
    """Linear blend skinning of one body, with (V, 55) weights. Given 22 rotations, the fingers and face are at rest."""
    T = _bones(rest_joints, R_parent_joint)[BODY_JOINT_OF if len(R_parent_joint) == BODY_JOINTS else slice(None), :3]
    blended = (weights @ T.reshape(-1, 12)).T.reshape(3, 4, -1)
    x, y, z = rest_vertices.T
    return (blended[:, 0] * x + blended[:, 1] * y + blended[:, 2] * z + blended[:, 3]).T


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
        return csr_array(
            (self.skin_weights.ravel().astype(float), self.skin_joints.ravel(), starts), (len(self.template), 55)
        )

    @cached_property
    def vertex_joint(self) -> Array:
        """(V): the body joint that moves each vertex most."""
        return BODY_JOINT_OF[self.skin_joints[:, 0]]

    def part(self, name: str) -> Array:
        """The vertices of a named part."""
        return np.flatnonzero(self.vertex_part == self.part_names.tolist().index(name))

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
        T = _bones(self.rest_joints(shape), to_matrix(pose))[:, :, :3]
        T[..., 3] += translation[:, None]
        return np.ascontiguousarray(T.swapaxes(1, 2), np.float32)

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
