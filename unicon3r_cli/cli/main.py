"""The `unicon3r` command."""

import logging
import sys
from typing import Annotated

import typer

from unicon3r_cli.cli import bench, contact, demo, export, models, reconstruct, report, train, view
from unicon3r_cli.cli.display import MessageHandler, say
from unicon3r_cli.core.errors import Unicon3rError, UsageError, enough_memory
from unicon3r_cli.core.process import tune_memory

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(demo.demo)
app.command()(reconstruct.reconstruct)
app.command()(contact.contact)
app.command()(export.export)
app.command()(report.report)
app.command()(view.view)
app.command()(bench.bench)
app.add_typer(models.app, name="models")
app.add_typer(train.app, name="train")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("unicon3r"))
        raise typer.Exit


@app.callback()
def unicon3r(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """People, camera, scene and contact from one ordinary video, in one metric world."""


def main() -> None:
    tune_memory()
    log = logging.getLogger("unicon3r_cli")
    log.handlers = [MessageHandler()]
    log.level = logging.INFO
    try:
        with enough_memory("running"):
            app(prog_name="unicon3r")
    except (Unicon3rError, OSError) as error:
        say(f"error: {error}", "red")
        sys.exit(2 if isinstance(error, UsageError) else 1)
