"""Computes a call of scipy.fft with a cached plan."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import FFT, ArgumentError, Error, Layout, solo
from ._plan_cache import PlanCache, SizedPlan
from ._scipy_call import Call, Declined

Array = NDArray[Any]

MOST_PLANS, MOST_BYTES = 32, 256 << 20
# These options keep GRIDLOOM_* variables that are meant for a program's own plans from moving the
# backend's to a GPU or another engine, or from having them tuned.
FIXED_OPTIONS: dict[str, Any] = {
    "device": "cpu",
    "engine": "rustfft",
    "method": "auto",
    "allowed_methods": ["auto"],
    "effort": "estimate",
}
# Transforming the conjugate in the other direction gives the conjugate, with this norm.
OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


class PlanKey(NamedTuple):
    """All that a plan depends on. The orders list axes from slowest to fastest in memory."""

    dtype: np.dtype[Any]
    field_shape: tuple[int, ...]
    field_order: tuple[int, ...]
    spectrum_shape: tuple[int, ...]
    spectrum_order: tuple[int, ...]
    kinds: tuple[Any, ...]
    norm: Any
    threads: int


def make_plan(key: PlanKey) -> SizedPlan:
    is_reordered = key.spectrum_order != key.field_order
    fft = FFT(
        key.field_shape,
        key.dtype,
        solo(),
        order=key.field_order,
        output=Layout(key.spectrum_shape, order=key.spectrum_order) if is_reordered else "input",
        kinds=key.kinds,
        norm=key.norm,
        threads=key.threads,
        **FIXED_OPTIONS,
    )
    # A plan reports its workspace but not its tables. Those of a long line take up to twice the
    # workspace, and those of shorter lines up to 256 bytes a point besides.
    axes = zip(key.field_shape, key.kinds, strict=True)
    points = sum(min(length, 1 << 16) for length, kind in axes if kind != "none")
    return SizedPlan(fft, 3 * fft.report()["workspace_bytes"] + 256 * points)


PLANS = PlanCache(make_plan, MOST_PLANS, MOST_BYTES)


def memory_order(array: Array) -> tuple[int, ...]:
    if array.flags.c_contiguous:
        return tuple(range(array.ndim))
    return tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))


def is_dense(array: Array) -> bool:
    """Tells whether an array is contiguous in some order of its axes."""
    return array.flags.forc or array.transpose(memory_order(array)).flags.c_contiguous


def resized(x: Array, shape: tuple[int, ...], dtype: np.dtype[Any], is_conjugated: bool) -> Array:
    """Copies an array into a dense one, cut or padded with zeros at the end of each axis."""
    common = tuple(slice(min(pair)) for pair in zip(x.shape, shape, strict=True))
    part = x[common]
    # The copy keeps the order of the axes, since a plan reorders faster than NumPy does.
    if part.shape != shape:
        copy = np.zeros(shape, dtype, "F" if x.flags.fnc else "C")
    else:
        copy = np.empty_like(part, dtype, "C" if 0 in x.strides else "K")
    if is_conjugated and x.dtype.kind == "c":
        np.conjugate(part, out=copy[common])
    else:
        copy[common] = part
    return copy


def run(call: Call, source: Array, target: Array) -> None:
    """Transforms one dense array into another, or into itself."""
    is_backward = call.is_inverse != call.is_conjugated
    norm = OPPOSITE_NORM[call.norm] if call.is_conjugated else call.norm
    field, spectrum = (target, source) if is_backward else (source, target)
    kinds = [call.kind if axis in call.axes else "none" for axis in range(field.ndim)]
    if call.family in ("r2c", "c2r") and call.axes[-1] != max(call.axes):
        # A plan halves the last of its Fourier axes, and SciPy the one that is listed last.
        swapped = call.axes[-1], max(call.axes)
        field, spectrum = field.swapaxes(*swapped), spectrum.swapaxes(*swapped)
    layouts = field.shape, memory_order(field), spectrum.shape, memory_order(spectrum)
    key = PlanKey(field.dtype, *layouts, tuple(kinds), norm, call.threads)
    try:
        plan = PLANS.take(key)
    except ArgumentError:
        # A GRIDLOOM_* variable is wrong, which the user should hear of.
        raise
    except Error as error:
        # Memory or threads have run out, and SciPy may need fewer.
        raise Declined from error
    if is_backward:
        plan.fft.backward(spectrum, out=field)
    else:
        plan.fft.forward(field, out=spectrum)
    # A plan that has failed or been interrupted is not kept.
    PLANS.put(key, plan)


def transform(call: Call) -> Array:
    """Returns what SciPy would."""
    x, half = call.x, list(call.shape)
    half[call.axes[-1]] = half[call.axes[-1]] // 2 + 1
    real, complex_ = map(np.dtype, "fF" if x.dtype.char in "efF" else "dD")
    if call.family == "r2c":
        read, written = (call.shape, real), (tuple(half), complex_)
    elif call.family == "c2r":
        read, written = (tuple(half), complex_), (call.shape, real)
    else:
        is_real = call.family == "r2r" and x.dtype.kind != "c"
        read = written = call.shape, real if is_real else complex_

    source, conjugates_first = x, call.is_conjugated and call.family == "c2r"
    fits = (x.shape, x.dtype) == read and x.flags.aligned and is_dense(x)
    if not fits or conjugates_first:
        source = resized(x, *read, conjugates_first)
    # As in SciPy, a new result is in C order.
    is_spare = source.flags.c_contiguous and source is not x
    target = source if read is written and (is_spare or call.may_overwrite) else np.empty(*written)
    run(call, source, target)
    if call.is_conjugated and not conjugates_first:
        np.conjugate(target, out=target)
    return target
