"""The report's figures: what a take's steps and jumps come to, and the CSV that lists them."""

import csv
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.export.biomechanics.gait import Step
from unicon3r_cli.export.biomechanics.jumps import Jump
from unicon3r_cli.export.biomechanics.trial import Trial
from unicon3r_cli.export.takes import takes
from unicon3r_cli.result import Result

COLUMNS = ("person", "take", "activity", "side", "time", "measure", "value", "sd", "count", "unit")
DECIMALS = 4
LEAST_STAIR = 0.1
"""Metres that a step rises or falls by, from which it is not level walking."""


class Measure(NamedTuple):
    name: str
    field: str
    unit: str
    factor: float = 1

    def of(self, item: Step | Jump) -> float:
        return float(self.factor * getattr(item, self.field))


GAIT_MEASURES = (
    Measure("step_length", "length", "m"),
    Measure("step_width", "width", "m"),
    Measure("step_time", "duration", "s"),
    Measure("stride_time", "stride_duration", "s"),
    Measure("stance_share", "stance_share", "%", 100),
    Measure("double_support_share", "double_support_share", "%", 100),
)
STEP_MEASURES = (Measure("toe_off", "toe_off", "s"), *GAIT_MEASURES, Measure("step_rise", "rise", "m"))
JUMP_MEASURES = (
    Measure("flight_time", "flight_time", "s"),
    Measure("height", "height", "m"),
    Measure("height_from_time", "height_from_time", "m"),
    Measure("distance", "distance", "m"),
    Measure("drop", "drop", "m"),
)
SIDED = ("step_length", "step_time", "stance_share")
"""The measures whose two sides are compared."""


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str
    count: int
    sd: float = math.nan


Figures = dict[tuple[str, str], Figure]
"""By measure, and by `left`, `right` or `both`. What the take does not show is left out."""


def trials(result: Result) -> Iterator[tuple[int, Trial]]:
    """Everybody's, each with its number among that person's."""
    for person in result.people:
        yield from enumerate(map(Trial, takes(result, person)))


def walks(steps: Sequence[Step]) -> dict[str, list[Step]]:
    """The steps by activity, since stairs would spoil the figures of level walking."""
    grouped: dict[str, list[Step]] = {}
    for step in steps:
        level = "treadmill" if step.on_treadmill else "walk"
        stairs = "stairs_up" if step.rise > 0 else "stairs_down"
        grouped.setdefault(level if abs(step.rise) < LEAST_STAIR else stairs, []).append(step)
    return grouped


def gait_figures(steps: Sequence[Step]) -> Figures:
    figures: Figures = {}
    if timed := [step for step in steps if not math.isnan(step.duration)]:
        seconds = sum(step.duration for step in timed)
        figures["cadence", "both"] = Figure(60 * len(timed) / seconds, "steps/min", len(timed))
        figures["speed", "both"] = Figure(sum(step.length for step in timed) / seconds, "m/s", len(timed))
    groups = {"both": steps} | {name: [x for x in steps if x.side == side] for side, name in enumerate(SIDES)}
    for measure in GAIT_MEASURES:
        for side, own in groups.items():
            if values := [value for value in map(measure.of, own) if not math.isnan(value)]:
                sd = float(np.std(values, ddof=1)) if len(values) > 1 else math.nan
                figures[measure.name, side] = Figure(float(np.mean(values)), measure.unit, len(values), sd)
    for name in SIDED:
        left, right = (figures.get((name, side)) for side in SIDES)
        if left and right:  # Robinson's index
            index = 200 * (left.value - right.value) / (left.value + right.value)
            figures[f"{name}_symmetry", "both"] = Figure(index, "%", left.count + right.count)
    return figures


def write_figures(result: Result, path: Path) -> None:
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        for number, trial in trials(result):
            table.writerows((trial.person, number, *map(_cell, row)) for row in _rows(trial))


def _rows(trial: Trial) -> Iterator[tuple[str | float, ...]]:
    for activity, steps in walks(trial.steps).items():
        for (name, side), figure in gait_figures(steps).items():
            yield activity, side, "", name, figure.value, figure.sd, figure.count, figure.unit
    for step in trial.steps:
        yield from _measured("step", SIDES[step.side], step.strike, step, STEP_MEASURES)
    for jump in trial.jumps:
        yield from _measured("jump", "both", jump.take_off, jump, JUMP_MEASURES)


def _measured(
    activity: str, side: str, time: float, item: Step | Jump, measures: Sequence[Measure]
) -> Iterator[tuple[str | float, ...]]:
    for measure in measures:
        if not math.isnan(value := measure.of(item)):
            yield activity, side, time, measure.name, value, "", 1, measure.unit


def _cell(value: str | float) -> str | float:
    if isinstance(value, str):
        return value
    return "" if math.isnan(value) else round(value, DECIMALS)
