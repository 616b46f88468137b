"""Reads and writes one .npy file that all ranks share."""

import ast
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arguments import Dtype, casts_safely, element
from ._arrays import NUMPY, view
from ._communicator import Comm, native_comm, shared_errors
from ._errors import ArgumentError, ArgumentTypeError
from ._layout import Layout, require_layout


class FileHeader(NamedTuple):
    """This tuple holds what `file_header` reads from a .npy file."""

    shape: tuple[int, ...]
    """The file's whole array has this shape."""
    dtype: Dtype
    """`load` gives this dtype by default."""


def file_header(path: str | os.PathLike[str], comm: Comm = None) -> FileHeader:
    """Returns the shape and dtype of a .npy file without reading its data.

    The call is collective.
    """
    ranks = native_comm(comm)
    with shared_errors(ranks, "is reading a file"):
        name = file_name(path)
    return header_of(_native.Reader(ranks, name))


def save(path: str | os.PathLike[str], array: Any, layout: Layout, comm: Comm = None) -> None:
    """Writes the boxes of all ranks, without ghosts, as one .npy file in C order.

    The array must be on the host. Several fields, along a leading axis or in a list, give the file
    a leading axis. The file appears whole or not at all. The call is collective.
    """
    ranks = native_comm(comm)
    with shared_errors(ranks, "is writing a file"):
        name, layout = file_name(path), require_layout("layout", layout)
        if isinstance(array, list | tuple):
            array = stacked(array, layout)
        viewed = view(array)
        if len(viewed.shape) == len(layout.shape) + 1:
            layout = with_fields(layout, viewed.shape[0])
        spec = layout._spec(viewed.dtype, "cpu")
        if len(viewed.shape) > len(spec.shape):
            raise ValueError(f"the array has shape {viewed.shape}, but must have {spec.shape}")
        viewed = spec.checked("the array", array, is_written=False)
        descr = repr(dtype_to_descr(spec.dtype))
    _native.save(ranks, name, layout._native, descr, viewed.address)


def load(
    path: str | os.PathLike[str], layout: Layout, comm: Comm = None, dtype: DTypeLike | None = None
) -> NDArray[Any]:
    """Returns this rank's box of a .npy file, which may have a leading axis of fields.

    Ghosts are zero. The result has the file's dtype, with numbers in this machine's byte order, or
    else a `dtype` to which NumPy casts that safely. The call is collective.
    """
    ranks = native_comm(comm)
    with shared_errors(ranks, "is reading a file"):
        name, layout = file_name(path), require_layout("layout", layout)
    reader = _native.Reader(ranks, name)
    with shared_errors(ranks, "is reading a file"):
        shape, found = header_of(reader)
        if shape[1:] == layout.shape:
            layout = with_fields(layout, shape[0])
        spec, wanted = layout._spec(found, "cpu"), layout._spec(found if dtype is None else dtype)
        if not casts_safely(found, wanted.dtype):
            raise ArgumentError(f"{name} holds {found}, which is not converted to {wanted.dtype}")
        # The library converts numbers piece by piece. NumPy's other casts need both whole arrays.
        if reader.converts_to(element(wanted.dtype)):
            spec = wanted
        raw = NUMPY.bytes(spec.bytes, is_zeroed=True)
        stored: NDArray[Any] = spec.view_of(NUMPY, raw, (), spec.bytes)
        array = stored if wanted.dtype == spec.dtype else wanted.make(NUMPY, (), is_zeroed=True)
    reader.read_into(raw, layout._native, element(spec.dtype))
    if array is not stored:
        array[...] = stored
    return array


def header_of(reader: _native.Reader) -> FileHeader:
    shape, descr = reader.header()
    return FileHeader(tuple(shape), descr_to_dtype(ast.literal_eval(descr)))


def stacked(fields: Sequence[Any], layout: Layout) -> NDArray[Any]:
    """Copies a list of fields into one array with a leading axis."""
    dtypes = {view(field).dtype for field in fields}
    if len(dtypes) != 1:
        raise ArgumentTypeError(f"a file's fields must have one dtype, not {len(dtypes)}")
    spec = layout._spec(dtypes.pop(), "cpu")
    array: NDArray[Any] = spec.make(NUMPY, (len(fields),), is_zeroed=False)
    for number, field in enumerate(fields):
        viewed = spec.checked(f"field {number}", field, is_written=False)
        if viewed.shape != spec.shape:
            raise ArgumentError(f"field {number} has shape {viewed.shape}, not {spec.shape}")
        array[number] = viewed.owner
    return array


def file_name(path: str | os.PathLike[str]) -> str:
    """Converts a path to text, and raises if the file system cannot encode it."""
    return os.fsdecode(os.fsencode(path))


def with_fields(layout: Layout, fields: int) -> Layout:
    """Returns a layout with a new slowest axis for the fields, which no rank splits."""
    box = (fields, *layout.shape), (0, *layout.start), (fields, *layout.count)
    order = (0, *(axis + 1 for axis in layout.order))
    return Layout(*box, order=order, ghosts=(0, *layout.ghosts), row_padding=layout.row_padding)
