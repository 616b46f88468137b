"""The side of a peer library that harness.py talks to.

A worker prints a line of JSON with its errors when it is ready, and another with the times of each
number of runs that it reads from standard input.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

Array = NDArray[Any]
Box = tuple[slice, ...]
Timers = Mapping[str, Callable[[], float]]
COMM = MPI.COMM_WORLD


def box(starts: list[int], counts: list[int]) -> Box:
    return tuple(slice(s, s + n) for s, n in zip(starts, counts, strict=True))


def stored(memory: Array, counts: list[int], order: list[int]) -> Array:
    """A view in logical order of a box whose axes lie in memory as `order` lists them."""
    dense = memory[: np.prod(counts)].reshape([counts[axis] for axis in order])
    return dense.transpose(np.argsort(order))


def dtfft_view(plan: Any, memory: Array, layout: object, order: list[int]) -> tuple[Array, Box]:
    """dtFFT lists a pencil's axes in its memory order, fastest first."""
    pencil = plan.get_pencil(layout)
    starts, counts = (
        [listed[::-1][order.index(axis)] for axis in range(len(order))]
        for listed in (list(pencil.starts), list(pencil.counts))
    )
    return stored(memory, counts, order), box(starts, counts)


def milliseconds(*steps: Callable[[], object]) -> float:
    """The slowest rank's time."""
    COMM.Barrier()
    start = time.perf_counter()
    for step in steps:
        step()
    return float(1e3 * COMM.allreduce(time.perf_counter() - start, MPI.MAX))


def requests() -> Iterator[int]:
    """Between requests all ranks sleep, since other contenders are being timed."""
    while True:
        runs = np.array([int(sys.stdin.readline() or 0) if COMM.rank == 0 else 0])
        arrival = COMM.Ibcast(runs)
        while not arrival.Test():
            time.sleep(0.05)
        if runs[0] == 0:
            return
        yield int(runs[0])


def reply(value: object) -> None:
    if COMM.rank == 0:
        print(json.dumps(value), flush=True)


def serve(
    errors: Mapping[str, Sequence[float]], timers: Timers, once: Timers | None = None
) -> None:
    """Each has an entry for each way of using the peer. `once` is timed once for each request."""
    reply(errors)
    for runs in requests():
        # The first run warms the caches, as the first of `gridloom bench` does.
        times = {name: [timer() for _ in range(runs + 1)][1:] for name, timer in timers.items()}
        reply(times | {name: [timer()] for name, timer in (once or {}).items()})
