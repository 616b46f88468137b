"""gridloom's C library through ctypes, so that timing.py calls it as it calls the peers."""

import ctypes
import os
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import byref, c_int, c_size_t, c_void_p
from functools import cache
from typing import Any

import numpy as np
from harness import LIBRARY_VARIABLE
from timing import Call
from variant import pointer
from worker import COMM, Array

FORWARD, BACKWARD, UPDATE = 1, 2, 3
DTYPES = {"float32": 1, "float64": 2, "complex64": 3, "complex128": 4}
# GRIDLOOM_RECORD(0).
RECORD = 256
MAX_AXES = 8


class Box(ctypes.Structure):
    """gridloom_box."""

    _fields_ = [
        *((name, c_size_t) for name in ("axes", "len", "row_padding")),
        *((name, c_size_t * MAX_AXES) for name in ("shape", "start", "count", "order", "strides")),
        ("ghosts_and_reserved", c_size_t * (4 * MAX_AXES)),
    ]


def load(mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    library = ctypes.CDLL(os.environ[LIBRARY_VARIABLE], mode)
    library.gridloom_error_message.restype = ctypes.c_char_p
    return library


library = cache(load)


def call(name: str, *arguments: object) -> None:
    if getattr(library(), f"gridloom_{name}")(*arguments):
        raise RuntimeError(library().gridloom_error_message().decode())


def make(cleanup: ExitStack, name: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    cleanup.callback(call, "destroy", handle)
    return handle


def sizes(values: Sequence[int]) -> Any:
    return (c_size_t * len(values))(*values)


def counted(values: Sequence[int]) -> tuple[c_size_t, Any]:
    return c_size_t(len(values)), sizes(values)


@cache
def world() -> c_void_p:
    comm = c_void_p()
    call("comm_from_handle", c_size_t(COMM.handle), byref(comm))
    return comm


def options(cleanup: ExitStack, **values: str | c_void_p) -> c_void_p:
    """Each value is text or a layout."""
    made = make(cleanup, "options_create")
    for name, value in values.items():
        if isinstance(value, str):
            call("options_set", made, name.encode(), value.encode())
        else:
            call("options_set_layout", made, name.encode(), value)
    return made


def run(plan: c_void_p, action: int, source: Array, target: Array) -> Call:
    """A run between two flat arrays of the plan's lengths."""
    any_dtype = 0
    arrays = (sizes([pointer(it).value or 0, it.size, any_dtype]) for it in (source, target))
    return Call(library().gridloom_run, plan, action, 1, 1, *arrays)


def dtype_number(dtype: np.dtype[Any]) -> c_int:
    return c_int(DTYPES[dtype.name])
