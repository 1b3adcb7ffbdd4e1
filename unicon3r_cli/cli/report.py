"""`unicon3r report`."""

from pathlib import Path
from typing import Annotated

import typer

from unicon3r_cli.cli import options
from unicon3r_cli.cli.export import export
from unicon3r_cli.core.errors import UsageError

MARKS = {".html": b'<meta name="generator" content="unicon3r">', ".csv": b"person,take,activity,side,time,measure,"}
"""What a report's files have near their start."""


def report(
    stored: options.ResultFile,
    out: Annotated[
        list[Path] | None,
        typer.Option("--out", "-o", metavar="PATH", help="An .html or a .csv, in place of both. May repeat."),
    ] = None,
    person: Annotated[list[int] | None, typer.Option(metavar="ID", help="Only this person. May repeat.")] = None,
    body: options.BodyFile = None,
) -> None:
    """Report joint angles, contact, gait and jumps, in {stem}_report.html and {stem}_report.csv."""
    from unicon3r_cli.export import default_paths

    paths = out or default_paths(f"{stored.stem}_report", MARKS)
    for path in paths:
        if path.suffix.lower() not in MARKS:
            raise UsageError(f"cannot write a report to {path}: end its name with .html or .csv")
    has_table = any(path.suffix.lower() == ".csv" for path in paths)
    export(stored, paths, format="figures" if has_table else None, person=person, body=body)
