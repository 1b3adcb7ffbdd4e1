"""What a user is told when a reconstruction ends."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Integer

from unicon3r_cli.core.runs import split_at_gaps
from unicon3r_cli.result import CONTACT_THRESHOLD, Result

LISTED_PEOPLE = 5
LISTED_INTERVALS = 3


class Line(NamedTuple):
    text: str
    style: str | None = None


def counted(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def summarise(result: Result, seconds: float) -> list[Line]:
    frames = len(result.time)
    heading = (
        f"{counted(frames, 'frame', 'frames')} in {seconds:.1f} s ({frames / seconds:.1f} FPS): "
        f"{counted(len(result.people), 'person', 'people')}, a {result.meta['camera']} camera, "
        f"{len(result.scene_points):,} scene points"
    )
    lines = [Line(heading, "bold")]
    if not result.complete:
        length = result.time[-1] - result.time[0]
        lines.append(Line(f"  incomplete, ending at {length:.1f} s: {result.meta['cut_short']}", "yellow"))
    if dropped := result.meta.get("dropped"):
        lines.append(Line(f"  {counted(dropped, 'frame was', 'frames were')} dropped to keep up"))
    if result.shot[-1]:
        lines.append(Line(f"  {result.shot[-1] + 1} shots, each in a world of its own"))
    if len(lost := np.flatnonzero(result.camera_lost)):
        lines.append(Line(f"  the camera was lost in {_intervals(result, lost)}", "yellow"))
    if left_out := result.meta.get("left_out"):
        people = counted(left_out, "person", "people")
        lines.append(Line(f"  the crowd passed the limit: up to {people} left out", "yellow"))
    lines += _people(result)
    return lines + [Line(f"  {name} guessed: {how}", "dim") for name, how in result.meta["guessed"].items()]


def _people(result: Result) -> list[Line]:
    rows = {person: np.flatnonzero(result.person == person) for person in result.people}
    longest = sorted(rows, key=lambda person: -len(rows[person]))
    lines = []
    for person in sorted(longest[:LISTED_PEOPLE]):
        frames = result.frame[rows[person]]
        times = result.time[frames] - result.time[0]
        stature = result.body.stature(result.shape[rows[person][0]])
        touching = (result.part_contact[rows[person]] > CONTACT_THRESHOLD).any(1).mean()
        about = f"{times[0]:.1f} to {times[-1]:.1f} s, {stature:.2f} m tall, in contact {touching:.0%} of the time"
        lines.append(Line(f"  person {person}: {about}"))
        if len(missing := _missing(frames)):
            lines.append(Line(f"    has gaps in {_intervals(result, missing)}", "yellow"))
    if others := longest[LISTED_PEOPLE:]:
        with_gaps = sum(len(_missing(result.frame[rows[person]])) > 0 for person in others)
        lines.append(Line(f"  and {len(others)} more" + (f", {with_gaps} of them with gaps" if with_gaps else "")))
    return lines


def _missing(frames: Integer[np.ndarray, " frames"]) -> Integer[np.ndarray, " missing"]:
    return np.setdiff1d(np.arange(frames[0], frames[-1]), frames)


def _intervals(result: Result, frames: Integer[np.ndarray, " frames"]) -> str:
    """How many frames these are, and when their longest runs are."""
    intervals = split_at_gaps(frames, frames)
    longest = sorted(intervals, key=len, reverse=True)[:LISTED_INTERVALS]
    texts = []
    for interval in sorted(longest, key=lambda interval: interval[0]):
        ends = result.time[interval[[0, -1]]] - result.time[0]
        texts.append(" to ".join(dict.fromkeys(f"{end:.1f}" for end in ends)) + " s")
    if len(intervals) > len(longest):
        texts.append(f"and {len(intervals) - len(longest)} more")
    return f"{counted(len(frames), 'frame', 'frames')}: {', '.join(texts)}"
