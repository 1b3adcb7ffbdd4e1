"""Ctrl-C and SIGTERM end a run early, with a result for the frames done."""

import signal
from types import TracebackType

from unicon3r_cli.core.errors import CutShort
from unicon3r_cli.core.prefetch import while_waiting


class Interruption:
    """The first signal after work has begun is held until `check` or a wait for frames. Any other stops at once."""

    def __init__(self) -> None:
        self.begun = self.asked = False

    def __enter__(self) -> "Interruption":
        self.handlers = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        self.token = while_waiting.set(self._stop_if_asked)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        while_waiting.reset(self.token)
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
        self._stop_if_asked()

    def _stop_if_asked(self) -> None:
        if self.asked:
            raise CutShort("The run was interrupted")
