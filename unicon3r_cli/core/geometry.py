"""Rotations, rigid transforms and pinhole cameras. `T_a_b` maps points in frame b to frame a."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from unicon3r_cli.core.shapes import Cells, Intrinsics, Points, RotationMatrix, Transform, Transforms, Vector, Vectors

Array = NDArray[Any]


def unit(vectors: Float[np.ndarray, "*batch axes"]) -> Float[np.ndarray, "*batch axes"]:
    return vectors / np.maximum(np.sqrt(np.einsum("...c,...c->...", vectors, vectors))[..., None], 1e-12)


def skew(vectors: Vectors) -> Float[np.ndarray, "*batch 3 3"]:
    """The matrices for which skew(a) @ b = a x b."""
    out = np.zeros((*vectors.shape, 3))
    out[..., 2, 1] = vectors[..., 0]
    out[..., 0, 2] = vectors[..., 1]
    out[..., 1, 0] = vectors[..., 2]
    return out - out.swapaxes(-1, -2)


def to_matrix(axis_angle: Vectors) -> Float[np.ndarray, "*batch 3 3"]:
    flat = np.array(axis_angle, float).reshape(-1, 3)
    return Rotation.from_rotvec(flat).as_matrix().reshape(*np.shape(axis_angle), 3)


def _quaternion_products(R: RotationMatrix) -> Float[np.ndarray, "4 4"]:
    """4 q q' - I, for a rotation's quaternion q. It is linear in the matrix."""
    axial = (R - R.T)[[2, 0, 1], [1, 2, 0]]
    trace = np.trace(R)
    return np.block([[R + R.T - trace * np.eye(3), axial[:, None]], [axial, trace]])


_TO_QUATERNION_PRODUCTS = np.array([_quaternion_products(R).ravel() for R in np.eye(9).reshape(9, 3, 3)])


def to_axis_angle(matrix: Float[np.ndarray, "*batch 3 3"]) -> Vectors:
    """SciPy's takes several times as long over checking a body's few matrices as over converting them."""
    products = (matrix.reshape(-1, 9) @ _TO_QUATERNION_PRODUCTS).reshape(-1, 4, 4) + np.eye(4)
    xyzw = products[np.arange(len(products)), products.diagonal(0, 1, 2).argmax(1)]  # the longest row rounds least
    length = np.sqrt(np.einsum("nc,nc->n", xyzw[:, :3], xyzw[:, :3])) + 1e-100
    angle = np.copysign(2 * np.arctan2(length, abs(xyzw[:, 3])), xyzw[:, 3])
    return (xyzw[:, :3] * (angle / length)[:, None]).reshape(matrix.shape[:-1])


def rotation_between(source: Vector, target: Vector) -> RotationMatrix:
    """The smallest rotation that turns one direction into another."""
    a = unit(source)
    b = unit(target)
    if (cosine := a @ b) < -0.999:  # nearly a half turn, where the formula divides by nearly zero
        return Rotation.align_vectors(b, a)[0].as_matrix()
    K = b[:, None] * a - a[:, None] * b
    return np.eye(3) + K + K @ K / (1 + cosine)


def nearest_rotation(matrix: Float[np.ndarray, "*batch 3 3"]) -> Float[np.ndarray, "*batch 3 3"]:
    u, _, vt = np.linalg.svd(matrix)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt


def rigid(rotation: Float[np.ndarray, "*batch 3 3"], translation: Vectors) -> Transforms:
    T = np.zeros((*rotation.shape[:-2], 4, 4))
    T[..., :3, :3] = rotation
    T[..., :3, 3] = translation
    T[..., 3, 3] = 1
    return T


def invert(T: Transforms) -> Transforms:
    R = T[..., :3, :3].swapaxes(-1, -2)
    return rigid(R, -(R @ T[..., :3, 3:])[..., 0])


def transform(T: Transform, points: Vectors) -> Vectors:
    """Apply one transform to all the points."""
    return points @ T[:3, :3].T + T[:3, 3]


def look_at(eye: Vector, target: Vector) -> Transform:
    """`T_world_cam` of an unrolled OpenCV camera in a Y-up world."""
    forward = unit(target - eye)
    right = unit(np.cross(forward, [0.0, 1.0, 0.0]))
    return rigid(np.stack([right, np.cross(forward, right), forward], 1), eye)


def pinhole(focal: float, width: int, height: int) -> Intrinsics:
    """Intrinsics with the principal point in the middle. Pixel (0, 0) covers [0, 1) x [0, 1)."""
    return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def resize_intrinsics(K: Intrinsics, width: int, height: int) -> Intrinsics:
    """Intrinsics of the same centred camera, with its picture resized."""
    return np.diag([width / 2 / K[0, 2], height / 2 / K[1, 2], 1]) @ K


def project(K: Intrinsics, points_cam: Vectors) -> Float[np.ndarray, "*batch 2"]:
    """Points behind the camera land far outside the picture."""
    return points_cam[..., :2] / np.maximum(points_cam[..., 2:], 1e-6) * K.diagonal()[:2] + K[:2, 2]


def rays(K: Intrinsics, pixels: Float[np.ndarray, "*batch 2"]) -> Vectors:
    """The points at depth 1 behind pixels."""
    return np.concatenate([(pixels - K[:2, 2]) / K.diagonal()[:2], np.ones_like(pixels[..., :1])], -1)


def pixel_grid(width: int, height: int) -> Float[np.ndarray, "height width 2"]:
    """The pixels' centres."""
    return np.stack(np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5), -1)


