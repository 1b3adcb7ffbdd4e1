"""`unicon3r contact`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from unicon3r_cli.cli.display import printable, say, show_table
from unicon3r_cli.cli.options import AsJson, BodyFile, Checkpoint, Device, Focal, Model, PrecisionName, WeightsDir
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.options import Export, Options

if TYPE_CHECKING:
    from unicon3r_cli.result import Result

LISTED = 0.25
"""The table leaves out parts that are less likely than this to touch."""


def contact(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE", readable=False, help="Photos.")],
    out: Annotated[
        list[Path] | None,
        typer.Option(
            "--out",
            "-o",
            metavar="PATH",
            help="A .png, .jpg, .ply, .glb or .npz to write. {stem} stands for the photo's name. May repeat.",
        ),
    ] = None,
    as_json: AsJson = False,
    focal: Focal = None,
    model: Model = "compact",
    checkpoint: Checkpoint = None,
    body: BodyFile = None,
    precision: PrecisionName = None,
    device: Device = "auto",
    weights_dir: WeightsDir = None,
) -> None:
    """Say which parts of each person in a photo touch the scene."""
    from unicon3r_cli.cli import batch
    from unicon3r_cli.media.frames import check_photo
    from unicon3r_cli.pipeline import Pipeline

    for image in images:
        check_photo(image)
    jobs = batch.plan(images, out or [], Options(focal), Export(), body)
    failures = 0
    pipeline = Pipeline(device, weights_dir, model, checkpoint, body, precision)
    for job in jobs:
        try:
            if refusal := job.refusal():
                raise Unicon3rError(refusal)
            result, report = job.run(pipeline)
            for path in report.written:
                say(f"Wrote {path}")
        except Unicon3rError as error:
            say(f"error: {error}", "red")
            failures += 1
            continue
        name = str(job.source)
        people = _people(result)
        if as_json:
            typer.echo(json.dumps({"image": name, "people": people}))
        elif people:
            show_table(name, ("Person", "Box", "Part", "Contact"), [row for p in people for row in _rows(p)])
        else:
            typer.echo(f"{printable(name)}: nobody was found")
    raise typer.Exit(bool(failures))


def _people(result: "Result") -> list[dict[str, Any]]:
    from unicon3r_cli.core.geometry import invert, project, transform

    people = []
    for row, person in enumerate(result.person.tolist()):
        points_cam = transform(invert(result.T_world_cam[0]), result.mesh(row))
        pixels = project(result.intrinsics[0], points_cam).clip(0, result.image_size)
        chances = dict(zip(result.part_names.tolist(), result.part_contact[row].astype(float).round(3).tolist()))
        people.append({"person": person, "box": [round(x) for x in (*pixels.min(0), *pixels.max(0))], "parts": chances})
    return people


def _rows(person: dict[str, Any]) -> list[tuple[str, ...]]:
    likely = sorted((item for item in person["parts"].items() if item[1] >= LISTED), key=lambda item: -item[1])
    cells = [(name, f"{chance:.0%}") for name, chance in likely] or [("none", "")]
    heading = str(person["person"]), " ".join(map(str, person["box"]))
    return [(*(("", "") if index else heading), *cell) for index, cell in enumerate(cells)]
