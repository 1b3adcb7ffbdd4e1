"""CSV: each spell of contact."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from unicon3r_cli.result import Result


def write_events(result: Result, path: Path) -> None:
    events: list[tuple[Any, ...]] = []
    for person in result.people:
        rows = np.flatnonzero(result.person == person)
        places, frames = result.contact_places(rows), result.frame[rows]
        for part, name in enumerate(result.body.part_names):
            on = np.flatnonzero(result.part_contact[rows, part] > 0.5)
            for spell in np.split(on, np.flatnonzero(np.diff(frames[on]) > 1) + 1) if len(on) else ():
                numbers = *result.time[frames[spell[[0, -1]]]], *np.median(places[spell, part], 0)
                events.append((person, str(name), *(round(float(x), 4) for x in numbers)))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [("person", "part", "start", "end", "x", "y", "z"), *sorted(events, key=lambda e: e[2])]
        )
