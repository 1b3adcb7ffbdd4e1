"""Many inputs, each with its own outputs: in this process, or as Ray tasks."""

import logging
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from unicon3r_cli import export
from unicon3r_cli.cli.summary import Line, summarise
from unicon3r_cli.core.errors import Unicon3rError, enough_memory
from unicon3r_cli.core.inputs import Input
from unicon3r_cli.core.options import Export, Options, Setup
from unicon3r_cli.export.claims import refuse_overlaps
from unicon3r_cli.export.inputs import Inputs
from unicon3r_cli.export.output import Output
from unicon3r_cli.media.video import STANDARD_INPUT, is_pipe
from unicon3r_cli.pipeline import OnFrame, OnProgress, Pipeline
from unicon3r_cli.result import Result

RAY_CPUS = 2
"""For each task, if a node has that many."""
RAY_RETRIES = 3
RAY_CONNECT_SECONDS = 5
"""How long an address is given to answer. Ray itself tries for 40 s."""


class Report(NamedTuple):
    written: list[Path]
    summary: list[Line]


@dataclass(frozen=True)
class Job:
    source: Input
    outputs: list[Output]
    options: Options

    @property
    def file(self) -> Path | None:
        return _file(self.source)

    def is_done(self) -> bool:
        return all(output.is_done() for output in self.outputs)

    def refusal(self) -> str | None:
        """Why it could not be written, if that is known at once."""
        try:
            for output in self.outputs:
                output.check_place()
        except Unicon3rError as error:
            return str(error)
        return None

    def run(self, pipeline: Pipeline, progress: OnProgress = None, on_frame: OnFrame = None) -> tuple[Result, Report]:
        began = time.monotonic()
        for output in self.outputs:
            output.check_free()
        try:
            if isinstance(self.source, Path):
                self.source.stat()  # every later test of the path would fail as this does
        except FileNotFoundError:  # the reader says so, and knows standard input
            pass
        except OSError as error:
            raise Unicon3rError(f"cannot read {self.source}: {error.strerror}") from error
        with enough_memory(f"reconstructing {self.source}"):
            result = pipeline.run(self.source, self.options, progress, on_frame)
        written = export.write(result, self.outputs, self.file, Inputs([self.file]))
        return result, Report(written, summarise(result, time.monotonic() - began))


def _file(source: Input) -> Path | None:
    """The input, if it can be read again."""
    return source if isinstance(source, Path) and not is_pipe(source) else None


def _stem(source: Input) -> str:
    if not isinstance(source, Path):
        return source.stem
    if source == STANDARD_INPUT:
        return "stdin"
    return source.resolve().name if os.path.isdir(source) else source.stem  # noqa: PTH112 (no name makes it raise)


def plan(
    sources: Sequence[Input],
    out: Sequence[Path] | Callable[[str], list[Path]],
    options: Options,
    how: Export,
    body: Path | None = None,
) -> list[Job]:
    """`out` has `{stem}` for an input's name, or gives the paths from it. Refuses a batch that makes no sense."""
    different = {os.path.normcase(os.path.realpath(s)) if isinstance(s, Path) else s: s for s in sources}.values()
    given = [Path(path) for path in (*map(_file, different), body, how.character) if path]
    inputs = Inputs(given)
    jobs = []
    for source in different:
        paths = out(_stem(source)) if callable(out) else export.named(out, _stem(source))
        jobs.append(Job(source, export.outputs(paths, _file(source), how, inputs), options))
    refuse_overlaps([(job.source, output) for job in jobs for output in job.outputs], given)
    return jobs


@lru_cache(1)
def _worker_pipeline(setup: tuple[tuple[str, Any], ...]) -> Pipeline:
    return Pipeline(**dict(setup))


def _task(job: Job, setup: Setup, folder: Path) -> Report | str:
    os.chdir(folder)
    try:
        return job.run(_worker_pipeline(tuple(setup.items())))[1]
    except Unicon3rError as error:
        return str(error)


def on_ray(jobs: Sequence[Job], setup: Setup, address: str) -> Iterator[tuple[Job, Report | str]]:
    """Each job as it ends, with its report or why it failed. Every node must see the same files."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")  # or a wrong address takes a quarter of an hour to fail
    try:
        import ray
    except ImportError:
        raise Unicon3rError('--ray needs the "ray" extra: run pip install ".[ray]" in a checkout') from None
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.port:
            socket.create_connection((url.hostname, url.port), timeout=RAY_CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise Unicon3rError(f"cannot reach Ray at {address}: {str(error).splitlines()[0]}") from error
    stdout = sys.stdout
    sys.stdout = sys.stderr  # Ray's threads print its warnings
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpu = setup.get("device") != "cpu" and any("GPU" in node for node in nodes)
        cpus = min(RAY_CPUS, max(node.get("CPU", 0) for node in nodes) or RAY_CPUS)
        # Workers are kept between tasks, on GPUs too, so that each loads the models once.
        task = ray.remote(num_cpus=cpus, num_gpus=int(gpu), max_retries=RAY_RETRIES, max_calls=0)(_task)
        waiting = {task.remote(job, setup, Path.cwd()): job for job in jobs}
        while waiting:
            (ended,), _ = ray.wait(list(waiting))
            try:
                outcome = ray.get(ended)
            except ray.exceptions.RayError as error:
                outcome = str(error).strip().splitlines()[-1]
            yield waiting.pop(ended), outcome
    finally:
        ray.shutdown()
        sys.stdout = stdout
