"""One tab's place in the clip."""

import numpy as np
from jaxtyping import Float

LONGEST_STEP_SECONDS = 0.25
"""Where drawing is slower than this, play slows down. Skipping further would only make decoding slower still."""


class Playback:
    def __init__(self) -> None:
        self.frame = 0
        self._past = 0.0
        """Seconds since the frame began."""

    def seek(self, frame: int, count: int) -> None:
        self.frame = min(max(frame, 0), count - 1)
        self._past = 0.0

    def advance(self, times: Float[np.ndarray, " frames"], seconds: float, speed: float, loop: bool) -> None:
        """Without `loop`, it waits at the last frame for more."""
        clock = times[self.frame] + self._past + min(seconds, LONGEST_STEP_SECONDS) * speed
        period = (times[-1] - times[0]) / max(len(times) - 1, 1)
        if clock >= times[-1] + period:
            clock = times[0] if loop else times[-1]
        self.frame = int(np.searchsorted(times, clock, "right")) - 1
        self._past = clock - times[self.frame]
