"""The exceptions."""


class Error(Exception):
    """Any failure of gridloom. Its message names the cause."""

    __module__ = "gridloom"


class ArgumentError(Error, ValueError):
    """An argument or a GRIDLOOM_* variable has a wrong value, or differs between ranks."""

    __module__ = "gridloom"


class ArgumentTypeError(Error, TypeError):
    """An argument has a wrong type, or an array a wrong dtype."""

    __module__ = "gridloom"


class PoisonedError(Error):
    """Another rank has failed in the middle of shared work, and the communicator is unusable."""

    __module__ = "gridloom"


def ours(error: Exception) -> Error:
    """The same for an exception that reading an argument has raised."""
    if isinstance(error, Error):
        return error
    if isinstance(error, TypeError):
        return ArgumentTypeError(str(error))
    if isinstance(error, ValueError | OverflowError):
        return ArgumentError(str(error))
    return Error(f"{type(error).__name__}: {error}")


def printable(error: Exception) -> str:
    return str(error).encode(errors="replace").decode()


def foreign(cause: Exception | None) -> Exception | None:
    """The cause, if it says more than the exception that `ours` makes of it."""
    return None if isinstance(cause, Error) else cause
