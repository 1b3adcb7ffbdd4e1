"""Black bars around a picture. Left in, they would become walls, and make the lens seem longer than it is."""

import numpy as np

from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.media.limits import MIN_SIDE

BLACK = 32
"""A bar's brightest level, of 255."""
NOISE = 10
"""How many levels a bar's pixels stray above their median."""
RINGING = 3
"""Pixels that a bar's edge is blurred over."""
SAMPLED_COLUMNS = 128
MAX_LIT_IN_BAR = 0.1
"""The share of a bar that may be lit, so that subtitles pass."""
MAX_LIT_AT_EDGE = 0.15
"""The same, for its last row before the blur."""
MAX_ASYMMETRY_PIXELS = 2
MAX_ASYMMETRY_PERCENT = 1
"""Opposite bars may differ by this much of the picture, on top of those pixels."""
LEAST_LEFT = 0.2
"""The share of the picture that must remain."""


def find_bars(rgb: Rgb) -> tuple[int, int]:
    """How many pixels to cut from the left and the right, and from the top and the bottom."""
    return _bar(rgb.swapaxes(0, 1)), _bar(rgb)


def without_bars(frame: Frame, bars: tuple[int, int]) -> Frame:
    x, y = bars
    height, width = frame.rgb.shape[:2]
    return Frame(frame.time, np.ascontiguousarray(frame.rgb[y : height - y, x : width - x])) if x or y else frame


def _bar(rgb: Rgb) -> int:
    """Darkness that is part of the scene does not end in two straight lines, equally far from the edges."""
    levels = rgb[:, :: rgb.shape[1] // SAMPLED_COLUMNS + 1].max(-1)
    if (black := np.median(levels[[0, -1]])) > BLACK:
        return 0
    lit = (levels > black + NOISE).mean(1)
    widths = [int((shares > 0.5).argmax()) for shares in (lit, lit[::-1])]
    tolerance = MAX_ASYMMETRY_PIXELS + MAX_ASYMMETRY_PERCENT * len(lit) / 100
    if min(widths) <= RINGING or abs(widths[0] - widths[1]) > tolerance:
        return 0
    for shares, width in zip((lit, lit[::-1]), widths):
        if shares[:width].mean() > MAX_LIT_IN_BAR or shares[width - RINGING] > MAX_LIT_AT_EDGE:
            return 0
    width = max(widths) + 1
    return width if len(lit) - 2 * width >= max(LEAST_LEFT * len(lit), MIN_SIDE) else 0
