"""Messages and progress, on standard error, and tables. Rich loads on first use, since `--help` has none."""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from functools import cache
from types import TracebackType
from typing import TYPE_CHECKING

from unicon3r_cli.core.inputs import without_addresses

if TYPE_CHECKING:
    from rich.console import Console

PLAIN_PERIOD = 10.0
"""Seconds between lines of progress where there is no terminal to redraw."""
REDRAWS_PER_SECOND = 4


@cache
def _console() -> "Console":
    from rich.console import Console

    return Console(stderr=True)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(message: str, style: str | None = None) -> None:
    """Print one line as it is: a file's name is never markup or a control code."""
    line = printable(without_addresses(message))
    _console().print(line, style=style, markup=False, emoji=False, highlight=False, soft_wrap=True)


def show_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A result, and so on standard output."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=box.SIMPLE_HEAD)
    out = Console(markup=False, emoji=False, highlight=False)
    for row in rows:
        table.add_row(*row)
    out.print(printable(title), style="bold", soft_wrap=True)
    out.print(table)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else None)


class Meter:
    """A bar for one stage after another, with its rate and the time left."""

    def __init__(self) -> None:
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            TimeRemainingColumn(),
        )
        self.bar = Progress(
            *columns,
            console=_console(),
            transient=True,
            refresh_per_second=REDRAWS_PER_SECOND,
            disable=not _console().is_terminal,
        )
        self.task = self.bar.add_task("", note="", visible=False)
        self.stage = ""
        self.printed = -math.inf

    def __enter__(self) -> "Meter":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    def show(self, stage: str, done: int, total: int | None, unit: str = "a second", note: str = "") -> None:
        if stage != self.stage:
            self.stage = stage
            self.bar.reset(self.task, completed=done, description=stage, visible=True)
            self.bar.start()
        speed = self.bar.tasks[0].speed
        note = f"{speed:.1f} {unit}  {note}" if speed else note
        self.bar.update(self.task, completed=done, total=total, note=note)
        if self.bar.disable and time.monotonic() - self.printed > PLAIN_PERIOD:
            self.printed = time.monotonic()
            say(f"{stage} {done}/{total or '?'}  {note}")
