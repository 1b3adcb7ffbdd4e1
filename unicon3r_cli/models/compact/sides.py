"""Undo the pose prior's left/right swaps, by continuity."""

import math
from dataclasses import replace

import numpy as np

from unicon3r_cli.body.landmarks import LANDMARK, OTHER_SIDE, both
from unicon3r_cli.evidence import Sighting
from unicon3r_cli.geometry import Array

LOWER = np.arange(33) >= LANDMARK["left_hip"]
TELLING = (both("shoulder", "elbow", "wrist"), both("hip", "knee", "ankle", "toe"))
MAX_CREDIT, HALF_SWAP_COST = 2.0, 6
"""Seconds for which continuity may overrule the prior, since it could be the earlier frames that were wrong.
One half of the body is never swapped for long, so that spends the credit faster."""
PASSING_SPEED = 4.0
"""Metres a second at which two limbs really do pass each other."""


class Sides:
    """Keeps one track's labels steady. The upper and lower body can swap together or on their own."""

    def __init__(self) -> None:
        self.time, self.across = -math.inf, np.zeros((33, 2))
        self.credit = np.zeros(2)

    def __call__(self, time: float, sighting: Sighting) -> Sighting:
        swap, elapsed = np.zeros(2, bool), time - self.time
        if elapsed < 0.35:
            now = _across(sighting)
            kept, crossed = (
                np.array([np.linalg.norm(sign * now[half] - self.across[half], axis=1).mean() for half in TELLING])
                for sign in (1, -1)
            )
            if crossed.sum() < 0.6 * kept.sum() and (crossed < 1.2 * kept).all() and self._torso_turned(now):
                swap[:] = True
            else:
                swap = (crossed < 0.5 * kept) & (kept - crossed > PASSING_SPEED * elapsed)
            spent = np.where(swap, 1 if swap.all() else HALF_SWAP_COST, -2) * elapsed
            self.credit = (self.credit - spent).clip(0, MAX_CREDIT)
            swap &= self.credit.min() > 0 if swap.all() else self.credit > 0
        if swap.any():
            source = np.where(swap[LOWER.astype(int)], OTHER_SIDE, np.arange(33))
            # Swapping both halves is mistaking front for back, which also mirrors depth.
            points = sighting.points[source] * [1, 1, -1 if swap.all() else 1]
            pixels, visibility = sighting.pixels[source], sighting.visibility[source]
            sighting = replace(sighting, pixels=pixels, points=points, visibility=visibility, swapped=True)
        self.time, self.across = time, _across(sighting)
        return sighting

    def _torso_turned(self, across: Array) -> bool:
        """Whether the shoulders changed sides by more than those of somebody seen in profile do."""
        now, before = across[LANDMARK["left_shoulder"]], self.across[LANDMARK["left_shoulder"]]
        return bool(now @ before < -(0.15**2))


def _across(sighting: Sighting) -> Array:
    """Metres from each landmark's twin to itself: a swap negates this, and walking about leaves it alone."""
    metres_per_pixel = np.linalg.norm(sighting.points[:, :2].std(0)) / np.linalg.norm(sighting.pixels.std(0))
    return (sighting.pixels - sighting.pixels[OTHER_SIDE]) * metres_per_pixel
