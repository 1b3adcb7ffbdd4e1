"""Ctrl-C and SIGTERM end a run early, with a result for the frames done."""

import signal
from types import TracebackType

from unicon3r_cli.errors import CutShort


class Interruption:
    """The first signal after work has begun is held until `check`. Any other stops the program at once."""

    def __init__(self) -> None:
        self.begun = self.asked = False

    def __enter__(self) -> "Interruption":
        self.handlers = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)
        if self.asked and error is None:
            raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        if self.asked or not self.begun:
            raise KeyboardInterrupt
        self.asked = True

    def check(self) -> None:
        self.begun = True
        if self.asked:
            raise CutShort("The run was interrupted")
