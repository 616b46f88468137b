"""Python's numbers, sequences and dtypes, as the compiled part takes them."""

import operator
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._errors import ArgumentError, ArgumentTypeError

Shape: TypeAlias = int | Sequence[int]
Ghosts: TypeAlias = int | Sequence[int | Sequence[int]]
Dtype: TypeAlias = np.dtype[Any]


def size(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} takes whole numbers, not {value!r}") from None
    if not 0 <= number <= sys.maxsize:
        raise ArgumentError(f"{name} cannot take {number}")
    return number


def is_sequence(value: object) -> bool:
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0 and type(value) is not str


def sizes(name: str, values: Any) -> tuple[int, ...]:
    """A lone number is a sequence of one."""
    return tuple(size(name, value) for value in (values if is_sequence(values) else [values]))


def widths(name: str, given: Any, axes: int) -> list[tuple[int, int]]:
    """From one width, one for each axis, or a pair for each."""
    pairs = [sizes(name, each) for each in (given if is_sequence(given) else [given] * axes)]
    if len(pairs) != axes or any(len(pair) not in (1, 2) for pair in pairs):
        wanted = f"a width, or a width or a (low, high) pair for each of the {axes} axes"
        raise ArgumentError(f"{name} must be {wanted}, not {given!r}")
    return [(pair[0], pair[-1]) for pair in pairs]


def integers(name: str, given: ArrayLike) -> NDArray[np.int64]:
    """In C order."""
    array = np.asarray(given)
    if array.size and array.dtype.kind not in "iu":
        raise ArgumentTypeError(f"{name} must be integers, not {array.dtype}")
    if array.size and array.dtype.kind == "u" and array.max() > sys.maxsize:
        raise ArgumentError(f"{name} cannot take {array.max()}")
    return np.require(array, np.int64, ["C", "A"])


def indices(name: str, given: ArrayLike) -> NDArray[np.uintp]:
    array = integers(name, given)
    if array.ndim != 1:
        raise ArgumentError(f"{name} must have one axis, not shape {array.shape}")
    if array.size and array.min() < 0:
        raise ArgumentError(f"{name} cannot take {array.min()}")
    return array.view(np.uintp)


def plain_dtype(given: DTypeLike | None) -> Dtype:
    """One whose bytes mean the same on another rank. It may be PyTorch's."""
    if given is None:
        raise ArgumentTypeError("a dtype is needed")
    is_torch = type(given).__module__ == "torch"
    try:
        dtype = np.dtype(str(given).removeprefix("torch.") if is_torch else given)
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"{given!r} is no dtype") from None
    if dtype.hasobject or dtype.shape or not dtype.itemsize:
        raise ArgumentTypeError(f"elements must be numbers or plain records, not {dtype}")
    return dtype


def numbers(dtype: Dtype) -> Dtype:
    """One to compute with, where the compiled part would see only records."""
    if dtype.kind not in "iufc" or not dtype.isnative or dtype.char in "gG":
        raise ArgumentTypeError(
            f"gridloom computes with numbers up to float64 in native byte order, not {dtype}"
        )
    return dtype


@cache
def element(dtype: Dtype) -> _native.Element:
    return _native.Element(str(dtype), dtype.itemsize)
