"""The exceptions that mean "the user can fix this"."""


class Unicon3rError(Exception):
    """A bad input, output or download. Its message is one line that names the cause."""


class UsageError(Unicon3rError, ValueError):
    """An option that makes no sense."""
