"""Undo the pose prior's left/right swaps, by continuity."""

from dataclasses import replace

import numpy as np

from unicon3r_cli.body.landmarks import LANDMARK, OTHER_SIDE, both
from unicon3r_cli.evidence import Sighting
from unicon3r_cli.geometry import Array

LOWER = np.arange(33) >= LANDMARK["left_hip"]
TELLING = (both("shoulder", "elbow", "wrist"), both("hip", "knee", "ankle", "toe"))
MAX_CREDIT = 1.5
"""Seconds for which continuity may overrule the prior. It could be the earlier frames that were wrong."""


class Sides:
    """Keeps one track's labels steady. The upper and lower body can swap together or on their own."""

    def __init__(self) -> None:
        self.last: tuple[float, Array] | None = None
        self.credit = np.zeros(2)

    def __call__(self, time: float, sighting: Sighting) -> Sighting:
        swap = np.zeros(2, bool)
        if self.last is not None and (elapsed := time - self.last[0]) < 0.35:
            now, before = _across(sighting.pixels), self.last[1]
            kept, crossed = (
                np.array([np.linalg.norm(sign * now[half] - before[half], axis=1).sum() for half in TELLING])
                for sign in (1, -1)
            )
            swap = crossed < 0.5 * kept
            if crossed.sum() < 0.6 * kept.sum() and (crossed < 1.2 * kept).all():
                swap[:] = True
            elif elapsed > 0.07:  # limbs really do pass each other in that time
                swap[:] = False
            self.credit = np.minimum(self.credit + np.where(swap, -elapsed, elapsed), MAX_CREDIT)
            swap &= self.credit > 0
            self.credit = self.credit.clip(0)
        if swap.any():
            source = np.where(swap[LOWER.astype(int)], OTHER_SIDE, np.arange(33))
            # Swapping both halves is mistaking front for back, which also mirrors depth.
            points = sighting.points[source] * [1, 1, -1 if swap.all() else 1]
            pixels, visibility = sighting.pixels[source], sighting.visibility[source]
            sighting = replace(sighting, pixels=pixels, points=points, visibility=visibility, swapped=True)
        self.last = time, _across(sighting.pixels)
        return sighting


def _across(pixels: Array) -> Array:
    """From each landmark's twin to itself: a swap negates this, and walking across the picture leaves it alone."""
    return pixels - pixels[OTHER_SIDE]
