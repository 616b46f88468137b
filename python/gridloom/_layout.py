"""Which part of a global array a rank holds, and how it lies in memory."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from types import EllipsisType
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._arguments import (
    Dtype,
    Ghosts,
    Reals,
    Shape,
    integers,
    plain_dtype,
    real_numbers,
    separate_arrays,
    size,
    sizes,
    switches,
    widths,
)
from ._arrays import library_for
from ._communicator import Comm, native_comm, shared_errors
from ._errors import ArgumentError, ArgumentTypeError
from ._picture import svg
from ._spec import ArraySpec

Index = tuple[EllipsisType | slice, ...]


class Box(NamedTuple):
    """A box is one rank's part of a global array."""

    start: tuple[int, ...]
    """The box's first point has this global index."""
    count: tuple[int, ...]  # type: ignore[assignment]
    """The box has this many points along each axis."""

    @property
    def slices(self) -> Index:
        """This index selects the box in the global array, after any leading axes."""
        return (..., *(slice(first, first + n) for first, n in zip(*self, strict=True)))


class Layout:
    """A layout says which box of a global array this rank owns, and how it lies in memory.

    The rank owns `count` points from the index `start` of an array of `shape`, and by default all
    of it. `order` lists the axes from slowest to fastest in memory; arrays always show them in
    logical order. `ghosts` is a width, one for each axis, or a (low, high) pair for each.
    `row_padding` adds unused elements after each line along the fastest axis. All but the shape may
    differ between ranks.
    """

    shape: tuple[int, ...]
    """The global array has this shape."""
    start: tuple[int, ...]
    """This rank's first owned point has this global index."""
    count: tuple[int, ...]
    """This rank owns this many points along each axis."""
    order: tuple[int, ...]
    """The axes lie in memory in this order, from slowest to fastest."""
    ghosts: tuple[tuple[int, int], ...]
    """Each axis has this (low, high) pair of ghost widths."""
    row_padding: int
    """This many unused elements follow each line along the fastest axis."""
    dtype: Dtype | None
    """The arrays hold this dtype if the layout is a plan's. Otherwise it is None."""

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
        self._adopt(with_storage(box, order, ghosts, row_padding))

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
        """Returns this rank's layout when `grid` ranks divide each of the leading axes.

        By default all ranks divide the first axis. They fill the grid in row-major order, and of p
        ranks along n points the last n mod p get one more. The call is collective.
        """
        ranks = native_comm(comm)
        with shared_errors(ranks, "is making a layout"):
            whole = sizes("shape", shape), sizes("grid", ranks.size() if grid is None else grid)
        box = _native.Layout.split(*whole, ranks)
        with shared_errors(ranks, "is making a layout"):
            return from_native(with_storage(box, order, ghosts, row_padding))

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
        """This index selects this rank's part of the global array, as in `whole[layout.slices]`."""
        return Box(self.start, self.count).slices

    @cached_property
    def interior(self) -> Index:
        """This index selects the owned points among the ghosts, as in `array[layout.interior]`."""
        return Box(tuple(low for low, _ in self.ghosts), self.count).slices

    @cached_property
    def boxes(self) -> tuple[Box, ...] | None:
        """This tuple has every rank's box if the layout knows them, and is None otherwise."""
        boxes = self._native.boxes()
        return None if boxes is None else tuple(Box(tuple(s), tuple(n)) for s, n in boxes)

    def coordinates(
        self, lengths: Reals = math.tau, offsets: Reals = 0.0
    ) -> tuple[NDArray[np.float64], ...]:
        """Returns each axis's positions of the points and ghosts, shaped to broadcast together.

        Along an axis of n points and length L, point i lies at (i + offset) * L / n. So an FFT's
        points have the offset 0, and the centres of cells have 0.5.
        """
        axes = len(self.shape)
        given = real_numbers("lengths", lengths, axes), real_numbers("offsets", offsets, axes)
        lists = map(self._native.coordinates, range(axes), *given)
        return tuple(np.meshgrid(*lists, indexing="ij", sparse=True))

    def with_owners(self, comm: Comm) -> "Layout":
        """Returns the same layout, which also knows `boxes` and each point's `owner`.

        A layout from `split`, or one that a plan chose, knows them already. The boxes may leave
        gaps, but must not overlap. The call is collective.
        """
        return from_native(self._native.with_owners(native_comm(comm)), self.dtype, self._device)

    def owner(self, indices: ArrayLike, periodic: bool | Sequence[bool] = False) -> Any:
        """Returns the rank that owns a global index, which wraps round along the `periodic` axes.

        Given an array with indices along its last axis, it returns an array of ranks. The layout
        must know its `boxes`.
        """
        array, axes = integers("indices", indices), len(self.shape)
        if self.boxes is None:
            raise ArgumentError("the layout does not know its owners; use its with_owners(comm)")
        if array.shape[-1:] != (axes,):
            raise ArgumentError(f"indices has shape {array.shape}, but an index has {axes} numbers")
        if len(separate_arrays(indices)) == axes > 1:
            raise ArgumentError(
                f"{axes} arrays may each be an index, or hold the indices along one axis; join "
                "them with numpy.stack, with axis=0 for the first and axis=-1 for the second"
            )
        ranks = self._native.owners(array.ravel(), switches("periodic", periodic, axes))
        return ranks.reshape(array.shape[:-1]) if array.ndim > 1 else int(ranks[0])

    def with_ghosts(self, ghosts: Ghosts) -> "Layout":
        """Returns a layout with the same box and these ghosts."""
        native = with_storage(self._native, self.order, ghosts, self.row_padding)
        return from_native(native, self.dtype, self._device)

    def with_order(self, order: Shape) -> "Layout":
        """Returns a layout with the same box, whose axes lie in memory in this order."""
        native = with_storage(self._native, order, self.ghosts, self.row_padding)
        return from_native(native, self.dtype, self._device)

    @overload
    def empty(
        self,
        dtype: DTypeLike | None = None,
        fields: int | None = None,
        like: NDArray[Any] | None = None,
    ) -> NDArray[Any]: ...
    @overload
    def empty(
        self, dtype: DTypeLike | None = None, fields: int | None = None, like: object = None
    ) -> Any: ...
    def empty(
        self, dtype: DTypeLike | None = None, fields: int | None = None, like: object = None
    ) -> Any:
        """Returns an uninitialized array, ghosts included, with a leading axis if `fields` is
        given.

        The array is of the library and device of the array `like`. By default it is NumPy's or, for
        the layout of a plan on a GPU, CuPy's or PyTorch's. The default dtype is the layout's.
        """
        library = library_for(self._device, like)
        return self._spec(dtype).make(library, leading_axis(fields), is_zeroed=False)

    @overload
    def zeros(
        self,
        dtype: DTypeLike | None = None,
        fields: int | None = None,
        like: NDArray[Any] | None = None,
    ) -> NDArray[Any]: ...
    @overload
    def zeros(
        self, dtype: DTypeLike | None = None, fields: int | None = None, like: object = None
    ) -> Any: ...
    def zeros(
        self, dtype: DTypeLike | None = None, fields: int | None = None, like: object = None
    ) -> Any:
        """Returns an array of zeros, ghosts included, with a leading axis if `fields` is given.

        `dtype` and `like` have the meaning that they have in `empty`.
        """
        library = library_for(self._device, like)
        return self._spec(dtype).make(library, leading_axis(fields), is_zeroed=True)

    def _spec(self, given: DTypeLike | None = None, device: str | None = None) -> ArraySpec:
        dtype = plain_dtype(self.dtype if given is None else given)
        shape = tuple(n + sum(pair) for n, pair in zip(self.count, self.ghosts, strict=True))
        strides = tuple(step * dtype.itemsize for step in self._strides)
        return ArraySpec(dtype, shape, strides, self._elements, device or self._device)

    def _key(self) -> tuple[object, ...]:
        return (self.shape, self.start, self.count, self.order, self.ghosts, self.row_padding)

    def __eq__(self, other: object) -> bool:
        """Tells whether two layouts give this rank the same box, stored in the same way."""
        return isinstance(other, Layout) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[object, ...]:
        storage = partial(
            Layout, order=self.order, ghosts=self.ghosts, row_padding=self.row_padding
        )
        cuts = self._native.cuts()
        state = cuts, None if cuts else self._native.boxes(), self.dtype, self._device
        return storage, (self.shape, self.start, self.count), state

    def __setstate__(self, state: tuple[Any, Any, Dtype | None, str]) -> None:
        cuts, boxes, dtype, device = state
        native = self._native.with_cuts(cuts) if cuts else self._native
        self._adopt(native.with_boxes(boxes) if boxes else native, dtype, device)

    def __repr__(self) -> str:
        text = "Layout({}, start={}, count={}, order={}, ghosts={}, row_padding={})"
        return text.format(*self._key())

    def _repr_svg_(self) -> str:
        ranks = f" on {len(self.boxes)} ranks" if self.boxes and len(self.boxes) > 1 else ""
        ghosts = f", ghosts {self.ghosts}" if any(map(any, self.ghosts)) else ""
        captions = [
            f"shape {self.shape}{ranks}",
            f"this rank: start {self.start}, count {self.count}",
            f"order {self.order}{ghosts}",
        ]
        return svg(self.shape, (self.start, self.count), self.boxes or (), captions)


def with_storage(
    box: _native.Layout, order: Shape | None, ghosts: Ghosts, pad: int
) -> _native.Layout:
    (_, _, _, current, _), *_ = box.describe()
    order = sizes("order", current if order is None else order)
    return box.with_storage(order, widths("ghosts", ghosts, len(current)), size("row_padding", pad))


def from_native(native: _native.Layout, dtype: Dtype | None = None, device: str = "cpu") -> Layout:
    layout = Layout.__new__(Layout)
    layout._adopt(native, dtype, device)
    return layout


def require_layout(name: str, layout: object) -> Layout:
    if not isinstance(layout, Layout):
        raise ArgumentTypeError(f"{name} must be a Layout, not {type(layout).__name__}")
    return layout


def leading_axis(fields: int | None) -> tuple[int, ...]:
    return () if fields is None else (size("fields", fields),)
