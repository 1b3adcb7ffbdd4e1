"""Find the cuts in a stream of frames."""

from collections import deque
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from unicon3r_cli.geometry import Array
from unicon3r_cli.imaging import resize
from unicon3r_cli.media.frames import Frame

WIDTH, HEIGHT, MARGIN, BLANK = 48, 36, 9, 6.0
"""A thumbnail's size, how far a pan may shift it, and the spread of its greys below which it shows nothing."""
MIN_CHANGE, MIN_JUMP, RECENT = 0.33, 3.0, 6
"""A cut changes the picture by at least this much, and this many times as much as any of the last few frames did."""


def _change(before: Array, after: Array) -> float:
    """One less the best correlation under any shift, which a flash or a pan leaves high."""
    return 1 - float(cv2.matchTemplate(before, after[MARGIN:-MARGIN, MARGIN:-MARGIN], cv2.TM_CCOEFF_NORMED).max())


def _rim_change(before: Array, after: Array) -> float:
    """The same for the top third, where it is. Somebody close to a fixed camera changes only the middle."""
    return 1 - float(cv2.matchTemplate(before[: HEIGHT // 3], after[: HEIGHT // 3], cv2.TM_CCOEFF_NORMED).max())


def with_shots(frames: Iterable[Frame]) -> Iterator[tuple[int, Frame]]:
    """Each frame and its shot's number. Blank frames belong to the shot before them."""
    shot, last, changes = 0, None, deque[float](maxlen=RECENT)
    for frame in frames:
        thumbnail = cv2.resize(resize(frame.rgb, 2 * WIDTH, 2 * HEIGHT), (WIDTH, HEIGHT)).astype(np.float32)
        if thumbnail.std((0, 1)).max() > BLANK:
            change = 0.0 if last is None else min(_change(last, thumbnail), 4 * _rim_change(last, thumbnail))
            if changes and change > max(MIN_CHANGE, MIN_JUMP * max(changes)):
                shot += 1
                changes.clear()
            elif last is not None:
                changes.append(change)
            last = thumbnail
        yield shot, frame
