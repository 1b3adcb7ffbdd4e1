"""The measures of the field, on arrays in metres. Each returns every value, so that a report can pool them."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from unicon3r_cli.core.geometry import Similarity, invert, to_axis_angle

CHUNK = 100
"""Frames that share one alignment in the world's errors."""
PLANTED = 0.01
"""Metres a frame below which a true point is at rest."""
GROUND_TOLERANCE = 0.005
"""Metres from the ground within which a body neither floats nor sinks."""
Tracks = Float[np.ndarray, "frames points 3"]
PerFrame = Float[np.ndarray, " frames"]


def mean_error(
    got: Float[np.ndarray, "*batch points 3"], want: Float[np.ndarray, "*batch points 3"]
) -> Float[np.ndarray, " *batch"]:
    """Millimetres between points: MPJPE or PVE, if each body's pelvis has been taken away."""
    return 1000 * np.linalg.norm(got - want, axis=-1).mean(-1)


def _aligned_errors(got: Tracks, want: Tracks, frames: int | None = None) -> PerFrame:
    """Each frame's mean distance, after one similarity fitted to the first of the frames."""
    similarity = Similarity.between(got[:frames].reshape(-1, 3), want[:frames].reshape(-1, 3))
    return mean_error(similarity.points(got), want)


def pa_mpjpe(got: Tracks, want: Tracks) -> PerFrame:
    """Millimetres, after a similarity for each frame."""
    return np.concatenate([_aligned_errors(a[None], b[None]) for a, b in zip(got, want)])


def world_mpjpe(got: Tracks, want: Tracks, frames: int | None = None) -> PerFrame:
    """Millimetres, after a similarity for each 100 frames: WA-MPJPE, or W-MPJPE if fitted to the first 2."""
    chunks = (slice(start, start + CHUNK) for start in range(0, len(got), CHUNK))
    return np.concatenate([_aligned_errors(got[chunk], want[chunk], frames) for chunk in chunks])


def rte(got: Float[np.ndarray, "frames 3"], want: Float[np.ndarray, "frames 3"]) -> PerFrame:
    """The distance between paths after a rigid fit, as a percentage of the true one's length."""
    turned = (got - got.mean(0)) @ Similarity.between(got, want).rotation.T
    length = np.linalg.norm(np.diff(want, axis=0), axis=1).sum()
    return 100 * np.linalg.norm(turned + want.mean(0) - want, axis=1) / length


def jitter(joints: Tracks, fps: float) -> Float[np.ndarray, " frames-3"]:
    """In units of 10 m/s^3."""
    return np.linalg.norm(np.diff(joints, 3, axis=0), axis=-1).mean(-1) * fps**3 / 10


def foot_sliding(got: Tracks, want: Tracks) -> Float[np.ndarray, " planted"]:
    """Millimetres a frame that points move while the true ones are planted."""
    moved, truly = (np.linalg.norm(np.diff(x, axis=0), axis=-1) for x in (got, want))
    return 1000 * moved[truly < PLANTED]


def grounding(heights: PerFrame) -> tuple[Float[np.ndarray, " floating"], Float[np.ndarray, " sinking"]]:
    """Of a body's lowest point in each frame: how far it floats when it does, and how far it sinks when it does."""
    return heights[heights >= GROUND_TOLERANCE], -heights[heights < -GROUND_TOLERANCE]


def contact_scores(
    got: Bool[np.ndarray, "frames vertices"], want: Bool[np.ndarray, "frames vertices"]
) -> dict[str, PerFrame]:
    """Precision, recall and F1 of each row, with DECO's values for empty rows."""
    hits = (got & want).sum(1)
    predicted = got.sum(1)
    true = want.sum(1)
    return {
        "precision": np.where(predicted, hits / predicted.clip(1), 1),
        "recall": np.where((true > 0) | (predicted == 0), hits / true.clip(1), 1),
        "f1": 2 * hits / (predicted + true).clip(1),
    }


def geodesic(
    got: Bool[np.ndarray, " vertices"],
    want: Bool[np.ndarray, " vertices"],
    distances: Callable[
        [Bool[np.ndarray, " vertices"], Bool[np.ndarray, " vertices"]], Float[np.ndarray, " predicted"]
    ],
) -> float:
    """The mean distance from each vertex predicted to touch to the nearest that does. An empty set is every vertex."""
    return float(distances(got | ~got.any(), want | ~want.any()).mean())


def camera_errors(got: Float[np.ndarray, "frames 4 4"], want: Float[np.ndarray, "frames 4 4"]) -> dict[str, float]:
    """RMS position error after a similarity, its scale, and the mean turn from the first frame."""
    aligned = Similarity.between(got[:, :3, 3], want[:, :3, 3])
    distances = np.linalg.norm(aligned.points(got[:, :3, 3]) - want[:, :3, 3], axis=1)
    turns = to_axis_angle((invert(got) @ got[0] @ invert(want[0]) @ want)[:, :3, :3])
    return {
        "ate_cm": 100 * np.sqrt(np.mean(distances**2)),
        "rotation_degrees": np.degrees(np.linalg.norm(turns, axis=1).mean()),
        "scale_error": abs(1 / max(aligned.scale, 1e-3) - 1),
    }
