"""Which postures people take: a Gaussian mixture over the 21 body joints below the pelvis, in axis-angle."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np

from unicon3r_cli.core.geometry import Array


@dataclass(frozen=True)
class Postures:
    weights: Array
    means: Array
    """(components, 63)."""
    covariances: Array

    @cached_property
    def precisions(self) -> Array:
        return np.linalg.inv(self.covariances.astype(float))

    @cached_property
    def pulls(self) -> Array:
        """Each component's precision times its mean."""
        return (self.precisions @ self.means[..., None])[..., 0]

    @cached_property
    def mean(self) -> Array:
        return self.weights @ self.means

    @cached_property
    def _log_peaks(self) -> Array:
        return np.log(self.weights) + np.linalg.slogdet(self.precisions)[1] / 2

    def log_likelihoods(self, poses: Array) -> Array:
        """(N, components) for (N, 63) poses, up to one constant."""
        offsets = poses - self.means[:, None]
        return self._log_peaks - ((offsets @ self.precisions) * offsets).sum(-1).T / 2

    def sample(self, rng: np.random.Generator) -> Array:
        k = rng.choice(len(self.weights), p=self.weights / self.weights.sum())
        return self.means[k] + 0.7 * np.linalg.cholesky(self.covariances[k]) @ rng.normal(size=63)


@cache
def default_postures() -> Postures:
    with (files("unicon3r_weights") / "postures.npz").open("rb") as file:
        return Postures(**np.load(file))
