"""`unicon3r train`."""

import json
import os
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from unicon3r_cli.cli.display import Meter, say
from unicon3r_cli.cli.options import BodiesDir, Device, Model, TexturesDir, WeightsDir, folder, need_renderer
from unicon3r_cli.core.errors import UsageError
from unicon3r_cli.core.options import is_human3r

app = typer.Typer(no_args_is_help=True, help="Train our networks, or the contact pathway inside Human3R.")
RunDir = Annotated[Path, typer.Option(metavar="DIR", help="The run's folder. Run again to resume.")]
StartFrom = Annotated[
    Path | None, typer.Option(metavar="FILE", exists=True, dir_okay=False, help="Weights to go on from.")
]
Seed = Annotated[int, typer.Option(min=0, help="Decides the data and the training.")]


class Switch(StrEnum):
    contact = "contact"
    context = "context"
    geometry = "geometry"
    momentum = "momentum"
    refinement = "refinement"


Without = Annotated[list[Switch] | None, typer.Option(help="A part of the contact pathway to leave out. May repeat.")]


@app.command()
def scene(
    out: RunDir = Path("runs/scene"),
    textures: TexturesDir = None,
    images: Annotated[int, typer.Option(min=64, help="Pictures to render; each takes 0.5 MB.")] = 39424,
    steps: Annotated[int, typer.Option(min=1, help="Training steps of 8 pictures.")] = 10000,
    start_from: StartFrom = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Render scenes and train the scene head on them. Prints its errors on held-out renders, as JSON."""
    need_renderer()
    from unicon3r_cli.training.scene import Recipe, train

    _run(train, out, Recipe(images, steps, seed, _full(textures), _full(start_from)), device)


@app.command()
def motion(
    out: RunDir = Path("runs/motion"),
    mocap: Annotated[Path | None, folder("AMASS-style or BVH motion.")] = None,
    textures: TexturesDir = None,
    takes: Annotated[int, typer.Option(min=4, help="Motions of 5 s to make; each takes 2 MB.")] = 1600,
    videos: Annotated[int, typer.Option(min=2, help="Takes to film and run the pose prior on.")] = 600,
    steps: Annotated[int, typer.Option(min=1, help="Training steps of 64 stretches of motion.")] = 8000,
    without: Without = None,
    start_from: StartFrom = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train the motion decoder and its contact pathway. Prints its errors on held-out motion, as JSON."""
    need_renderer()
    from unicon3r_cli.training.motion import Recipe, train

    recipe = Recipe(takes, videos, steps, seed, _full(mocap), _full(textures), _full(start_from), _names(without))
    _run(train, out, recipe, device)


@app.command()
def person(
    wardrobe: Annotated[Path, typer.Option(metavar="FILE", exists=True, dir_okay=False, help="Bodies and clothes.")],
    out: RunDir = Path("runs/person"),
    mocap: Annotated[Path | None, folder("AMASS-style or BVH motion.")] = None,
    textures: TexturesDir = None,
    panoramas: Annotated[Path | None, folder("Equirectangular photographs, for backdrops.")] = None,
    steps: Annotated[int, typer.Option(min=1, help="Training steps.")] = 12000,
    batch: Annotated[int, typer.Option(min=1, help="Crops in a step.")] = 512,
    fresh: Annotated[int, typer.Option(min=1, help="Crops to render for each step.")] = 36,
    pool: Annotated[int, typer.Option(min=1, help="Crops to keep on the device; each takes 0.2 MB.")] = 240_000,
    learning_rate: Annotated[float, typer.Option(min=0, help="At its peak.")] = 8e-4,
    start_from: StartFrom = None,
    seed: Seed = 0,
    device: Device = "auto",
    weights_dir: WeightsDir = None,
) -> None:
    """Render people and train the person network on them. Prints its errors on held-out renders, as JSON."""
    if not fresh <= batch <= pool:
        raise UsageError("--fresh may be at most --batch, and that at most --pool")
    need_renderer("numba")
    from unicon3r_cli.training.person import Recipe, train

    recipe = Recipe(
        wardrobe=str(wardrobe.resolve()),
        mocap=_full(mocap),
        textures=_full(textures),
        panoramas=_full(panoramas),
        weights_dir=_full(weights_dir),
        steps=steps,
        batch=batch,
        fresh=fresh,
        pool=pool,
        learning_rate=learning_rate,
        seed=seed,
        start_from=_full(start_from),
    )
    _run(train, out, recipe, device, "--model regression --weights-dir")


@app.command()
def contact(
    model: Model,
    out: RunDir = Path("runs/contact"),
    rich: Annotated[Path | None, folder("RICH, with its train and val splits.")] = None,
    bedlam: Annotated[Path | None, folder("BEDLAM, to mix in equally.")] = None,
    bodies: BodiesDir = None,
    synthetic: Annotated[bool, typer.Option("--synthetic", help="Train on videos that we render instead.")] = False,
    clips: Annotated[int, typer.Option(min=2, help="How many to render.")] = 2000,
    epochs: Annotated[int, typer.Option(min=1, help="Each has a clip for every recording.")] = 100,
    batch: Annotated[int, typer.Option(min=1, help="Clips at once, in each process.")] = 4,
    accumulation: Annotated[int, typer.Option(min=1, help="Batches to a step.")] = 2,
    frames: Annotated[int, typer.Option(min=1, help="In a clip.")] = 4,
    side: Annotated[int, typer.Option(min=64, max=512, help="The pictures' longer side.")] = 512,
    learning_rate: Annotated[float, typer.Option(min=0, help="At its peak.")] = 1e-5,
    without: Without = None,
    start_from: StartFrom = None,
    seed: Seed = 0,
    device: Device = "auto",
    weights_dir: WeightsDir = None,
) -> None:
    """Train the contact pathway inside a frozen Human3R, for --checkpoint. Prints its held-out errors, as JSON."""
    if not is_human3r(model) or Switch.contact in (without or []):
        raise UsageError("this trains contact inside a Human3R model; for the rest, see `unicon3r train motion`")
    if (synthetic and (rich or bedlam)) or not (synthetic or (rich and bodies)):
        raise UsageError("give --rich and --bodies, with --bedlam if you have it; or else --synthetic")
    need_renderer()
    from unicon3r_cli.training.contact import Recipe, train

    recipe = Recipe(
        model=model,
        weights_dir=_full(weights_dir),
        rich=_full(rich),
        bedlam=_full(bedlam),
        bodies=_full(bodies),
        rendered=clips if synthetic else 0,
        epochs=epochs,
        batch=batch,
        accumulation=accumulation,
        frames=frames,
        side=side,
        learning_rate=learning_rate,
        seed=seed,
        start_from=_full(start_from),
        without=_names(without),
    )
    _run(train, out, recipe, device, f"--model {model} --checkpoint")


def _names(switches: list[Switch] | None) -> tuple[str, ...]:
    return tuple(sorted({switch.value for switch in switches or []}))


def _full(path: Path | None) -> str | None:
    return str(path.resolve()) if path else None


def _run(
    train: Callable[..., dict[str, float]], out: Path, recipe: Any, device: str, option: str = "--weights-dir"
) -> None:
    from unicon3r_cli.core.layers import choose_device

    with Meter() as meter:
        errors = train(out, recipe, choose_device(device), meter.show)
    if os.environ.get("RANK", "0") == "0":
        say(f"Trained. To use it, add: {option} {out}")
        typer.echo(json.dumps(errors))
