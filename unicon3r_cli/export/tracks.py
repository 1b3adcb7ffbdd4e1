"""One person's motion at a constant rate, which is all that animation formats can hold."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Shaped
from scipy.spatial.transform import Rotation

from unicon3r_cli.result import Result, chunks

USUAL_RATES = np.array([24 / 1.001, 30 / 1.001, 60 / 1.001, 120 / 1.001, *range(1, 241)])
RATE_TOLERANCE = 0.005
"""Timestamps are rounded, so a rate within this share of a usual one is that one."""
GAP_STEPS = 1.5
"""A step of this many median steps has dropped a frame, and does not count towards the rate."""
PHOTO_RATE = 30.0
"""For a single frame."""


@dataclass(frozen=True)
class Resampled:
    """From just before the person comes to just after they go. While they are away, they keep still."""

    pose: Float[np.ndarray, "ticks 55 3"]
    pelvis: Float[np.ndarray, "ticks 3"]
    part_contact: Float[np.ndarray, "ticks parts"]
    present: Bool[np.ndarray, " ticks"]
    margins: tuple[int, int]
    """The clip's ticks before and after these."""

    def over_clip(self, values: Shaped[np.ndarray, "ticks ..."]) -> Shaped[np.ndarray, "clip_ticks ..."]:
        """Held at both ends, so that people's files play together."""
        return np.pad(values, [self.margins, *[(0, 0)] * (values.ndim - 1)], "edge")


def frame_rate(result: Result) -> float:
    """The source's."""
    steps = np.diff(result.time)
    rate = 1 / steps[steps < GAP_STEPS * np.median(steps)].mean() if len(steps) else PHOTO_RATE
    usual = USUAL_RATES[abs(USUAL_RATES - rate).argmin()]
    return float(usual if abs(usual / rate - 1) < RATE_TOLERANCE else rate)


def resampled(result: Result, rate: float) -> Resampled:
    """Of a result with one person."""
    last_tick = round(np.ptp(result.time) * rate)
    around = np.clip([int(result.frame[0]) - 1, int(result.frame[-1]) + 1], 0, len(result.time) - 1)
    begins, ends = (result.time[around] - result.time[0]) * rate
    first = math.floor(begins)
    last = min(math.ceil(ends), last_tick)
    ticks = result.time[0] + np.arange(first, last + 1) / rate
    fractional_rows = np.interp(ticks, result.time[result.frame], np.arange(len(result.frame)))
    before = np.floor(fractional_rows).astype(int)
    after = np.ceil(fractional_rows).astype(int)
    nearest_frames = np.rint(np.interp(ticks, result.time, np.arange(len(result.time))))
    share = (fractional_rows % 1 * (result.frame[after] - result.frame[before] == 1))[:, None]
    before = np.where(result.frame[after] == nearest_frames, np.where(share[:, 0] > 0, before, after), before)

    def mixed(values: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "ticks columns"]:
        return values[before] + share * (values[after] - values[before])

    pose = np.empty((len(ticks), 55, 3))
    present = np.isin(nearest_frames, result.frame)
    for some in chunks(len(ticks)):
        a, b = (Rotation.from_rotvec(result.pose[rows[some]].reshape(-1, 3)).as_quat() for rows in (before, after))
        b *= np.where(np.einsum("nq,nq->n", a, b) < 0, -1, 1)[:, None]
        pose[some] = Rotation.from_quat(a + share[some].repeat(55, 0) * (b - a)).as_rotvec().reshape(-1, 55, 3)
    contact = mixed(result.part_contact) * present[:, None]
    return Resampled(pose, mixed(result.joints[:, 0]), contact, present, (first, last_tick - last))
