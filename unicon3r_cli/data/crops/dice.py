"""Random draws, in the words that scenes are described in."""

from collections.abc import Sequence
from math import exp, log

import numpy as np


class Dice(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick[Item](self, items: Sequence[Item]) -> Item:
        return items[int(self.random() * len(items))]

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.random()

    def scale(self, low: float, high: float) -> float:
        """Uniform in its logarithm."""
        return exp(self.between(log(low), log(high)))
