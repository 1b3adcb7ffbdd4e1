"""`unicon3r view`."""

from typing import Annotated

import typer

import unicon3r_cli
from unicon3r_cli.cli.options import BodyFile, ResultFile


def view(
    stored: ResultFile,
    host: Annotated[
        str, typer.Option(help="Where to listen. Any other address lets others see the result.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The next free one is taken if it is busy.")] = 8080,
    body: BodyFile = None,
) -> None:
    """Play a result in the browser, until Ctrl-C. Prints the address to open."""
    result = unicon3r_cli.load(stored, body=body)
    from unicon3r_cli.export.viewer import Viewer

    viewer = Viewer(result, host, port)
    typer.echo(viewer.address)
    viewer.play()
