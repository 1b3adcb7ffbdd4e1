"""One take's markers as TRC and C3D."""

import warnings
from logging import getLogger
from pathlib import Path

import c3d
import numpy as np

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.options import Export
from unicon3r_cli.export.biomechanics.markers import MARKER
from unicon3r_cli.export.biomechanics.trial import Trial
from unicon3r_cli.export.placement import turn_for
from unicon3r_cli.result import Result

log = getLogger(__name__)
MILLIMETRES = 1000
"""In a metre."""
LAST_FRAME = 2**16 - 1
"""Readers disagree about later ones, so a take that passes it is numbered from 1."""
MOST_EVENTS = 255
"""C3D counts a parameter's entries in one byte."""


def write_trc(take: Result, path: Path, how: Export) -> None:
    """In metres."""
    trial = Trial(take)
    count = len(trial.time)
    markers_file = trial.markers @ turn_for(how.up).T
    rate = f"{trial.rate:g}"
    header = [
        "PathFileType\t4\t(X/Y/Z)\tmarkers.trc",
        "DataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\tOrigDataRate\tOrigDataStartFrame\tOrigNumFrames",
        "\t".join(map(str, (rate, rate, count, len(MARKER), "m", rate, trial.first_frame, count))),
        "Frame#\tTime\t" + "".join(f"{name}\t\t\t" for name in MARKER),
        "\t\t" + "".join(f"X{n}\tY{n}\tZ{n}\t" for n in range(1, len(MARKER) + 1)),
    ]
    rows = np.c_[trial.first_frame + np.arange(count), trial.time, markers_file.reshape(count, -1)]
    with path.open("w", newline="\n") as file:
        np.savetxt(file, rows, ["%d", *["%.5f"] * (rows.shape[1] - 1)], "\t", header="\n".join(header), comments="")


def write_c3d(take: Result, path: Path, how: Export) -> None:
    """In millimetres, with the gait events."""
    trial = Trial(take)
    points = np.zeros((len(trial.time), len(MARKER), 5), np.float32)  # a place, its residual, and the cameras
    points[..., :3] = MILLIMETRES * trial.markers @ turn_for(how.up).T
    points[..., 3] = trial.track.seen[:, None]  # a residual of zero is the format's mark of an interpolated point
    frames = np.empty((len(points), 2), object)
    for frame, frame_points in zip(frames, points):
        frame[:] = frame_points, np.empty((0, 0))

    writer = c3d.Writer(point_rate=trial.rate, point_units="mm")
    writer.set_point_labels(list(MARKER))
    writer.set_screen_axis("+X", "+Z" if how.up == "z" else "+Y")
    first_frame = trial.first_frame if trial.first_frame + len(points) <= LAST_FRAME else 1
    writer.set_start_frame(first_frame)
    writer.add_frames(frames)
    _add_events(writer, trial, (trial.first_frame - first_frame) / trial.rate)
    with path.open("wb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No analog data")
        writer.write(file)


def _add_events(writer: c3d.Writer, trial: Trial, skipped: float) -> None:
    """By Vicon's names, which other programs look for. The file's clock starts `skipped` seconds late."""
    events = [
        (time - skipped, SIDES[step.side].title(), name)
        for step in trial.steps
        for time, name in ((step.toe_off, "Foot Off"), (step.strike, "Foot Strike"))
    ]
    if not events:
        return
    if len(events) > MOST_EVENTS:
        log.warning("C3D holds only the first %d of person %d's gait events", MOST_EVENTS, trial.person)
    times, sides, names = zip(*events[:MOST_EVENTS])
    group = writer.get_create("EVENT")
    group.set("USED", "Number of events", 2, "<H", len(times))
    clock = np.array([divmod(time, 60) for time in times], "<f4")
    # The format lists the fastest axis first, and `set_array` does not.
    group.add_param(
        "TIMES", desc="Minutes, seconds", bytes_per_element=4, bytes=clock.tobytes(), dimensions=clock.T.shape
    )
    for parameter, words in (("CONTEXTS", sides), ("LABELS", names)):
        text, width = writer.pack_labels(words)
        group.add_str(parameter, "", text, width, len(words))
