"""Find the cuts in a stream of frames, and the frames that show nothing."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from unicon3r_cli.geometry import Array
from unicon3r_cli.imaging import resize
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


def _change(before: Array, after: Array) -> float:
    """One less the best correlation under any shift, which a flash or a pan leaves high."""
    return 1 - float(cv2.matchTemplate(before, after[MARGIN:-MARGIN, MARGIN:-MARGIN], cv2.TM_CCOEFF_NORMED).max())


def _rim_change(before: Array, after: Array) -> float:
    """The same for the top third, where it is. Somebody close to a fixed camera changes only the middle."""
    return 1 - float(cv2.matchTemplate(before[: HEIGHT // 3], after[: HEIGHT // 3], cv2.TM_CCOEFF_NORMED).max())


def with_parts(frames: Iterable[Frame]) -> Iterator[tuple[Part, Frame]]:
    """Blank frames, and a fade from them, belong to the shot before."""
    shot, last, changes = 0, None, deque[float](maxlen=RECENT)
    opening, veiled, then, earlier = True, False, 0.0, 0.0
    for frame in frames:
        thumbnail = cv2.resize(resize(frame.small, 2 * WIDTH, 2 * HEIGHT), (WIDTH, HEIGHT)).astype(np.float32)
        greys = float(np.ptp(thumbnail.sum(-1))) / 3
        veiled = greys < BLANK or (veiled and earlier * (1 + FADING * (frame.time - then)) < greys < CLEAR)
        opening, then, earlier = opening and veiled, frame.time, greys
        if not veiled and cv2.meanStdDev(thumbnail)[1].max() > FAINT:
            change = 0.0 if last is None else min(_change(last, thumbnail), 4 * _rim_change(last, thumbnail))
            if changes and change > max(MIN_CHANGE, MIN_JUMP * max(changes)):
                shot += 1
                changes.clear()
            elif last is not None:
                changes.append(change)
            last = thumbnail
        yield Part(shot, opening), frame
