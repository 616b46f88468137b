"""Moving an array from one layout to another."""

from typing import Any, Self, Unpack, overload

from numpy.typing import DTypeLike

from . import _native
from ._arguments import Shape, element, plain_dtype, size, sizes
from ._communicator import Comm
from ._layout import Layout, require_layout
from ._options import Options
from ._plan import Action, CheckedRun
from ._two_way import BACKWARD, FORWARD, TwoWay
from ._types import Arrays, Compression, NumPyArrays, OtherArrays, Written


class RedistributeOptions(Options, total=False):
    """`Redistribute` takes these keywords besides the options of every plan, and describes them."""

    fields: int | None
    in_place: bool | None
    compression: Compression | None


class Redistribute(TwoWay):
    """This plan moves an array from the layout `source` to `target`, without touching ghosts.

    The dtype may be any number or plain record; by default it is the source's. Making the plan and
    running it are collective. Besides the options of every `Plan`, it takes these:

    fields
        A run will have this many fields. The first run with another number prepares for that too.
    in_place
        If true, the memory for runs in place is reserved when the plan is made.
    compression
        Messages are compressed by "lossless", ("rate", bits), ("precision", bits) or
        ("accuracy", tolerance).
    """

    source: Layout
    """A forward run reads arrays of this layout."""
    target: Layout
    """A forward run writes arrays of this layout."""

    def __init__(
        self,
        source: Layout,
        target: Layout,
        dtype: DTypeLike | None = None,
        comm: Comm = None,
        **options: Unpack[RedistributeOptions],
    ) -> None:
        def read() -> Any:
            layouts = (
                require_layout("source", source)._native,
                require_layout("target", target)._native,
            )
            plain = plain_dtype(source.dtype if dtype is None else dtype)
            return plain, options, (*layouts, element(plain))

        checked = self._create(_native.Plan.redistribute, comm, read)
        self.source, self.target = self._init_sides(checked)

    @classmethod
    def transpose(
        cls,
        shape: Shape,
        source_axis: int,
        target_axis: int,
        dtype: DTypeLike,
        comm: Comm = None,
        grid: Shape | None = None,
        *,
        order: Shape | None = None,
        output_order: Shape | None = None,
        **options: Unpack[RedistributeOptions],
    ) -> Self:
        """Makes a plan from pencils along `source_axis` to pencils along `target_axis`.

        `grid` has the ranks along each axis that a pencil splits; by default the plan chooses them.
        `order` and `output_order` list the source's and the target's axes from slowest to fastest
        in memory; by default the whole axis is the fastest. The call is collective.
        """

        def read() -> Any:
            axes = size("source_axis", source_axis), size("target_axis", target_axis)
            plain = plain_dtype(dtype)
            given = {**options, "grid": grid, "order": order, "output_order": output_order}
            return plain, given, (sizes("shape", shape), *axes, element(plain))

        plan = cls.__new__(cls)
        checked = plan._create(_native.Plan.transpose, comm, read)
        plan.source, plan.target = plan._init_sides(checked)
        return plan

    @overload
    def __call__(self, array: NumPyArrays, out: None = None) -> NumPyArrays: ...
    @overload
    def __call__(self, array: OtherArrays, out: None = None) -> Any: ...
    @overload
    def __call__(self, array: Arrays, out: Written) -> Written: ...
    def __call__(self, array: Arrays, out: Arrays | None = None) -> Any:
        """Moves an array from the source to the target, and returns `out` or a new array.

        Several fields may lie along a leading axis, or in a list. The call is collective.
        """
        return self._run_toward(FORWARD, array, out)

    @overload
    def reverse(self, array: NumPyArrays, out: None = None) -> NumPyArrays: ...
    @overload
    def reverse(self, array: OtherArrays, out: None = None) -> Any: ...
    @overload
    def reverse(self, array: Arrays, out: Written) -> Written: ...
    def reverse(self, array: Arrays, out: Arrays | None = None) -> Any:
        """Moves an array from the target back to the source, and returns `out` or a new array.

        The call is collective.
        """
        return self._run_toward(BACKWARD, array, out)

    def in_place(self, like: object = None) -> tuple[Any, Any]:
        """Returns a source and a target array in one buffer of zeros, for `plan(a, out=b)`.

        They have a leading axis if the plan has `fields`, and are of the library and device of
        `like`.
        """
        return self._shared_views(self._options.get("fields"), like, is_packed=True)

    def _checked_run(self, direction: Action, given: Any, out: Any) -> CheckedRun:
        """Joins fields that are moved in place into one array, as the compiled module needs."""
        run = super()._checked_run(direction, given, out)
        (sources, _), (targets, _) = run.sources, run.targets
        count = len(sources)
        if count < 2 or sources[0] != targets[0] or count != self._options.get("fields"):
            return run
        first, (source, target, _) = sources[0], self._specs[direction]
        for spec, addresses in ((source, sources), (target, targets)):
            if not spec.bytes or addresses != [first + n * spec.bytes for n in range(count)]:
                return run
        return run._replace(
            sources=([first], count * source.elements),
            targets=([first], count * target.elements),
            is_stacked=True,
        )
