"""The FFT libraries that run in one process, on OMP_NUM_THREADS threads."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from fftw_library import DESTROY_INPUT, fftw_for
from harness import IN_PLACE
from timing import Call
from variant import Problem, Variant, aligned, pointer
from worker import Array

THREADS = int(os.environ["OMP_NUM_THREADS"])


def arrays(problem: Problem) -> Iterator[tuple[str, Array, Array]]:
    """A field and a spectrum in NumPy's order, for each placement.

    They are dense, but for FFTW's padded rows of real data in place. Then come spread arrays, whose
    rows do not share cache sets.
    """

    def allocate(lengths: list[int], dtype: np.dtype[Any]) -> Array:
        return aligned(math.prod(lengths), dtype).reshape(lengths)

    first, *middle, last = problem.modes
    line = 64 // problem.complex_dtype.itemsize
    spread = [first, *(n | 1 for n in middle), (-(-last // line) | 1) * line]
    for suffix, lengths in [("", problem.modes), (", spread", spread)]:
        for name in problem.placements:
            a = b = allocate(lengths, problem.complex_dtype)
            if name != IN_PLACE:
                a = allocate(lengths, b.dtype) if suffix else allocate(problem.shape, problem.dtype)
            field = a.view(problem.dtype)[tuple(map(slice, problem.shape))]
            yield name + suffix, field, b[tuple(map(slice, problem.modes))]


def ducc(problem: Problem) -> Iterator[Variant]:
    from ducc0 import fft

    for name, a, b in arrays(problem):
        if problem.is_real and name.startswith(IN_PLACE):
            continue
        more = {"lastsize": problem.shape[-1], "allow_overwriting_input": True}
        there, back = (fft.r2c, partial(fft.c2r, **more)) if problem.is_real else [fft.c2c] * 2
        forward = partial(there, a, out=b, nthreads=THREADS)
        backward = partial(back, b, forward=False, out=a, nthreads=THREADS)
        yield Variant(name, a, (), b, (), forward, backward, a.size)


def fftw(problem: Problem) -> Iterator[Variant]:
    """FFTW_MEASURE over OpenMP, free to destroy its input."""
    library = fftw_for(problem)
    library.function("plan_with_nthreads")(THREADS)

    def plan(kind: str, source: Array, target: Array, *sign: int) -> Call:
        strides = (np.array(array.strides) // array.itemsize for array in (source, target))
        axes = np.stack([problem.shape, *strides], axis=1).astype(np.intc)
        arguments = len(axes), pointer(axes), 0, None, pointer(source), pointer(target)
        return library.plan(problem, f"plan_guru_{kind}", *arguments, *sign, DESTROY_INPUT)

    for name, a, b in arrays(problem):
        if problem.is_real:
            yield Variant(name, a, (), b, (), plan("dft_r2c", a, b), plan("dft_c2r", b, a), a.size)
        else:
            yield Variant(name, a, (), b, (), plan("dft", a, b, -1), plan("dft", b, a, 1), a.size)


def mkl(problem: Problem) -> Iterator[Variant]:
    library = ctypes.CDLL(str(max(Path(sys.prefix, "lib").glob("libmkl_rt.so*"))))
    even_storage, placement, input_strides, output_strides = 10, 11, 12, 13
    complex_domain, real_domain, as_complex, not_in_place = 32, 33, 39, 44

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, f"Dfti{name}")(*arguments):
            sys.exit(f"MKL's Dfti{name} returned {status}")

    def plan(direction: str, source: Array, target: Array) -> Call:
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
        problem.cleanup.callback(call, "FreeDescriptor", ctypes.byref(handle))
        compute = getattr(library, f"DftiCompute{direction}")
        return Call(compute, handle, pointer(source), pointer(target))

    for name, a, b in arrays(problem):
        yield Variant(name, a, (), b, (), plan("Forward", a, b), plan("Backward", b, a), a.size)
