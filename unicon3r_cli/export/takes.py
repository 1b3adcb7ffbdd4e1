"""Takes: the stretches of one person's motion that have no long gap, and the table that lists them."""

import csv
import io
from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float, Integer

from unicon3r_cli.result import ROW_FIELDS, Result

HOLE_STEPS = 2.5
"""Between frames, in median steps. A video that was thinned to a lower rate has steps of up to two."""
LONGEST_FILLED = 0.5
"""Seconds between two sightings. A longer gap could hide a whole step."""
ROUNDING = 1e-3
"""Of timestamps, in seconds."""
DECIMALS = 4

Rows = Integer[np.ndarray, " rows"]
"""Of one person."""
Span = tuple[float, float]
"""A start and an end, in seconds from the result's first frame."""


def gaps(result: Result, rows: Rows | slice = slice(None)) -> Bool[np.ndarray, " rows-1"]:
    """Whether something is missing after each row: the person, or frames of the video itself."""
    frames = result.frame[rows]
    if len(frames) < 2:
        return np.zeros(0, bool)
    usual_step = np.median(np.diff(result.time))
    return (np.diff(frames) > 1) | (np.diff(result.time[frames]) > HOLE_STEPS * usual_step)


def take_rows(result: Result, person: int) -> list[Rows]:
    rows = np.flatnonzero(result.person == person)
    is_long = np.diff(result.time[result.frame[rows]]) > LONGEST_FILLED + ROUNDING
    return np.split(rows, np.flatnonzero(gaps(result, rows) & is_long) + 1)


def takes(result: Result, person: int) -> list[Result]:
    """Each has one person's rows, and all of the result's frames and scene."""
    return [result.kept(ROW_FIELDS, _without_copy(rows)) for rows in take_rows(result, person)]


def _without_copy(rows: Rows) -> Rows | slice:
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows


def _times(take: Result) -> Float[np.ndarray, " rows"]:
    return np.round(take.time[take.frame] - take.time[0], DECIMALS)


def span(take: Result) -> Span:
    times = _times(take)
    return float(times[0]), float(times[-1])


def filled_spans(take: Result) -> list[Span]:
    """The sightings on either side of each gap."""
    times = _times(take).tolist()
    return [(times[row], times[row + 1]) for row in np.flatnonzero(gaps(take))]


class TakeTable:
    """What few motion formats have a place for: when each file starts, and which of its frames were filled in."""

    def __init__(self) -> None:
        self._rows: list[Iterable[object]] = []
        self.is_needed = False
        """Without it, a reader would take every file to start with the clip, and all of it to have been seen."""

    def add(self, name: str, take: Result) -> None:
        person = int(take.person[0])
        filled = filled_spans(take)
        cell = name if name[0].isalnum() else f"./{name}"  # or a spreadsheet could take it for a formula
        self._rows.append((cell, person, "take", *span(take)))
        self._rows += [(cell, person, "filled", *gap) for gap in filled]
        self.is_needed |= bool(filled or take.frame[0])

    def text(self) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerows([("file", "person", "kind", "start", "end"), *self._rows])
        return text.getvalue().encode(errors="surrogateescape")
