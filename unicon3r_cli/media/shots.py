"""Divide a stream of frames at its cuts, and after a blank opening."""

from collections import deque
from collections.abc import Generator, Iterable
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from unicon3r_cli.core.imaging import is_faint, resize
from unicon3r_cli.core.matching import homography, matched
from unicon3r_cli.media.borders import find_bars, without_bars
from unicon3r_cli.media.frames import Frame

WIDTH = 48
HEIGHT = 36
"""Of a thumbnail, in pixels."""
MARGIN = 9
"""Pixels by which a pan may shift a thumbnail."""
BLANK = 16
"""A thumbnail's range of greys when it shows nothing."""
CLEAR = 190
"""That range when a fade has done."""
FADING = 0.5
"""The share by which that range grows each second in a fade."""
MIN_CHANGE = 0.33
"""A cut changes the picture by at least this much."""
MIN_JUMP = 3.0
"""And by this many times as much as any of the last `RECENT` frames did."""
RECENT = 6
"""Frames."""
RIM_GAIN = 4
"""A change counts for no more than this many times that of the picture's top."""
OVERLAY_PIXELS = 3.0
"""A match that moves less is on something drawn over the picture."""
MOVE_PAIRS = 15
"""Matches that must agree for a sudden change to be a move. Repeated patterns give a few by chance."""
MOVE_GROWTH = 1.4
"""A picture that grows or shrinks by more in one frame has been cut to another framing."""
Thumbnail = Float[np.ndarray, "height width 3"]


class Part(NamedTuple):
    shot: int
    opening: bool
    """The blank frames that a clip may start with, and the fade from them."""
    bars: tuple[int, int]


def _change(before: Thumbnail, after: Thumbnail) -> float:
    """One less the best correlation under any shift, which a flash or a pan leaves high."""
    return 1 - float(cv2.matchTemplate(before, after[MARGIN:-MARGIN, MARGIN:-MARGIN], cv2.TM_CCOEFF_NORMED).max())


def _rim_change(before: Thumbnail, after: Thumbnail) -> float:
    """The same for the top third, where it is. Somebody close to a fixed camera changes only the middle."""
    return 1 - float(cv2.matchTemplate(before[: HEIGHT // 3], after[: HEIGHT // 3], cv2.TM_CCOEFF_NORMED).max())


def _thumbnail(frame: Frame) -> Thumbnail:
    return cv2.resize(resize(frame.small, 2 * WIDTH, 2 * HEIGHT), (WIDTH, HEIGHT)).astype(np.float32)


def _is_a_move(before: Frame, after: Frame) -> bool:
    """Whether the two show one scene at one size, as across a fast pan. What stays in place is a logo or a caption."""
    pairs = matched(*(cv2.cvtColor(frame.small, cv2.COLOR_RGB2GRAY) for frame in (before, after)))
    found = homography(pairs[np.linalg.norm(pairs[:, 1] - pairs[:, 0], axis=1) > OVERLAY_PIXELS])
    if found is None or len(found[1]) < MOVE_PAIRS:
        return False
    spread_before, spread_after = np.linalg.norm(found[1].std(0), axis=1)
    return bool(spread_before / MOVE_GROWTH < spread_after < spread_before * MOVE_GROWTH)


def with_parts(frames: Iterable[Frame]) -> Generator[tuple[Part, Frame], None, None]:
    """Each frame, without its part's bars. Blank frames, and a fade from them, belong to the shot before."""
    part = Part(0, True, (0, 0))
    last: tuple[Thumbnail, Frame] | None = None
    changes = deque[float](maxlen=RECENT)
    obscured = False
    last_time = 0.0
    last_greys = 0.0
    for whole in frames:
        thumbnail = _thumbnail(frame := without_bars(whole, part.bars))
        greys = float(np.ptp(thumbnail.sum(-1))) / 3
        obscured = greys < BLANK or (obscured and last_greys * (1 + FADING * (frame.time - last_time)) < greys < CLEAR)
        last_time = frame.time
        last_greys = greys
        cut = False
        comparable = not obscured and not is_faint(thumbnail)
        if comparable and last is not None:
            change = min(_change(last[0], thumbnail), RIM_GAIN * _rim_change(last[0], thumbnail))
            cut = bool(changes) and change > max(MIN_CHANGE, MIN_JUMP * max(changes))
            cut = cut and not _is_a_move(last[1], frame)
            changes.append(change)
        if cut or (part.opening and not obscured):
            part = Part(part.shot + cut, False, find_bars(whole.rgb))
            thumbnail = _thumbnail(frame := without_bars(whole, part.bars))
            changes.clear()
        last = (thumbnail, frame) if comparable else last
        yield part, frame
