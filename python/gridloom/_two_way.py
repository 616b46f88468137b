"""Plans that read arrays of one layout and write those of another, in either direction."""

from contextlib import suppress
from typing import Any

from . import _native
from ._arguments import Dtype
from ._arrays import NUMPY, library_for
from ._errors import ArgumentError
from ._layout import Layout, leading_axis
from ._plan import Job, Plan, listed

ACTIONS = (("forward", None), ("backward", None))
# Of complex128, so that a real field and its spectrum can share a buffer.
WIDEST_BYTES = 16


class TwoWay(Plan):
    def _sides(self, dtype: Dtype | None) -> tuple[Layout, Layout]:
        first, second = self._layout(0, dtype), self._layout(1, dtype)
        self._forms = (first._form(), second._form())
        self._has_ghosts = [any(map(any, layout.ghosts)) for layout in (first, second)]
        return first, second

    def _move(self, side: int, given: Any, out: Any) -> Any:
        source, target = self._forms[side], self._forms[1 - side]
        if source.is_exactly(given):
            if out is None:
                # The job tries again, and tells the other ranks.
                with suppress(MemoryError):
                    out = target.make(NUMPY, (), self._has_ghosts[1 - side])
            read = [_native.address(given)], source.elements
            if self._ran_directly(ACTIONS[side], target, out, read):
                return out
        return self._run(self._job, side, given, out)

    def _job(self, side: int, given: Any, out: Any) -> Job:
        """From that side to the other."""
        source, target = self._forms[side], self._forms[1 - side]
        read = [source.checked("the array", array, False) for array in listed(given)]
        if out is None:
            made = [
                target.make(
                    library_for(self.device, array),
                    seen.shape[: len(seen.shape) - len(source.shape)],
                    self._has_ghosts[1 - side],
                )
                for array, seen in zip(listed(given), read, strict=True)
            ]
            out = made if isinstance(given, list | tuple) else made[0]
        written = [target.checked("out", array, True) for array in listed(out)]
        fields = (source.addresses(read), target.addresses(written))
        if len(fields[0][0]) != len(fields[1][0]):
            raise ArgumentError(f"out has {len(fields[1][0])} fields, not {len(fields[0][0])}")
        return Job(ACTIONS[side], fields, read + written, out)

    def _views(self, fields: int | None, like: object, is_packed: bool) -> tuple[Any, Any]:
        """Unless they are packed, each field begins at the same address on both sides."""
        leading, library = leading_axis(fields), library_for(self.device, like)
        room = -(-max(form.bytes for form in self._forms) // WIDEST_BYTES) * WIDEST_BYTES
        raw = library.bytes(room * (leading[0] if leading else 1), is_zeroed=True)
        first, second = (
            form.within(library, raw, leading, form.bytes if is_packed else room)
            for form in self._forms
        )
        return first, second
