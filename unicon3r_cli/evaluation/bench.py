"""Run a model over a suite's clips and pool their scores. An interrupted run carries on where it stopped."""

import hashlib
import shutil
import time
import zipfile
from collections.abc import Callable, Iterable
from logging import getLogger
from pathlib import Path
from typing import Any

import numpy as np

from unicon3r_cli.backends.downloads import cache_folder
from unicon3r_cli.backends.human3r.model import RESET_EVERY, Human3r
from unicon3r_cli.core.files import atomic
from unicon3r_cli.core.options import Options, is_human3r
from unicon3r_cli.evaluation.measures import PAPER, Values, pooled
from unicon3r_cli.evaluation.suites import Suite
from unicon3r_cli.pipeline import Pipeline

log = getLogger(__name__)
RESETS = {"rich": None, "emdb2": 50, "emdb1": 100, "3dpw": 100}
"""Frames between resets of Human3R's state, in the evaluation that its authors publish."""


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


class StoredScores:
    """The clips that one command has scored so far. Those of other code, weights or labels are never mixed in."""

    def __init__(self, settings: dict[str, Any], protocol: str) -> None:
        paths = [Path(settings[name]) for name in ("weights_dir", "checkpoint", "body") if settings.get(name)]
        files = [file for path in paths for file in (path, *path.glob("*")) if file.is_file()]
        files += Path(__file__).parents[1].rglob("*.py")
        stamps = sorted((str(file), file.stat().st_mtime_ns) for file in files)
        self.folder = cache_folder() / "bench" / _digest((settings, Path.cwd())) / _digest((stamps, protocol))
        if not self.folder.exists() and any(self.folder.parent.glob("*/*.npz")):
            log.warning(
                "Starting again: the scores so far are from another version of unicon3r, or other weights or labels"
            )

    def _path(self, clip: str) -> Path:
        return self.folder / f"{_digest(clip)}.npz"

    def read(self, clip: str) -> Values | None:
        try:
            with self._path(clip).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                if zipfile.ZipFile(file).testzip():
                    raise zipfile.BadZipFile
                return dict(stored)
        except FileNotFoundError:
            return None
        except Exception:  # a damaged archive can raise nearly anything
            log.warning("The stored scores of %s are damaged, so it is scored again", clip)
            return None

    def write(self, clip: str, values: Values) -> None:
        with atomic(self._path(clip)) as scratch:
            np.savez(scratch, allow_pickle=False, **values)

    def finish(self, reported: Iterable[str], whole: bool) -> None:
        """Delete them, unless a longer run that was interrupted has more than were reported."""
        if whole:
            shutil.rmtree(self.folder.parent)
        elif set(self.folder.glob("*.npz")) <= set(map(self._path, reported)):
            shutil.rmtree(self.folder)


def run(
    suite: Suite,
    pipeline: Pipeline,
    options: Options,
    settings: dict[str, Any],
    limit: int | None,
    report: Callable[[str, int, int], None],
) -> dict[str, Any]:
    """`settings` are whatever decides the scores: a run resumes only one that had the same."""
    stored = StoredScores(settings, suite.protocol)
    names = list(suite.cases)[:limit]
    reset_every = RESETS.get(settings["dataset"], RESET_EVERY)
    scores = []
    clips = []
    for number, name in enumerate(names):
        report("Clips", number, len(names))
        source, score, about = suite.cases[name]()
        if (values := stored.read(name)) is None:
            pipeline.load()
            if isinstance(pipeline.model, Human3r):
                pipeline.model.reset_every = reset_every
            began = time.perf_counter()
            result = pipeline.run(source, options)
            speed = {"fps": np.array([[len(result.time), time.perf_counter() - began]])}
            values = score(result) | speed | {"cuts": np.array([np.count_nonzero(np.diff(result.shot))])}
            stored.write(name, values)
        scores.append(values)
        clips.append({"name": name} | about | pooled([values]))
    whole = len(names) == len(suite.cases)
    stored.finish(names, whole)
    protocol = suite.protocol
    if is_human3r(pipeline.name):
        protocol += f"; state reset every {reset_every} frames" if reset_every else "; state never reset"
    if not whole:
        protocol += f"; the first {len(names)} of {len(suite.cases)} clips"
    figures = {name: pooled(scores[part]) for name, part in ({"all": slice(None)} | suite.groups).items()}
    about_run = {"dataset": settings["dataset"], "model": pipeline.name, "protocol": protocol}
    return about_run | figures | {"paper": PAPER.get(settings["dataset"], {}), "clips": clips}
