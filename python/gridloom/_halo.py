"""Halo exchange: filling a layout's ghost cells from their owners."""

from collections.abc import Sequence
from typing import Any, TypeAlias, Unpack

from numpy.typing import DTypeLike

from . import _arguments, _native
from ._arguments import Ghosts, element, is_sequence, plain_dtype, switches
from ._communicator import Comm
from ._errors import ArgumentError
from ._layout import Layout, require_layout
from ._options import Options
from ._plan import NO_FIELDS, CheckedRun, Pending, Plan, as_fields
from ._types import Written

Sides: TypeAlias = bool | Sequence[bool] | None
UPDATE, ACCUMULATE = ("update", None), ("accumulate", None)


class HaloOptions(Options, total=False):
    """A halo takes these keywords besides the options of every plan. `Halo` describes them."""

    periodic: bool | Sequence[bool] | None
    corners: bool | None
    fields: int | None


class Halo(Plan):
    """This plan exchanges the ghosts of a layout, in place. By default the dtype is the layout's.

    A run takes a field, several along a leading axis, or a list of them, and returns them. Making
    the plan and running it are collective. Besides the options of every `Plan`, it takes these:

    periodic
        All axes wrap round if this is true, or a list says which do. Ghosts beyond the other edges
        are left alone.
    corners
        If true, the default, the ghosts at edges and corners take part as well as those at faces.
    widths
        Only this many layers of ghosts take part. The value is written as a layout's `ghosts` is.
    fields
        A run will have this many fields. The first run with another number prepares for that too.
    """

    layout: Layout
    """The plan's arrays have this layout."""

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
            axes = len(require_layout("layout", layout).shape)
            plain = plain_dtype(layout.dtype if dtype is None else dtype)
            pairs = None if widths is None else _arguments.widths("widths", widths, axes)
            periodic: Any = options.get("periodic")
            # The compiled module would take a list of one, such as an axis's number, for all axes.
            if is_sequence(periodic) and len(periodic := list(periodic)) != axes:
                wanted = f"True, False, or one of them for each of the {axes} axes"
                raise ArgumentError(f"periodic must be {wanted}, not {periodic!r}")
            given = {**options, "widths": pairs, "periodic": periodic}
            return plain, given, (layout._native, element(plain))

        self.layout = self._layout(self._create(_native.Plan.halo, comm, read))
        self._spec = self.layout._spec()

    def update(self, array: Written, *, low: Sides = None, high: Sides = None) -> Written:
        """Fills each ghost with its owner's value, and returns the array. The call is collective.

        If `low` or `high` is given, only the sides that they make true take part. Each is True,
        False, or one of them for each axis, and must be the same on all ranks.
        """
        if not (low is high is None and self._ran_directly(UPDATE, self._spec, array)):
            self._run(self._checked_run, "update", array, low, high)
        return array

    def accumulate(self, array: Written, *, low: Sides = None, high: Sides = None) -> Written:
        """Adds each ghost to its owner's value, zeroes the ghost, and returns the array.

        `low` and `high` choose sides, as in `update`. The call is collective.
        """
        if not (low is high is None and self._ran_directly(ACCUMULATE, self._spec, array)):
            self._run(self._checked_run, "accumulate", array, low, high)
        return array

    def start(
        self, array: Written, *, accumulate: bool = False, low: Sides = None, high: Sides = None
    ) -> Pending[Written]:
        """Begins an update or an accumulation without waiting, and returns its `Pending`.

        The call is collective.
        """
        name = "accumulate" if accumulate else "update"
        return self._start(self._checked_run, name, array, low, high)

    def _checked_run(self, name: str, given: Any, low: Sides, high: Sides) -> CheckedRun:
        axes, pairs = len(self.layout.shape), None
        if not (low is high is None):
            pairs = list(zip(switches("low", low, axes), switches("high", high, axes), strict=True))
        views = [self._spec.checked("the array", array, True) for array in as_fields(given)]
        return CheckedRun((name, pairs), NO_FIELDS, self._spec.addresses(views), views, given)
