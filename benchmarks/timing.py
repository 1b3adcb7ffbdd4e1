"""Clocks for calls and for whole processes."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

REPEATS = int(os.environ.get("REPEATS", 3))
UNICON3R = sys.executable, "-m", "unicon3r_cli"
# Linux counts a parent's memory in its child's peak, so a small process stands in between.
LAUNCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - began, peak / 1e9)
"""


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def process(*command: object) -> tuple[float, float]:
    """Its seconds, and its peak resident memory in GB."""
    taken, peak = subprocess.check_output([sys.executable, "-c", LAUNCH, *map(str, command)]).split()
    return float(taken), float(peak)


def first_line(*command: object) -> float:
    """Seconds until it prints one."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as running:
        taken = seconds(lambda: next(running.stdout))
        running.terminate()
    return taken


def medians(trial: Callable[[], tuple[float, ...]], repeats: int = REPEATS) -> list[float]:
    return [statistics.median(column) for column in zip(*(trial() for _ in range(repeats)))]


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
