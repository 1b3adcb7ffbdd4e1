"""Undo the pose prior's left/right swaps, by continuity."""

import math
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float

from unicon3r_cli.body.landmarks import LANDMARK, OTHER_SIDE, both
from unicon3r_cli.core.evidence import Sighting

LOWER = np.arange(33) >= LANDMARK["left_hip"]
TELLING = (both("shoulder", "elbow", "wrist"), both("hip", "knee", "ankle", "toe"))
SWAPS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool)
"""What may have been swapped: the upper body, the lower, or both."""
MAX_CREDIT = 2.0
"""Seconds for which continuity may overrule the prior, since it could be the earlier frames that were wrong."""
HALF_SWAP_COST = 6
"""One half of the body is never swapped for long, so that spends the credit this many times as fast."""
MID_STRIDE = 0.3
"""Metres. While the ankles are this far apart, the legs are not given back at once: that would show as a leap."""
OVERDRAFT = 3.0
"""Seconds of credit that a stride may borrow."""
PASSING_SPEEDS = (4.0, 2.5)
"""Metres a second at which arms, and legs, may pass each other unforeseen."""
LEAD = 0.7
"""The share of their speed that carries on."""


class Sides:
    """Keeps one track's labels steady. The upper and lower body can swap together or on their own."""

    def __init__(self) -> None:
        self.time = -math.inf
        self.across = np.zeros((33, 2))
        self.credit = 0.0
        self.reversed = False
        self.speed = np.zeros((33, 2))

    def __call__(self, time: float, sighting: Sighting) -> Sighting:
        swap = SWAPS[0]
        elapsed = time - self.time
        if recent := elapsed < 0.35:
            self.across += LEAD * min(elapsed, 0.1) * self.speed
            swap = self._likeliest(_across(sighting), elapsed)
            self.credit += elapsed * (-1 if swap.all() else -HALF_SWAP_COST if swap.any() else 2)
            apart = np.linalg.norm(_across(sighting)[LANDMARK["left_ankle"]]) > MID_STRIDE
            swap = swap & (self.credit > -OVERDRAFT * (apart and not swap[0]))
            self.credit = min(self.credit if swap.any() else max(self.credit, 0), MAX_CREDIT)
        if swap.any():
            source = np.where(swap[LOWER.astype(int)], OTHER_SIDE, np.arange(33))
            # Swapping both halves is mistaking front for back, which also mirrors depth.
            points = sighting.points[source] * [1, 1, -1 if swap.all() else 1]
            pixels = sighting.pixels[source]
            visibility = sighting.visibility[source]
            sighting = replace(sighting, pixels=pixels, points=points, visibility=visibility, swapped=True, body=None)
        # A short memory, so that one muddled frame does not decide the next.
        share = 1 - math.exp(-elapsed / 0.04) if self.credit else 1
        self.time = time
        self.reversed = bool(swap.all())
        step = share * (_across(sighting) - self.across)
        self.across += step
        self.speed = (LEAD * self.speed + step / (elapsed + 0.04)).clip(-4, 4) * bool(self.credit and recent)
        return sighting

    def _likeliest(self, across: Float[np.ndarray, "33 2"], elapsed: float) -> Bool[np.ndarray, " 2"]:
        kept, crossed = (
            np.array([np.linalg.norm(sign * across[half] - self.across[half], axis=1).mean() for half in TELLING])
            for sign in (1, -1)
        )
        # In profile, arms and legs pass each other all at once. Only the shoulders tell that from a reversal.
        turned = across[LANDMARK["left_shoulder"]] @ self.across[LANDMARK["left_shoulder"]] < -(0.15**2)
        costs = [0, *np.multiply(PASSING_SPEEDS, elapsed + 0.04), 0 if self.reversed else 0.05 if turned else math.inf]
        return SWAPS[(np.where(SWAPS, crossed, kept).sum(1) + costs).argmin()]


def _across(sighting: Sighting) -> Float[np.ndarray, "33 2"]:
    """Metres from each landmark's twin to itself: a swap negates this, and walking about leaves it alone."""
    metres_per_pixel = np.linalg.norm(sighting.points[:, :2].std(0)) / np.linalg.norm(sighting.pixels.std(0))
    return (sighting.pixels - sighting.pixels[OTHER_SIDE]) * metres_per_pixel
