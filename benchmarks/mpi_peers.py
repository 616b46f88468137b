"""The FFT libraries that run on MPI ranks."""

import ctypes
import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from fftw_library import DESTROY_INPUT, TRANSPOSED_IN, TRANSPOSED_OUT, fftw_for
from harness import IN_PLACE
from mpi4py import MPI
from timing import Call
from variant import Problem, Variant, aligned, pointer
from worker import COMM, Array, Box, dtfft_view, stored

DTFFT_ATTEMPTS = 12


def fftw(
    problem: Problem, is_transposed: bool = True, is_cosine: bool = False
) -> Iterator[Variant]:
    """FFTW_MEASURE, free to destroy its input. Real rows are padded in both placements."""
    shape, modes, fields, library = problem.shape, problem.modes, problem.fields, fftw_for(problem)
    comm, lengths = ctypes.c_void_p(COMM.handle), ctypes.c_ssize_t * len(shape)
    # The number of fields, and FFTW's default blocks.
    many = [ctypes.c_ssize_t(n) for n in (math.prod(fields), 0, 0)]
    local = [ctypes.c_ssize_t() for _ in range(4)]
    size = library.function("mpi_local_size_many_transposed", ctypes.c_ssize_t)(
        len(shape), lengths(*modes), *many, comm, *map(ctypes.byref, local)
    )
    rows, first_row, columns, first_column = (number.value for number in local)
    axes, slab = list(range(len(shape + fields))), (slice(first_row, first_row + rows),)
    there = DESTROY_INPUT | TRANSPOSED_OUT * is_transposed
    back = DESTROY_INPUT | TRANSPOSED_IN * is_transposed

    def plan(kind: str, source: Array, target: Array, *rest: object) -> Call:
        arguments = len(shape), lengths(*shape), *many, pointer(source), pointer(target), comm
        return library.plan(problem, f"mpi_plan_many_{kind}", *arguments, *rest)

    for name in problem.placements:
        a = aligned(size, problem.dtype if is_cosine else problem.complex_dtype)
        b = a if name == IN_PLACE else aligned(size, a.dtype)
        if is_cosine:
            dct2, dct3 = ((ctypes.c_int * len(shape))(*[kind] * len(shape)) for kind in (5, 4))
            plans = plan("r2r", a, b, dct2, there), plan("r2r", b, a, dct3, back)
        elif problem.is_real:
            plans = plan("dft_r2c", a, b, there), plan("dft_c2r", b, a, back)
        else:
            plans = plan("dft", a, b, -1, there), plan("dft", b, a, 1, back)
        row = modes[-1] * a.itemsize // problem.dtype.itemsize
        padded = stored(a.view(problem.dtype), [rows, *shape[1:-1], row, *fields], axes)
        spectrum_box: Box = slab
        spectrum = stored(b, [rows, *modes[1:], *fields], axes)
        if is_transposed:
            spectrum = stored(b, [modes[0], columns, *modes[2:], *fields], [1, 0, *axes[2:]])
            spectrum_box = slice(None), slice(first_column, first_column + columns)
        field = padded[tuple(map(slice, shape))]
        period = math.prod(shape) * 2 ** (len(shape) * is_cosine)
        yield Variant(name, field, slab, spectrum, spectrum_box, *plans, period)


def dtfft(problem: Problem) -> Iterator[Variant]:
    """Patient effort over FFTW, with all its MPI backends and kernel tuning allowed."""
    os.environ.update(DTFFT_ENABLE_MPI="1", DTFFT_ENABLE_KERNEL_AUTOTUNE="1")
    import dtfft as library

    shape, kind = problem.shape, library.PlanR2C if problem.is_real else library.PlanC2C
    precision = library.Precision.SINGLE if problem.is_single else library.Precision.DOUBLE
    comm = COMM.Create_cart([1, *problem.grid[::-1]]) if problem.grid else COMM

    def create(effort: object) -> Any:
        more = {"precision": precision, "effort": effort, "executor": library.Executor.FFTW3}
        return kind(shape[::-1], comm, **more)

    # dtFFT 3.2 runs FFTW's in-place plans out of place, and only some of the plans that FFTW
    # measures survive that. So each rank measures until FFTW remembers plans that do.
    for _ in range(DTFFT_ATTEMPTS):
        plan = create(library.Effort.ESTIMATE)
        a, b, aux = (plan.get_ndarray(plan.alloc_size) for _ in range(3))
        field = np.random.default_rng().random(plan.get_pencil(library.Layout.X_PENCILS).size)
        a[: field.size], b[:], aux[:] = field, 0, 0
        plan.execute(a, b, library.Execute.FORWARD, aux)
        a[:] = 0
        plan.execute(b, a, library.Execute.BACKWARD, aux)
        is_right = np.allclose(a[: field.size] / np.prod(shape), field, atol=1e-4)
        if COMM.allreduce(is_right, MPI.LAND):
            break
        if not is_right:
            fftw_for(problem).function("forget_wisdom")()
    plan = create(library.Effort.PATIENT)
    aux = plan.get_ndarray(plan.aux_size)

    def run(source: Array, target: Array, direction: object) -> Callable[[], object]:
        return lambda: plan.execute(source, target, direction, aux)

    axes = list(range(len(shape)))
    last = library.Layout.Z_PENCILS if len(shape) == 3 else library.Layout.Y_PENCILS
    for name in problem.placements:
        a = plan.get_ndarray(plan.alloc_size)
        b = a if name == IN_PLACE else plan.get_ndarray(plan.alloc_size)
        spectrum = (b[: b.size // 2 * 2] if problem.is_real else b).view(problem.complex_dtype)
        yield Variant(
            name,
            *dtfft_view(plan, a, library.Layout.X_PENCILS, axes),
            *dtfft_view(plan, spectrum, last, [*axes[1:], 0]),
            run(a, b, library.Execute.FORWARD),
            run(b, a, library.Execute.BACKWARD),
            math.prod(shape),
        )


def mpi4py_fft(problem: Problem, is_padded: bool = False) -> Iterator[Variant]:
    """Over FFTW_MEASURE, in the plan's own arrays. Padding follows the 3/2 rule, and scales."""
    from mpi4py_fft import PFFT

    shape = [2 * length // 3 for length in problem.shape] if is_padded else problem.shape
    for collapse in [False] if is_padded or problem.grid else [False, True]:
        plan = PFFT(
            COMM,
            shape,
            dtype=problem.dtype,
            grid=problem.grid or (-1,),
            padding=is_padded and [1.5] * len(shape),
            collapse=collapse,
        )
        problem.cleanup.callback(plan.destroy)
        yield Variant(
            "whole axes together" if collapse else "axis by axis",
            plan.forward.input_array,
            plan.local_slice(False),
            plan.forward.output_array,
            plan.local_slice(True),
            partial(plan.forward, normalize=is_padded),
            plan.backward,
            1 if is_padded else math.prod(shape),
        )
