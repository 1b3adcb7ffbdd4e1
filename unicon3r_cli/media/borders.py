"""Black bars around a picture. Left in, they would become walls, and make the lens seem longer than it is."""

import numpy as np

from unicon3r_cli.core.geometry import Array
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.media.limits import MIN_SIDE

BLACK, NOISE, RINGING = 32, 10, 3
"""A bar's brightest level, how far its pixels stray from their level, and the pixels that its edge is blurred over."""
LEAST_LEFT = 0.2


def find_bars(rgb: Array) -> tuple[int, int]:
    """How many pixels to cut from the left and the right, and from the top and the bottom."""
    return _bar(rgb.swapaxes(0, 1)), _bar(rgb)


def without_bars(frame: Frame, bars: tuple[int, int]) -> Frame:
    (x, y), (height, width) = bars, frame.rgb.shape[:2]
    return Frame(frame.time, np.ascontiguousarray(frame.rgb[y : height - y, x : width - x])) if x or y else frame


def _bar(rgb: Array) -> int:
    """Darkness that is part of the scene does not end in two straight lines, equally far from the edges."""
    levels = rgb[:, :: rgb.shape[1] // 128 + 1].max(-1)
    if (black := np.median(levels[[0, -1]])) > BLACK:
        return 0
    lit = (levels > black + NOISE).mean(1)
    widths = [int((shares > 0.5).argmax()) for shares in (lit, lit[::-1])]
    if min(widths) <= RINGING or abs(widths[0] - widths[1]) > 2 + len(lit) / 100:
        return 0
    for shares, width in zip((lit, lit[::-1]), widths):
        if shares[:width].mean() > 0.1 or shares[width - RINGING] > 0.15:  # which lets subtitles pass
            return 0
    width = max(widths) + 1
    return width if len(lit) - 2 * width >= max(LEAST_LEFT * len(lit), MIN_SIDE) else 0
