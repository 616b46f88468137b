"""The ranks' side of halo.py: halo_job.py ROUNDS CASE... It prints a line of JSON for each case.

Python only sets the contenders up. A timed update is a few calls of C functions from timing.py.
"""

import ctypes
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from ctypes import byref, c_void_p
from functools import cache, partial
from typing import Any

import libgridloom as gl
import numpy as np
from harness import Figures
from mpi4py import MPI
from timing import Call, Loop, race
from variant import aligned, pointer
from worker import COMM, Array, reply

# A turn has this many batches of about this many seconds, and one more that warms the caches.
BATCHES, BATCH_SECONDS = 7, 0.004
# A way of updating, with the calls that make one update.
Way = tuple[str, list[Call]]
Direction = Sequence[int]


class Slab:
    """This rank's part of a periodic cube, with its ghosts. The last axis is the fields'."""

    def __init__(self, case: str) -> None:
        *numbers, precision = case.split(":")
        self.edge, self.width, self.fields = map(int, numbers)
        # The first ranks get the extra planes, as in PETSc.
        planes = np.array_split(range(self.edge), COMM.size)[COMM.rank]
        self.start, self.count = [int(planes[0]), 0, 0], [len(planes), self.edge, self.edge]
        stored = [*(n + 2 * self.width for n in self.count), self.fields]
        dtype = np.dtype({"f64": np.float64, "f32": np.float32}[precision])
        self.array = aligned(math.prod(stored), dtype).reshape(stored)
        self.cleanup = ExitStack()

    def expected(self) -> Iterator[tuple[Array, Array]]:
        """Each plane of the array, with its values after an update."""
        planes, rows, columns = (
            np.arange(start - self.width, start + count + self.width) % self.edge
            for start, count in zip(self.start, self.count, strict=True)
        )
        random = np.random.default_rng(0)
        heights = random.permutation(self.edge).astype(self.array.dtype)
        base = random.random((self.edge, self.edge, self.fields), self.array.dtype)
        base = self.edge * base[np.ix_(rows, columns)]
        for plane, index in zip(self.array, planes, strict=True):
            yield plane, base + heights[index]

    def is_updated_by(self, loop: Loop) -> bool:
        for axis in range(3):
            turned = np.moveaxis(self.array, axis, 0)
            turned[: self.width] = turned[-self.width :] = -1
        loop.seconds(1)
        is_right = all(np.array_equal(plane, values) for plane, values in self.expected())
        return bool(COMM.allreduce(is_right, MPI.LAND))


def gridloom(slab: Slab) -> Iterator[Way]:
    """With default options. Several fields are a fourth axis, or else one element."""
    array = slab.array
    ways: dict[str, tuple[list[int], object]] = {
        "elements": ([], gl.RECORD + array.strides[2]),
        "fourth axis": ([slab.fields], gl.dtype_number(array.dtype)),
    }
    if slab.fields == 1:
        ways = {"elements": ([], gl.dtype_number(array.dtype))}
    for name, (more, dtype) in ways.items():
        none = [0] * len(more)
        box = gl.sizes(slab.start + none), gl.sizes(slab.count + more)
        layout = gl.make(slab.cleanup, "layout_create", *gl.counted([slab.edge] * 3 + more), *box)
        ghosts = [slab.width] * 3 + none
        gl.call("layout_set_ghosts", layout, *gl.counted(ghosts), gl.sizes(ghosts))
        options = gl.options(slab.cleanup, periodic="1")
        plan = gl.make(slab.cleanup, "plan_halo", gl.world(), layout, dtype, options)
        elements = array.reshape(-1)[: array.size if more else array.size // slab.fields]
        yield name, [gl.run(plan, gl.UPDATE, elements, elements)]


@cache
def libpetsc() -> ctypes.CDLL:
    """Debian's build, which has double precision and 32-bit indices."""
    library = ctypes.CDLL("libpetsc_real.so.3.18")
    library.PetscInitializeNoArguments()
    return library


def petsc(slab: Slab) -> Iterator[Way]:
    """A DMDA's update of a local vector in place. PETSc lists the fastest axis first."""
    periodic, box_stencil, insert_values = 3, 1, 1
    library, grid, vector = libpetsc(), c_void_p(), c_void_p()

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, name)(*arguments):
            raise RuntimeError(f"{name} returned {status}")

    cube = *[periodic] * 3, box_stencil, *[slab.edge] * 3, 1, 1, COMM.size
    stencil = slab.fields, slab.width
    call("DMDACreate3d", c_void_p(COMM.handle), *cube, *stencil, None, None, None, byref(grid))
    slab.cleanup.callback(call, "DMDestroy", byref(grid))
    call("DMSetUp", grid)
    memory = slab.fields, slab.array.size, pointer(slab.array)
    call("VecCreateSeqWithArray", c_void_p(MPI.COMM_SELF.handle), *memory, byref(vector))
    slab.cleanup.callback(call, "VecDestroy", byref(vector))
    halves = library.DMLocalToLocalBegin, library.DMLocalToLocalEnd
    yield "DMLocalToLocal", [Call(half, grid, vector, insert_values, vector) for half in halves]


