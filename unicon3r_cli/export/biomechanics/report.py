"""The report as one HTML page, which has no script and fetches nothing."""

import math
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.geometry import unit
from unicon3r_cli.export.biomechanics import figures
from unicon3r_cli.export.biomechanics.angles import Curve
from unicon3r_cli.export.biomechanics.charts import Axis, Chart, Line, spells
from unicon3r_cli.export.biomechanics.gait import LEVEL, Step
from unicon3r_cli.export.biomechanics.trial import Trial
from unicon3r_cli.result import CONTACT_THRESHOLD, Result

TIMELINE_WIDTH = 900
CYCLE = np.linspace(0, 100, 51)
"""Percent of a stride."""
LOWEST_RATE = 25
"""Frames a second, below which a frame lasts longer than the events are meant to be good to."""
HEAD_ON = math.cos(math.radians(25))
"""Of the angle between a step and the line of sight, within which its length lies nearly all in depth."""
UNIT_DECIMALS = {"m": 3, "s": 2, "m/s": 2, "%": 1, "steps/min": 0}


class Plot(NamedTuple):
    title: str
    key: str
    angle: str
    shown_by: str
    """The joint that must be in view."""
    is_sided: bool = True


LEG_PLOTS = (
    Plot("Hip flexion", "+ is flexed", "hip_flexion", "knee"),
    Plot("Knee flexion", "+ is flexed", "knee_angle", "ankle"),
    Plot("Ankle dorsiflexion", "+ is toes up", "ankle_angle", "foot"),
    Plot("Hip adduction", "+ is inward", "hip_adduction", "knee"),
)
PLOTS = (
    *LEG_PLOTS,
    Plot("Hip rotation", "+ is inward", "hip_rotation", "ankle"),
    Plot("Pelvic tilt", "+ is forward", "pelvis_anterior_tilt", "pelvis", is_sided=False),
    Plot("Pelvic obliquity", "+ is left side up", "pelvis_obliquity", "pelvis", is_sided=False),
    Plot("Trunk extension", "+ is leaning back", "lumbar_extension", "pelvis", is_sided=False),
    Plot("Shoulder elevation", "0 is hanging", "shoulder_elevation", "elbow"),
    Plot("Elbow flexion", "+ is flexed", "elbow_flex", "wrist"),
)


def write_report(result: Result, path: Path) -> None:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"number": _number, "words": lambda name: name.replace("_", " ").capitalize()}
    template = environment.from_string((files(__package__) / "report.html").read_text("utf-8"))
    page = template.generate(
        source=result.meta.get("source") or "a result",
        result=result,
        cautions=list(_result_cautions(result)),
        sections=(_section(number, trial) for number, trial in figures.trials(result)),
        figures=figures,
        sides=SIDES,
    )
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:  # a name need not be UTF-8
        file.writelines(page)


def _number(value: float, unit: str) -> str:
    return "\N{EN DASH}" if math.isnan(value) else f"{value:z.{UNIT_DECIMALS[unit]}f}"


def _result_cautions(result: Result) -> Iterator[str]:
    guessed = result.meta.get("guessed")
    if isinstance(guessed, dict) and "scale" in guessed:
        yield f"Lengths and speeds take their scale {guessed['scale']}. Reconstruct with --height to measure them."
    if not result.complete:
        yield "The result ends before its input does."
    if result.camera_lost.any():
        yield f"The camera was lost in {result.camera_lost.sum()} frames, and lengths across those may be wrong."


def _take_cautions(trial: Trial) -> Iterator[str]:
    if (trial.steps or trial.jumps) and trial.rate < LOWEST_RATE:
        yield f"At {trial.rate:.3g} frames a second, the times of events are rough."
    if trial.steps and np.median([_share_in_depth(trial, step) for step in trial.steps]) > HEAD_ON:
        yield "This walk is towards the camera or away from it, so steps may be missed and knees come out too bent."
    if not trial.take.part_contact.any():
        yield "This take has no contact, so no jumps can be found in it."


def _share_in_depth(trial: Trial, step: Step) -> float:
    start, end = trial.legs.heels[[trial.legs.tick(step.toe_off), trial.legs.tick(step.strike)], step.side]
    frame = np.searchsorted(trial.take.time[:-1] - trial.take.time[0], step.strike)
    sight = end - trial.take.T_world_cam[frame, :3, 3]
    return float(abs(unit(sight * LEVEL) @ unit((end - start) * LEVEL)))


def _section(number: int, trial: Trial) -> dict[str, Any]:
    walks = figures.walks(trial.steps).items()
    curves = {plot: _curves(trial, plot) for plot in PLOTS}
    return {
        "number": number,
        "trial": trial,
        "cautions": list(_take_cautions(trial)),
        "walks": [
            (activity, len(steps), figures.gait_figures(steps), list(_cycle_charts(trial, curves, steps)))
            for activity, steps in walks
        ],
        "axis": Axis(trial.time[0], trial.time[-1], TIMELINE_WIDTH),
        "lanes": _lanes(trial),
        "charts": [
            Chart(plot.title, plot.key, trial.time, {side: Line(x) for side, x in sides.items()})
            for plot, sides in curves.items()
            if sides
        ],
    }


def _curves(trial: Trial, plot: Plot) -> dict[str, Curve]:
    """By side, with NaN where the video did not show the joint, and without a side that it never showed."""
    sources = {side: (f"{plot.angle}_{side[0]}", f"{side}_{plot.shown_by}") for side in SIDES}
    curves = {}
    for side, (angle, joint) in (sources if plot.is_sided else {"both": (plot.angle, plot.shown_by)}).items():
        if (shown := trial.shows(joint)).any():
            curves[side] = np.where(shown, trial.angles[angle], np.nan)
    return curves


def _cycle_charts(trial: Trial, curves: dict[Plot, dict[str, Curve]], steps: Sequence[Step]) -> Iterator[Chart]:
    """The mean and standard deviation over the strides that were seen whole."""
    strides = [step for step in steps if not math.isnan(step.stride_duration)]
    for plot in LEG_PLOTS:
        lines = {}
        for side, curve in curves[plot].items():
            times = [step.strike + step.stride_duration * CYCLE / 100 for step in strides if SIDES[step.side] == side]
            cycles = np.interp(np.reshape(times, (-1, len(CYCLE))), trial.time, curve)
            cycles = cycles[np.isfinite(cycles).all(1)]
            if len(cycles):
                lines[side] = Line(cycles.mean(0), cycles.std(0, ddof=1) if len(cycles) > 1 else None)
        if lines:
            yield Chart(plot.title, plot.key, CYCLE, lines)


def _lanes(trial: Trial) -> dict[str, list[tuple[float, float]]]:
    """The feet, then whatever else happens."""
    step = 1 / trial.rate
    touching = dict(zip(trial.take.part_names.tolist(), trial.track.part_contact.T > CONTACT_THRESHOLD))
    feet = {name: spells(trial.time, touching.pop(name), step) for name in (f"{side}_foot" for side in SIDES)}
    others = {name: spells(trial.time, flags, step) for name, flags in touching.items()}
    others["jump"] = [(jump.take_off, jump.landing) for jump in trial.jumps]
    others["filled_in"] = spells(trial.time, ~trial.track.seen, step)
    return feet | {name: times for name, times in others.items() if times}
