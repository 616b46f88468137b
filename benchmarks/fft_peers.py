"""The peers of fft.py and solvers.py: each is planned once, and then timed on request."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI
from worker import COMM, Array, Box, dtfft_view, milliseconds, serve, stored

DTFFT_ATTEMPTS = 12


@dataclass
class Variant:
    """One way to use a peer. The arrays are views in NumPy's axis order."""

    name: str
    field: Array
    field_box: Box
    spectrum: Array
    spectrum_box: Box
    forward: Callable[[], object]
    backward: Callable[[], object]
    # By how much a round trip multiplies, unless that is the number of points.
    period: float | None = None


def fftw(
    shape: list[int], modes: list[int], is_real: bool, is_cosine: bool = False
) -> Iterator[Variant]:
    """FFTW_MEASURE with a transposed spectrum, free to destroy its input."""
    ctypes.CDLL("libfftw3.so.3", ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL("libfftw3_mpi.so.3")
    destroy_input, transposed_in, transposed_out = 1, 1 << 29, 1 << 30
    comm = ctypes.c_void_p(COMM.handle)
    lengths = ctypes.c_ssize_t * len(shape)
    library.fftw_mpi_init()
    library.fftw_mpi_local_size_transposed.restype = ctypes.c_ssize_t
    local = [ctypes.c_ssize_t() for _ in range(4)]
    size = library.fftw_mpi_local_size_transposed(
        len(shape), lengths(*modes), comm, *map(ctypes.byref, local)
    )
    rows, first_row, columns, first_column = (number.value for number in local)

    def allocate() -> Array:
        # NumPy's memory has huge pages, as every other contender's does.
        spare = np.zeros(16 * size + 64, np.uint8)
        return spare[-spare.ctypes.data % 64 :][: 16 * size].view("f8" if is_cosine else "c16")

    def plan(kind: str, source: Array, target: Array, *rest: object) -> Callable[[], object]:
        create = getattr(library, f"fftw_mpi_plan_{kind}")
        create.restype = ctypes.c_void_p
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (source, target))
        handle = ctypes.c_void_p(create(len(shape), lengths(*shape), *pointers, comm, *rest))
        return lambda: library.fftw_execute(handle)

    for name in ("out of place", "in place"):
        a = allocate()
        b = a if name == "in place" else allocate()
        there, back = destroy_input | transposed_out, destroy_input | transposed_in
        field = a[: rows * np.prod(modes[1:])].reshape([rows, *modes[1:]])
        counts = [modes[0], columns, *modes[2:]]
        if is_cosine:
            dct2, dct3 = ((ctypes.c_int * len(shape))(*[kind] * len(shape)) for kind in (5, 4))
            plans = plan("r2r", a, b, dct2, there), plan("r2r", b, a, dct3, back)
        elif is_real:
            plans = plan("dft_r2c", a, b, there), plan("dft_c2r", b, a, back)
        else:
            plans = plan("dft", a, b, -1, there), plan("dft", b, a, 1, back)
        yield Variant(
            name,
            field.view(np.float64)[..., : shape[-1]] if is_real else field,
            (slice(first_row, first_row + rows),),
            stored(b, counts, [1, 0, *range(2, len(shape))]),
            (slice(None), slice(first_column, first_column + columns)),
            *plans,
            period=float(2 ** len(shape) * np.prod(shape)) if is_cosine else None,
        )


