"""Passes shares to the library's reader and writer of .npy files."""

import ast
import ctypes
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from . import _native
from ._arguments import Dtype, element
from ._arrays import NUMPY
from ._communicator import shared_errors
from ._shares import READING, WRITING, Share, with_leading_axes
from ._spec import ArraySpec


def save(path: str, share: Share, ranks: _native.Comm) -> None:
    """Writes the shares of all ranks. The call is collective."""
    with shared_errors(ranks, WRITING):
        layout = with_leading_axes(share.layout, share.lists)
        spec, array = layout._spec(share.dtype, "cpu"), share.items[0]
        if share.lists:
            array = spec.make(NUMPY, (), is_zeroed=False)
            for index, item in zip(np.ndindex(share.lists), share.items, strict=True):
                array[index] = item
        viewed = spec.checked("the array", array, is_written=False)
        descr = repr(dtype_to_descr(spec.dtype))
    _native.save(ranks, path, layout._native, descr, viewed.address)


class NpyArray:
    """The array of a .npy file. Opening and reading it are collective."""

    def __init__(self, path: str, ranks: _native.Comm) -> None:
        self.label, self.ranks, self.reader = path, ranks, _native.Reader(ranks, path)
        shape, descr = self.reader.header()
        self.shape = tuple(shape)
        self.dtype: Dtype = descr_to_dtype(ast.literal_eval(descr))

    def read(self, share: Share) -> None:
        with shared_errors(self.ranks, READING):
            layout = with_leading_axes(share.layout, share.lists)
            # The library converts numbers piece by piece. NumPy's other casts need a whole copy.
            is_converted = self.reader.converts_to(element(share.dtype))
            spec = layout._spec(share.dtype if is_converted else self.dtype, "cpu")
            is_direct = not share.lists and fits(share.items[0], spec)
            array = share.items[0] if is_direct else spec.make(NUMPY, (), is_zeroed=False)
            memory = (ctypes.c_char * spec.bytes).from_address(_native.address(array))
            raw = np.frombuffer(memoryview(memory), np.uint8)
        self.reader.read_into(raw, layout._native, element(spec.dtype))
        if not is_direct:
            interior = share.layout.interior
            for index, item in zip(np.ndindex(share.lists), share.items, strict=True):
                item[interior] = array[index][interior]


def fits(array: NDArray[Any], spec: ArraySpec) -> bool:
    return array.dtype == spec.dtype and spec.has_strides(array.strides) and array.flags.aligned
