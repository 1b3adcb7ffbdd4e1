"""What odometry learns about the camera itself. Pixels are those of its own pictures."""

from dataclasses import dataclass, field

import numpy as np

from unicon3r_cli.core.geometry import Array, rays

SHUTTER_SIGMA, BULGE_SIGMA = 0.012, 0.01
LOWEST, HIGHEST = (-0.7, -0.05, -0.05, -0.4), (1.4, 0.05, 0.05, 0.4)
STILL = np.zeros((6, 2))
"""A flow is (6, 2): pixels a second, as a quadratic in the place in the picture."""


def magnified(K: Array, log_factor: float) -> Array:
    return K * np.exp([log_factor, log_factor, 0])


@dataclass
class Lens:
    K_guess: Array
    certainty: Array
    """One over the variance of each of `values`."""
    values: Array = field(default_factory=lambda: np.zeros(4))
    """The first focal length's log error, the seconds that a rolling shutter takes to cross rightwards and downwards,
    and radial distortion."""
    log_magnification: float = 0.0
    """How far it has really zoomed."""

    @classmethod
    def guessed(cls, K: Array, focal_sigma: float) -> "Lens":
        sigmas = np.array([focal_sigma, SHUTTER_SIGMA, SHUTTER_SIGMA, BULGE_SIGMA])
        return cls(K, sigmas**-2)

    @property
    def log_zoom(self) -> float:
        """The focal length against the first guess. Depth grows with it, so that things keep their width."""
        return float(self.values[0]) + self.log_magnification

    def zoomed(self, K: Array) -> Array:
        return magnified(K, self.log_zoom)

    @property
    def K(self) -> Array:
        return self.zoomed(self.K_guess)

    def _terms(self, pixels: Array) -> Array:
        x, y = np.moveaxis(pixels / self.K_guess[:2, 2] / 2 - 0.5, -1, 0)
        return np.stack([x, y, x * x, x * y, y * y, np.ones_like(x)], -1)

    def flow(self, before: Array, after: Array, seconds: float) -> Array:
        terms = self._terms(after)
        return np.linalg.solve(terms.T @ terms + 0.02 * np.eye(6), terms.T @ (after - before)) / seconds

    def flaws(self, pixels: Array, flow: Array) -> Array:
        """(..., 2, 3): how far one unit of each value after the zoom moves these pixels."""
        terms, centre = self._terms(pixels), self.K_guess[:2, 2]
        smear = (terms @ flow)[..., :, None] * terms[..., None, :2]
        # It is zero part of the way out, so that the focal length stays the one that suits the whole picture.
        bulge = (pixels - centre) * (((pixels - centre) ** 2).sum(-1, keepdims=True) / (centre @ centre) - 0.45)
        return np.concatenate([smear, bulge[..., None]], -1)

    def steadied(self, pixels: Array, flow: Array) -> Array:
        """Where a pinhole camera would have seen the pixels, taking the whole picture at once."""
        return pixels - self.flaws(pixels, flow) @ self.values[1:]

    def rays(self, pixels: Array, flow: Array) -> Array:
        """The points at depth 1 behind pixels that were taken during `flow`."""
        return rays(self.K, self.steadied(pixels, flow))
