"""`unicon3r models`."""

from pathlib import Path
from typing import Annotated

import typer

from unicon3r_cli.cli.display import say
from unicon3r_cli.cli.options import Model, WeightsDir

app = typer.Typer(no_args_is_help=True, help="List or fetch the third-party models.")


@app.command("list")
def list_models(weights_dir: WeightsDir = None) -> None:
    """Show each model's source, download size and licence, and where it is on this machine."""
    from unicon3r_cli.backends.downloads import MODEL_FILES, find

    for model, files in MODEL_FILES.items():
        for file in files:
            place = find(file, weights_dir) or "not downloaded"
            typer.echo(f"{model:13} {file.source:24} {file.megabytes:4} MB  {file.licence}  {place}")
    say("The Human3R models have been checked on seeded weights only, never on the released checkpoints.")


@app.command()
def download(
    model: Model = "compact",
    weights_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Also copy them into this folder.")] = None,
) -> None:
    """Fetch a model's files, so that later runs need no network."""
    from unicon3r_cli.backends.downloads import MODEL_FILES, copy_to, fetch

    for file in MODEL_FILES[model]:
        typer.echo(copy_to(file, weights_dir) if weights_dir else fetch(file))
