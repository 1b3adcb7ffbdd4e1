"""Check a GPU's results against the CPU's and Human3R's reference, and then time it.

    python benchmarks/gpu.py CLIP --weights-dir FOLDER [SECTION ...]

CLIP is a 16:9 video of one person, in its middle, from a fixed camera. FOLDER is what `unicon3r models download
--weights-dir FOLDER` makes, so nothing is fetched. Each section is a process, since a failed graph capture spoils the
one that it is in. The checks run side by side, and the timings one at a time after them.
"""

import argparse
import faulthandler
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from timing import row

CHECKS = {
    "pose": "gpu_checks.pose",
    "detector": "gpu_checks.detector",
    "scene": "gpu_checks.scene",
    "motion": "gpu_checks.motion",
    "pipeline": "gpu_checks.pipeline",
    "pipeline-regression": "gpu_checks.regression_pipeline",
    "golden": "gpu_human3r.golden_tiny",
    "golden-672s": "gpu_human3r.golden_672s",
    "train-scene": "gpu_training.scene",
    "train-motion": "gpu_training.motion",
}
TIMINGS = {
    "time-compact": "gpu_checks.speed",
    "time-regression": "gpu_checks.regression_speed",
    "time-672s": "gpu_human3r.speed_672s",
    "time-896l": "gpu_human3r.speed_896l",
}
SECTIONS = CHECKS | TIMINGS
CHECK_THREADS = 2
"""For each check, so that all of them fit on one processor."""


class Figure(NamedTuple):
    name: str
    value: float
    most: float | None = None
    """What a check allows. A timing has none."""

    @property
    def passes(self) -> bool:
        return self.most is None or self.value <= self.most  # NaN fails


class Settings(argparse.Namespace):
    clip: Path
    sections: list[str]
    weights_dir: Path
    device: str
    golden_672s: Path | None
    limit: float
    small: bool
    in_turn: bool
    no_graphs: bool
    child: str | None
    scratch: Path

    def start_clock(self) -> None:
        """At the limit, every thread's traceback is printed and the process ends."""
        faulthandler.dump_traceback_later(self.limit, exit=True)

    def wait_for_turn(self) -> None:
        """A timing loads and warms up beside the checks. Its input is closed once it has the machine to itself."""
        faulthandler.cancel_dump_traceback_later()
        sys.stdin.read()
        self.start_clock()


def parsed() -> Settings:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("sections", nargs="*", metavar="section", help=f"all by default: {', '.join(SECTIONS)}")
    parser.add_argument("--weights-dir", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--golden-672s", type=Path, metavar="FILE", help="the reference's outputs at full size")
    parser.add_argument("--limit", type=float, default=120, metavar="SECONDS", help="for each section")
    parser.add_argument("--small", action="store_true", help="short clips and a tiny Human3R, to try the script")
    parser.add_argument("--in-turn", action="store_true", help="one section at a time, for a machine with less memory")
    parser.add_argument("--no-graphs", action="store_true", help="capture no CUDA graph, to tell where a fault is")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    settings = parser.parse_intermixed_args(namespace=Settings())
    if unknown := [name for name in settings.sections if name not in SECTIONS]:
        parser.error(f"{unknown[0]} is not one of {', '.join(SECTIONS)}")
    if "golden-672s" in settings.sections and not settings.golden_672s:
        parser.error("the section golden-672s needs --golden-672s")
    for path in (settings.clip, settings.weights_dir, settings.golden_672s):
        if path and not path.exists():
            parser.error(f"{path}: no such file or folder")
    lacking = [] if settings.golden_672s else ["golden-672s"]
    if not (settings.weights_dir / "person_network.safetensors").is_file():
        lacking += ["pipeline-regression", "time-regression"]
    wanted = settings.sections or [name for name in SECTIONS if name not in lacking]
    settings.sections = [name for name in SECTIONS if name in wanted]
    return settings


def run_section(name: str, settings: Settings) -> None:
    """Each figure is written as soon as it is known, so that a crash loses only those after it."""
    faulthandler.enable()
    settings.start_clock()
    from unicon3r_cli.core import graphs
    from unicon3r_cli.core.process import tune_memory

    tune_memory()
    if settings.no_graphs:
        graphs.MAX_GRAPHS = 0
    module, function = SECTIONS[name].split(".")
    with (settings.scratch / "figures").open("a") as file:
        for figure in getattr(import_module(module), function)(settings):
            print(json.dumps(figure, default=float), file=file, flush=True)


class Section:
    """A running one."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.scratch = folder / name
        self.scratch.mkdir()
        (self.scratch / "figures").touch()
        command = [sys.executable, *sys.argv, "--child", name, "--scratch", str(self.scratch)]
        threads = {"OMP_NUM_THREADS": str(CHECK_THREADS)} if name in CHECKS else {}
        environment = threads | dict(os.environ) | {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
        with (self.scratch / "log").open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment)

    def finish(self) -> list[Figure]:
        self.process.communicate()
        print((self.scratch / "log").read_text(errors="replace"), end="")
        figures = [Figure(*json.loads(line)) for line in (self.scratch / "figures").read_text().splitlines()]
        if self.process.returncode:
            figures.append(Figure("exit status", abs(self.process.returncode), 0))
        return figures


def show(results: dict[str, list[Figure]]) -> None:
    for section, figures in results.items():
        for figure in figures:
            verdict = "" if figure.most is None else "ok" if figure.passes else "FAILED"
            row(section, figure.name, figure.value, "" if figure.most is None else figure.most, verdict)


def main(settings: Settings) -> int:
    began = time.perf_counter()
    results: dict[str, list[Figure]] = {}
    with tempfile.TemporaryDirectory() as folder:
        sections: Iterable[Section] = (Section(name, Path(folder)) for name in settings.sections)
        for section in sections if settings.in_turn else list(sections):
            results[section.name] = figures = section.finish()
            # Should the whole run be stopped, what it has found is already printed.
            values = ", ".join(f"{figure.value:.3g}{'' if figure.passes else ' FAILED'}" for figure in figures)
            print(f"{section.name} is done at {time.perf_counter() - began:.0f} s: {values}", flush=True)
    row("Section", f"On {settings.device}", "Value", "At most", "Verdict")
    show(results)
    return int(not all(figure.passes for figures in results.values() for figure in figures))


if __name__ == "__main__":
    given = parsed()
    sys.exit(run_section(given.child, given) if given.child else main(given))
