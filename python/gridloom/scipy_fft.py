"""This module is a backend for scipy.fft::

    with scipy.fft.set_backend(gridloom.scipy_fft):
        spectrum = scipy.fft.rfftn(field, workers=2)

It works within one process, and never starts MPI. A call that gridloom cannot serve, or would
serve more slowly, goes on to SciPy's own code.
"""

import math
import sys
from types import ModuleType
from typing import Any

import numpy as np
import scipy.fft
from scipy._lib.uarray import BackendNotImplementedError
from scipy.fft._backend import _ScipyBackend

from ._scipy_call import READERS, Call, Declined
from ._scipy_run import is_dense, transform

__ua_domain__ = "numpy.scipy.fft"

# Smaller arrays go to SciPy before their other arguments are read.
_LEAST_POINTS = 1 << 16
# Returning NotImplemented would be an error where this backend has replaced SciPy's, and would slow
# a small call by a second dispatch. So a declined call goes straight to SciPy's backend.
_run_in_scipy = _ScipyBackend.__ua_function__


class _Module(ModuleType):
    """In every call SciPy looks for a hook that this backend lacks. A plain module takes a
    microsecond to word its AttributeError, which would show in small calls."""

    __getattribute__ = object.__getattribute__


sys.modules[__name__].__class__ = _Module


def __ua_function__(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """SciPy calls this function in place of its own `method`."""
    x = args[0] if args else kwargs.get("x")
    if type(x) is np.ndarray or type(x) is np.memmap:
        if x.size >= _LEAST_POINTS and method.__name__ in READERS:
            try:
                call = READERS[method.__name__](*args, **kwargs)
                if _is_faster(call):
                    return transform(call)
            except Declined:
                pass
    elif not isinstance(x, (list, tuple, np.ndarray)):
        # Another library's array may have a backend of its own.
        try:
            with scipy.fft.skip_backend(sys.modules[__name__]):
                return method(*args, **kwargs)
        except BackendNotImplementedError:
            pass
    return _run_in_scipy(method, args, kwargs)


def _is_faster(call: Call) -> bool:
    """Tells whether gridloom beats SciPy, and from a million points on does so with its planning.

    The answer depends on the call alone, so that repeating a call repeats its bits. The option
    --random of benchmarks/scipy_backend.py tries these limits.
    """
    points, lengths = math.prod(call.shape), [call.shape[axis] for axis in call.axes]
    longest = max(lengths)
    if len(lengths) - lengths.count(1) < 2:
        # The gain along one axis does not pay for another trip through the array, nor for planning
        # unless the array is large or one long line.
        is_large = call.x.itemsize * points >= 8e6 or longest == points >= 1 << 17
        if call.is_conjugated or not call.x.flags.c_contiguous or not is_large:
            return False
    # SciPy reads a real array with gaps in place, and a copy would cost much of the gain.
    if call.family == "r2c" and call.x.shape == call.shape and not is_dense(call.x):
        return False
    # A plan's tables grow with the length of its lines, and only many lines repay them.
    has_many_lines = points >= 500 * longest and (call.family != "r2r" or longest <= 8192)
    return points >= _LEAST_POINTS and (longest <= 4096 or longest == points or has_many_lines)
