"""What the page says in words about a frame."""

from functools import cached_property
from html import escape

import numpy as np

from unicon3r_cli.export import colors
from unicon3r_cli.export.viewer.absences import Absence, absences, reason
from unicon3r_cli.result import CONTACT_THRESHOLD, Result

LISTED_ABSENCES = 5
"""The latest are listed."""


class Story:
    """Times count from the result's first frame, as in the closing summary."""

    def __init__(self, result: Result, earlier: "Story | None" = None) -> None:
        """`earlier` is of this result's first frames."""
        self.result = result
        self._reasons: dict[int, str] = earlier._reasons if earlier else {}

    @cached_property
    def absences(self) -> list[Absence]:
        return absences(self.result)

    @cached_property
    def main_person(self) -> int | None:
        """The one who is seen longest."""
        people, counts = np.unique(self.result.person, return_counts=True)
        return int(people[counts.argmax()]) if len(people) else None

    def seconds(self, frame: int) -> float:
        return float(self.result.time[frame] - self.result.time[0])

    def missing(self, frame: int) -> list[Absence]:
        return [absence for absence in self.absences if frame in absence.frames][-LISTED_ABSENCES:]

    def reason(self, absence: Absence) -> str:
        if absence.row not in self._reasons:
            self._reasons[absence.row] = reason(self.result, absence)
        return self._reasons[absence.row]

    def html(self, frame: int) -> str:
        result = self.result
        lines = []
        if (first := int(np.searchsorted(result.shot, result.shot[frame]))) > 0:
            lines.append(f"After the cut at {self.seconds(first):.2f} s, everybody has a new id in a new world")
        if result.camera_lost[frame]:
            lines.append("The camera is lost, and left where it was")
        for row in result.rows_at(frame):
            parts = ", ".join(result.part_names[result.part_contact[row] > CONTACT_THRESHOLD]).replace("_", " ")
            lines.append(f"{_named(result.person[row])}: {escape(parts) or 'no contact'}")
        for absence in reversed(self.missing(frame)):
            back = f", and is back at {self.seconds(absence.frames.stop):.2f} s" if absence.returns else ""
            went = f"{self.reason(absence)} at {self.seconds(absence.frames[0]):.2f} s"
            lines.append(f"{_named(absence.person)} <i>{went}{back}</i>")
        if not result.rows_at(frame) and not self.missing(frame):
            lines.append("Nobody was found in this frame")
        return "".join(f"<div>{line}</div>" for line in lines)

    def caveats(self) -> list[str]:
        """Plain text, which comes from the file."""
        meta = self.result.meta
        lines = [] if self.result.complete else [f"Incomplete: {meta.get('cut_short', 'it ends early')}"]
        if left_out := meta.get("left_out"):
            lines.append(f"The crowd passed the limit, and up to {left_out} were left out")
        return lines


def _named(person: int) -> str:
    return f'<b style="color:{colors.css(colors.person_color(person))}">Person {person}</b>'