def subarray(slab: Slab, direction: Direction, is_ghosts: bool, ghosted_axes: range) -> Any:
    """The ghosts in a direction, or the points next to them. They span `ghosted_axes` wholly."""
    width, starts, counts = slab.width, [], []
    for axis, (side, count) in enumerate(zip(direction, slab.count, strict=True)):
        along = (0, count + 2 * width) if axis in ghosted_axes else (width, count)
        low, high = (0, count + width) if is_ghosts else (width, count)
        start, length = {-1: (low, width), 0: along, 1: (high, width)}[side]
        starts.append(start)
        counts.append(length)
    number = MPI.DOUBLE if slab.array.itemsize == 8 else MPI.FLOAT
    made = number.Create_subarray(slab.array.shape, [*counts, slab.fields], [*starts, 0]).Commit()
    slab.cleanup.callback(made.Free)
    return made


def messages(slab: Slab, directions: list[Direction], ghosted_axes: range) -> list[Call]:
    """Starts persistent requests for a message in each direction, and waits for them."""
    receives, sends = [], []
    for tag, direction in enumerate(directions):
        ghosts = subarray(slab, [-side for side in direction], True, ghosted_axes)
        points = subarray(slab, direction, False, ghosted_axes)
        source, target = ((COMM.rank + sign * direction[0]) % COMM.size for sign in (-1, 1))
        receives.append(COMM.Recv_init([slab.array, 1, ghosts], source, tag))
        sends.append(COMM.Send_init([slab.array, 1, points], target, tag))
    requests = receives + sends
    for request in requests:
        slab.cleanup.callback(request.Free)
    mpi, handles = ctypes.CDLL("libmpi.so.40"), gl.sizes([request.handle for request in requests])
    return [
        Call(mpi.MPI_Startall, len(requests), handles),
        Call(mpi.MPI_Waitall, len(requests), handles, None),
    ]


def by_hand(slab: Slab) -> Iterator[Way]:
    """Axis by axis, each later face carries the corners of the earlier ones."""
    directions: list[Direction] = [it for it in itertools.product((-1, 0, 1), repeat=3) if any(it)]
    yield "26 neighbours", messages(slab, directions, range(0))
    faces = [[it for it in directions if it[axis] and it.count(0) == 2] for axis in range(3)]
    # With the split axis last, the messages between ranks are contiguous.
    steps = [messages(slab, faces[axis], range(axis + 1, 3)) for axis in (2, 1, 0)]
    yield "fastest axis first", [call for step in steps for call in step]
    steps = [messages(slab, faces[axis], range(axis)) for axis in (0, 1, 2)]
    yield "slowest axis first", [call for step in steps for call in step]


def turn(loop: Loop, runs: int) -> list[float]:
    # An update that outlasts a batch runs alone, and fewer times.
    return [loop.seconds(max(runs, 1)) for _ in range(1 + (BATCHES if runs else 3))][1:]


def measure(case: str, rounds: int) -> dict[str, dict[str, Figures]]:
    slab = Slab(case)
    contenders = {"gridloom": gridloom, "PETSc": petsc, "MPI by hand": by_hand}
    if slab.array.dtype != np.float64:
        del contenders["PETSc"]
    for plane, values in slab.expected():
        plane[...] = values
    turns: dict[str, dict[str, partial[list[float]]]] = {name: {} for name in contenders}
    with slab.cleanup:
        for name, contender in contenders.items():
            for way, calls in contender(slab):
                loop = Loop(calls)
                if not slab.is_updated_by(loop):
                    sys.exit(f"{case}: {name}, {way}, gives wrong values")
                runs = int(BATCH_SECONDS / COMM.allreduce(loop.seconds(2), MPI.MAX))
                turns[name][way] = partial(turn, loop, runs)
        times = race(turns, rounds)
    return {name: {way: {"ms": ms} for way, ms in ways.items()} for name, ways in times.items()}


if __name__ == "__main__":
    for case in sys.argv[2:]:
        reply(measure(case, int(sys.argv[1])))
