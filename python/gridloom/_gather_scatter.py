"""Unstructured data: combining the copies of shared points, and routing records."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypeAlias, TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import Dtype, element, indices, integers, numbers, size
from ._arrays import c_strides, view
from ._communicator import Comm, agreed, native_comm
from ._errors import ArgumentError
from ._form import Form
from ._options import Options
from ._plan import Action, Job, Pending, Plan, listed
from ._records import Records, packed, unpacked

T = TypeVar("T")
Lists: TypeAlias = Mapping[int, ArrayLike] | Iterable[tuple[int, ArrayLike]]


class GatherScatter(Plan):
    """Combines the entries that have the same id, on all ranks, and gives each the result.

    `ids` is an integer array of any shape. Id 0 takes no part. A negative id is *flagged*: it gets
    the result without contributing, or the other way round if a run is transposed. `unique` flags
    all but one entry of each id. Making the plan and running it are collective.
    """

    shape: tuple[int, ...]
    """That of the ids, and so of the values."""

    def __init__(
        self, ids: ArrayLike, comm: Comm = None, *, unique: bool = False, **options: Unpack[Options]
    ) -> None:
        def read() -> Any:
            array = integers("ids", ids)
            self.shape = array.shape
            return None, {**options, "unique": unique}, (array.ravel(),)

        self._create(_native.Plan.ids, comm, read)
        self._form: Form | None = None

    @classmethod
    def from_lists(
        cls,
        length: int,
        sends: Lists,
        receives: Lists,
        comm: Comm = None,
        **options: Unpack[Options],
    ) -> Self:
        """For `length` entries, from the indices to send to each peer and to combine from each."""

        def by_peer(name: str, lists: Lists) -> list[tuple[int, NDArray[np.uintp]]]:
            pairs = lists.items() if isinstance(lists, Mapping) else lists
            return [(size("a peer", peer), indices(name, each)) for peer, each in pairs]

        def read() -> Any:
            plan.shape = (size("length", length),)
            return (
                None,
                options,
                (*plan.shape, by_peer("sends", sends), by_peer("receives", receives)),
            )

        plan = cls.__new__(cls)
        plan._create(_native.Plan.lists, comm, read)
        plan._form = None
        return plan

    def apply(self, values: T, operator: str = "add", *, transpose: bool = False) -> T:
        """Combines in place by "add", "mul", "min" or "max", and returns the values.

        A field is a C-contiguous array shaped like the ids, or with one more axis at the end for
        its components. Several fields, along a leading axis or in a list, share each message. An
        array whose shape could mean either is an error; the items of a list are always fields.
        """
        if (form := self._form) and isinstance(operator, str) and isinstance(transpose, bool):
            action = self._action(form, operator, transpose)
            if self._ran_directly(action, form, values, element=element(form.dtype)):
                return values
        self._run(self._job, values, operator, transpose)
        return values

    def start(self, values: T, operator: str = "add", *, transpose: bool = False) -> Pending[T]:
        """Begins the same without waiting for it."""
        pending: Pending[T] = self._run(self._job, values, operator, transpose, is_start=True)
        return pending

    def flags(self) -> NDArray[np.bool_]:
        """Whether each entry is flagged."""
        return self._native.flags().reshape(self.shape)

    def multiplicity(self) -> NDArray[np.int64]:
        """How many entries on all ranks have each entry's id."""
        return self._native.multiplicity().view(np.int64).reshape(self.shape)

    def _action(self, form: Form, operator: str, transpose: bool) -> Action:
        return operator, (form.shape[-1] if len(form.shape) > len(self.shape) else 1, transpose)

    def _field_shapes(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        """The shape of a field if the array is one, and if it has several along a leading axis."""
        axes = len(self.shape)
        return [it for it in (shape, shape[1:]) if it[:axes] == self.shape and len(it) <= axes + 1]

    def _job(self, given: Any, operator: str, transpose: bool) -> Job:
        arrays = listed(given)
        if not arrays:
            raise ArgumentError("a run needs at least one array")
        _, dtype, shape, *_ = view(arrays[0])
        form = self._form
        if form is None or form.dtype != dtype or form.shape != shape:
            form = self._form_of(dtype, shape, is_listed=arrays is given)
        views = [form.checked("the array", array, True) for array in arrays]
        if any(seen.shape != shape for seen in views):
            raise ArgumentError(f"all arrays in the list must have the first's shape {shape}")
        action = self._action(form, str(operator), bool(transpose))
        return Job(action, (([], 0), form.addresses(views)), views, given, element(dtype))

    def _form_of(self, dtype: Dtype, shape: tuple[int, ...], is_listed: bool) -> Form:
        """The form of a field. It is kept for later runs, unless only a list made it clear."""
        shapes = self._field_shapes(shape)
        if not shapes:
            raise ArgumentError(f"the values have shape {shape}, but the ids {self.shape}")
        # With at most one value, both readings come to the same.
        is_ambiguous = len(shapes) > 1 and math.prod(shape) > 1
        if is_ambiguous and not is_listed:
            raise ArgumentError(
                f"with ids of shape {self.shape}, values of shape {shape} may be {shape[0]} fields "
                f"or one with {shape[-1]} components; pass list(values) for fields, or [values] "
                "for components"
            )
        field = shapes[0]
        strides = c_strides(field, dtype.itemsize)
        form = Form(numbers(dtype), field, strides, math.prod(field), self.device)
        self._form = form if len(self._field_shapes(field)) == 1 else None
        return form


def route(records: ArrayLike | Sequence[ArrayLike], ranks: ArrayLike, comm: Comm = None) -> Any:
    """Takes each record, an entry along the first axis, to its rank in `ranks`. Collective.

    Returns those that came here: by ascending sender, and each sender's in their order. They pass
    through a crystal router, so a rank sends to about log₂ of the ranks.

    Each array of a tuple such as `(positions, ids)` is routed by `ranks`, in the same messages, and
    a tuple comes back. A list of arrays serves too, unless it could as well be a list of records.
    """
    native = native_comm(comm)
    with agreed(native, "is in a route"):
        targets = indices("ranks", ranks)
        given = Records(records, len(targets))
    are_separate = given.are_separate(native)
    with agreed(native, "is in a route"):
        arrays = given.arrays(are_separate)
        rows = packed(arrays)
    kinds = " and ".join(f"{array.dtype} of shape {array.shape[1:]}" for array in arrays)
    native.require_same("a record", kinds, "is in a route")
    arrived = _native.route(native, rows.reshape(-1), rows.shape[1], targets)
    arrived = arrived.reshape(-1, rows.shape[1])
    if not are_separate:
        return np.ndarray((len(arrived), *arrays[0].shape[1:]), arrays[0].dtype, arrived)
    with agreed(native, "is in a route"):
        results = unpacked(arrived, arrays)
    return results if isinstance(records, list) else tuple(results)
