"""`unicon3r train`."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from unicon3r_cli.cli.display import Meter, say
from unicon3r_cli.cli.reconstruct import Device
from unicon3r_cli.errors import Unicon3rError

app = typer.Typer(no_args_is_help=True, help="Train the networks that ship with unicon3r.")


@app.command()
def scene(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder. Run again to resume.")] = Path(
        "runs/scene"
    ),
    textures: Annotated[
        Path | None, typer.Option(metavar="DIR", exists=True, file_okay=False, help="Photographs of surfaces.")
    ] = None,
    images: Annotated[int, typer.Option(min=64, help="Pictures to render; each takes 0.5 MB.")] = 12800,
    steps: Annotated[int, typer.Option(min=1, help="Training steps of 8 pictures.")] = 14000,
    seed: Annotated[int, typer.Option(min=0, help="Decides the scenes and the training.")] = 0,
    device: Device = "auto",
) -> None:
    """Render scenes and train the scene head on them. Prints its errors on held-out renders, as JSON."""
    if find_spec("embreex") is None:
        raise Unicon3rError('rendering needs the "train" extra: run pip install ".[train]" in a checkout')
    from unicon3r_cli.models.layers import choose_device
    from unicon3r_cli.training.scene import Recipe, train

    with Meter() as meter:
        recipe = Recipe(images, steps, seed, str(textures.resolve()) if textures else None)
        errors = train(out, recipe, choose_device(device), meter.show)
    say(f"Trained. To use it, add: --weights-dir {out}")
    typer.echo(json.dumps(errors))
