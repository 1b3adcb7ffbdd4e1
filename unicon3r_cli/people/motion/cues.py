"""What the motion decoder is told about a person and their surroundings, in use and in training alike.

Its frame is at the guessed pelvis, with Y up and Z away from the camera. Its unit is the average body's metre.
"""

from dataclasses import dataclass

import numpy as np

from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, SIDES
from unicon3r_cli.core.geometry import Array, look_up, to_axis_angle, unit
from unicon3r_cli.core.levels import drop, nearest_level
from unicon3r_cli.people.motion.inputs import PATCH, PATCHES, Cues
from unicon3r_cli.people.motion.smoothing import Fits, Smoothed

LAGS = np.array([0, -0.17, -0.07, 0.07, 0.17, 0.35])
HORIZON = 0.42
"""Seconds of fits on either side of a tick that its cues use."""
ANCHORS = [
    *(JOINT[name] for name in ("pelvis", "spine3", "head")),
    *(JOINT[f"{side}_{name}"] for name in ("knee", "ankle", "foot", "elbow", "wrist") for side in SIDES),
]
WINDOW = np.array([(x, y, 0) for y in (0.02, -0.06, -0.14) for x in (-0.08, 0, 0.08)])
"""Where the pointmap is pooled around an anchor."""
GRID = np.array([(2 * x + u, 2 * y + v, 3.5) for y, x, v, u in np.ndindex(4, 4, 2, 2)]) * 0.33 - 1.155
"""Where it is sampled around the person, patch by patch."""


@dataclass(frozen=True)
class Pointmap:
    """A keyframe's scene in `odom`. `K` suits the maps' size."""

    K: Array
    T_odom_cam: Array
    points: Array
    flat: Array
    solid: Array
    up: Array
    levels: Array
    """Empty while no floor has been seen."""

    def behind(self, places: Array, origins: Array, axes: Array, reach: float) -> Array:
        """(T, ..., 5) for (T, ..., 3) places: the point seen there, from an origin; whether floor; whether known."""
        cells, inside, _ = look_up(self.K, self.T_odom_cam, places, self.flat.shape)
        offsets = np.einsum("t...c,tcd->t...d", self.points[cells] - origins, axes)
        found = np.concatenate([_squashed(offsets, reach), self.flat[cells][..., None], 1 + 0 * offsets[..., :1]], -1)
        return found * (inside & self.solid[cells])[..., None]


def describe(
    fits: Fits, times: Array, seconds: Array, size: float, size_sigma: float, scene: Pointmap
) -> tuple[Cues[Array], Smoothed, Array]:
    """Cues for (T) ticks, the guess that they describe, and the (T, 3, 3) axes of their frames in `odom`.

    `seconds` is the time since each tick's last, or zero if it has none. `size_sigma` is the error of the guess's
    distance from the camera, over that distance.
    """
    usable, up = abs(fits.time - times[:, None]) <= HORIZON, scene.up
    now, around = Smoothed(fits, times, size, usable), Smoothed(fits, times[:, None] + LAGS, size, usable[:, None])
    left = unit(np.cross(up, now.ray + np.array([0, 1e-3, 1e-3])))
    axes = np.stack([left, np.broadcast_to(up, left.shape), np.cross(left, up)], -1)
    joints, soles = around.points(fits.to_joints), around.points(fits.to_sole[:, None])[..., 0, :]
    local = (joints - now.pelvis[:, None, None]) @ axes[:, None] / size

    known, to_sole = len(scene.levels) > 0, soles[:, 0] - now.camera
    level = nearest_level(scene.levels, soles[:, :1] @ up) if known else 0.0
    gaps, heights = (known * (x @ up - level) / size for x in (soles, joints[:, 0, ANCHORS]))
    distance = np.linalg.norm(now.pelvis - now.camera, axis=-1) / size
    down = drop(np.ones(len(times)), to_sole, up, np.array(size))
    ways = np.stack([now.ray * np.sqrt(distance)[:, None], down], 1) @ axes

    rotations, present = now.rotations, np.exp(-((abs(around.lags).min(-1) / 0.1) ** 2))
    person = [
        axes.mT @ rotations[:, 0],
        to_axis_angle(rotations[:, 1:]),
        2 * local[:, 0, 1:],
        _squashed(local[:, 1:, ANCHORS] - local[:, :1, ANCHORS], 0.04) * (present[:, 1:, None, None] > 0.05),
        _squashed(now.mean(fits.misses) @ axes, 0.02),
        now.mean(fits.confidence)[:, :BODY_JOINTS].clip(0, 1),
        present,
        _squashed(gaps, 0.04),
        _squashed(gaps[:, 0] * np.linalg.norm(down, axis=-1) / distance, size_sigma),
        _squashed(ways, 1),
        np.c_[2 * now.ray @ up, np.log(distance / 4), 8 * seconds],
        np.tile([known, np.log(size_sigma / 0.06)], (len(times), 1)),
    ]
    anchors, pelvis = joints[:, 0, ANCHORS, None], now.pelvis[:, None]
    pooled = scene.behind(anchors + size * (WINDOW @ axes.mT)[:, None], anchors, axes / size, 0.1).mean(2)
    cues = Cues(
        np.concatenate([x.reshape(len(times), -1) for x in person], 1),
        np.dstack([pooled, _squashed(heights, 0.1)]).reshape(len(times), -1),
        scene.behind(pelvis + size * GRID @ axes.mT, pelvis, axes / size, 0.3).reshape(-1, PATCHES, PATCH),
        ways,
        seconds == 0,
    )
    return cues, now, axes


def _squashed(values: Array, scale: float) -> Array:
    """Fine near zero, and never large."""
    return np.arcsinh(values / scale).clip(-5, 5) / 2
