"""Divide a stream of frames at its cuts, and after a blank opening."""

from collections import deque
from collections.abc import Generator, Iterable
from typing import NamedTuple

import cv2
import numpy as np

from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.imaging import resize
from unicon3r_cli.media.borders import find_bars, without_bars
from unicon3r_cli.media.frames import Frame

WIDTH, HEIGHT, MARGIN, FAINT = 48, 36, 9, 6.0
"""A thumbnail's size, how far a pan may shift it, and the spread of its greys below which it cannot show a cut."""
BLANK, CLEAR, FADING = 16, 190, 0.5
"""A thumbnail's range of greys when it shows nothing and when a fade has done, and its growth a second in a fade."""
MIN_CHANGE, MIN_JUMP, RECENT = 0.33, 3.0, 6
"""A cut changes the picture by at least this much, and this many times as much as any of the last few frames did."""


class Part(NamedTuple):
    shot: int
    opening: bool
    """The blank frames that a clip may start with, and the fade from them."""
    bars: tuple[int, int]


def _change(before: Array, after: Array) -> float:
    """One less the best correlation under any shift, which a flash or a pan leaves high."""
    return 1 - float(cv2.matchTemplate(before, after[MARGIN:-MARGIN, MARGIN:-MARGIN], cv2.TM_CCOEFF_NORMED).max())


def _rim_change(before: Array, after: Array) -> float:
    """The same for the top third, where it is. Somebody close to a fixed camera changes only the middle."""
    return 1 - float(cv2.matchTemplate(before[: HEIGHT // 3], after[: HEIGHT // 3], cv2.TM_CCOEFF_NORMED).max())


def _thumbnail(frame: Frame) -> Array:
    return cv2.resize(resize(frame.small, 2 * WIDTH, 2 * HEIGHT), (WIDTH, HEIGHT)).astype(np.float32)


def with_parts(frames: Iterable[Frame]) -> Generator[tuple[Part, Frame], None, None]:
    """Each frame, without its part's bars. Blank frames, and a fade from them, belong to the shot before."""
    part, last, changes = Part(0, True, (0, 0)), None, deque[float](maxlen=RECENT)
    veiled, then, earlier = False, 0.0, 0.0
    for whole in frames:
        thumbnail = _thumbnail(frame := without_bars(whole, part.bars))
        greys = float(np.ptp(thumbnail.sum(-1))) / 3
        veiled = greys < BLANK or (veiled and earlier * (1 + FADING * (frame.time - then)) < greys < CLEAR)
        then, earlier, cut = frame.time, greys, False
        telling = not veiled and cv2.meanStdDev(thumbnail)[1].max() > FAINT
        if telling and last is not None:
            change = min(_change(last, thumbnail), 4 * _rim_change(last, thumbnail))
            cut = bool(changes) and change > max(MIN_CHANGE, MIN_JUMP * max(changes))
            changes.append(change)
        if cut or (part.opening and not veiled):
            part = Part(part.shot + cut, False, find_bars(whole.rgb))
            thumbnail = _thumbnail(frame := without_bars(whole, part.bars))
            changes.clear()
        last = thumbnail if telling else last
        yield part, frame
