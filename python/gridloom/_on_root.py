"""Gathers a field, or a slice of it, on one rank, and scatters it from there."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arguments import casts_safely, host_array, plain_dtype, size
from ._communicator import Comm, Communicator, native_comm, roots_array, shared_errors
from ._errors import ArgumentError, ArgumentTypeError
from ._layout import Layout, require_layout
from ._redistribute import Redistribute
from ._types import Index


def gather(
    array: ArrayLike, layout: Layout, comm: Comm = None, *, index: Index = ..., root: int = 0
) -> NDArray[Any] | None:
    """Returns the global array on the rank `root`, and None on the others.

    With an `index` of numbers and slices, such as `numpy.s_[::2, :, 0]`, only those points travel.
    The index is for the layout's axes, and `array` may have leading axes before them. The call is
    collective.
    """
    ranks, activity = Communicator(native_comm(comm)), "is in a gather"
    with shared_errors(ranks._native, activity):
        chosen, array = Selection.of(layout, index, root, ranks), host_array(array)
        own = chosen.own_points("the array", array)
        leading, dtype = array.shape[: array.ndim - len(layout.shape)], plain_dtype(array.dtype)
        whole = np.empty(leading + chosen.shape if ranks.rank == root else 0, dtype)
    chosen.require_same(ranks, leading, activity)
    whole = chosen.moved(own, whole, leading, ranks, is_gather=True)
    return whole.reshape(leading + chosen.result_shape) if ranks.rank == root else None


def scatter(
    whole: ArrayLike | None,
    layout: Layout,
    comm: Comm = None,
    *,
    index: Index = ...,
    root: int = 0,
    out: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Does the inverse of `gather`, and returns this rank's part in `out` or in a new array.

    Only the root's `whole` is read. The ghosts, and the points outside `index`, stay as they are in
    `out`, and are zero in a new array. The call is collective.
    """
    ranks, activity = Communicator(native_comm(comm)), "is in a scatter"
    ranks._native.require_given("a scatter")
    with shared_errors(ranks._native, activity):
        chosen, given = Selection.of(layout, index, root, ranks), np.empty(0)
        leading: tuple[int, ...] = ()
        if ranks.rank == root:
            given, shape = roots_array(whole), chosen.result_shape
            leading = given.shape[: max(given.ndim - len(shape), 0)]
            if given.shape != leading + shape:
                raise ArgumentError(f"whole has shape {given.shape}, but must have {shape}")
    chosen.require_same(ranks, (), activity)
    # An array without points tells the other ranks the dtype and the leading axes.
    like = ranks.broadcast(np.empty((*leading, 0), given.dtype), root)
    leading, dtype = like.shape[:-1], like.dtype
    with shared_errors(ranks._native, activity):
        if out is None:
            fields = layout.zeros(dtype, math.prod(leading), like=like)
            out = fields.reshape(leading + fields.shape[1:])
        elif not isinstance(out, np.ndarray) or not casts_safely(dtype, out.dtype):
            raise ArgumentTypeError(f"out must be a NumPy array that can hold {dtype}")
        own = chosen.own_points("out", out)
        if not out.flags.writeable or own.shape != leading + chosen.count:
            raise ArgumentError(f"out must be writable, and have the leading axes {leading}")
        arrived = np.empty(own.shape, dtype)
    own[...] = chosen.moved(given.astype(dtype, copy=False), arrived, leading, ranks, False)
    return out


class Selection(NamedTuple):
    """The points that an index selects. They form a smaller global array, of which a rank has a box."""

    layout: Layout
    root: int
    # The selected global indices along each axis.
    indices: tuple[range, ...]
    # The shape without the axes for which the index has a number.
    result_shape: tuple[int, ...]
    # This rank's positions in `indices`.
    own: tuple[range, ...]

    @classmethod
    def of(cls, layout: Layout, index: Any, root: int, ranks: Communicator) -> "Selection":
        shape = require_layout("layout", layout).shape
        if size("root", root) >= ranks.size:
            raise ArgumentError(f"root is {root}, but the ranks are 0 to {ranks.size - 1}")
        items = list(index if isinstance(index, tuple) else [index])
        gap = next((place for place, item in enumerate(items) if item is ...), len(items))
        items[gap : gap + 1] = [slice(None)] * (len(shape) - len(items) + (gap < len(items)))
        if len(items) != len(shape):
            raise ArgumentError(f"index has {len(items)} entries, but there are {len(shape)} axes")
        indices = tuple(map(selected, items, shape))
        kept = (len(it) for it, item in zip(indices, items, strict=True) if isinstance(item, slice))
        own = map(positions, indices, layout.start, layout.count)
        return cls(layout, root, indices, tuple(kept), tuple(own))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.indices))

    @property
    def count(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(map(len, self.own))

    def require_same(self, ranks: Communicator, leading: tuple[int, ...], activity: str) -> None:
        for name, value in {
            "root": self.root,
            "the layout's shape": self.layout.shape,
            "the index": self.indices,
            "the shape of the leading axes": leading,
        }.items():
            ranks._native.require_same(name, str(value), activity)

    def own_points(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        """Returns a view of this rank's selected points in an array of the layout."""
        layout = self.layout
        stored = layout._spec(array.dtype).shape
        if array.shape[-len(stored) :] != stored:
            raise ArgumentError(f"{name} has shape {array.shape}, but must have {stored}")

        def local(indices: range, own: range, start: int) -> slice:
            held = indices[own.start : own.stop]
            return slice(held[0] - start, None, held.step) if held else slice(0)

        onwards: Index = (..., *map(local, self.indices, self.own, layout.start))
        own: Index = (..., *map(slice, self.count))
        return array[layout.interior][onwards][own]

    def moved(
        self,
        source: NDArray[Any],
        target: NDArray[Any],
        leading: tuple[int, ...],
        ranks: Communicator,
        is_gather: bool,
    ) -> NDArray[Any]:
        """Fills and returns the dense `target`. The call is collective."""
        fields = math.prod(leading)
        if not fields * math.prod(self.shape):
            return target
        own = Layout(self.shape, [it.start for it in self.own], self.count)
        whole = Layout(self.shape, count=None if ranks.rank == self.root else [0] * len(self.shape))
        first, second = (own, whole) if is_gather else (whole, own)
        # One run repays neither tuning nor shared memory.
        with Redistribute(
            first,
            second,
            target.dtype,
            ranks,
            fields=fields,
            device="cpu",
            method="p2p",
            effort="estimate",
        ) as plan:
            plan(source.reshape(fields, *first.count), target.reshape(fields, *second.count))
        return target


def selected(item: Any, length: int) -> range:
    """Returns the indices that a number or a slice selects along an axis."""
    if isinstance(item, slice):
        return range(length)[item]
    if isinstance(item, bool) or np.ndim(item) or not hasattr(item, "__index__"):
        raise ArgumentTypeError(f"index takes numbers, slices and one ..., not {item!r}")
    if not -length <= (number := operator.index(item)) < length:
        raise ArgumentError(f"index {number} lies outside an axis of {length} points")
    return range(number % length, number % length + 1)


def positions(indices: range, start: int, count: int) -> range:
    """Returns the positions of those `indices` that lie among `count` from `start`."""
    if not count:
        return range(0)
    step = indices.step
    near, far = (start, start + count - 1)[:: 1 if step > 0 else -1]
    first, end = -((indices.start - near) // step), (far - indices.start) // step + 1
    return range(len(indices))[max(first, 0) : max(end, 0)] or range(0)
