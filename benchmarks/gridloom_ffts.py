"""gridloom's FFTs: in its own layout, in a peer's layout, and through dtFFT's interface.

All have the default options, except that they do not scale, since no peer does.
"""

import ctypes
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from ctypes import byref, c_int32, c_size_t, c_void_p
from itertools import pairwise

import libgridloom as gl
import numpy as np
from harness import IN_PLACE, PLACEMENTS
from mpi4py import MPI
from numpy.lib.stride_tricks import as_strided
from timing import Call, compiled
from variant import Problem, Variant, aligned, pointer
from worker import COMM, Array, Box, box, stored


def planned(problem: Problem, placement: str, **layouts: str | c_void_p) -> Variant:
    kinds = ",".join(["fft"] * len(problem.shape) + ["none"] * len(problem.fields))
    options = gl.options(problem.cleanup, norm="none", kinds=kinds, **layouts)
    shape, comm = gl.counted(problem.shape + problem.fields), gl.world()
    COMM.Barrier()
    start = time.perf_counter()
    plan = gl.make(
        problem.cleanup, "plan_fft", comm, *shape, gl.dtype_number(problem.dtype), options
    )
    seconds = time.perf_counter() - start

    sides = gl.Box(), gl.Box()
    for number, side in enumerate(sides):
        gl.call("plan_box", plan, number, byref(side))
    is_in_place = placement == IN_PLACE
    b = aligned(max(side.len for side in sides), problem.complex_dtype)
    a = b.view(problem.dtype) if is_in_place else aligned(sides[0].len, problem.dtype)
    a, b = a[: sides[0].len], b[: sides[1].len]
    workspace = c_size_t()
    gl.call("plan_workspace_bytes", plan, byref(workspace))
    share = math.prod(problem.modes + problem.fields) * b.itemsize / COMM.size
    facts = {
        "planning, ms": 1e3 * COMM.allreduce(seconds, MPI.MAX),
        "workspace, copies": COMM.allreduce(workspace.value, MPI.MAX) / share,
    }
    runs = gl.run(plan, gl.FORWARD, a, b), gl.run(plan, gl.BACKWARD, b, a)
    period = math.prod(problem.shape)
    return Variant(placement, *view(a, sides[0]), *view(b, sides[1]), *runs, period, facts)


def view(memory: Array, side: gl.Box) -> tuple[Array, Box]:
    start, count, strides = (it[: side.axes] for it in (side.start, side.count, side.strides))
    return as_strided(memory, count, [memory.itemsize * n for n in strides]), box(start, count)


def own_layout(problem: Problem) -> Iterator[Variant]:
    grid = {"grid": ",".join(map(str, problem.grid))} if problem.grid else {}
    for placement in problem.placements:
        yield planned(problem, placement, pad_rows=str(int(placement == IN_PLACE)), **grid)


def like(models: Iterable[Variant], problem: Problem) -> Iterator[Variant]:
    """For each placement, a plan whose arrays have the very boxes and strides of a peer's."""
    for model in models:
        if model.name in PLACEMENTS:
            ours = planned(
                problem,
                model.name,
                input=layout_of(model.field, model.field_box, problem.shape, problem),
                output=layout_of(model.spectrum, model.spectrum_box, problem.modes, problem),
            )
            assert steps(ours.field) == steps(model.field)
            assert steps(ours.spectrum) == steps(model.spectrum)
            yield ours


def steps(array: Array) -> list[tuple[int, int]]:
    """The length and the stride of each axis along which an array has neighbours."""
    return [(n, stride) for n, stride in zip(array.shape, array.strides, strict=True) if n > 1]


def layout_of(array: Array, place: Box, shape: Sequence[int], problem: Problem) -> c_void_p:
    axes = range(array.ndim)
    start = [(place[axis].start or 0) if axis < len(place) else 0 for axis in axes]
    whole = gl.counted([*shape, *problem.fields])
    layout = gl.make(
        problem.cleanup, "layout_create", *whole, gl.sizes(start), gl.sizes(array.shape)
    )
    order = sorted(axes, key=lambda axis: (-array.strides[axis], array.shape[axis] == 1))
    gl.call("layout_set_order", layout, *gl.counted(order))
    spare = [0] * array.ndim
    for outer, inner in pairwise(order):
        spare[inner] = array.strides[outer] // array.strides[inner] - array.shape[inner]
    gl.call("layout_set_row_padding", layout, c_size_t(spare[order[-1]]))
    # Along the slower axes, ghosts stand for the padding.
    spare[order[-1]] = 0
    gl.call("layout_set_ghosts", layout, *gl.counted([0] * array.ndim), gl.sizes(spare))
    return layout


def dtfft_interface(problem: Problem) -> Iterator[Variant]:
    """dtfft.h with its default configuration and the executor FFTW3."""
    forward, backward = 11, 12
    library, plan, count = gl.load(ctypes.RTLD_GLOBAL), c_void_p(), len(problem.shape)
    dims = (c_int32 * count)(*problem.shape[::-1])
    create = compiled("dtfft_plan.c").create_plan
    if code := create(problem.is_real, problem.is_single, count, dims, byref(plan)):
        raise RuntimeError(f"dtfft.h refuses {problem.shape} with code {code}")
    problem.cleanup.callback(library.dtfft_destroy, byref(plan))
    lists, size = [(c_int32 * count)() for _ in range(4)], c_size_t()
    library.dtfft_get_local_sizes(plan, *lists, byref(size))
    # dtFFT lists a pencil's axes in its memory order, fastest first.
    orders = [list(range(count))] * 2 + [[*range(1, count), 0]] * 2
    start, counts, first_mode, modes = (
        [listed[count - 1 - place] for place in np.argsort(order)]
        for listed, order in zip(lists, orders, strict=True)
    )
    for placement in problem.placements:
        b = aligned(size.value, problem.complex_dtype)
        a = b.view(problem.dtype) if placement == IN_PLACE else aligned(size.value, problem.dtype)
        yield Variant(
            placement,
            stored(a, counts, orders[0]),
            box(start, counts),
            stored(b, modes, orders[-1]),
            box(first_mode, modes),
            Call(library.dtfft_execute, plan, pointer(a), pointer(b), forward, None),
            Call(library.dtfft_execute, plan, pointer(b), pointer(a), backward, None),
            math.prod(problem.shape),
        )
