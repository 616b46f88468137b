"""Unstructured data: combining the copies of shared points, and routing records."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias, TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import element, indices, integers, numbers, plain_dtype, size
from ._arrays import c_strides, view
from ._communicator import Comm, agreed, native_comm
from ._errors import ArgumentError
from ._form import Form
from ._options import Options
from ._plan import Action, Job, Pending, Plan, listed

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

        They are a C-contiguous array shaped like the ids, or with one more axis at the end for
        their components; or a list of such arrays, which share each message.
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

    def _job(self, given: Any, operator: str, transpose: bool) -> Job:
        arrays, axes = listed(given), len(self.shape)
        if not arrays:
            raise ArgumentError("a run needs at least one array")
        _, dtype, shape, *_ = view(arrays[0])
        form = self._form
        if form is None or form.dtype != dtype or form.shape != shape:
            if shape[:axes] != self.shape or len(shape) > axes + 1:
                raise ArgumentError(f"the values have shape {shape}, but the ids {self.shape}")
            strides = c_strides(shape, dtype.itemsize)
            form = self._form = Form(numbers(dtype), shape, strides, math.prod(shape), self.device)
        views = [form.checked("the array", array, True) for array in arrays]
        fields = ([seen.address for seen in views if seen.shape == shape], form.elements)
        if len(fields[0]) < len(views):
            raise ArgumentError(f"all arrays in the list must have the first's shape {shape}")
        action = self._action(form, str(operator), bool(transpose))
        return Job(action, (([], 0), fields), views, given, element(dtype))


def route(records: ArrayLike, ranks: ArrayLike, comm: Comm = None) -> NDArray[Any]:
    """Takes each record, an entry along the first axis, to its rank in `ranks`. Collective.

    Returns those that came here: by ascending sender, and each sender's in their order. They pass
    through a crystal router, so a rank sends to about log₂ of the ranks.
    """
    native = native_comm(comm)
    with agreed(native):
        array, targets = np.asarray(records, order="C"), indices("ranks", ranks)
        if array.ndim == 0:
            raise ArgumentError("records must have at least one axis")
        record_bytes = plain_dtype(array.dtype).itemsize * math.prod(array.shape[1:])
        raw = array.reshape(-1).view(np.uint8)
    native.require_same("a record", f"{array.dtype} of shape {array.shape[1:]}", "is in a route")
    arrived = _native.route(native, raw, record_bytes, targets)
    return np.ndarray((len(arrived) // record_bytes, *array.shape[1:]), array.dtype, arrived)
