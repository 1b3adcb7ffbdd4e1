"""Many inputs, each with its own outputs: in this process, or as Ray tasks."""

import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from unicon3r_cli import export
from unicon3r_cli.errors import Unicon3rError, UsageError, enough_memory
from unicon3r_cli.files import atomic
from unicon3r_cli.media.video import STANDARD_INPUT
from unicon3r_cli.options import Export, Options, Setup
from unicon3r_cli.pipeline import OnFrame, OnProgress, Pipeline
from unicon3r_cli.result import Result

RAY_CPUS, RAY_RETRIES = 2, 3


@dataclass(frozen=True)
class Job:
    source: Path
    outputs: list[Path]
    options: Options
    how: Export

    @property
    def file(self) -> Path | None:
        """The input, if it can be read again."""
        return None if self.source == STANDARD_INPUT else self.source

    def is_done(self) -> bool:
        return all(map(_is_complete, self.outputs))

    def run(
        self, pipeline: Pipeline, progress: OnProgress = None, on_frame: OnFrame = None
    ) -> tuple[Result, list[Path]]:
        with enough_memory(f"reconstructing {self.source}"):
            result = pipeline.run(self.source, self.options, progress, on_frame)
        written, complete = [], result.meta["complete"]
        for path in self.outputs:
            if not complete:
                if _is_complete(path):  # part of a result never replaces a whole one
                    path = path.with_stem(f"{path.stem}_incomplete")
                with atomic(_note_of(path)) as note:
                    note.write_text(f"The result ends at {result.time[-1]:.2f} s, before its input does.\n")
            written += export.write(result, path, self.file, self.how)
            if complete:
                _note_of(path).unlink(missing_ok=True)
        return result, written


def _is_complete(path: Path) -> bool:
    return export.is_written(path) and not _note_of(path).exists()


def _note_of(path: Path) -> Path:
    """Most formats have no place to say that they are incomplete."""
    return path.with_name(f"{path.name}.incomplete")


def plan(
    sources: Sequence[Path],
    out: Sequence[Path] | Callable[[str], list[Path]],
    options: Options,
    how: Export,
    body: Path | None = None,
) -> list[Job]:
    """`out` has `{stem}` for an input's name, or gives the paths from it. Everything that can be refused now is."""
    jobs, owners, inputs = [], dict[str, Path](), {os.path.normcase(source.resolve()): source for source in sources}
    for source in inputs.values():
        stem = "stdin" if source == STANDARD_INPUT else source.resolve().name if source.is_dir() else source.stem
        paths = out(stem) if callable(out) else [Path(str(path).replace("{stem}", stem)) for path in out]
        jobs.append(job := Job(source, list(dict.fromkeys(paths)), options, how))
        export.check(job.outputs, job.file, how)
        export.refuse_input(job.outputs, body)
        for path in job.outputs:
            for place in (path, path.parent):
                export.refuse_input([path], inputs.get(os.path.normcase(place.resolve())))
            # Many disks do not tell upper case from lower.
            if (other := owners.setdefault(str(path.resolve()).casefold(), source)) != source:
                raise UsageError(
                    f"{other} and {source} would be written to one file, {path}: "
                    "put {stem} in --out, and give them different names"
                )
    return jobs


@lru_cache(1)
def _worker_pipeline(setup: tuple[tuple[str, Any], ...]) -> Pipeline:
    return Pipeline(**dict(setup))


def _task(job: Job, setup: Setup, folder: Path) -> list[Path] | str:
    os.chdir(folder)
    try:
        return job.run(_worker_pipeline(tuple(setup.items())))[1]
    except Unicon3rError as error:
        return str(error)


def on_ray(jobs: Sequence[Job], setup: Setup, address: str) -> Iterator[tuple[Job, list[Path] | str]]:
    """Each job as it ends, with what it wrote or why it failed. Every node must see the same files."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")  # or a wrong address takes a quarter of an hour to fail
    try:
        import ray
    except ImportError:
        raise Unicon3rError('--ray needs the "ray" extra: run pip install ".[ray]" in a checkout') from None
    try:
        if (url := urlsplit(address if "://" in address else f"//{address}")).port:  # Ray itself tries for 40 s
            socket.create_connection((url.hostname, url.port), timeout=5).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise Unicon3rError(f"cannot reach Ray at {address}: {str(error).splitlines()[0]}") from error
    stdout, sys.stdout = sys.stdout, sys.stderr  # Ray's threads print its warnings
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
