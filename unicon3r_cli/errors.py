"""The exceptions that mean "the user can fix this"."""

from pathlib import Path


class Unicon3rError(Exception):
    """A bad input, output or download. Its message is one line that names the cause."""


class UsageError(Unicon3rError, ValueError):
    """An option that makes no sense."""


class CutShort(Unicon3rError):
    """An input ended early. Raised after its last frame."""


class ModelError(Unicon3rError):
    """A model that cannot be fetched or loaded."""


def damaged_model(path: Path) -> Unicon3rError:
    return Unicon3rError(f"{path} is damaged: delete it and run again")
