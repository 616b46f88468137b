"""Relates the arrays that a rank saves or loads to the whole array in a file."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import Dtype, plain_dtype
from ._arrays import view
from ._communicator import shared_errors
from ._errors import ArgumentError, ArgumentTypeError
from ._layout import Layout, require_layout

READING, WRITING = "is reading a file", "is writing a file"


class Share(NamedTuple):
    """One rank's part of a file's array. It refers to the caller's memory, in any order."""

    # One array, or the items of nested lists in C order, with their ghosts.
    items: list[NDArray[Any]]
    # The lengths of the nested lists, which are the file's first axes.
    lists: tuple[int, ...]
    # The layout of each item, extended by the item's leading axes.
    layout: Layout

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lists + self.layout.shape

    @property
    def dtype(self) -> Dtype:
        return self.items[0].dtype

    def __str__(self) -> str:
        return f"{self.dtype} of shape {self.shape}"


def field_share(label: str, given: Any, layout: Layout) -> Share:
    """Checks an array, or nested lists of arrays, against a layout. Errors call it `label`."""
    if isinstance(given, list | tuple):
        fields = [field_share(f"{label}'s field {n}", it, layout) for n, it in enumerate(given)]
        if len(dtypes := {field.dtype for field in fields}) != 1:
            raise ArgumentTypeError(f"{label}'s fields must have one dtype, not {len(dtypes)}")
        if len({(field.lists, field.shape) for field in fields}) != 1:
            raise ArgumentError(f"{label}'s fields must have the same leading axes")
        items = [item for field in fields for item in field.items]
        return Share(items, (len(fields), *fields[0].lists), fields[0].layout)
    array = on_host(label, given)
    wanted = layout._spec(array.dtype).shape
    if array.shape[-len(wanted) :] != wanted:
        raise ArgumentError(f"{label} has shape {array.shape}, but must have {wanted}")
    return Share([array], (), with_leading_axes(layout, array.shape[: -len(wanted)]))


def share_to_save(label: str, given: Any, layout: object, ranks: _native.Comm) -> Share:
    """Checks a field, or without a layout puts the ranks' records in a row. It is collective."""
    with shared_errors(ranks, WRITING):
        if layout is not None:
            share = field_share(label, given, require_layout(f"the layout of {label}", layout))
            kind = str(share)
        elif (records := on_host(label, given)).ndim:
            kind = f"records that are {records.dtype} of shape {records.shape[1:]}"
        else:
            raise ArgumentError(f"{label} must have an axis of records; put numbers in attrs")
    ranks.require_same(label, kind, WRITING)
    if layout is not None:
        return share
    ranks.require_given("a save")
    counts = gathered(len(records), ranks)
    shape = (counts.sum(), *records.shape[1:])
    return Share([records], (), rows(shape, counts[: ranks.rank()].sum(), len(records)))


def on_host(label: str, given: Any) -> NDArray[Any]:
    try:
        viewed = view(given)
        plain_dtype(viewed.dtype)
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"{label}: {error}") from None
    if viewed.device != "cpu":
        raise ArgumentError(f"{label} is on device {viewed.device!r}, not on 'cpu'")
    return np.asarray(viewed.owner)


def with_leading_axes(layout: Layout, leading: tuple[int, ...]) -> Layout:
    """Returns a layout with new slowest axes of these lengths, which no rank splits."""
    zeros = (0,) * len(leading)
    box = leading + layout.shape, zeros + layout.start, leading + layout.count
    order = (*range(len(leading)), *(axis + len(leading) for axis in layout.order))
    return Layout(*box, order=order, ghosts=zeros + layout.ghosts, row_padding=layout.row_padding)


def rows(shape: tuple[int, ...], first: int, count: int) -> Layout:
    """Returns the layout of `count` whole entries along the first axis."""
    return Layout(shape, (first, *[0] * len(shape[1:])), (count, *shape[1:]))


def gathered(numbers: Any, ranks: _native.Comm) -> NDArray[np.int64]:
    """Returns every rank's whole numbers, along a leading axis of ranks. It is collective."""
    own = np.asarray(numbers, np.int64)
    return np.frombuffer(ranks.all_gather(own.tobytes(), WRITING), np.int64).reshape(-1, *own.shape)
