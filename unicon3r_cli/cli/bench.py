"""`unicon3r bench`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from unicon3r_cli.cli import options
from unicon3r_cli.cli.display import Meter, say, show_table
from unicon3r_cli.core.errors import UsageError
from unicon3r_cli.core.options import Options

_EMDB = "emdb.ait.ethz.ch", "the archives P0 to P9", "P0/<NN_name>/images and P0/<NN_name>/P0_<NN_name>_data.pkl"
SOURCES = {
    "rich": (
        "rich.is.tue.mpg.de",
        "the test images, test_body.zip, test_hsc.zip and the scans with their calibration",
        "test (or ps/project/multi-ioi/rich_release/test), test_body, test_hsc and scan_calibration",
    ),
    "emdb1": _EMDB,
    "emdb2": _EMDB,
    "3dpw": (
        "virtualhumans.mpi-inf.mpg.de/3DPW",
        "imageFiles.zip and sequenceFiles.zip",
        "imageFiles and sequenceFiles",
    ),
    "sloper4d": ("lidarhumanmotion.net/sloper4d", "any sequences", "<seq>/<seq>_labels.pkl and <seq>/rgb_data"),
}
"""Where to register, what to get, and what `--root` must then hold."""
BY_CLIP = ("recall", "pa_mpjpe_mm", "wa_mpjpe_mm", "f1", "ate_cm", "position_m")


def bench(
    dataset: Annotated[
        Literal["rich", "emdb1", "emdb2", "3dpw", "sloper4d", "synthetic", "folder"],
        typer.Option(help="What to score on."),
    ],
    root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The data set; for synthetic, motion capture to add.")
    ] = None,
    bodies: options.BodiesDir = None,
    protocol: Annotated[
        Literal["static", "moving", "moving-all"],
        typer.Option(help="RICH's test split from its static cameras or its moving one, or every split's moving one."),
    ] = "static",
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Score only the first N clips.")] = None,
    as_json: options.AsJson = False,
    refine: options.Refine = False,
    model: options.Model = "compact",
    checkpoint: options.Checkpoint = None,
    body: options.BodyFile = None,
    precision: options.PrecisionName = None,
    no_contact: options.NoContact = False,
    device: options.Device = "auto",
    weights_dir: options.WeightsDir = None,
) -> None:
    """Reconstruct clips whose truth is known, and print the errors. Run again to resume after an interruption."""
    settings = {name: value for name, value in locals().items() if name not in ("limit", "as_json")}
    if dataset in SOURCES and (root is None or not any(root.glob("*"))):
        _say_how_to_get(dataset, root)
    if root is None and dataset == "folder":
        raise UsageError("--root must be a folder")
    if root is not None and not root.is_dir():
        raise UsageError(f"--root must be a folder, and {root} is not")
    if protocol != "static" and dataset != "rich":
        raise UsageError("only RICH has a choice of --protocol")
    if dataset == "synthetic":
        options.need_renderer()
    from unicon3r_cli.evaluation.bench import run
    from unicon3r_cli.evaluation.suites import suite
    from unicon3r_cli.pipeline import Pipeline

    pipeline = Pipeline(device, weights_dir, model, checkpoint, body, precision, not no_contact)
    with Meter() as meter:
        report = run(
            suite(dataset, root, bodies, protocol), pipeline, Options(refine=refine), settings, limit, meter.show
        )
    if as_json:
        typer.echo(json.dumps(report))
    else:
        _show(report)


def _say_how_to_get(dataset: str, root: Path | None) -> None:
    site, archives, layout = SOURCES[dataset]
    models = "SMPL (smpl.is.tue.mpg.de)" + (" and SMPL-X (smpl-x.is.tue.mpg.de)" if dataset == "rich" else "")
    empty = f", and {root} holds nothing" if root else ""
    say(f"error: {dataset} needs a registration, so we cannot fetch it{empty}", "red")
    say(f"1. Register at {site} and download {archives}.")
    say(f"2. Unpack them into one folder, so that it holds {layout}.")
    say(f"3. Register for {models}, and unpack the neutral, male and female models into another.")
    say(f"4. Run: unicon3r bench --dataset {dataset} --root FOLDER --bodies OTHER_FOLDER")
    raise typer.Exit(1)


def _show(report: dict[str, Any]) -> None:
    from unicon3r_cli.evaluation.measures import MEASURES

    def cells(columns: list[dict[str, float]], name: str) -> list[str]:
        return [f"{column[name]:.4g}" if name in column else "" for column in columns]

    clips = report["clips"]
    names = [name for name in BY_CLIP if name in report["all"]]
    labels = [f"{clip['name']} {clip.get('motion', '')}".strip() for clip in clips]
    headings = ["Found" if name == "recall" else MEASURES[name] for name in names]
    show_table("By clip", ["Clip", *headings], zip(labels, *(cells(clips, name) for name in names)))
    columns = {report["model"]: report["all"]} | {f"{x} camera": report[x] for x in ("fixed", "moving") if x in report}
    columns |= {f"{method} (the paper's)": row for method, row in report["paper"].items()}
    rows = [(title, *cells(list(columns.values()), name)) for name, title in MEASURES.items() if name in report["all"]]
    show_table(
        f"{report['dataset']}, {len(clips)} clip{'s' * (len(clips) > 1)}: {report['protocol']}",
        ["Measure", *columns],
        rows,
    )
