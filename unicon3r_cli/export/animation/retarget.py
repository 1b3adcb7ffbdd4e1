"""Put motion on a skeleton of other proportions, in the same footprints."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from unicon3r_cli.body.model import Body, Shape, default_body
from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.export.animation.legs import (
    ANKLES,
    BALLS,
    HIPS,
    LEG_JOINTS,
    FootRotations,
    PerFoot,
    Rest,
    leg_lengths,
    posed,
    reaching,
)
from unicon3r_cli.export.animation.pops import PLANTED
from unicon3r_cli.export.tracks import Resampled
from unicon3r_cli.result import chunks

UP = np.array([0.0, 1, 0])
HEEL_OFF_SINE = 0.1
"""Of the pitch by which a foot turns wholly about its ball."""
SITTING_SECONDS = 0.2
DIP_SECONDS = 0.05
"""Both are a Gaussian's standard deviation: for settling onto a seat, and for lowering the hips so that feet reach."""
DEEPEST_DIP = 0.15
"""In leg lengths."""


def standing(body: Body, shape: Shape) -> Rest:
    """The joints, with the soles at y = 0."""
    return body.rest_joints(shape) - UP * body.rest_vertices(shape)[:, 1].min()


def hip_height(rest: Rest) -> float:
    return float(rest[HIPS, 1].mean())


def retargeted(track: Resampled, source: Rest, target: Rest) -> Resampled:
    """Both skeletons have their soles at y = 0. Above the hips, every joint turns as it did."""
    R_world_foot = np.empty((len(track.time), 2, 3, 3))
    ankles = np.empty((len(track.time), 2, 3))
    hips = np.empty_like(ankles)
    pelvis = np.empty_like(track.pelvis)
    for some in chunks(len(pelvis)):
        R_world_joint, joints = posed(source, track.pose[some], track.pelvis[some], LEG_JOINTS)
        R_world_foot[some] = R_world_joint[:, ANKLES]
        ankles[some] = joints[:, ANKLES]
        # Skeletons put the pelvis in different places, but agree on the hips.
        from_pelvis = (target[HIPS] - target[0]) @ R_world_joint[:, 0].mT
        pelvis[some] = joints[:, HIPS].mean(1) - from_pelvis.mean(1)
        hips[some] = pelvis[some, None] + from_pelvis

    lift = _lift(track, hips, ankles, source, target)
    ankles += _ankle_shifts(R_world_foot, source, target)
    lift -= _dip(track, hips + UP * lift[:, None, None] - ankles, leg_lengths(target))
    pelvis[:, 1] += lift
    pose = np.empty_like(track.pose)
    for some in chunks(len(pelvis)):
        pose[some] = reaching(target, track.pose[some], pelvis[some], ankles[some], R_world_foot[some])
    return replace(track, pose=pose, pelvis=pelvis)


def _touching(track: Resampled, part: str) -> Float[np.ndarray, " ticks"]:
    return np.interp(track.part_contact[:, default_body().part_names.tolist().index(part)], PLANTED, (0, 1))


def _steps_in(track: Resampled, seconds: float) -> float:
    return seconds / np.median(np.diff(track.time)) if len(track.time) > 1 else 1.0


def _lift(track: Resampled, hips: PerFoot, ankles: PerFoot, source: Rest, target: Rest) -> Float[np.ndarray, " ticks"]:
    """Longer legs hold the hips higher, unless a seat holds them."""
    over_soles = hips[..., 1].mean(1) - ankles[..., 1].min(1) + source[ANKLES, 1].mean()
    seated = gaussian_filter1d(_touching(track, "seat"), _steps_in(track, SITTING_SECONDS), mode="nearest")
    return (hip_height(target) / hip_height(source) - 1) * over_soles * (1 - seated)


def _ankle_shifts(R_world_foot: FootRotations, source: Rest, target: Rest) -> PerFoot:
    """A thicker foot has its ankle higher. A longer one lifts it further as the heel rises, or its ball would slip."""
    thicker = (target - source)[ANKLES, 1:2]
    longer = ((target - source)[BALLS] - (target - source)[ANKLES])[:, 2:]
    left, up, forward = np.moveaxis(R_world_foot, -1, 0)
    heel_off = np.clip(-forward[..., 1:2] / HEEL_OFF_SINE, 0, 1)
    return thicker * up + heel_off * longer * (np.cross(left, UP) - forward)


def _dip(track: Resampled, hips_from_ankles: PerFoot, lengths: Float[np.ndarray, "2"]) -> Float[np.ndarray, " ticks"]:
    """How far to lower the hips, smoothly, for the planted feet to be within reach."""
    x, y, z = np.moveaxis(hips_from_ankles, -1, 0)
    too_high = y - np.sqrt(np.maximum(lengths**2 - x**2 - z**2, 0))
    planted = np.stack([_touching(track, f"{side}_foot") for side in SIDES], 1)
    needed = (planted * too_high.clip(0, DEEPEST_DIP * lengths)).max(1)
    spread = _steps_in(track, DIP_SECONDS)
    radius = int(np.ceil(2 * spread))
    # Widened first, so that the blur leaves no frame with less than it needs.
    return gaussian_filter1d(maximum_filter1d(needed, 2 * radius + 1), spread, radius=radius)
