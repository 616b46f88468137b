"""One .npy file for all ranks."""

import ast
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arguments import Dtype, casts_safely, element
from ._arrays import NUMPY, view
from ._communicator import Comm, agreed, native_comm
from ._errors import ArgumentError, ArgumentTypeError
from ._layout import Layout, required


class FileHeader(NamedTuple):
    """The shape of a file's whole array, and the dtype that `load` gives by default."""

    shape: tuple[int, ...]
    dtype: Dtype


def file_header(path: str | os.PathLike[str], comm: Comm = None) -> FileHeader:
    """The shape and dtype of a file, without reading its data. Collective."""
    ranks = native_comm(comm)
    with agreed(ranks, "is reading a file"):
        name = file_name(path)
    return header_of(_native.Reader(ranks, name))


def save(path: str | os.PathLike[str], array: Any, layout: Layout, comm: Comm = None) -> None:
    """Writes the boxes of all ranks, without ghosts, as one file in C order. Collective.

    The array is on the host. Several fields, along a leading axis or in a list, give the file a
    leading axis. The file appears whole or not at all.
    """
    ranks = native_comm(comm)
    with agreed(ranks, "is writing a file"):
        name, layout = file_name(path), required("layout", layout)
        if isinstance(array, list | tuple):
            array = stacked(array, layout)
        seen = view(array)
        if len(seen.shape) == len(layout.shape) + 1:
            layout = with_fields(layout, seen.shape[0])
        form = layout._form(seen.dtype, "cpu")
        if len(seen.shape) > len(form.shape):
            raise ValueError(f"the array has shape {seen.shape}, but must have {form.shape}")
        seen = form.checked("the array", array, is_written=False)
        descr = repr(dtype_to_descr(form.dtype))
    _native.save(ranks, name, layout._native, descr, seen.address)


def load(
    path: str | os.PathLike[str], layout: Layout, comm: Comm = None, dtype: DTypeLike | None = None
) -> NDArray[Any]:
    """Reads this rank's box of a file, which may have a leading axis of fields. Collective.

    Ghosts are zero. The result has the file's dtype, with numbers in this machine's byte order, or
    else a `dtype` to which NumPy casts that safely.
    """
    ranks = native_comm(comm)
    with agreed(ranks, "is reading a file"):
        name, layout = file_name(path), required("layout", layout)
    reader = _native.Reader(ranks, name)
    with agreed(ranks, "is reading a file"):
        shape, found = header_of(reader)
        if shape[1:] == layout.shape:
            layout = with_fields(layout, shape[0])
        form, wanted = layout._form(found, "cpu"), layout._form(found if dtype is None else dtype)
        if not casts_safely(found, wanted.dtype):
            raise ArgumentError(f"{name} holds {found}, which is not converted to {wanted.dtype}")
        # The library converts numbers piece by piece. NumPy's other casts need both whole arrays.
        if reader.converts_to(element(wanted.dtype)):
            form = wanted
        raw = NUMPY.bytes(form.bytes, is_zeroed=True)
        stored: NDArray[Any] = form.within(NUMPY, raw, (), form.bytes)
        array = stored if wanted.dtype == form.dtype else wanted.make(NUMPY, (), is_zeroed=True)
    reader.read_into(raw, layout._native, element(form.dtype))
    if array is not stored:
        array[...] = stored
    return array


def header_of(reader: _native.Reader) -> FileHeader:
    shape, descr = reader.header()
    return FileHeader(tuple(shape), descr_to_dtype(ast.literal_eval(descr)))


def stacked(fields: Sequence[Any], layout: Layout) -> NDArray[Any]:
    """A list of fields as one array with a leading axis."""
    dtypes = {view(field).dtype for field in fields}
    if len(dtypes) != 1:
        raise ArgumentTypeError(f"a file's fields must have one dtype, not {len(dtypes)}")
    form = layout._form(dtypes.pop(), "cpu")
    array: NDArray[Any] = form.make(NUMPY, (len(fields),), is_zeroed=False)
    for number, field in enumerate(fields):
        seen = form.checked(f"field {number}", field, is_written=False)
        if seen.shape != form.shape:
            raise ArgumentError(f"field {number} has shape {seen.shape}, not {form.shape}")
        array[number] = seen.owner
    return array


def file_name(path: str | os.PathLike[str]) -> str:
    """An error unless the file system can spell it."""
    return os.fsdecode(os.fsencode(path))


def with_fields(layout: Layout, fields: int) -> Layout:
    """With one more axis, which is whole and the slowest."""
    box = (fields, *layout.shape), (0, *layout.start), (fields, *layout.count)
    order = (0, *(axis + 1 for axis in layout.order))
    return Layout(*box, order=order, ghosts=(0, *layout.ghosts), row_padding=layout.row_padding)