def dtfft(shape: list[int], modes: list[int], is_real: bool) -> Iterator[Variant]:
    """Patient effort over FFTW, with all its MPI backends and kernel tuning allowed."""
    os.environ.update(DTFFT_ENABLE_MPI="1", DTFFT_ENABLE_KERNEL_AUTOTUNE="1")
    import dtfft as library

    kind = library.PlanR2C if is_real else library.PlanC2C

    def create(effort: object) -> Any:
        return kind(shape[::-1], COMM, effort=effort, executor=library.Executor.FFTW3)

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
        is_right = np.allclose(a[: field.size] / np.prod(shape), field)
        if COMM.allreduce(is_right, MPI.LAND):
            break
        if not is_right:
            ctypes.CDLL("libfftw3.so.3").fftw_forget_wisdom()
    plan = create(library.Effort.PATIENT)
    aux = plan.get_ndarray(plan.aux_size)

    def run(source: Array, target: Array, direction: object) -> Callable[[], object]:
        return lambda: plan.execute(source, target, direction, aux)

    axes = list(range(len(shape)))
    last = library.Layout.Z_PENCILS if len(shape) == 3 else library.Layout.Y_PENCILS
    for name in ("out of place", "in place"):
        a = plan.get_ndarray(plan.alloc_size)
        b = a if name == "in place" else plan.get_ndarray(plan.alloc_size)
        yield Variant(
            name,
            *dtfft_view(plan, a, library.Layout.X_PENCILS, axes),
            *dtfft_view(
                plan,
                b[: b.nbytes // 16 * 16 // b.itemsize].view(np.complex128),
                last,
                [*axes[1:], 0],
            ),
            run(a, b, library.Execute.FORWARD),
            run(b, a, library.Execute.BACKWARD),
        )


def ducc(shape: list[int], modes: list[int], is_real: bool) -> Iterator[Variant]:
    """One process with a thread for each rank of the others, on arrays with padded strides."""
    from ducc0 import fft, misc

    threads = int(os.environ["BENCHMARK_RANKS"])

    def variant(name: str, a: Array, b: Array) -> Variant:
        def forward() -> object:
            return (fft.r2c if is_real else fft.c2c)(a, out=b, nthreads=threads)

        def backward() -> object:
            if is_real:
                more = {"lastsize": shape[-1], "allow_overwriting_input": True}
                return fft.c2r(b, forward=False, out=a, nthreads=threads, **more)
            return fft.c2c(b, forward=False, out=a, nthreads=threads)

        return Variant(name, a, (), b, (), forward, backward)

    spectrum = misc.make_noncritical(np.zeros(modes, np.complex128))
    field = misc.make_noncritical(np.zeros(shape, np.float64 if is_real else np.complex128))
    yield variant("out of place", field, spectrum)
    if not is_real:
        yield variant("in place", spectrum, spectrum)


def padded_mpi4py_fft(shape: list[int], modes: list[int], is_real: bool) -> Iterator[Variant]:
    """The 3/2 rule on slabs, over FFTW_MEASURE, in the plan's own arrays. It scales forward."""
    from mpi4py_fft import PFFT

    unpadded, dtype = [2 * length // 3 for length in shape], "f8" if is_real else "c16"
    plan = PFFT(COMM, unpadded, dtype=dtype, grid=(-1,), padding=[1.5] * len(shape))
    yield Variant(
        "slabs",
        plan.forward.input_array,
        plan.local_slice(False),
        plan.forward.output_array,
        plan.local_slice(True),
        plan.forward,
        plan.backward,
        period=1,
    )


PEERS: dict[str, Callable[[list[int], list[int], bool], Iterator[Variant]]] = {
    "FFTW-MPI": fftw,
    "FFTW-MPI dct2": partial(fftw, is_cosine=True),
    "dtFFT": dtfft,
    "ducc0": ducc,
    "mpi4py-fft padded": padded_mpi4py_fft,
}


def relative_error(actual: Array, expected: Array) -> float:
    squares = [float(np.sum(np.abs(array) ** 2)) for array in (actual - expected, expected)]
    error, norm = (COMM.allreduce(square) for square in squares)
    return float(np.sqrt(error / norm))


def errors(variant: Variant, field: Array, spectrum: Array) -> tuple[float, float]:
    """The errors of the spectrum and of the round trip."""
    variant.field[...] = field[variant.field_box]
    variant.forward()
    forward = relative_error(variant.spectrum, spectrum[variant.spectrum_box])
    variant.backward()
    back = variant.field / (variant.period or field.size)
    return forward, relative_error(back, field[variant.field_box])


def round_trip(variant: Variant, points: int) -> float:
    elapsed = milliseconds(variant.forward, variant.backward)
    variant.field *= 1 / (variant.period or points)
    return elapsed


def main(peer: str, field_path: str, spectrum_path: str) -> None:
    field, spectrum = (np.load(path, mmap_mode="r") for path in (field_path, spectrum_path))
    variants = list(PEERS[peer](list(field.shape), list(spectrum.shape), np.isrealobj(field)))
    serve(
        {variant.name: errors(variant, field, spectrum) for variant in variants},
        {variant.name: partial(round_trip, variant, field.size) for variant in variants},
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
