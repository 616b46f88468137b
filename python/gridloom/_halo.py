"""Ghost cells."""

from collections.abc import Sequence
from typing import Any, TypeVar, Unpack

from numpy.typing import DTypeLike

from . import _arguments, _native
from ._arguments import Ghosts, element, is_sequence, plain_dtype
from ._communicator import Comm
from ._errors import ArgumentError
from ._layout import Layout, required
from ._options import Options
from ._plan import Job, Pending, Plan, listed

T = TypeVar("T")
UPDATE, ACCUMULATE = ("update", None), ("accumulate", None)


class HaloOptions(Options, total=False):
    periodic: bool | Sequence[bool] | None
    corners: bool | None
    fields: int | None


class Halo(Plan):
    """Exchanges the ghosts of a layout, in place. By default the dtype is the layout's.

    A run takes a field, several along a leading axis, or a list of them, and returns them. Making
    the plan and running it are collective. Besides the options of every plan, it takes:

    periodic
        Whether all axes, or each, wrap round. Ghosts beyond other edges are left alone.
    corners
        Whether ghosts at edges and corners count, or only those at faces.
    widths
        Exchanges only so many of the ghosts; written as a layout's `ghosts`.
    fields
        How many fields a run will have. For any other number, the first such run prepares more.
    """

    layout: Layout

    def __init__(
        self,
        layout: Layout,
        dtype: DTypeLike | None = None,
        comm: Comm = None,
        *,
        widths: Ghosts | None = None,
        **options: Unpack[HaloOptions],
    ) -> None:
        def read() -> Any:
            axes = len(required("layout", layout).shape)
            plain = plain_dtype(layout.dtype if dtype is None else dtype)
            pairs = None if widths is None else _arguments.widths("widths", widths, axes)
            periodic: Any = options.get("periodic")
            # The compiled part would take a list of one, such as an axis's number, for all axes.
            if is_sequence(periodic) and len(periodic := list(periodic)) != axes:
                wanted = f"True, False, or one of them for each of the {axes} axes"
                raise ArgumentError(f"periodic must be {wanted}, not {periodic!r}")
            given = {**options, "widths": pairs, "periodic": periodic}
            return plain, given, (layout._native, element(plain))

        self.layout = self._layout(0, self._create(_native.Plan.halo, comm, read))
        self._form = self.layout._form()

    def update(self, array: T) -> T:
        """Fills each ghost with its owner's value."""
        if not self._ran_directly(UPDATE, self._form, array):
            self._run(self._job, UPDATE, array)
        return array

    def accumulate(self, array: T) -> T:
        """Adds each ghost to its owner's value, and zeroes the ghost."""
        if not self._ran_directly(ACCUMULATE, self._form, array):
            self._run(self._job, ACCUMULATE, array)
        return array

    def start(self, array: T, *, accumulate: bool = False) -> Pending[T]:
        """Begins an update or an accumulation without waiting for it."""
        action = ACCUMULATE if accumulate else UPDATE
        pending: Pending[T] = self._run(self._job, action, array, is_start=True)
        return pending

    def _job(self, action: tuple[str, None], given: Any) -> Job:
        views = [self._form.checked("the array", array, True) for array in listed(given)]
        return Job(action, (([], 0), self._form.addresses(views)), views, given)
