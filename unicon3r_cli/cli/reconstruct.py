"""`unicon3r reconstruct`."""

import sys
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unicon3r_cli.cli import options
from unicon3r_cli.cli.display import Meter, say
from unicon3r_cli.cli.interrupt import Interruption
from unicon3r_cli.errors import ModelError, Unicon3rError, UsageError
from unicon3r_cli.options import Export, Options, Setup

if TYPE_CHECKING:
    from unicon3r_cli.batch import Job
    from unicon3r_cli.pipeline import Pipeline, Progress
    from unicon3r_cli.result import Result


def reconstruct(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT", readable=False, help="Videos, photos, folders of frames, or - for standard input."
        ),
    ],
    out: options.Out = None,
    format: options.FormatName = None,
    surface: options.Surface = False,
    focal: options.Focal = None,
    height: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[ID=]METRES", help="The main person's stature, or person ID's. Sets the scale. May repeat."
        ),
    ] = None,
    start: Annotated[float, typer.Option(metavar="S", help="Skip this many seconds.")] = 0.0,
    end: Annotated[float | None, typer.Option(metavar="S", help="Stop this many seconds into the clip.")] = None,
    fps: Annotated[
        float | None, typer.Option(metavar="N", help="Use at most N frames a second. For a folder, its rate (30).")
    ] = None,
    vertices: Annotated[bool, typer.Option("--vertices", help="Keep every mesh vertex in the .npz.")] = False,
    refine: options.Refine = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON for each frame, as it is done.")
    ] = False,
    skip_done: Annotated[bool, typer.Option("--skip-done", help="Pass over inputs whose outputs exist.")] = False,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Share the inputs out over a Ray cluster.")] = None,
    model: options.Model = "compact",
    checkpoint: options.Checkpoint = None,
    body: options.BodyFile = None,
    precision: options.PrecisionName = None,
    no_contact: options.NoContact = False,
    device: options.Device = "auto",
    weights_dir: options.WeightsDir = None,
) -> None:
    """Reconstruct the people, camera, scene and contacts. Without --out, writes <stem>.glb and <stem>.npz here."""
    from unicon3r_cli import batch, export
    from unicon3r_cli.pipeline import Pipeline

    asked = Options(focal, dict(map(_parse_height, height or [])), start, end, fps, vertices, refine)
    setup = Setup(device=device, weights_dir=weights_dir, model=model, checkpoint=checkpoint, body=body)
    setup.update({"precision": precision, "contact": not no_contact})
    if format and not out:
        raise UsageError("--format needs --out")
    jobs = batch.plan(sources, out or export.default_paths, asked, Export(format, surface), body)
    pipeline = Pipeline(**setup)
    if ray and (as_json or not all(job.file for job in jobs)):
        raise UsageError("--ray works on files, so it cannot go with --json or standard input")
    waiting, failures = [job for job in jobs if not (skip_done and job.is_done())], 0
    if len(waiting) < len(jobs):
        say(f"{len(jobs) - len(waiting)} of {len(jobs)} are done already")
    stdout = sys.stdout  # `on_ray` turns it aside
    outcomes = batch.on_ray(waiting, setup, ray) if ray and waiting else _here(waiting, pipeline, as_json)
    for job, outcome in outcomes:
        if isinstance(outcome, str):
            named = len(jobs) == 1 or str(job.source) in outcome
            say(f"error: {outcome}" if named else f"error: {job.source}: {outcome}", "red")
            failures += 1
            continue
        for path in outcome:
            if as_json:
                say(f"Wrote {path}")
            else:
                typer.echo(bytes(path), stdout)  # a name need not be UTF-8
    if failures and len(jobs) > 1:
        say(f"{failures} of {len(jobs)} inputs failed", "red")
    raise typer.Exit(bool(failures))


def _here(jobs: list["Job"], pipeline: "Pipeline", as_json: bool) -> Iterator[tuple["Job", list[Path] | str]]:
    for number, job in enumerate(jobs, 1):
        if len(jobs) > 1:
            say(f"{job.source} ({number} of {len(jobs)})")
        try:
            yield job, _run(job, pipeline, as_json)
        except (UsageError, ModelError):  # these would fail every input alike
            raise
        except Unicon3rError as error:
            yield job, str(error)


def _run(job: "Job", pipeline: "Pipeline", as_json: bool) -> list[Path]:
    from unicon3r_cli.export.lines import json_line

    def show(progress: "Progress") -> None:
        interruption.check()
        meter.show("Frames", progress.frames, progress.total, "FPS", _count(progress.people, "person", "people"))

    began, numbers = time.monotonic(), count()
    with Interruption() as interruption, Meter() as meter:
        result, written = job.run(
            pipeline, show, (lambda f: typer.echo(json_line(f, next(numbers)))) if as_json else None
        )
        if interruption.asked:
            say(f"Wrote {', '.join(map(str, written))}")
    _summarise(result, time.monotonic() - began)
    return written


def _parse_height(text: str) -> tuple[int | None, float]:
    person, _, metres = text.rpartition("=")
    try:
        return int(person) if person else None, float(metres)
    except ValueError:
        raise UsageError(f"--height takes metres, as in 1.82 or 0=1.82, not {text!r}") from None


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _summarise(result: "Result", seconds: float) -> None:
    frames, people = len(result.time), result.people
    say(
        f"{_count(frames, 'frame', 'frames')} in {seconds:.1f} s ({frames / seconds:.1f} FPS): "
        f"{_count(len(people), 'person', 'people')}, a {result.meta['camera']} camera, "
        f"{len(result.scene_points):,} scene points",
        "bold",
    )
    if result.shot[-1]:
        say(f"  {result.shot[-1] + 1} shots, each in a world of its own")
    if result.camera_lost.any():
        say(f"  the camera was lost in {_count(result.camera_lost.sum(), 'frame', 'frames')}")
    longest = sorted(people, key=lambda person: -(result.person == person).sum())[:5]
    for person in sorted(longest):
        rows = result.person == person
        times, stature = result.time[result.frame[rows]] - result.time[0], result.body.stature(result.shape[rows][0])
        touching = (result.part_contact[rows] > 0.5).any(1).mean()
        say(
            f"  person {person}: {times[0]:.1f} to {times[-1]:.1f} s, {stature:.2f} m tall, "
            f"in contact {touching:.0%} of the time"
        )
    if len(people) > len(longest):
        say(f"  and {len(people) - len(longest)} more")
    for name, how in result.meta["guessed"].items():
        say(f"  {name} guessed: {how}", "dim")