def map_rays(K: Intrinsics, width: int, height: int) -> Float[np.ndarray, "height width 3"]:
    """Rays through the cells of a map, of any size, that covers the camera's picture."""
    return rays(resize_intrinsics(K, width, height), pixel_grid(width, height))


def pixel_index(
    pixels: Float[np.ndarray, "*batch 2"], shape: tuple[int, ...]
) -> tuple[Cells, Bool[np.ndarray, " *batch"]]:
    """The cells of an image nearest to pixels, and which pixels are inside it."""
    x = pixels[..., 0]
    y = pixels[..., 1]
    inside = (x >= 0) & (y >= 0) & (x < shape[1]) & (y < shape[0])
    return (y.clip(0, shape[0] - 1).astype(int), x.clip(0, shape[1] - 1).astype(int)), inside


def look_up(
    K: Intrinsics, T_world_cam: Transform, points_world: Vectors, shape: tuple[int, ...]
) -> tuple[Cells, Bool[np.ndarray, " *batch"], Float[np.ndarray, " *batch"]]:
    """The cells that points fall in, in a map that `K` suits; whether they are in view; and their depths."""
    points_cam = transform(invert(T_world_cam), points_world)
    cells, inside = pixel_index(project(K, points_cam), shape)
    return cells, inside & (points_cam[..., 2] > 0), points_cam[..., 2]


@dataclass(frozen=True)
class Similarity:
    """x -> scale * rotation @ x + translation."""

    scale: float
    rotation: RotationMatrix
    translation: Vector

    @classmethod
    def between(cls, source: Points, target: Points) -> "Similarity":
        """The one that takes the source points nearest to the target points."""
        a = source - source.mean(0)
        b = target - target.mean(0)
        rotation = nearest_rotation(b.T @ a)
        scale = float((a @ rotation.T * b).sum() / max((a * a).sum(), 1e-12))
        return cls(scale, rotation, target.mean(0) - scale * rotation @ source.mean(0))

    def points(self, points: Vectors) -> Vectors:
        return self.scale * points @ self.rotation.T + self.translation

    def poses(self, T: Transforms) -> Transforms:
        """Move poses, which stay rigid."""
        return rigid(self.rotation @ T[..., :3, :3], self.points(T[..., :3, 3]))
