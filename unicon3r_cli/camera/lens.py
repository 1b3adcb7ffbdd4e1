"""What odometry learns about the camera itself. Pixels are those of its own pictures."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from unicon3r_cli.core.geometry import rays
from unicon3r_cli.core.least_squares import solve_with_prior
from unicon3r_cli.core.shapes import Intrinsics, Pixels, Vectors

SHUTTER_SIGMA = 0.012
"""The prior's, for the seconds that a rolling shutter takes to cross the picture."""
RADIAL_SIGMA = 0.01
"""The prior's, for radial distortion."""
LOWEST = (-0.7, -0.05, -0.05, -0.4)
HIGHEST = (1.4, 0.05, 0.05, 0.4)
"""Bounds on `Lens.values`."""
STILL = np.zeros((6, 2))
"""The `Flow` of a camera at rest."""
Flow = Float[np.ndarray, "6 2"]
"""Pixels a second, as a quadratic in the place in the picture."""
KNOWN_FOCAL_SIGMA = 1e-6
"""Of a log focal length that the user gave, so that it stays put."""
FLOW_RIDGE = 0.02
"""Keeps a flow's coefficients small where the corners cover little of the picture."""
UNDISTORTED_AT = 0.45
"""The squared radius, over that of the picture's corner, at which distortion is zero."""


def magnified(K: Intrinsics, log_factor: float) -> Intrinsics:
    return K * np.exp([log_factor, log_factor, 0])


@dataclass
class Lens:
    K_guess: Intrinsics
    precision: Float[np.ndarray, " 4"]
    """One over the variance of each of `values`."""
    values: Float[np.ndarray, " 4"] = field(default_factory=lambda: np.zeros(4))
    """The first focal length's log error, the seconds that a rolling shutter takes to cross rightwards and downwards,
    and radial distortion."""
    log_magnification: float = 0.0
    """How far it has really zoomed."""

    @classmethod
    def guessed(cls, K: Intrinsics, focal_sigma: float) -> "Lens":
        sigmas = np.array([focal_sigma, SHUTTER_SIGMA, SHUTTER_SIGMA, RADIAL_SIGMA])
        return cls(K, sigmas**-2)

    @property
    def log_zoom(self) -> float:
        """The focal length against the first guess. Depth grows with it, so that things keep their width."""
        return float(self.values[0]) + self.log_magnification

    def zoomed(self, K: Intrinsics) -> Intrinsics:
        return magnified(K, self.log_zoom)

    @property
    def K(self) -> Intrinsics:
        return self.zoomed(self.K_guess)

    def _terms(self, pixels: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 6"]:
        x, y = np.moveaxis(pixels / self.K_guess[:2, 2] / 2 - 0.5, -1, 0)
        return np.stack([x, y, x * x, x * y, y * y, np.ones_like(x)], -1)

    def flow(self, before: Pixels, after: Pixels, seconds: float) -> Flow:
        terms = self._terms(after)
        return solve_with_prior(terms, after - before, np.full(6, FLOW_RIDGE)) / seconds

    def distortions(self, pixels: Float[np.ndarray, "*batch 2"], flow: Flow) -> Float[np.ndarray, "*batch 2 3"]:
        """How far one unit of each value after the zoom moves these pixels."""
        terms = self._terms(pixels)
        centre = self.K_guess[:2, 2]
        shutter = (terms @ flow)[..., :, None] * terms[..., None, :2]
        # It is zero part of the way out, so that the focal length stays the one that suits the whole picture.
        radial = (pixels - centre) * (
            ((pixels - centre) ** 2).sum(-1, keepdims=True) / (centre @ centre) - UNDISTORTED_AT
        )
        return np.concatenate([shutter, radial[..., None]], -1)

    def undistorted(self, pixels: Float[np.ndarray, "*batch 2"], flow: Flow) -> Float[np.ndarray, "*batch 2"]:
        """Where a pinhole camera would have seen the pixels, taking the whole picture at once."""
        return pixels - self.distortions(pixels, flow) @ self.values[1:]

    def rays(self, pixels: Float[np.ndarray, "*batch 2"], flow: Flow) -> Vectors:
        """The points at depth 1 behind pixels that were taken during `flow`."""
        return rays(self.K, self.undistorted(pixels, flow))
