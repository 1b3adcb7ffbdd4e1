"""`unicon3r reconstruct`."""

import sys
from collections.abc import Iterator
from itertools import chain, count
from typing import TYPE_CHECKING, Annotated

import typer

from unicon3r_cli.cli import options
from unicon3r_cli.cli.display import Meter, say
from unicon3r_cli.cli.interrupt import Interruption
from unicon3r_cli.core.errors import ModelError, Unicon3rError, UsageError
from unicon3r_cli.core.inputs import named_input
from unicon3r_cli.core.options import Export, Options, Setup

if TYPE_CHECKING:
    from unicon3r_cli.cli.batch import Job, Report
    from unicon3r_cli.pipeline import Pipeline, Progress


def reconstruct(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT",
            help="Videos, photos, folders of frames, - for standard input, a webcam's index or a stream's address.",
        ),
    ],
    out: options.Out = None,
    format: options.FormatName = None,
    surface: options.Surface = False,
    up: options.UpAxis = None,
    origin: options.Origin = False,
    names: options.Names = "smplx",
    character: options.Character = None,
    keep_pops: options.KeepPops = False,
    robot: options.Robot = None,
    focal: options.Focal = None,
    height: options.Height = None,
    start: options.Start = 0.0,
    end: options.End = None,
    fps: options.Fps = None,
    vertices: Annotated[bool, typer.Option("--vertices", help="Keep every mesh vertex in the .npz.")] = False,
    refine: options.Refine = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON for each frame, as it is done.")
    ] = False,
    skip_done: Annotated[bool, typer.Option("--skip-done", help="Pass over inputs whose outputs are whole.")] = False,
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
    from unicon3r_cli import export
    from unicon3r_cli.cli import batch
    from unicon3r_cli.pipeline import Pipeline

    asked = Options(focal, dict(map(parse_height, height or [])), start, end, fps, vertices, refine)
    setup = Setup(device=device, weights_dir=weights_dir, model=model, checkpoint=checkpoint, body=body)
    setup.update({"precision": precision, "contact": not no_contact})
    if format and not out:
        raise UsageError("--format needs --out")
    how = Export(format, surface, up, origin, names, character, keep_pops, robot)
    jobs = batch.plan([*map(named_input, sources)], out or export.default_paths, asked, how, body)
    pipeline = Pipeline(**setup)
    if ray and (as_json or not all(job.file for job in jobs)):
        raise UsageError("--ray works on files, so it cannot go with --json, standard input or live input")
    waiting = [job for job in jobs if not (skip_done and job.is_done())]
    failures = 0
    if len(waiting) < len(jobs):
        say(f"{len(jobs) - len(waiting)} of {len(jobs)} are done already")
    stdout = sys.stdout  # `on_ray` turns it aside
    refusals = [(job, job.refusal()) for job in waiting]
    ready = [job for job, refusal in refusals if not refusal]
    outcomes = batch.on_ray(ready, setup, ray) if ray and ready else _here(ready, pipeline, as_json)
    for job, outcome in chain(((job, refusal) for job, refusal in refusals if refusal), outcomes):
        if isinstance(outcome, str):
            named = len(jobs) == 1 or str(job.source) in outcome
            say(f"error: {outcome}" if named else f"error: {job.source}: {outcome}", "red")
            failures += 1
            continue
        if ray:
            say(str(job.source))
        summarise(outcome)
        for path in outcome.written:
            if as_json:
                say(f"Wrote {path}")
            else:
                typer.echo(bytes(path), stdout)  # a name need not be UTF-8
    if failures and len(jobs) > 1:
        say(f"{failures} of {len(jobs)} inputs failed", "red")
    raise typer.Exit(bool(failures))


def _here(jobs: list["Job"], pipeline: "Pipeline", as_json: bool) -> Iterator[tuple["Job", "Report | str"]]:
    for number, job in enumerate(jobs, 1):
        if len(jobs) > 1:
            say(f"{job.source} ({number} of {len(jobs)})")
        try:
            yield job, run_job(job, pipeline, as_json)
        except ModelError:  # it would fail every input alike
            raise
        except Unicon3rError as error:
            if isinstance(error, UsageError) and len(jobs) == 1:
                raise
            yield job, str(error)


def run_job(job: "Job", pipeline: "Pipeline", as_json: bool) -> "Report":
    from unicon3r_cli.cli.summary import counted
    from unicon3r_cli.export.lines import json_line

    def show(progress: "Progress") -> None:
        interruption.check()
        meter.show("Frames", progress.frames, progress.total, "FPS", counted(progress.people, "person", "people"))

    numbers = count()
    with Interruption() as interruption, Meter() as meter:
        _, report = job.run(pipeline, show, (lambda f: typer.echo(json_line(f, next(numbers)))) if as_json else None)
        if interruption.asked:
            summarise(report)
            say(f"Wrote {', '.join(map(str, report.written))}")
    return report


def parse_height(text: str) -> tuple[int | None, float]:
    person, _, metres = text.rpartition("=")
    try:
        return int(person) if person else None, float(metres)
    except ValueError:
        raise UsageError(f"--height takes metres, as in 1.82 or 0=1.82, not {text!r}") from None


def summarise(report: "Report") -> None:
    for line in report.summary:
        say(line.text, line.style)
