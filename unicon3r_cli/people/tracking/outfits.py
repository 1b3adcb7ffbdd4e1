"""What somebody wears, to tell them from others and to know them again."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.landmarks import both
from unicon3r_cli.core.geometry import pixel_index
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.people.tracking.pose_prior import Pose

REGIONS = (("shoulder", "hip"), ("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist"))
"""The torso first, then the thighs."""
ENDS = np.array([[both(start), both(end)] for start, end in REGIONS])
ALONG = np.linspace(0.15, 0.85, 6)[:, None, None]
ACROSS_TORSO = np.linspace(0.2, 0.8, 4)
LEAST_SEEN = 2.0
"""How many regions two outfits must both show for them to be compared."""


def colours(rgb: Rgb, pose: Pose, count: int) -> Float[np.ndarray, "count 3"]:
    """The median colours of the first regions."""
    lines = [start + ALONG * (end - start) for start, end in pose.pixels[ENDS[:count]]]
    lines[0] = np.c_[ACROSS_TORSO, 1 - ACROSS_TORSO] @ lines[0]
    samples = (np.sort(rgb[pixel_index(line.reshape(-1, 2), rgb.shape)[0]], 0) for line in lines)
    return np.array([x[len(x) // 2 - 1] / 2 + x[len(x) // 2] / 2 for x in samples])  # `median` is slow on so few


@dataclass(frozen=True)
class Outfit:
    colours: Float[np.ndarray, "regions 3"]
    weights: Float[np.ndarray, " regions"]
    """How many clear views each colour is the mean of."""

    @classmethod
    def of(cls, rgb: Rgb, pose: Pose) -> "Outfit":
        return cls(colours(rgb, pose, len(REGIONS)), pose.visibility[ENDS].min(1).mean(1) ** 2 + 1e-6)

    def merged(self, other: "Outfit") -> "Outfit":
        weights = self.weights + other.weights
        return Outfit(self.colours + (other.weights / weights)[:, None] * (other.colours - self.colours), weights)

    def difference(self, other: "Outfit") -> float:
        """The root mean square, in levels of 255, over what both show. Infinite if that is too little."""
        weights = np.minimum(self.weights, other.weights).clip(max=1)
        if weights.sum() < LEAST_SEEN:
            return np.inf
        return float(np.sqrt(np.average(((self.colours - other.colours) ** 2).mean(1), weights=weights)))
