"""The FFT libraries that run on MPI ranks."""

import ctypes
import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from fftw_library import DESTROY_INPUT, TRANSPOSED_IN, TRANSPOSED_OUT, WISDOM_ONLY, NoPlan, fftw_for
from harness import IN_PLACE
from mpi4py import MPI
from timing import Call, Calls, Step
from variant import Problem, Variant, aligned, pointer
from worker import COMM, Array, box, dtfft_view, stored

DTFFT_ATTEMPTS = 12
FORWARD, BACKWARD = -1, 1
# Without the transposed flags, FFTW measures for minutes on larger arrays.
MOST_POINTS_TO_PLAN_UNTRANSPOSED = 3e6


class FftwSlabs:
    """FFTW-MPI's plans and arrays for a problem. Real rows are padded in both placements."""

    def __init__(self, problem: Problem, is_cosine: bool = False) -> None:
        self.problem, self.is_cosine, self.library = problem, is_cosine, fftw_for(problem)
        self.comm = ctypes.c_void_p(COMM.handle)
        # The number of fields, and FFTW's default blocks.
        self.many = [ctypes.c_ssize_t(n) for n in (math.prod(problem.fields), 0, 0)]
        local = [ctypes.c_ssize_t() for _ in range(4)]
        self.size = self.library.function("mpi_local_size_many_transposed", ctypes.c_ssize_t)(
            *self.lengths(problem.modes), *self.many, self.comm, *map(ctypes.byref, local)
        )
        self.rows, self.first_row, self.columns, self.first_column = (n.value for n in local)

    @staticmethod
    def lengths(shape: list[int]) -> tuple[int, Any]:
        return len(shape), (ctypes.c_ssize_t * len(shape))(*shape)

    def allocate(self) -> Array:
        problem = self.problem
        return aligned(self.size, problem.dtype if self.is_cosine else problem.complex_dtype)

    def transform(self, source: Array, target: Array, sign: int, flags: int) -> Call:
        """FFTW_MEASURE, free to destroy its input."""
        shape, is_forward = self.problem.shape, sign == FORWARD
        more: list[object] = []
        if self.is_cosine:
            dct2, dct3 = 5, 4
            kinds = [dct2 if is_forward else dct3] * len(shape)
            kind, more = "r2r", [(ctypes.c_int * len(shape))(*kinds)]
        elif self.problem.is_real:
            kind = "dft_r2c" if is_forward else "dft_c2r"
        else:
            kind, more = "dft", [sign]
        arguments = *self.lengths(shape), *self.many, pointer(source), pointer(target), self.comm
        name = f"mpi_plan_many_{kind}"
        return self.library.plan(self.problem, name, *arguments, *more, DESTROY_INPUT | flags)

    def transpose(self, source: Array, target: Array, sign: int) -> Call:
        """Forward, it takes a transposed spectrum to the field's distribution and order."""
        rows, columns, *rest = self.problem.modes + self.problem.fields
        matrix = (columns, rows) if sign == FORWARD else (rows, columns)
        sizes = map(ctypes.c_ssize_t, (*matrix, 2 * math.prod(rest), 0, 0))
        arguments = *sizes, pointer(source), pointer(target), self.comm, DESTROY_INPUT
        return self.library.plan(self.problem, "mpi_plan_many_transpose", *arguments)

    def variant(self, name: str, a: Array, b: Array, is_transposed: bool, *runs: Step) -> Variant:
        problem, slab = self.problem, box([self.first_row], [self.rows])
        shape, modes, fields = problem.shape, problem.modes, problem.fields
        axes = list(range(len(shape + fields)))
        row = modes[-1] * a.itemsize // problem.dtype.itemsize
        padded = stored(a.view(problem.dtype), [self.rows, *shape[1:-1], row, *fields], axes)
        spectrum, spectrum_box = stored(b, [self.rows, *modes[1:], *fields], axes), slab
        if is_transposed:
            spectrum = stored(b, [modes[0], self.columns, *modes[2:], *fields], [1, 0, *axes[2:]])
            spectrum_box = box([0, self.first_column], [modes[0], self.columns])
        field, (forward, backward) = padded[tuple(map(slice, shape))], runs
        period = math.prod(shape) * 2 ** (len(shape) * self.is_cosine)
        return Variant(name, field, slab, spectrum, spectrum_box, forward, backward, period)


def fftw(problem: Problem, is_cosine: bool = False) -> Iterator[Variant]:
    """With a transposed spectrum."""
    slabs = FftwSlabs(problem, is_cosine)
    for name in problem.placements:
        a = slabs.allocate()
        b = a if name == IN_PLACE else slabs.allocate()
        forward = slabs.transform(a, b, FORWARD, TRANSPOSED_OUT)
        yield slabs.variant(
            name, a, b, True, forward, slabs.transform(b, a, BACKWARD, TRANSPOSED_IN)
        )


def fftw_untransposed(problem: Problem) -> Iterator[Variant]:
    """Without the transposed flags. A large array takes part only if FFTW has its wisdom."""
    slabs = FftwSlabs(problem)
    is_large = math.prod(problem.shape + problem.fields) > MOST_POINTS_TO_PLAN_UNTRANSPOSED
    flags = WISDOM_ONLY * (is_large and not problem.is_preparing)
    for name in problem.placements:
        a = slabs.allocate()
        b = a if name == IN_PLACE else slabs.allocate()
        try:
            runs = slabs.transform(a, b, FORWARD, flags), slabs.transform(b, a, BACKWARD, flags)
        except NoPlan:
            continue
        yield slabs.variant(name, a, b, False, *runs)


def fftw_transposed_back(problem: Problem) -> Iterator[Variant]:
    """The transposed plan, and FFTW's transpose of its spectrum into the field's layout.

    That is the same two exchanges as without the flags. The transpose is always out of place,
    which is FFTW's faster way, so a run in place has a spare array.
    """
    slabs = FftwSlabs(problem)
    for name in problem.placements:
        a, other = slabs.allocate(), slabs.allocate()
        between, b = (other, a) if name == IN_PLACE else (a, other)
        there = slabs.transform(a, between, FORWARD, TRANSPOSED_OUT)
        back = slabs.transform(between, a, BACKWARD, TRANSPOSED_IN)
        forward = Calls([there, slabs.transpose(between, b, FORWARD)])
        backward = Calls([slabs.transpose(b, between, BACKWARD), back])
        yield slabs.variant(name, a, b, False, forward, backward)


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
