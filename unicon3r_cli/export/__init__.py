"""Write a result to the outputs that a user names."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from logging import getLogger
from pathlib import Path

from unicon3r_cli.core.errors import Unicon3rError, UsageError
from unicon3r_cli.core.options import Export
from unicon3r_cli.export.inputs import Inputs
from unicon3r_cli.export.output import Output
from unicon3r_cli.result import Result

log = getLogger(__name__)
MARKS = {".glb": b'"generator":"unicon3r"', ".npz": b"format_version.npy"}
"""What our files have near their start."""
MARK_WITHIN = 200


def named(paths: Iterable[Path], stem: str) -> list[Path]:
    return [Path(str(path).replace("{stem}", stem)) for path in paths]


def default_paths(stem: str) -> list[Path]:
    """`<stem>.glb` and `<stem>.npz`. Nobody asked for these names, so they replace only our own earlier results."""
    paths = [Path(stem + suffix) for suffix in MARKS]
    for path, mark in zip(paths, MARKS.values()):
        if not os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises on an over-long name before Python 3.14)
            continue
        with path.open("rb") as file:
            if mark not in file.read(MARK_WITHIN):
                raise Unicon3rError(f"{path} exists and is not a unicon3r result: name the outputs with --out")
    return paths


def outputs(paths: Sequence[Path], source: Path | None, how: Export, inputs: Inputs) -> list[Output]:
    """One for each different path. Refuses what makes no sense, whatever the disk allows."""
    first_by_place = {os.path.realpath(path): path for path in reversed(paths)}
    wanted = [Output(path, how) for path in dict.fromkeys(paths) if path in first_by_place.values()]
    formats = [output.format for output in wanted]
    if how.format and how.format not in formats:
        raise UsageError(
            f"--format {how.format} needs an --out that is {'an .npz' if how.format == 'amass' else 'a folder'}"
        )
    for output in wanted:
        if output.kind.needs_source and source is None:
            raise UsageError(f"{output.path} is drawn over the input, so it needs that as a file: its `source`")
        inputs.refuse(output.path)
        if (
            output.kind.folder
            and source
            and Path(os.path.realpath(source)).is_relative_to(os.path.realpath(output.path))
        ):
            raise UsageError(f"cannot write {output.path}: the input is in it")
    return _sharing_up(wanted)


def _sharing_up(wanted: list[Output]) -> list[Output]:
    """Formats with no axis of their own, such as the scene's and the camera's, take that of the motion beside them."""
    motions = {output.up for output in wanted if output.kind.holds_one == "person"}
    followers = [output for output in wanted if not output.kind.up and not output.how.up]
    if len(motions) > 1 and followers:
        log.warning("%s has Y up, but some of the motion has Z up: --up gives them one axis", followers[0].path)
    if motions != {"z"}:
        return wanted
    return [Output(output.path, replace(output.how, up="z")) if output in followers else output for output in wanted]


def write(result: Result, wanted: Sequence[Output], source: Path | None, inputs: Inputs) -> list[Path]:
    """Returns what was written. One output that fails does not cost the others."""
    written = []
    failures = []
    for output in wanted:
        try:
            written += output.write(result, source, inputs)
        except Unicon3rError as error:
            failures.append(error)
    if len(failures) > 1:
        raise Unicon3rError("; ".join(map(str, failures)))
    if failures:
        raise failures[0]
    return written
