"""Which part of a global array a rank holds, and how it lies in memory."""

from functools import cached_property, partial
from types import EllipsisType
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arguments import (
    Dtype,
    Ghosts,
    Shape,
    integers,
    plain_dtype,
    separate_arrays,
    size,
    sizes,
    widths,
)
from ._arrays import library_for
from ._communicator import Comm, agreed, native_comm
from ._errors import ArgumentError, ArgumentTypeError
from ._form import Form

Index = tuple[EllipsisType | slice, ...]


class Box(NamedTuple):
    """One rank's part of a global array."""

    start: tuple[int, ...]
    count: tuple[int, ...]  # type: ignore[assignment]

    @property
    def slices(self) -> Index:
        """Its place in the global array, after any leading axes."""
        return (..., *(slice(first, first + n) for first, n in zip(*self, strict=True)))


class Layout:
    """The box of `count` points from `start` that this rank holds of an array of `shape`.

    `order` lists the axes from slowest to fastest in memory; arrays always show them in logical
    order. `ghosts` is a width, one for each axis, or a (low, high) pair for each. `row_padding`
    adds unused elements after each line along the fastest axis. All may differ between ranks.
    """

    shape: tuple[int, ...]
    start: tuple[int, ...]
    count: tuple[int, ...]
    order: tuple[int, ...]
    ghosts: tuple[tuple[int, int], ...]
    row_padding: int
    dtype: Dtype | None
    """What the arrays hold, if the layout is a plan's."""

    def __init__(
        self,
        shape: Shape,
        start: Shape | None = None,
        count: Shape | None = None,
        *,
        order: Shape | None = None,
        ghosts: Ghosts = 0,
        row_padding: int = 0,
    ) -> None:
        shape = sizes("shape", shape)
        start = (0,) * len(shape) if start is None else sizes("start", start)
        rest = (max(n - first, 0) for n, first in zip(shape, start, strict=False))
        box = _native.Layout(shape, start, sizes("count", rest if count is None else count))
        self._adopt(stored(box, order, ghosts, row_padding))

    @classmethod
    def split(
        cls,
        shape: Shape,
        grid: Shape | None = None,
        comm: Comm = None,
        *,
        order: Shape | None = None,
        ghosts: Ghosts = 0,
        row_padding: int = 0,
    ) -> "Layout":
        """This rank's box when `grid` ranks divide each of the leading axes. Collective.

        By default all ranks divide the first. They fill the grid in row-major order, and of p ranks
        along n points the last n mod p get one more.
        """
        ranks = native_comm(comm)
        with agreed(ranks, "is making a layout"):
            whole = sizes("shape", shape), sizes("grid", ranks.size() if grid is None else grid)
        box = _native.Layout.split(*whole, ranks)
        with agreed(ranks, "is making a layout"):
            return adopted(stored(box, order, ghosts, row_padding))

    def _adopt(
        self, native: _native.Layout, dtype: Dtype | None = None, device: str = "cpu"
    ) -> None:
        lists, ghosts, row_padding, elements = native.describe()
        names = ("shape", "start", "count", "order", "_strides")
        vars(self).update(zip(names, map(tuple, lists), strict=True))
        vars(self).update(ghosts=tuple(ghosts), row_padding=row_padding, dtype=dtype)
        vars(self).update(_native=native, _elements=elements, _device=device)

    _native: _native.Layout
    _strides: tuple[int, ...]
    _elements: int
    _device: str

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Layout cannot be changed; make another")

    @cached_property
    def slices(self) -> Index:
        """This rank's part of the global array, as in `whole[layout.slices]`."""
        return Box(self.start, self.count).slices

    @cached_property
    def interior(self) -> Index:
        """The owned part of an array with ghosts, as in `array[layout.interior]`."""
        return Box(tuple(low for low, _ in self.ghosts), self.count).slices

    @cached_property
    def boxes(self) -> tuple[Box, ...] | None:
        """Every rank's box, if they form the even grid of a split; and else None."""
        boxes = self._native.boxes()
        return None if boxes is None else tuple(Box(tuple(s), tuple(n)) for s, n in boxes)

    def owner(self, indices: ArrayLike) -> Any:
        """The rank that holds a global index, or those for an array with indices on its last axis."""
        array, axes = integers("indices", indices), len(self.shape)
        if self.boxes is None:
            raise ArgumentError("only a layout from split, or that a plan chose, knows its owners")
        if array.shape[-1:] != (axes,):
            raise ArgumentError(f"indices has shape {array.shape}, but an index has {axes} numbers")
        if len(separate_arrays(indices)) == axes > 1:
            raise ArgumentError(
                f"{axes} arrays may each be an index, or hold the indices along one axis; join "
                "them with numpy.stack, with axis=0 for the first and axis=-1 for the second"
            )
        ranks = self._native.owners(array.ravel())
        return ranks.reshape(array.shape[:-1]) if array.ndim > 1 else int(ranks[0])

    def with_ghosts(self, ghosts: Ghosts) -> "Layout":
        """The same box with these ghosts."""
        native = stored(self._native, self.order, ghosts, self.row_padding)
        return adopted(native, self.dtype, self._device)

    def with_order(self, order: Shape) -> "Layout":
        """The same box with its axes stored in this order."""
        native = stored(self._native, order, self.ghosts, self.row_padding)
        return adopted(native, self.dtype, self._device)

    def empty(
        self, dtype: DTypeLike | None = None, fields: int | None = None, like: object = None
    ) -> Any:
        """A new array, ghosts included, with a leading axis if `fields` is given.

        It is of the library and device of the array `like`. By default it is NumPy's or, for the
        layout of a plan on a GPU, CuPy's or PyTorch's.
        """
        library = library_for(self._device, like)
        return self._form(dtype).make(library, leading_axis(fields), is_zeroed=False)

    def zeros(
        self, dtype: DTypeLike | None = None, fields: int | None = None, like: object = None
    ) -> Any:
        """As `empty`, filled with zeros."""
        library = library_for(self._device, like)
        return self._form(dtype).make(library, leading_axis(fields), is_zeroed=True)

    def _form(self, given: DTypeLike | None = None, device: str | None = None) -> Form:
        dtype = plain_dtype(self.dtype if given is None else given)
        shape = tuple(n + sum(pair) for n, pair in zip(self.count, self.ghosts, strict=True))
        strides = tuple(step * dtype.itemsize for step in self._strides)
        return Form(dtype, shape, strides, self._elements, device or self._device)

    def _key(self) -> tuple[object, ...]:
        return (self.shape, self.start, self.count, self.order, self.ghosts, self.row_padding)

    def __eq__(self, other: object) -> bool:
        """Whether this rank has the same box, stored in the same way."""
        return isinstance(other, Layout) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[object, ...]:
        storage = partial(
            Layout, order=self.order, ghosts=self.ghosts, row_padding=self.row_padding
        )
        state = self._native.cuts(), self.dtype, self._device
        return storage, (self.shape, self.start, self.count), state

    def __setstate__(self, state: tuple[Any, Dtype | None, str]) -> None:
        cuts, dtype, device = state
        self._adopt(self._native if cuts is None else self._native.with_cuts(cuts), dtype, device)

    def __repr__(self) -> str:
        text = "Layout({}, start={}, count={}, order={}, ghosts={}, row_padding={})"
        return text.format(*self._key())


def stored(box: _native.Layout, order: Shape | None, ghosts: Ghosts, pad: int) -> _native.Layout:
    usual = box.describe()[0][3]
    order = sizes("order", usual if order is None else order)
    return box.stored(order, widths("ghosts", ghosts, len(usual)), size("row_padding", pad))


def adopted(native: _native.Layout, dtype: Dtype | None = None, device: str = "cpu") -> Layout:
    layout = Layout.__new__(Layout)
    layout._adopt(native, dtype, device)
    return layout


def required(name: str, layout: object) -> Layout:
    if not isinstance(layout, Layout):
        raise ArgumentTypeError(f"{name} must be a Layout, not {type(layout).__name__}")
    return layout


def leading_axis(fields: int | None) -> tuple[int, ...]:
    return () if fields is None else (size("fields", fields),)
