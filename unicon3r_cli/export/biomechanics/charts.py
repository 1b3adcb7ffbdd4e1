"""The geometry of the report's charts. The page draws them as SVG, so that it needs no script."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from unicon3r_cli.core.runs import runs
from unicon3r_cli.core.shapes import Indices

Values = Float[np.ndarray, " points"]
MOST_TICKS = 6
TICK_STEPS = np.outer(10.0 ** np.arange(-2, 7), [1, 2, 5]).ravel()
MOST_BINS = 300
"""A longer curve keeps only the lowest and the highest point of each of this many stretches."""
LEAST_DEGREES = 10
"""That a chart spans, so that a joint at rest does not look busy."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    length: float
    """In the drawing's units."""

    def place(self, values: Values | float) -> Values:
        return np.round((np.asarray(values) - self.low) / ((self.high - self.low) or 1) * self.length, 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Each one's place and text."""
        step = TICK_STEPS[np.searchsorted(TICK_STEPS[:-1], (self.high - self.low) / MOST_TICKS)]
        values = np.arange(np.ceil(self.low / step), np.floor(self.high / step) + 1) * step + 0.0  # no minus zero
        return [(float(self.place(value)), f"{value:g}") for value in values]


@dataclass(frozen=True)
class Line:
    values: Values
    """NaN leaves a gap."""
    spread: Values | None = None
    """Shaded above and below it."""


@dataclass(frozen=True)
class Chart:
    title: str
    key: str
    """How to read its angle."""
    x: Values
    lines: Mapping[str, Line]
    """By side."""
    width = 250
    height = 110

    @cached_property
    def across(self) -> Axis:
        return Axis(self.x[0], self.x[-1], self.width)

    @cached_property
    def upward(self) -> Axis:
        spreads = (0 if line.spread is None else line.spread for line in self.lines.values())
        edges = np.array([(line.values - x, line.values + x) for line, x in zip(self.lines.values(), spreads)])
        low = np.nanmin(edges)
        high = np.nanmax(edges)
        margin = max(LEAST_DEGREES - (high - low), 0.1 * (high - low)) / 2
        return Axis(low - margin, high + margin, self.height)

    def extent(self, line: Line) -> str:
        return f"{round(np.nanmin(line.values))} to {round(np.nanmax(line.values))}°"

    def path(self, line: Line) -> str:
        kept = _extremes(line.values)
        stretches = (kept[run] for run in runs(np.isfinite(line.values[kept])))
        return "".join(
            f"M{self._points(self.x[run], line.values[run])}h0" for run in stretches
        )  # `h0` shows a lone point

    def band(self, line: Line) -> str:
        if line.spread is None:
            return ""
        outline = np.r_[line.values + line.spread, (line.values - line.spread)[::-1]]
        return f"M{self._points(np.r_[self.x, self.x[::-1]], outline)}Z"

    def _points(self, x: Values, y: Values) -> str:
        places = zip(self.across.place(x).tolist(), (self.height - self.upward.place(y)).tolist())
        return " ".join(f"{across:g},{down:.1f}" for across, down in places)


def spells(time: Values, flags: Bool[np.ndarray, " points"], step: float) -> list[tuple[float, float]]:
    """When each run of flags starts and ends. A tick lasts half a step to each side."""
    edges = np.r_[time[0], time[1:] - step / 2, time[-1]]
    return [(edges[run.start], edges[run.stop]) for run in runs(flags)]


def _extremes(values: Values) -> Indices:
    """The indices to draw, in order. Taking every nth would cut the peaks off a long walk."""
    if len(values) <= 2 * MOST_BINS:
        return np.arange(len(values))
    size = -(-len(values) // MOST_BINS)
    bins = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    lowest = np.nan_to_num(bins, nan=np.inf).argmin(1)
    highest = np.nan_to_num(bins, nan=-np.inf).argmax(1)
    return np.unique(np.array([lowest, highest]) + size * np.arange(len(bins)))
