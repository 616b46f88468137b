"""The ranks that work together."""

import atexit
import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import size
from ._errors import (
    ArgumentError,
    ArgumentTypeError,
    Error,
    PoisonedError,
    foreign,
    ours,
    printable,
)

T = TypeVar("T")
# Ranks tell each other a class by its place here, from 1.
CLASSES = (ArgumentError, ArgumentTypeError, Error)
# How long interrupted thread ranks have to unwind. One that sleeps cannot be woken.
UNWINDING_SECONDS = 1.0


class Communicator:
    """Ranks for programs that do without mpi4py, from `world`, `solo` or `threads`."""

    def __init__(self, native: _native.Comm) -> None:
        self._native = native

    @property
    def rank(self) -> int:
        """This rank's number, from 0."""
        return self._native.rank()

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._native.size()

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        self._native.barrier()

    def sum(self, values: ArrayLike) -> Any:
        """The sum over the ranks of a real number, or of a few in an array. Collective."""
        with agreed(self._native, "is in a sum"):
            array = np.asarray(values).astype(np.float64, casting="same_kind")
        return np.reshape(self._native.sum(array.ravel().tolist()), array.shape)[()]

    def all_gather(self, value: ArrayLike) -> NDArray[Any]:
        """Each rank's number or small array, along a leading axis of ranks. Collective."""
        activity = "is in an all-gather"
        with agreed(self._native, activity):
            array = np.asarray(value)
            if array.dtype.hasobject:
                raise ArgumentTypeError(f"value must be a number or an array, not {value!r}")
        self._native.require_same("value", f"{array.dtype} of shape {array.shape}", activity)
        gathered = bytearray(self._native.all_gather(array.tobytes(), activity))
        return np.ndarray((self.size, *array.shape), array.dtype, gathered)

    @contextmanager
    def agree(self) -> Iterator[None]:
        """Makes a block of local work raise on all ranks or on none. Collective.

        A rank that has raised keeps its exception. The others get an `Error` with the first one's text.
        """
        try:
            yield
        except Exception as error:
            self._native.agree(1, f"{type(error).__name__}: {printable(error)}", "is in `agree`")
            raise
        if first := self._native.agree(0, "", "is in `agree`"):
            raise Error(first[1])

    def __repr__(self) -> str:
        return f"<gridloom.Communicator: rank {self.rank} of {self.size}>"


class MpiComm(Protocol):
    """A communicator of mpi4py."""

    def py2f(self) -> int: ...


Comm: TypeAlias = Communicator | MpiComm | None


def world() -> Communicator:
    """MPI's world under a launcher, and else this process alone. Collective.

    It starts MPI unless the program has, and then finalizes it at exit.
    """
    return Communicator(_native.Comm.world())


def solo() -> Communicator:
    """This process alone, also where it is one of several ranks."""
    return Communicator(_native.Comm.solo())


def threads(ranks: int, body: Callable[[Communicator], T]) -> list[T]:
    """Runs `body` on threads that act as ranks, and returns what each returns.

    If ranks raise, this raises the exception that caused the others. Ctrl-C interrupts all ranks.
    """
    count, stop = size("ranks", ranks), _native.Stop()
    running: set[int] = set()
    ended: Future[list[tuple[Any, BaseException | None]]] = Future()

    def outcome(native: _native.Comm) -> tuple[Any, BaseException | None]:
        running.add(threading.get_ident())
        try:
            return body(Communicator(native)), None
        except BaseException as error:  # noqa: BLE001 - raised again below
            return None, error
        finally:
            running.discard(threading.get_ident())

    def run_all() -> None:
        try:
            ended.set_result(_native.threads(count, outcome, stop))
        except BaseException as error:  # noqa: BLE001 - raised again by the future
            ended.set_exception(error)

    try:
        # Signals reach only the main thread, which therefore waits in Python.
        threading.Thread(target=run_all, daemon=True).start()
        wait([ended])
    except BaseException:
        stop.set()
        for thread in list(running):
            interrupt = ctypes.py_object(KeyboardInterrupt)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), interrupt)
        wait([ended], UNWINDING_SECONDS)
        raise
    outcomes = ended.result()
    errors = [error for _, error in outcomes if error is not None]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, PoisonedError))
    return [result for result, _ in outcomes]


def native_comm(comm: Comm) -> _native.Comm:
    """Collective."""
    if comm is None:
        return _native.Comm.omitted()
    if isinstance(comm, Communicator):
        return comm._native
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Comm):
        raise ArgumentTypeError(f"comm must be mpi4py's or gridloom's, or None, not {comm!r}")
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise Error("MPI is not running")
    if not comm:
        raise ArgumentError("comm is MPI.COMM_NULL, or has been freed")
    return _native.Comm.from_fortran(comm.py2f())


@atexit.register
def end_job_on_exception() -> None:
    """After an uncaught exception, other ranks may wait for this one in calls of mpi4py."""
    trace = getattr(sys, "last_traceback", None)
    if trace is None or "mpi4py.MPI" not in sys.modules or hasattr(sys, "ps1"):
        return
    # pytest and others also set the variable, for exceptions that never reached the outermost frame.
    frame = trace.tb_frame
    if frame.f_back is None and frame.f_globals.get("__name__") in ("__main__", "runpy"):
        _native.exit_in_failure(
            f"a rank has ended with an uncaught {type(sys.last_value).__name__}"
        )


@contextmanager
def agreed(comm: _native.Comm, activity: str) -> Iterator[None]:
    """Makes a block that reads arguments fail on all ranks or on none. Collective.

    If other ranks are in another call, the error says `activity` of this one.
    """
    cause, own = None, (0, "")
    try:
        yield
    except Exception as error:  # noqa: BLE001 - raised again on all ranks
        cause, converted = error, ours(error)
        number = next(n for n, each in enumerate(CLASSES, 1) if isinstance(converted, each))
        own = (number, printable(converted))
    if first := comm.agree(*own, activity):
        raise CLASSES[first[0] - 1](first[1]) from foreign(cause)
