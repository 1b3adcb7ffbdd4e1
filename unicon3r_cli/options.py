"""What a user can tell a reconstruction, checked before any work starts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from unicon3r_cli.errors import UsageError


@dataclass(frozen=True)
class Options:
    focal: float | None = None
    heights: Mapping[int | None, float] = field(default_factory=dict)
    """Statures in metres by person, or under None for the most prominent one."""
    start: float = 0.0
    end: float | None = None
    fps: float | None = None
    vertices: bool = False

    def __post_init__(self) -> None:
        if self.focal is not None and not 50 <= self.focal <= 100_000:
            raise UsageError(f"the focal length is in pixels, from 50 to 100000, not {self.focal:g}")
        for height in self.heights.values():
            if not 0.5 <= height <= 2.6:
                raise UsageError(f"a height is in metres, from 0.5 to 2.6, not {height:g}")
        if not 0 <= self.start < math.inf or not (self.end is None or self.start < self.end < math.inf):
            raise UsageError("start and end are seconds into the clip, with the end after the start")
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise UsageError(f"the frame rate must be above zero, not {self.fps:g}")
