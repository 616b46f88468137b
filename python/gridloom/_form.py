"""What the arrays of one layout and dtype look like."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arguments import Dtype, casts_safely
from ._arrays import NUMPY, NumPy, View, library_of, view
from ._errors import ArgumentError, ArgumentTypeError


@dataclass(frozen=True, slots=True)
class Form:
    """The shape and strides in bytes of one field, and the elements that it stores."""

    dtype: Dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    elements: int
    device: str

    @property
    def bytes(self) -> int:
        return self.elements * self.dtype.itemsize

    def make(self, library: NumPy, leading: tuple[int, ...], is_zeroed: bool) -> Any:
        raw = library.bytes(self.bytes * (leading[0] if leading else 1), is_zeroed)
        return self.within(library, raw, leading, self.bytes)

    def within(self, library: NumPy, raw: Any, leading: tuple[int, ...], apart: int) -> Any:
        """A view of the bytes `raw`, whose fields begin that far apart."""
        strides = (apart,) * len(leading) + self.strides
        return library.array(raw, self.dtype, leading + self.shape, strides)

    def is_exactly(self, array: Any) -> bool:
        """Whether it is one NumPy field that a plan on the CPU can read as it is."""
        return (
            type(array) is np.ndarray
            and array.dtype == self.dtype
            and array.shape == self.shape
            and array.strides == self.strides
            and array.flags.aligned
            and self.device == "cpu"
        )

    def checked(self, name: str, array: Any, is_written: bool) -> View:
        """One field, or several along a leading axis.

        What is only read is copied if need be, and cast where that is safe.
        """
        seen = view(array)
        is_on_host, is_cast = seen.device == "cpu", seen.dtype != self.dtype
        library = None if is_written else NUMPY if is_on_host else library_of(array)
        if is_cast and (library is None or not casts_safely(seen.dtype, self.dtype)):
            raise ArgumentTypeError(f"{name} holds {seen.dtype}, but must hold {self.dtype}")
        if seen.device != self.device:
            raise ArgumentError(f"{name} is on device {seen.device!r}, not on {self.device!r}")
        if is_written and not seen.is_writable:
            raise ArgumentError(f"{name} is read-only")
        leading = seen.shape[:1] if len(seen.shape) > len(self.shape) else ()
        if seen.shape[len(leading) :] != self.shape or leading == (0,):
            raise ArgumentError(f"{name} has shape {seen.shape}, but must have {self.shape}")
        strides = seen.strides[len(leading) :]
        is_stored_so = strides == self.strides or self.steps_alike(strides)
        if is_stored_so and not is_cast and (is_written or self.is_aligned(seen)):
            return seen
        if library is None:
            raise ArgumentError(
                f"{name} has strides {strides}, but must have {self.strides}; make it with its "
                'layout\'s empty() if it has one, and keep its memory order with copy(order="K")'
            )
        copy = self.make(library, leading, is_zeroed=False)
        copy[...] = seen.owner if is_on_host else array
        return view(copy)

    def steps_alike(self, strides: tuple[int, ...]) -> bool:
        """Along all axes on which a step can be taken."""
        axes = zip(self.shape, self.strides, strides, strict=True)
        return not all(self.shape) or all(ours == theirs for n, ours, theirs in axes if n > 1)

    def is_aligned(self, seen: View) -> bool:
        return not (seen.address | seen.strides[0]) % self.dtype.alignment

    def addresses(self, views: Sequence[View]) -> tuple[list[int], int]:
        """Those of all fields, with the elements of each."""
        found = []
        for seen in views:
            if len(seen.shape) == len(self.shape):
                found.append(seen.address)
            else:
                found += [seen.address + field * seen.strides[0] for field in range(seen.shape[0])]
        return found, self.elements
