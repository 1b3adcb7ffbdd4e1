"""One take's joint angles as an OpenSim motion file, and the same table as CSV."""

from pathlib import Path

import numpy as np

from unicon3r_cli.body.model import STATURE
from unicon3r_cli.core.geometry import to_matrix
from unicon3r_cli.export.biomechanics.angles import Curve
from unicon3r_cli.export.biomechanics.markers import MARKER
from unicon3r_cli.export.biomechanics.trial import Trial
from unicon3r_cli.result import Result

PELVIS_ORIGIN = np.array([0, 0.086, 0.068])
"""Metres from between the hips to where OpenSim's pelvis has its origin, between the front iliac spines, in the average
body's T-pose."""


def write_mot(take: Result, path: Path) -> None:
    columns = _columns(Trial(take))
    sizes = f"nRows={len(columns['time'])}\nnColumns={len(columns)}"
    _write(columns, path, "\t", f"Coordinates\nversion=1\n{sizes}\ninDegrees=yes\nendheader\n")


def write_angles(take: Result, path: Path) -> None:
    _write(_columns(Trial(take)), path, ",")


def _columns(trial: Trial) -> dict[str, Curve]:
    size = trial.take.body.stature(trial.take.shape[0]) / STATURE
    origin_world = trial.markers[:, MARKER["Hip"]] + to_matrix(trial.track.pose[:, 0]) @ (size * PELVIS_ORIGIN)
    place = {f"pelvis_t{axis}": x for axis, x in zip("xyz", origin_world.T)}
    return {"time": trial.time, **place, **trial.angles, "seen": trial.track.seen}


def _write(columns: dict[str, Curve], path: Path, separator: str, preamble: str = "") -> None:
    formats = ["%d" if column.dtype == bool else "%.5f" for column in columns.values()]
    header = preamble + separator.join(columns)
    with path.open("w", newline="\n") as file:
        np.savetxt(file, np.column_stack(list(columns.values())), formats, separator, header=header, comments="")
