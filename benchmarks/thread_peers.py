"""The FFT libraries that run in one process, on OMP_NUM_THREADS threads."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from variant import Fftw, Problem, Variant, aligned, pointer
from worker import Array

THREADS = int(os.environ["OMP_NUM_THREADS"])


def placements(problem: Problem, spreads: bool) -> Iterator[tuple[str, Array, Array]]:
    """A field and a spectrum, apart and in one memory. Spread rows do not share cache sets."""

    def allocate() -> Array:
        inner = problem.modes[1:]
        if spreads:
            line = 64 // problem.complex_dtype.itemsize
            inner = [*(n | 1 for n in inner[:-1]), (-(-inner[-1] // line) | 1) * line]
        lengths = [problem.modes[0], *inner]
        return aligned(int(np.prod(lengths)), problem.complex_dtype).reshape(lengths)

    for name in ("out of place", "in place"):
        a = allocate()
        b = a if name == "in place" else allocate()
        field = a.view(problem.dtype)[tuple(map(slice, problem.shape))]
        yield name + ", spread" * spreads, field, b[tuple(map(slice, problem.modes))]


def ducc(problem: Problem) -> Iterator[Variant]:
    from ducc0 import fft

    for name, a, b in placements(problem, spreads=True):
        if problem.is_real and name.startswith("in place"):
            continue
        more = {"lastsize": problem.shape[-1], "allow_overwriting_input": True}
        there, back = (fft.r2c, partial(fft.c2r, **more)) if problem.is_real else [fft.c2c] * 2
        forward = partial(there, a, out=b, nthreads=THREADS)
        backward = partial(back, b, forward=False, out=a, nthreads=THREADS)
        yield Variant(name, a, (), b, (), forward, backward)


def fftw(problem: Problem) -> Iterator[Variant]:
    """FFTW_MEASURE over OpenMP, free to destroy its input."""
    library = Fftw(problem, "omp")
    library.function("init_threads")()
    library.function("plan_with_nthreads")(THREADS)

    def plan(kind: str, source: Array, target: Array, *sign: int) -> Callable[[], object]:
        strides = (np.array(array.strides) // array.itemsize for array in (source, target))
        axes = np.stack([problem.shape, *strides], axis=1).astype(np.intc)
        arguments = len(axes), pointer(axes), 0, None, pointer(source), pointer(target)
        return library.plan(f"plan_guru_{kind}", *arguments, *sign, Fftw.DESTROY_INPUT)

    for name, a, b in placements(problem, spreads=True):
        if problem.is_real:
            yield Variant(name, a, (), b, (), plan("dft_r2c", a, b), plan("dft_c2r", b, a))
        else:
            yield Variant(name, a, (), b, (), plan("dft", a, b, -1), plan("dft", b, a, 1))


def mkl(problem: Problem) -> Iterator[Variant]:
    library = ctypes.CDLL(str(max(Path(sys.prefix, "lib").glob("libmkl_rt.so*"))))
    even_storage, placement, input_strides, output_strides = 10, 11, 12, 13
    complex_domain, real_domain, as_complex, not_in_place = 32, 33, 39, 44

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, f"Dfti{name}")(*arguments):
            sys.exit(f"MKL's Dfti{name} returned {status}")

    def plan(direction: str, source: Array, target: Array) -> Callable[[], object]:
        handle, shape = ctypes.c_void_p(), np.array(problem.shape)
        domain = real_domain if problem.is_real else complex_domain
        create = f"CreateDescriptor_{'s' if problem.is_single else 'd'}_md"
        call(create, ctypes.byref(handle), domain, ctypes.c_long(len(shape)), pointer(shape))
        call("SetValue", handle, even_storage, as_complex)
        if source.ctypes.data != target.ctypes.data:
            call("SetValue", handle, placement, not_in_place)
        for setting, array in [(input_strides, source), (output_strides, target)]:
            strides = np.array([0, *array.strides]) // array.itemsize
            call("SetValue", handle, setting, pointer(strides))
        call("CommitDescriptor", handle)
        return partial(call, f"Compute{direction}", handle, pointer(source), pointer(target))

    for name, a, b in [*placements(problem, spreads=False), *placements(problem, spreads=True)]:
        yield Variant(name, a, (), b, (), plan("Forward", a, b), plan("Backward", b, a))


def scipy(problem: Problem) -> Iterator[Variant]:
    """Free to overwrite its input. Real transforms return new arrays."""
    from scipy import fft

    there, back = (fft.rfftn, fft.irfftn) if problem.is_real else (fft.fftn, fft.ifftn)

    def forward() -> None:
        variant.spectrum = there(variant.field, overwrite_x=True, workers=THREADS)

    def backward() -> None:
        more = {"norm": "forward", "overwrite_x": True, "workers": THREADS}
        variant.field = back(variant.spectrum, problem.shape, **more)

    name, field, spectrum = next(placements(problem, spreads=True))
    variant = Variant(name, field, (), spectrum, (), forward, backward)
    yield variant
