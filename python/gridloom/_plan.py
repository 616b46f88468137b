"""What all plans share: making them, running them on checked arrays, and runs in flight."""

import atexit
import gc
import json
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, NoReturn, Self, TypeVar

import numpy as np

from . import _native
from ._arguments import Dtype
from ._arrays import View
from ._communicator import Comm, agreed, native_comm
from ._errors import ArgumentError, Error, foreign, ours, printable
from ._form import Form
from ._layout import Layout, adopted
from ._options import handle, settings

T = TypeVar("T")
Action = tuple[str, tuple[int, bool] | None]


class Job(NamedTuple):
    """A run whose arrays have been checked."""

    action: Action
    fields: tuple[tuple[list[int], int], tuple[list[int], int]]
    views: Sequence[View]
    result: Any
    element: _native.Element | None = None
    is_stacked: bool = False


class Flight(NamedTuple):
    job: Job
    pending: "weakref.ref[Pending[Any]]"
    must_wait: bool


# A plan in flight and its arrays outlive the program's references, since dropping it is an error.
IN_FLIGHT: "dict[Plan, Flight]" = {}


class Plan:
    """An operation that is prepared once and run many times. It prints as its recipe.

    Its memory is freed by `close`, at the end of a `with` block, or by garbage collection. Ranks
    may do that at different moments. One thread at a time may use it.
    """

    device: str
    """Where its arrays lie: "cpu" or "cuda"."""

    def _create(
        self,
        maker: Callable[..., _native.Plan],
        comm: Comm,
        read: Callable[[], tuple[Dtype | None, Mapping[str, Any], tuple[Any, ...]]],
    ) -> Dtype | None:
        """`read` gives the dtype, the options and the maker's other arguments. Collective."""
        ranks = native_comm(comm)
        with agreed(ranks, "is making a plan"):
            dtype, options, arguments = read()
            given = settings(options)
        ranks.require_same("dtype", str(dtype), "is making a plan")
        self._native = maker(ranks, given, *arguments)
        # They include its stream and its workspace, which must live as long.
        self._options = options
        self._events: list[object] = []
        self.device = self.report()["device"]
        return dtype

    def _layout(self, side: int, dtype: Dtype | None = None) -> Layout:
        native, name = self._native.layout(side)
        return adopted(native, np.dtype(name) if dtype is None else dtype, self.device)

    def report(self) -> dict[str, Any]:
        """Its exchanges, threads, workspace bytes, tuning trials and the times of its stages."""
        report: dict[str, Any] = json.loads(self._native.report())
        return report

    def after(self, event: Any) -> Self:
        """Makes the next run on the GPU wait for a CUDA event that has been recorded."""
        self._native.after(handle("event", event))
        self._events.append(event)
        return self

    def close(self) -> None:
        """Frees its memory. A run in flight is finished first."""
        self._finish()
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        try:
            return self._native.describe()
        except ArgumentError as error:
            return f"<gridloom.{type(self).__name__}: {error}>"

    def _run(self, prepare: Callable[..., Job], *arguments: Any, is_start: bool = False) -> Any:
        """Returns the job's result or, after a start, its Pending. Collective."""
        if self in IN_FLIGHT:
            self._finish_abandoned()
        try:
            job = prepare(*arguments)
        except Exception as error:  # noqa: BLE001 - raised again
            self._refuse(error)
        stream, must_wait = (None, False) if self.device == "cpu" else self._order(job.views)
        flags = (is_start, job.is_stacked)
        if not is_start:
            self._native.run(job.action, job.fields, job.element, stream, flags)
            self._settle(job, must_wait)
            return job.result
        pending = Pending(self, job.result)
        # Entered first, so that an interrupt cannot come between the start and this.
        IN_FLIGHT[self] = Flight(job, weakref.ref(pending), must_wait)
        try:
            self._native.run(job.action, job.fields, job.element, stream, flags)
        except BaseException as error:
            # An interrupt may have come before the start, or after it.
            if isinstance(error, Error) or not self._native.is_in_flight():
                del IN_FLIGHT[self]
            raise
        return pending

    def _ran_directly(
        self,
        action: Action,
        form: Form,
        array: Any,
        read: tuple[Sequence[int], int] = ((), 0),
        element: _native.Element | None = None,
    ) -> bool:
        """Runs without a Job, which takes longer than a small run, if it writes a usual array."""
        if self in IN_FLIGHT or not form.is_exactly(array) or not array.flags.writeable:
            return False
        written = [_native.address(array)], form.elements
        self._native.run(action, (read, written), element, None, (False, False))
        return True

    def _refuse(self, error: Exception) -> NoReturn:
        converted = ours(error)
        self._native.refuse(printable(converted))
        raise converted from foreign(error)

    def _order(self, views: Sequence[View]) -> tuple[int | None, bool]:
        """The stream of a run, and whether the host must wait around it for lack of one."""
        if self._options.get("stream") is not None:
            return None, False
        streams = {seen.stream for seen in views}
        if len(streams) == 1 and None not in streams:
            return streams.pop(), False
        synchronize(views)
        return None, True

    def _settle(self, job: Job, must_wait: bool) -> None:
        self._events.clear()
        if must_wait:
            synchronize(job.views)

    def _finish(self) -> None:
        if flight := IN_FLIGHT.get(self):
            try:
                self._native.finish()
            finally:
                if not self._native.is_in_flight():
                    del IN_FLIGHT[self]
            self._settle(flight.job, flight.must_wait)

    def _finish_abandoned(self) -> None:
        # So that all ranks come to the same answer, whenever they last collected.
        if IN_FLIGHT[self].pending() is not None:
            gc.collect()
        if IN_FLIGHT[self].pending() is not None:
            raise ArgumentError("the plan is in flight already; finish it first")
        self._finish()


class Pending(Generic[T]):
    """A run that has been started. Leave its arrays alone until `finish`, or the end of `with`."""

    def __init__(self, plan: Plan, result: T) -> None:
        self._plan, self._result = plan, result

    def _is_in_flight(self) -> bool:
        return self._plan in IN_FLIGHT and IN_FLIGHT[self._plan].pending() is self

    def test(self) -> bool:
        """Moves data on without waiting, and says whether only the finish is left."""
        return not self._is_in_flight() or self._plan._native.test()

    def finish(self) -> T:
        """Completes the run, and returns what it has written. Collective."""
        if self._is_in_flight():
            self._plan._finish()
        return self._result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()


def synchronize(views: Sequence[View]) -> None:
    if address := next((seen.address for seen in views if all(seen.shape)), None):
        _native.synchronize(address)


def listed(arrays: Any) -> Sequence[Any]:
    return arrays if isinstance(arrays, list | tuple) else (arrays,)


@atexit.register
def finish_all() -> None:
    """Other ranks may still need this one's data, and MPI is finalized next."""
    for plan in list(IN_FLIGHT):
        with suppress(Error):
            plan._finish()
