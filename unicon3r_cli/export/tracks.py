"""A take's motion at any times, with its gaps filled. Most animation formats can hold only a constant rate."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation

from unicon3r_cli.export.takes import gaps
from unicon3r_cli.result import Result, chunks

USUAL_RATES = np.array([24 / 1.001, 30 / 1.001, 60 / 1.001, 120 / 1.001, *range(1, 241)])
RATE_TOLERANCE = 0.005
"""Timestamps are rounded, so a rate within this share of a usual one is that one."""
GAP_STEPS = 1.5
"""A step of this many median steps has dropped a frame, and does not count towards the rate."""
PHOTO_RATE = 30.0
"""For a single frame."""
SEEN_STEPS = 0.5
"""A tick in a gap counts as seen within this many of the source's steps from a sighting."""

Ticks = Float[np.ndarray, " ticks"]
"""Seconds from the result's first frame."""


@dataclass(frozen=True)
class Resampled:
    """From the take's first sighting to its last."""

    time: Ticks
    pose: Float[np.ndarray, "ticks 55 3"]
    pelvis: Float[np.ndarray, "ticks 3"]
    part_contact: Float[np.ndarray, "ticks parts"]
    seen: Bool[np.ndarray, " ticks"]
    """False where a gap was filled."""


def frame_rate(result: Result) -> float:
    """The source's."""
    steps = np.diff(result.time)
    rate = 1 / steps[steps < GAP_STEPS * np.median(steps)].mean() if len(steps) else PHOTO_RATE
    usual = USUAL_RATES[abs(USUAL_RATES - rate).argmin()]
    return float(usual if abs(usual / rate - 1) < RATE_TOLERANCE else rate)


def resampled(take: Result, rate: float) -> Resampled:
    """Ticks are whole steps from the result's first frame, so that all its takes line up."""
    first, last = np.rint((take.time[take.frame[[0, -1]]] - take.time[0]) * rate)
    return sampled(take, np.arange(first, last + 1) / rate)


def at_frames(take: Result) -> Resampled:
    """At the source's own times."""
    return sampled(take, take.time[take.frame[0] : int(take.frame[-1]) + 1] - take.time[0])


def sampled(take: Result, ticks: Ticks) -> Resampled:
    times = take.time[take.frame] - take.time[0]
    fractional_rows = np.interp(ticks, times, np.arange(len(times)))
    before = np.floor(fractional_rows).astype(int)
    after = np.ceil(fractional_rows).astype(int)

    pose = np.empty((len(ticks), 55, 3))
    for some in chunks(len(ticks)):
        near = slice(max(before[some][0] - 1, 0), after[some][-1] + 2)  # the neighbours give the speeds
        xyzw = _curve(times[near], continuous_quaternions(take.pose[near]), ticks[some])
        pose[some] = Rotation.from_quat(xyzw.reshape(-1, 4)).as_rotvec().reshape(-1, 55, 3)

    contact = np.stack([np.interp(ticks, times, part) for part in take.part_contact.T], 1)
    in_gap = np.append(gaps(take), False)[before]
    from_sighting = np.minimum(ticks - times[before], times[after] - ticks)
    seen = ~in_gap | (from_sighting < SEEN_STEPS / frame_rate(take))
    pelvis = _curve(times, take.translation + take.body.rest_joints(take.shape[0])[0].astype(float), ticks)
    return Resampled(ticks, pose, pelvis, contact, seen)


def continuous_quaternions(axis_angle: Float[np.ndarray, "rows joints 3"]) -> Float[np.ndarray, "rows joints 4"]:
    """q and -q are one rotation, and only the nearer of them interpolates the short way."""
    xyzw = Rotation.from_rotvec(axis_angle.reshape(-1, 3).astype(float)).as_quat().reshape(len(axis_angle), -1, 4)
    flips = np.where(np.einsum("rjq,rjq->rj", xyzw[1:], xyzw[:-1]) < 0, -1, 1)
    xyzw[1:] *= np.cumprod(flips, 0)[..., None]
    return xyzw


def _curve(
    times: Float[np.ndarray, " rows"], values: Float[np.ndarray, "rows ..."], ticks: Ticks
) -> Float[np.ndarray, "ticks ..."]:
    """Through every value, and across a gap with the speed that each side has."""
    if len(times) == 1:
        return values.repeat(len(ticks), 0)
    return CubicHermiteSpline(times, values, np.gradient(values, times, axis=0))(ticks.clip(times[0], times[-1]))
