"""A steady guess at a body, at any times, from the fits around them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from unicon3r_cli.core.geometry import Array, nearest_rotation, unit
from unicon3r_cli.people.motion.samples import Sample

POSE_SECONDS = 0.035
"""The width of the smoothing."""
RANGE_SECONDS = 0.18
"""Distance from the camera is far noisier than anything seen across the picture."""


@dataclass(frozen=True)
class Fits:
    """Fields of `Sample`, stacked."""

    time: Array
    camera: Array
    rotations: Array
    to_joints: Array
    to_sole: Array
    misses: Array
    confidence: Array

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Fits":
        return cls(*(np.array([getattr(sample, field.name) for sample in samples]) for field in fields(cls)))


class Smoothed:
    """The body at (...) times, in `odom`. `usable` says, for each time, which of the fits may be used."""

    def __init__(self, fits: Fits, times: Array, size: float, usable: Array | bool = True) -> None:
        self.fits = fits
        self.size = size
        self.lags = lags = np.where(usable, fits.time - times[..., None], 9.0)
        before = np.where(lags <= 0, lags, -9).max(-1)
        after = np.where(lags >= 0, lags, 9).min(-1)
        self.gap = after - before
        """The time between the fits on either side; several seconds if one side has none."""
        self.sharp = _smoother(lags, np.maximum(POSE_SECONDS, np.where(self.gap < 9, self.gap, 0) / 3)[..., None])
        self.camera = self.sharp @ fits.camera
        pelvises = fits.camera + size * fits.to_joints[:, 0]
        pelvis = self.sharp @ pelvises
        self.ray = unit(pelvis - self.camera)
        further = ((_smoother(lags, RANGE_SECONDS) @ pelvises - pelvis) * self.ray).sum(-1, keepdims=True)
        self.pelvis = pelvis + self.ray * further

    def mean(self, values: Array) -> Array:
        """Of values that each fit has."""
        return (self.sharp @ values.reshape(len(values), -1)).reshape(self.sharp.shape[:-1] + values.shape[1:])

    @cached_property
    def rotations(self) -> Array:
        return nearest_rotation(self.mean(self.fits.rotations))

    def points(self, to_points: Array) -> Array:
        """(..., P, 3) places in `odom` of each fit's (P, 3) points on the body."""
        return self.pelvis[..., None, :] + self.size * self.mean(to_points - self.fits.to_joints[:, :1])


def _smoother(lags: Array, width: Array | float) -> Array:
    """Weights of a local straight-line fit, which does not lag at the ends of a track as a plain average does."""
    squares = (lags / width) ** 2 / 2
    weights = np.exp((squares.min(-1, keepdims=True) - squares).clip(-40))
    weights /= weights.sum(-1, keepdims=True)
    centred = lags - (mean := (weights * lags).sum(-1, keepdims=True))
    return weights * (1 - mean * centred / ((weights * centred**2).sum(-1, keepdims=True) + (width / 5) ** 2))
