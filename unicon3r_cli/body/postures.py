"""Which postures people take: a Gaussian mixture over the 21 body joints below the pelvis, in axis-angle."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
from jaxtyping import Float

SAMPLE_SPREAD = 0.7
"""The standard deviation of a sample, over its component's."""


@dataclass(frozen=True)
class Postures:
    weights: Float[np.ndarray, " components"]
    means: Float[np.ndarray, "components 63"]
    covariances: Float[np.ndarray, "components 63 63"]

    @cached_property
    def precisions(self) -> Float[np.ndarray, "components 63 63"]:
        return np.linalg.inv(self.covariances.astype(float))

    @cached_property
    def pulls(self) -> Float[np.ndarray, "components 63"]:
        """Each component's precision times its mean."""
        return (self.precisions @ self.means[..., None])[..., 0]

    @cached_property
    def mean(self) -> Float[np.ndarray, "63"]:
        return self.weights @ self.means

    @cached_property
    def _log_peaks(self) -> Float[np.ndarray, " components"]:
        return np.log(self.weights) + np.linalg.slogdet(self.precisions)[1] / 2

    def log_likelihoods(self, poses: Float[np.ndarray, "poses 63"]) -> Float[np.ndarray, "poses components"]:
        """Up to one constant."""
        offsets = poses - self.means[:, None]
        return self._log_peaks - ((offsets @ self.precisions) * offsets).sum(-1).T / 2

    def sample(self, rng: np.random.Generator) -> Float[np.ndarray, "63"]:
        k = rng.choice(len(self.weights), p=self.weights / self.weights.sum())
        return self.means[k] + SAMPLE_SPREAD * np.linalg.cholesky(self.covariances[k]) @ rng.normal(size=63)


@cache
def default_postures() -> Postures:
    with (files("unicon3r_weights") / "postures.npz").open("rb") as file:
        return Postures(**np.load(file))
