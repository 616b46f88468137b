"""Reads the arguments of scipy.fft's functions.

A call that is wrong or unusual raises `Declined`, so that its result or its error is SciPy's own.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

# Fourier transforms are complex to complex, real to half a spectrum, or the reverse. Cosine and sine
# transforms are real to real, and take a complex array as two real ones.
Family = Literal["c2c", "r2c", "c2r", "r2r"]
CORES = os.cpu_count() or 1
MOST_AXES, MOST_POINTS_IN_LINE = 8, 1 << 30


class Declined(Exception):
    """The call is left to SciPy."""


class Function(NamedTuple):
    """What a function of scipy.fft computes, whatever its number of dimensions."""

    family: Family
    kind: str
    is_inverse: bool


class Call(NamedTuple):
    """A call with its arguments checked and its defaults filled in."""

    family: Family
    kind: str
    is_inverse: bool
    x: NDArray[Any]
    shape: tuple[int, ...]
    """The shape of the transform, which for half a spectrum is that of its real field."""
    axes: tuple[int, ...]
    """The transformed axes. Half a spectrum is halved along the last of them."""
    norm: str
    may_overwrite: bool
    threads: int

    @property
    def is_conjugated(self) -> bool:
        """hfft is irfft of the conjugate, and ihfft is the conjugate of rfft."""
        return self.family == ("r2c" if self.is_inverse else "c2r")


def require(condition: object) -> None:
    if not condition:
        raise Declined


def integer(value: Any) -> int:
    require(type(value) is int or isinstance(value, np.integer))
    return int(value)


def integers(values: Any) -> list[int]:
    """Reads a number or a sequence. It declines an iterator, which SciPy would find used up."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    return [*map(integer, values if isinstance(values, (tuple, list, range)) else [values])]


def threads_for(workers: Any) -> int:
    count = integer(scipy.fft.get_workers() if workers is None else workers)
    require(count != 0 and count >= -CORES)
    return min(count, CORES) if count > 0 else CORES + 1 + count


def shape_and_axes(
    given: tuple[int, ...], s: Any, axes: Any, is_halved: bool
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Returns a `Call`'s shape and axes, for an array of the `given` shape."""
    shape, ndim = list(given), len(given)
    lengths = None if s is None else integers(s)
    listed = (
        range(-len(given if lengths is None else lengths), 0) if axes is None else integers(axes)
    )
    require(listed and -ndim <= min(listed) and max(listed) < ndim)
    chosen = tuple([axis % ndim for axis in listed])
    require(len(set(chosen)) == len(chosen))
    if lengths is not None:
        require(len(lengths) == len(chosen))
        for axis, length in zip(chosen, lengths, strict=True):
            shape[axis] = given[axis] if length == -1 else length
    elif is_halved:
        shape[chosen[-1]] = 2 * (given[chosen[-1]] - 1)
    require(min(shape) > 0 and max(shape) <= MOST_POINTS_IN_LINE)
    return tuple(shape), chosen


def read_nd(
    function: Function,
    x: NDArray[Any],
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    *,
    plan: Any = None,
) -> Call:
    require(plan is None and isinstance(overwrite_x, (int, np.bool_)))
    require(norm is None or (type(norm) is str and norm in ("backward", "ortho", "forward")))
    require(x.dtype.char in ("?bBhHiIlLqQefd" if function.family == "r2c" else "?bBhHiIlLqQefdFD"))
    require(x.ndim <= MOST_AXES and (x.flags.writeable or not overwrite_x))
    shape, axes = shape_and_axes(x.shape, s, axes, function.family == "c2r")
    threads = threads_for(workers)
    return Call(
        *function, np.asarray(x), shape, axes, norm or "backward", bool(overwrite_x), threads
    )


def read_2d(
    function: Function, x: Any, s: Any = None, axes: Any = (-2, -1), *rest: Any, **named: Any
) -> Call:
    return read_nd(function, x, s, axes, *rest, **named)


def read_1d(
    function: Function, x: Any, n: Any = None, axis: Any = -1, *rest: Any, **named: Any
) -> Call:
    require(n is None or integer(n) > 0)
    return read_nd(function, x, n, integer(axis), *rest, **named)


def read_r2r(
    read: Callable[..., Call],
    function: Function,
    x: Any,
    type: Any = 2,
    *rest: Any,
    orthogonalize: Any = None,
    **named: Any,
) -> Call:
    """Reads the two arguments that cosine and sine transforms add to those that `read` knows."""
    if len(rest) == 6:
        *others, orthogonalize = rest
        rest = tuple(others)
    require(1 <= integer(type) <= 4 and "plan" not in named)
    call = read(Function("r2r", f"{function.kind}{type}", function.is_inverse), x, *rest, **named)
    # gridloom's transforms are orthogonal with the norm "ortho", and with no other.
    require(orthogonalize is None or orthogonalize is (call.norm == "ortho"))
    require(call.kind != "dct1" or all(call.shape[axis] > 1 for axis in call.axes))
    return call


FOURIER = {
    "fft": Function("c2c", "fft", is_inverse=False),
    "ifft": Function("c2c", "fft", is_inverse=True),
    "rfft": Function("r2c", "fft", is_inverse=False),
    "irfft": Function("c2r", "fft", is_inverse=True),
    "hfft": Function("c2r", "fft", is_inverse=False),
    "ihfft": Function("r2c", "fft", is_inverse=True),
}
BY_SUFFIX: dict[str, Any] = {"": read_1d, "2": read_2d, "n": read_nd}
# The reader of each function's arguments, by the function's name.
READERS: dict[str, Callable[..., Call]] = {
    name + suffix: partial(read, function)
    for name, function in FOURIER.items()
    for suffix, read in BY_SUFFIX.items()
} | {
    prefix + kind + suffix: partial(
        read_r2r, BY_SUFFIX[suffix], Function("r2r", kind, prefix == "i")
    )
    for prefix in ["", "i"]
    for kind in ["dct", "dst"]
    for suffix in ["", "n"]
}
