"""What FFTs and redistributions share: they read one layout and write another, either way round."""

from contextlib import suppress
from typing import Any, NamedTuple

from . import _native
from ._arguments import Dtype
from ._arrays import NUMPY, library_for
from ._errors import ArgumentError
from ._layout import Layout, leading_axis
from ._plan import Action, CheckedRun, Pending, Plan, as_fields
from ._spec import ArraySpec

FORWARD: Action = ("forward", None)
BACKWARD: Action = ("backward", None)
# The size of a complex128. Fields begin at multiples of it, which suits a field and its spectrum.
WIDEST_BYTES = 16


class RunSpecs(NamedTuple):
    """What a run in one direction reads and writes."""

    source: ArraySpec
    target: ArraySpec
    target_has_ghosts: bool


class TwoWay(Plan):
    """This base class of `FFT` and `Redistribute` runs a plan forward and backward."""

    def start(self, array: Any, out: Any = None, *, reverse: bool = False) -> Pending[Any]:
        """Begins a forward run, or with `reverse` a backward run, and returns without waiting.

        The returned `Pending` finishes the run, and gives `out` or a new array. The call is
        collective.
        """
        return self._start(self._checked_run, BACKWARD if reverse else FORWARD, array, out)

    def _init_sides(self, dtype: Dtype | None) -> tuple[Layout, Layout]:
        """Returns the input and output layouts, and notes the arrays that runs on them need."""

        def specs(source: Layout, target: Layout) -> RunSpecs:
            return RunSpecs(source._spec(), target._spec(), any(map(any, target.ghosts)))

        first, second = self._layout(dtype), self._layout(dtype, is_output=True)
        self._specs = {FORWARD: specs(first, second), BACKWARD: specs(second, first)}
        return first, second

    def _run_toward(self, direction: Action, given: Any, out: Any) -> Any:
        source, target, has_ghosts = self._specs[direction]
        if source.fits_as_is(given):
            if out is None:
                # After a MemoryError, `_checked_run` tries again and tells the other ranks.
                with suppress(MemoryError):
                    out = target.make(NUMPY, (), is_zeroed=has_ghosts)
            read = [_native.address(given)], source.elements
            if self._ran_directly(direction, target, out, read):
                return out
        return self._run(self._checked_run, direction, given, out)

    def _checked_run(self, direction: Action, given: Any, out: Any) -> CheckedRun:
        """Checks a run's arrays, and allocates `out` if it is None."""
        source, target, has_ghosts = self._specs[direction]
        read = [source.checked("the array", array, is_written=False) for array in as_fields(given)]
        if out is None:
            made = [
                target.make(
                    library_for(self.device, array),
                    viewed.shape[: len(viewed.shape) - len(source.shape)],
                    is_zeroed=has_ghosts,
                )
                for array, viewed in zip(as_fields(given), read, strict=True)
            ]
            out = made if isinstance(given, list | tuple) else made[0]
        written = [target.checked("out", array, is_written=True) for array in as_fields(out)]
        sources, targets = source.addresses(read), target.addresses(written)
        if len(sources[0]) != len(targets[0]):
            raise ArgumentError(f"out has {len(targets[0])} fields, not {len(sources[0])}")
        return CheckedRun(direction, sources, targets, read + written, out)

    def _shared_views(self, fields: int | None, like: object, is_packed: bool) -> tuple[Any, Any]:
        """Returns an input and an output array over one buffer of zeros.

        Packed fields follow each other without gaps. Otherwise each field begins at the same
        address in both arrays.
        """
        leading, library = leading_axis(fields), library_for(self.device, like)
        source, target, _ = self._specs[FORWARD]
        room = -(-max(source.bytes, target.bytes) // WIDEST_BYTES) * WIDEST_BYTES
        raw = library.bytes(room * (leading[0] if leading else 1), is_zeroed=True)
        first, second = (
            spec.view_of(library, raw, leading, spec.bytes if is_packed else room)
            for spec in (source, target)
        )
        return first, second
