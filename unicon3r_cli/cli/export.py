"""`unicon3r export`."""

from pathlib import Path
from typing import Annotated

import typer

import unicon3r_cli
from unicon3r_cli.cli import options
from unicon3r_cli.cli.interrupt import Interruption
from unicon3r_cli.core.options import Export


def export(
    stored: options.ResultFile,
    out: Annotated[list[Path], typer.Option("--out", "-o", metavar="PATH", help=options.OUT_HELP)],
    format: options.FormatName = None,
    person: Annotated[list[int] | None, typer.Option(metavar="ID", help="Only this person. May repeat.")] = None,
    surface: options.Surface = False,
    up: options.UpAxis = None,
    origin: options.Origin = False,
    source: Annotated[
        Path | None, typer.Option(metavar="INPUT", help="The video, for previews and for a camera folder's pictures.")
    ] = None,
    body: options.BodyFile = None,
) -> None:
    """Convert a stored result. No model is loaded."""
    from unicon3r_cli import export as writers
    from unicon3r_cli.export.claims import refuse_overlaps
    from unicon3r_cli.export.inputs import Inputs

    how = Export(format, surface, up, origin)
    inputs = Inputs([stored, source, body])
    outputs = writers.outputs(writers.named(out, stored.stem), source, how, inputs)
    refuse_overlaps([(stored, output) for output in outputs])
    for output in outputs:
        output.check_place()
    result = unicon3r_cli.load(stored, body=body)
    result = result.only(person) if person else result
    with Interruption():  # so that SIGTERM clears the scratch files away too
        for output in outputs:
            for written in output.write(result, source, inputs):
                typer.echo(bytes(written))  # a name need not be UTF-8
