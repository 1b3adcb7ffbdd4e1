"""CSV: each interval of contact."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from unicon3r_cli.core.runs import split_at_gaps
from unicon3r_cli.result import CONTACT_THRESHOLD, Result

DECIMALS = 4


def write_events(result: Result, path: Path) -> None:
    events: list[tuple[Any, ...]] = []
    for person in result.people:
        rows = np.flatnonzero(result.person == person)
        places = result.contact_places(rows)
        frames = result.frame[rows]
        for part, name in enumerate(result.body.part_names):
            touching = np.flatnonzero(result.part_contact[rows, part] > CONTACT_THRESHOLD)
            for interval in split_at_gaps(touching, frames[touching]) if len(touching) else ():
                numbers = *result.time[frames[interval[[0, -1]]]], *np.median(places[interval, part], 0)
                events.append((person, str(name), *(round(float(x), DECIMALS) for x in numbers)))
    events.sort(key=lambda event: event[2])
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("person", "part", "start", "end", "x", "y", "z"), *events])
