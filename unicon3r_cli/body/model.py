"""The body asset and its skinning. Poses are axis-angle, relative to a T-pose that faces +Z with its left at +X."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from io import BytesIO

import numpy as np
from jaxtyping import Float, Integer, Shaped, UInt8
from scipy.sparse import csr_array

from unicon3r_cli.body.skeleton import BODY_JOINT_OF, BODY_JOINTS, PARENTS
from unicon3r_cli.core.geometry import to_matrix

BODY_NAME = "anny-smplx-1"
STATURE = 1.70
"""Metres from sole to crown at shape zero, and what a person is taken to be when nobody says otherwise."""
SIZE_STEP = 0.05
"""The first shape direction scales the whole body, by this much a unit."""
PART_CONTACT_VERTICES = 3
"""A part's probability of contact is the mean of this many of its highest vertices'."""
POSES_AT_ONCE = 500
"""Keeps the (poses, vertices) array of a long clip small."""
_UNMOVED = np.eye(4)

Vertices = Float[np.ndarray, "vertices 3"]
Shape = Float[np.ndarray, " coefficients"]
Poses = Float[np.ndarray, "poses 55 3"]
Translations = Float[np.ndarray, "poses 3"]
RestJoints = Float[np.ndarray, "*#batch 55 3"]
JointRotations = Float[np.ndarray, "*batch joints 3 3"]


def _bones(rest_joints: RestJoints, R_parent_joint: JointRotations) -> Float[np.ndarray, "*batch joints 4 4"]:
    """Transforms of the first joints from the rest pose, with the pelvis left where it is."""
    pivots = rest_joints[..., : R_parent_joint.shape[-3], :]
    T = np.zeros((*R_parent_joint.shape[:-3], pivots.shape[-2] + 1, 4, 4))
    T[..., :-1, :3, :3] = R_parent_joint
    T[..., :-1, :3, 3] = pivots - (R_parent_joint @ pivots[..., None])[..., 0]
    T[..., 3, 3] = 1
    T[..., -1, :, :] = _UNMOVED
    for ancestors in _ancestor_tables(pivots.shape[-2]):
        T = T.take(ancestors, -3) @ T
    return T[..., :-1, :, :]


@cache
def _ancestor_tables(count: int) -> list[Integer[np.ndarray, " count+1"]]:
    """Each joint's parent, grandparent, fourth ancestor and so on, so that a few products span any chain.

    Above the pelvis is -1: one more joint, which never moves.
    """
    tables = []
    ancestors = np.append(PARENTS[:count], -1)
    while (ancestors >= 0).any():
        tables.append(ancestors)
        ancestors = ancestors[ancestors]
    return tables


def forward_kinematics(
    rest_joints: RestJoints, R_parent_joint: JointRotations
) -> tuple[JointRotations, Float[np.ndarray, "*batch joints 3"]]:
    """Global rotations and positions of the first joints, with the pelvis at rest."""
    T = _bones(rest_joints, R_parent_joint)
    return T[..., :3, :3], (T[..., :3, :3] @ rest_joints[..., : T.shape[-3], :, None])[..., 0] + T[..., :3, 3]


def skin(
    rest_vertices: Vertices,
    rest_joints: Float[np.ndarray, "55 3"],
    weights: Float[np.ndarray, "vertices 55"] | csr_array,
    R_parent_joint: Float[np.ndarray, "joints 3 3"],
) -> Vertices:
    """Linear blend skinning of one body. Given 22 rotations, the fingers and face are at rest."""
    T = _bones(rest_joints, R_parent_joint)[BODY_JOINT_OF if len(R_parent_joint) == BODY_JOINTS else slice(None), :3]
    blended = (weights @ T.reshape(-1, 12)).T.reshape(3, 4, -1)
    x, y, z = rest_vertices.T
    return (blended[:, 0] * x + blended[:, 1] * y + blended[:, 2] * z + blended[:, 3]).T


@dataclass(frozen=True, eq=False)
class Body:
    name: str
    sha256: str
    template: Vertices
    """The default body's soles are at y = 0."""
    vertex_directions: Float[np.ndarray, "vertices 3 coefficients"]
    """The change for one unit of each shape coefficient."""
    joint_template: Float[np.ndarray, "55 3"]
    joint_directions: Float[np.ndarray, "55 3 coefficients"]
    faces: Integer[np.ndarray, "faces 3"]
    skin_joints: Integer[np.ndarray, "vertices influences"]
    """Four or more, the strongest first."""
    skin_weights: Float[np.ndarray, "vertices influences"]
    vertex_part: Integer[np.ndarray, " vertices"]
    """Indices into `part_names`."""
    part_names: Shaped[np.ndarray, " parts"]
    pose_directions: Float[np.ndarray, "coordinates 54*9"] | None = None
    """The change in each vertex's x, y and z for each entry of the joints' rotations."""

    @cached_property
    def weights(self) -> csr_array:
        starts = np.arange(0, self.skin_joints.size + 1, self.skin_joints.shape[1])
        return csr_array(
            (self.skin_weights.ravel().astype(float), self.skin_joints.ravel(), starts), (len(self.template), 55)
        )

    @cached_property
    def vertex_joint(self) -> Integer[np.ndarray, " vertices"]:
        """The body joint that moves each vertex most."""
        return BODY_JOINT_OF[self.skin_joints[:, 0]]

    def part(self, name: str) -> Integer[np.ndarray, " part_vertices"]:
        """The vertices of a named part."""
        return np.flatnonzero(self.vertex_part == self.part_names.tolist().index(name))

    def part_contact(self, contact: UInt8[np.ndarray, "rows vertices"]) -> Float[np.ndarray, "rows parts"]:
        """Each part's probability of contact, from its vertices' probabilities x 255."""
        highest = (np.sort(contact[:, self.part(name)], 1)[:, -PART_CONTACT_VERTICES:] for name in self.part_names)
        return np.stack([part.mean(1) / 255 for part in highest], 1).astype(np.float32)

    def shapes_of_sizes(self, sizes: Float[np.ndarray, " bodies"]) -> Float[np.ndarray, "bodies coefficients"]:
        """Shapes of the average body, `sizes` times as tall."""
        return np.outer((sizes - 1) / SIZE_STEP, np.eye(self.vertex_directions.shape[-1])[0])

    def stature(self, shape: Shape) -> float:
        return float(np.ptp(self.rest_vertices(shape)[:, 1]))

    def rest_vertices(self, shape: Shape) -> Vertices:
        return self.template + (self.vertex_directions.reshape(-1, len(shape)) @ shape).reshape(-1, 3)

    def rest_joints(self, shape: Float[np.ndarray, "*batch coefficients"]) -> Float[np.ndarray, "*batch 55 3"]:
        return self.joint_template + np.einsum("jcb,...b->...jc", self.joint_directions, shape)

    def joints(
        self,
        pose: Float[np.ndarray, "*batch 55 3"],
        translation: Float[np.ndarray, "*batch 3"],
        shape: Float[np.ndarray, "*#batch coefficients"],
    ) -> Float[np.ndarray, "*batch 55 3"]:
        return forward_kinematics(self.rest_joints(shape), to_matrix(pose))[1] + translation[..., None, :]

    def bones(self, pose: Poses, translation: Translations, shape: Shape) -> Float[np.ndarray, "poses 3 55 4"]:
        """Transforms from the rest pose. With `basis`, they skin many poses in one product."""
        T = _bones(self.rest_joints(shape), to_matrix(pose))[:, :, :3]
        T[..., 3] += translation[:, None]
        return np.ascontiguousarray(T.swapaxes(1, 2), np.float32)

    def basis(self, shape: Shape) -> Float[np.ndarray, "vertices 55*4"]:
        """Each homogeneous rest vertex times its weight for each joint. It leaves out `pose_directions`."""
        rest = np.c_[self.rest_vertices(shape), np.ones(len(self.template))]
        return (self.weights.toarray()[..., None] * rest[:, None]).reshape(len(rest), -1).astype(np.float32)

    def lowest(self, pose: Poses, translation: Translations, shape: Shape) -> Float[np.ndarray, " poses"]:
        """The height of the lowest vertex."""
        heights = self.bones(pose, translation, shape)[:, 1].reshape(len(pose), -1)
        basis = self.basis(shape)
        return np.concatenate([(x @ basis.T).min(1) for x in np.array_split(heights, len(pose) // POSES_AT_ONCE + 1)])

    def vertices(self, pose: Float[np.ndarray, "55 3"], translation: Float[np.ndarray, "3"], shape: Shape) -> Vertices:
        rest = self.rest_vertices(shape)
        rotations = to_matrix(pose)
        if self.pose_directions is not None:
            rest = rest + (self.pose_directions @ (rotations[1:] - np.eye(3)).astype(np.float32).ravel()).reshape(-1, 3)
        return skin(rest, self.rest_joints(shape), self.weights, rotations) + translation


@cache
def default_body() -> Body:
    data = (files("unicon3r_weights") / f"{BODY_NAME}.npz").read_bytes()
    return Body(BODY_NAME, hashlib.sha256(data).hexdigest(), **np.load(BytesIO(data)))
