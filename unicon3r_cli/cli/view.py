"""`unicon3r view`."""

import time
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import unicon3r_cli
from unicon3r_cli.cli import options
from unicon3r_cli.cli.display import say
from unicon3r_cli.cli.reconstruct import parse_height, run_job, summarise
from unicon3r_cli.core.errors import Unicon3rError, UsageError
from unicon3r_cli.core.inputs import Input, named_input
from unicon3r_cli.core.options import Export, Options, Setup

if TYPE_CHECKING:
    from unicon3r_cli.media.frames import Source
    from unicon3r_cli.result import Result

NAP_SECONDS = 60


def view(
    given: Annotated[
        str,
        typer.Argument(
            metavar="RESULT.npz|INPUT", help="From `reconstruct`, or any of its inputs, to show as it is reconstructed."
        ),
    ],
    source: Annotated[
        Path | None, typer.Option(metavar="INPUT", help="A result's footage, if it is not here or beside the result.")
    ] = None,
    host: Annotated[
        str, typer.Option(help="Where to listen. Any other address lets others see the result and its footage.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The next free one is taken if it is busy.")] = 8080,
    out: options.Out = None,
    focal: options.Focal = None,
    height: options.Height = None,
    start: options.Start = 0.0,
    end: options.End = None,
    fps: options.Fps = None,
    model: options.Model = "compact",
    checkpoint: options.Checkpoint = None,
    body: options.BodyFile = None,
    precision: options.PrecisionName = None,
    device: options.Device = "auto",
    weights_dir: options.WeightsDir = None,
) -> None:
    """Play a result in the browser, or an input as it is reconstructed, until Ctrl-C. Prints the address to open."""
    named = named_input(given)
    asked = Options(focal, dict(map(parse_height, height or [])), start, end, fps)
    if isinstance(named, Path) and _is_result(named):
        if out or asked != Options() or (model, checkpoint, precision) != ("compact", None, None):
            raise UsageError(f"{named} is a result already, so it takes only --source, --body, --host and --port")
        _view_result(named, source, body, host, port)
    elif source:
        raise UsageError(f"--source is for a stored result, and {named} is not one")
    else:
        setup = Setup(device=device, weights_dir=weights_dir, model=model, checkpoint=checkpoint, precision=precision)
        _view_input(named, out or [], asked, setup, body, host, port)


def _is_result(path: Path) -> bool:
    return path.suffix.lower() == ".npz" or (path.is_file() and zipfile.is_zipfile(path))


def _view_result(stored: Path, source: Path | None, body: Path | None, host: str, port: int) -> None:
    result = unicon3r_cli.load(stored, body=body)
    _ = result.body  # it refuses a result whose body is not given
    from unicon3r_cli.export.viewer.footage import find_source
    from unicon3r_cli.export.viewer.server import is_local, serving
    from unicon3r_cli.export.viewer.show import Show

    footage = _named_source(result, source) if source else None
    # Other machines are shown footage only if the user has named it.
    if not source and is_local(host) and (footage := find_source(result, [stored.parent, Path()])):
        say(f"The footage is {footage.path}")
    with serving(Show(result, footage), host, port) as address:
        typer.echo(address)
        _wait()


def _named_source(result: "Result", path: Path) -> "Source":
    from unicon3r_cli.export.viewer.footage import matching_source
    from unicon3r_cli.media.frames import Source
    from unicon3r_cli.media.video import is_pipe

    if is_pipe(path):
        raise UsageError("--source is read again and again, so it cannot be a pipe")
    if source := matching_source(result, path):
        return source
    Source(path).check()  # it may know a plainer reason
    raise Unicon3rError(f"{path} is not the input that this result was made from")


def _view_input(
    named: Input, out: list[Path], asked: Options, setup: Setup, body: Path | None, host: str, port: int
) -> None:
    from unicon3r_cli.cli import batch
    from unicon3r_cli.export.viewer.server import serving
    from unicon3r_cli.export.viewer.show import GrowingShow
    from unicon3r_cli.media.frames import Source
    from unicon3r_cli.media.live import source_of
    from unicon3r_cli.pipeline import Pipeline

    (job,) = batch.plan([named], out, asked, Export(), body)
    if refusal := job.refusal():
        raise Unicon3rError(refusal)
    source_of(named, asked).check()  # before there is an address to open
    show = GrowingShow(Source(job.file, fps=asked.fps) if job.file else None, live=not isinstance(named, Path))
    pipeline = Pipeline(**setup | {"body": body})
    pipeline.watcher = show
    with serving(show, host, port) as address:
        typer.echo(address)
        report = run_job(job, pipeline, as_json=False)
        summarise(report)
        for path in report.written:
            say(f"Wrote {path}")
        _wait()


def _wait() -> None:
    while True:
        time.sleep(NAP_SECONDS)
