"""What the benchmarks report, the measures that they share, and the paper's figures."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int, Shaped
from scipy.spatial import KDTree

from unicon3r_cli.core import metrics
from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.runs import split_at_gaps
from unicon3r_cli.core.shapes import Transforms
from unicon3r_cli.data.shapes import Contact, Trajectory
from unicon3r_cli.result import Result

Values = dict[str, Shaped[np.ndarray, "values ..."]]
"""Every value of each measure, so that clips can be pooled."""
MEASURES = {
    "recall": "Frames with the person found",
    "id_switches": "Id switches in a clip",
    "cuts": "Cuts found in a clip",
    "other_support": "Frames with support other than the feet",
    "f1": "Contact F1",
    "precision": "  precision",
    "contact_recall": "  recall",
    "geodesic_cm": "  geodesic error, cm",
    "f1_feet": "  F1, feet",
    "f1_hands": "  F1, hands",
    "f1_seat": "  F1, seat",
    "f1_knees": "  F1, knees",
    "f1_threshold": "  F1 of a 5 cm threshold",
    "f1_soles": "  F1 of soles always on",
    "collision_percent": "Collision ratio, %",
    "float_cm": "Float, cm",
    "penetration_cm": "Penetration, cm",
    "pen_max_cm": "Deepest penetration in a clip, cm",
    "mpjpe_mm": "MPJPE, mm",
    "pve_mm": "PVE, mm",
    "pa_mpjpe_mm": "PA-MPJPE, mm",
    "wa_mpjpe_mm": "WA-MPJPE, mm",
    "w_mpjpe_mm": "W-MPJPE, mm",
    "rte_percent": "RTE, %",
    "slide_mm": "Foot sliding, mm a frame",
    "jitter": "Jitter, 10 m/s3",
    "position_m": "Position error, m",
    "ate_cm": "Camera ATE, cm",
    "rotation_degrees": "Camera rotation error, degrees",
    "scale_error": "Scale error",
    "focal_error": "Focal length error",
    "fps": "Frames a second",
}
_WORLD = ("wa_mpjpe_mm", "w_mpjpe_mm", "rte_percent", "pa_mpjpe_mm")
_LOCAL = ("pve_mm", "mpjpe_mm", "pen_max_cm")
_CONTACT = ("precision", "contact_recall", "f1", "geodesic_cm")
_PHYSICS = ("collision_percent", "penetration_cm", "float_cm", "pen_max_cm", "slide_mm", "jitter")
_TABLES = {
    "rich": (
        (*_WORLD, *_CONTACT, *_PHYSICS),
        (81.5, 129.8, 1.7, 37.6, 0.64, 0.80, 0.71, 14.98, 5.54, 1.59, 5.50, 17.54, 31.5, 221.4),
        (109.9, 184.0, 3.3, 48.6, 0.07, 0.13, 0.08, 76.10, 7.40, 6.40, 33.56, 216.97),
    ),
    "emdb2": (_WORLD, (113.7, 285.6, 2.3, 38.2), (118.2, 286.1, 2.4, 38.7)),
    "sloper4d": (_LOCAL, (152.9, 176.1, 120.3), (155.1, 179.1, 219.7)),
    "3dpw": (_LOCAL, (86.8, 72.5), (86.6, 72.8)),
}
"""The measures, then UniCon3R's figures and Human3R's. A row ends early where the paper gives no more."""
PAPER = {
    dataset: {method: dict(zip(names, row)) for method, row in zip(("UniCon3R", "Human3R"), rows)}
    for dataset, (names, *rows) in _TABLES.items()
}
"""From its Tables 1 to 4."""
LEVEL_COSINE = 0.8
"""Between a level surface's normal and the vertical."""
GROUND_RADIUS = 0.15
"""Metres across from a point, within which its ground is looked for."""
GROUND_SQUASH = 0.25
"""Heights are scaled by it for that search, which thus reaches 60 cm up and down."""


