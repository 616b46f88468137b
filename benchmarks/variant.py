"""What the contenders in an FFT benchmark have in common: the problem, and the check."""

import ctypes
import dataclasses
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from harness import PLACEMENTS
from worker import COMM, Array, Box

# The comparison takes about this many points at a time, so that its temporaries stay in the cache.
CHUNK_POINTS = 1 << 15


@dataclass
class Problem:
    shape: list[int]
    modes: list[int]
    dtype: np.dtype[Any]
    # The ranks along the two leading axes, if pencils are asked for.
    grid: list[int] = dataclasses.field(default_factory=list)
    # The length of one more axis for interleaved fields, if there is one.
    fields: list[int] = dataclasses.field(default_factory=list)
    placements: list[str] = dataclasses.field(default_factory=lambda: PLACEMENTS)
    # Whether the job only fills the cache, so that planning may take any time.
    is_preparing: bool = False
    # Frees the contenders' plans.
    cleanup: ExitStack = dataclasses.field(default_factory=ExitStack)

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
    """One way to use a contender. The arrays are views in NumPy's axis order."""

    name: str
    field: Array
    field_box: Box
    spectrum: Array
    spectrum_box: Box
    forward: Callable[[], object]
    backward: Callable[[], object]
    # By how much a round trip multiplies.
    period: float
    # Figures about the plan, by the heading of their column.
    facts: dict[str, float] = dataclasses.field(default_factory=dict)

    def errors(self, field: Array, spectrum: Array) -> tuple[float, float]:
        """The errors of the spectrum and of the round trip, which leaves the field unscaled."""
        self.field[...] = field[self.field_box]
        self.forward()
        forward = relative_error(self.spectrum, spectrum[self.spectrum_box])
        self.backward()
        return forward, relative_error(self.field, field[self.field_box], self.period)


def relative_error(actual: Array, expected: Array, period: float = 1) -> float:
    """The distance of `actual` from `period` times `expected` in the L2 norm, over all ranks."""
    slowest = int(np.argmax(actual.strides))
    actual, expected = (np.moveaxis(array, slowest, 0) for array in (actual, expected))
    step = 1 + CHUNK_POINTS * len(actual) // max(actual.size, 1)
    squares = np.zeros(2)
    for first in range(0, len(actual), step):
        chunk = expected[first : first + step] * np.float64(period)
        flat = chunk.ravel("K")
        squares[1] += np.vdot(flat, flat).real
        chunk -= actual[first : first + step]
        flat = chunk.ravel("K")
        squares[0] += np.vdot(flat, flat).real
    error, norm = COMM.allreduce(squares)
    return math.sqrt(error / norm)


def aligned(size: int, dtype: np.dtype[Any]) -> Array:
    """NumPy's memory has huge pages, as every other contender's does."""
    spare = np.zeros(dtype.itemsize * size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][: dtype.itemsize * size].view(dtype)


def pointer(array: Array) -> ctypes.c_void_p:
    """The pointer keeps its array alive."""
    return array.ctypes.data_as(ctypes.c_void_p)
