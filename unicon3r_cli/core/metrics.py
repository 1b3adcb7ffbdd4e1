"""The measures of the field, on arrays in metres. Each returns every value, so that a report can pool them."""

from collections.abc import Callable

import numpy as np

from unicon3r_cli.core.geometry import Array, Similarity, invert, to_axis_angle

CHUNK, PLANTED, GROUND_TOLERANCE = 100, 0.01, 0.005


def mean_error(got: Array, want: Array) -> Array:
    """Millimetres between (..., points, 3): MPJPE or PVE, if each body's pelvis has been taken away."""
    return 1000 * np.linalg.norm(got - want, axis=-1).mean(-1)


def _aligned_errors(got: Array, want: Array, frames: int | None = None) -> Array:
    """Each frame's mean distance, after one similarity fitted to the first of the (N, J, 3) frames."""
    similarity = Similarity.between(got[:frames].reshape(-1, 3), want[:frames].reshape(-1, 3))
    return mean_error(similarity.points(got), want)


def pa_mpjpe(got: Array, want: Array) -> Array:
    """Millimetres, after a similarity for each frame."""
    return np.concatenate([_aligned_errors(a[None], b[None]) for a, b in zip(got, want)])


def world_mpjpe(got: Array, want: Array, frames: int | None = None) -> Array:
    """Millimetres, after a similarity for each 100 frames: WA-MPJPE, or W-MPJPE if fitted to the first 2."""
    chunks = (slice(start, start + CHUNK) for start in range(0, len(got), CHUNK))
    return np.concatenate([_aligned_errors(got[chunk], want[chunk], frames) for chunk in chunks])


def rte(got: Array, want: Array) -> Array:
    """The distance between (N, 3) paths after a rigid fit, as a percentage of the true one's length."""
    turned = (got - got.mean(0)) @ Similarity.between(got, want).rotation.T
    length = np.linalg.norm(np.diff(want, axis=0), axis=1).sum()
    return 100 * np.linalg.norm(turned + want.mean(0) - want, axis=1) / length


def jitter(joints: Array, fps: float) -> Array:
    """In units of 10 m/s^3."""
    return np.linalg.norm(np.diff(joints, 3, axis=0), axis=-1).mean(-1) * fps**3 / 10


def foot_sliding(got: Array, want: Array) -> Array:
    """Millimetres a frame that (N, P, 3) points move while the true ones are planted."""
    moved, truly = (np.linalg.norm(np.diff(x, axis=0), axis=-1) for x in (got, want))
    return 1000 * moved[truly < PLANTED]


def grounding(heights: Array) -> tuple[Array, Array]:
    """Of a body's lowest point in each frame: how far it floats when it does, and how far it sinks when it does."""
    return heights[heights >= GROUND_TOLERANCE], -heights[heights < -GROUND_TOLERANCE]


def contact_scores(got: Array, want: Array) -> dict[str, Array]:
    """Precision, recall and F1 of each of (N, V) rows of booleans, with DECO's values for empty rows."""
    hits, said, true = (got & want).sum(1), got.sum(1), want.sum(1)
    return {
        "precision": np.where(said, hits / said.clip(1), 1),
        "recall": np.where((true > 0) | (said == 0), hits / true.clip(1), 1),
        "f1": 2 * hits / (said + true).clip(1),
    }


def geodesic(got: Array, want: Array, distances: Callable[[Array, Array], Array]) -> float:
    """The mean distance from each vertex said to touch to the nearest that does. An empty set is every vertex."""
    return float(distances(got | ~got.any(), want | ~want.any()).mean())


def camera_errors(got: Array, want: Array) -> dict[str, float]:
    """Of (N, 4, 4) poses: RMS position error after a similarity, its scale, and the mean turn from the first frame."""
    aligned = Similarity.between(got[:, :3, 3], want[:, :3, 3])
    misses = np.linalg.norm(aligned.points(got[:, :3, 3]) - want[:, :3, 3], axis=1)
    turns = to_axis_angle((invert(got) @ got[0] @ invert(want[0]) @ want)[:, :3, :3])
    return {
        "ate_cm": 100 * np.sqrt(np.mean(misses**2)),
        "rotation_degrees": np.degrees(np.linalg.norm(turns, axis=1).mean()),
        "scale_error": abs(1 / max(aligned.scale, 1e-3) - 1),
    }