def pooled(scores: Sequence[Values]) -> dict[str, float]:
    """The mean of each measure over all its values, or the ratio of the sums where it has two columns."""
    figures: dict[str, float] = {}
    for name in MEASURES:
        if found := [score[name] for score in scores if name in score]:
            if (values := np.concatenate(found)).ndim == 2:
                if values[:, 1].any():
                    figures[name] = values[:, 0].sum() / values[:, 1].sum()
            elif len(values) or name in ("float_cm", "penetration_cm"):  # zero, if no frame floats or sinks
                figures[name] = values.sum() / max(len(values), 1)
    return {name: round(float(figure), 4) for name, figure in figures.items()}


def joined(scores: Sequence[Values]) -> Values:
    names = dict.fromkeys(name for score in scores for name in score)
    return {name: np.concatenate([score[name] for score in scores if name in score]) for name in names}


def by_shot(result: Result, frames: Int[np.ndarray, " frames"]) -> dict[int, Int[np.ndarray, " some"]]:
    """The places in `frames` of each shot's. A shot has its own world, so nothing is aligned across a cut."""
    shots = result.shot[frames]
    return {shot: np.flatnonzero(shots == shot) for shot in np.unique(shots).tolist()}


def motion_values(
    result: Result,
    frames: Int[np.ndarray, " frames"],
    got: Float[np.ndarray, "frames joints 3"],
    want: Float[np.ndarray, "frames joints 3"],
    feet: tuple[Float[np.ndarray, "frames points 3"], Float[np.ndarray, "frames points 3"]],
    fps: float,
) -> Values:
    """For one person's joints, and the points of their feet likewise. No difference spans a gap."""
    scores = []
    for shot in by_shot(result, frames).values():
        scores.append({"wa_mpjpe_mm": metrics.world_mpjpe(got[shot], want[shot])})
        scores.append({"w_mpjpe_mm": metrics.world_mpjpe(got[shot], want[shot], 2)})
        if np.ptp(want[shot, 0], axis=0).any():
            scores.append({"rte_percent": metrics.rte(got[shot, 0], want[shot, 0])})
        for run in split_at_gaps(shot, frames[shot]):
            scores.append({"slide_mm": metrics.foot_sliding(feet[0][run], feet[1][run])})
            scores.append({"jitter": metrics.jitter(got[run], fps)})
    return joined(scores)


def camera_figures(result: Result, T_world_cam: Transforms) -> dict[str, float]:
    """`metrics.camera_errors` of the shots in which the true camera moves, weighted by their lengths."""
    shots = by_shot(result, np.arange(len(T_world_cam))).values()
    moving = [shot for shot in shots if np.ptp(T_world_cam[shot, :3, 3], axis=0).any()]
    if not moving:
        return {}
    errors = [metrics.camera_errors(result.T_world_cam[shot], T_world_cam[shot]) for shot in moving]
    lengths = list(map(len, moving))
    return {name: float(np.average([some[name] for some in errors], weights=lengths)) for name in errors[0]}


def _heights(result: Result, shot: int, lowest: Trajectory) -> list[float]:
    """Over the shot's level surfaces nearby, for the points that have any."""
    axes = result.scene_axes.astype(np.float32)
    is_level = abs(unit(np.cross(axes[:, 0], axes[:, 1]))[:, 1]) > LEVEL_COSINE
    level = result.scene_points[is_level & (result.scene_shot == shot)]
    squash = np.array([1, GROUND_SQUASH, 1])
    around = KDTree(level * squash).query_ball_point(lowest * squash, GROUND_RADIUS)
    return [point[1] - np.median(level[near, 1]) for point, near in zip(lowest, around) if near]


def grounding_values(result: Result, frames: Int[np.ndarray, " frames"], lowest: Trajectory) -> Values:
    """For the lowest vertices of these frames, against the result's own scene."""
    shots = by_shot(result, frames).items()
    heights = np.array([height for shot, rows in shots for height in _heights(result, shot, lowest[rows])])
    floats, depths = metrics.grounding(heights)
    values = {"float_cm": floats, "penetration_cm": depths, "pen_max_cm": depths.max(initial=0, keepdims=True)}
    values["collision_percent"] = heights < -metrics.GROUND_TOLERANCE
    return {name: 100.0 * x for name, x in values.items()} if len(heights) else {}


def contact_values(got: Contact, want: Contact) -> Values:
    scores = metrics.contact_scores(got, want)
    return {"f1": scores["f1"], "precision": scores["precision"], "contact_recall": scores["recall"]}
