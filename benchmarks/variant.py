"""What the FFT peers have in common."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from worker import Array, Box


@dataclass
class Problem:
    shape: list[int]
    modes: list[int]
    dtype: np.dtype[Any]
    # The ranks along the two leading axes, if pencils are asked for.
    grid: list[int]

    @property
    def is_real(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def complex_dtype(self) -> np.dtype[Any]:
        return np.result_type(self.dtype, np.complex64)

    @property
    def is_single(self) -> bool:
        return bool(self.complex_dtype == np.complex64)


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


def aligned(size: int, dtype: np.dtype[Any]) -> Array:
    """NumPy's memory has huge pages, as every other contender's does."""
    spare = np.zeros(dtype.itemsize * size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][: dtype.itemsize * size].view(dtype)


def pointer(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


class Fftw:
    """FFTW in a problem's precision, with its `mpi` or `omp` library."""

    DESTROY_INPUT, TRANSPOSED_IN, TRANSPOSED_OUT = 1, 1 << 29, 1 << 30

    def __init__(self, problem: Problem, extension: str) -> None:
        self.suffix = "f" if problem.is_single else ""
        ctypes.CDLL(f"libfftw3{self.suffix}.so.3", ctypes.RTLD_GLOBAL)
        self.library = ctypes.CDLL(f"libfftw3{self.suffix}_{extension}.so.3")

    def function(self, name: str, result: type = ctypes.c_int) -> Any:
        function = getattr(self.library, f"fftw{self.suffix}_{name}")
        function.restype = result
        return function

    def plan(self, name: str, *arguments: object) -> Callable[[], object]:
        handle = ctypes.c_void_p(self.function(name, ctypes.c_void_p)(*arguments))
        execute = self.function("execute")
        return lambda: execute(handle)
