"""gridloom's exceptions, and the conversion of other exceptions to them."""


class Error(Exception):
    """Every failure of gridloom raises this class or a subclass. The message names the cause."""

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


def as_gridloom_error(error: Exception) -> Error:
    """Converts an exception that was raised while reading an argument."""
    if isinstance(error, Error):
        return error
    if isinstance(error, TypeError):
        return ArgumentTypeError(str(error))
    if isinstance(error, ValueError | OverflowError):
        return ArgumentError(str(error))
    return Error(f"{type(error).__name__}: {error}")


def message_of(error: Exception) -> str:
    """Returns an exception's text without the surrogates that Rust's strings cannot hold."""
    return str(error).encode(errors="replace").decode()


def foreign_cause(cause: Exception | None) -> Exception | None:
    """Returns an exception to chain as a cause, unless it is one of gridloom's own."""
    return None if isinstance(cause, Error) else cause
