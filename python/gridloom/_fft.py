"""Distributed FFTs, and cosine and sine transforms."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arguments import Shape, element, is_sequence, numbers, plain_dtype, sizes
from ._communicator import Comm
from ._errors import ours
from ._layout import Layout
from ._options import Compression, Options
from ._two_way import TwoWay


class FftOptions(Options, total=False):
    norm: str | None
    grid: Shape | None
    order: Shape | None
    input: Layout | None
    output: Layout | Literal["input"] | None
    whole_axes: Shape | None
    kinds: str | Sequence[str] | None
    batch: int | None
    padded: Shape | None
    pad_rows: bool | None
    compression: Compression


class FFT(TwoWay):
    """The transform of an array of `shape`: `fftn` for a complex dtype, and `rfftn` for a real one.

    Making it and running it are collective. Besides the options of every plan, it takes:

    norm
        "backward", "ortho" or "forward" as in NumPy, or "none" to scale neither way.
    grid, order
        The ranks along each axis of the input, and its memory order.
    input, output
        Your own Layouts. `output="input"` keeps the input's distribution.
    whole_axes
        Axes that the output must not split.
    kinds
        For each axis: "fft", "none", "dct1" to "dct4" or "dst1" to "dst4".
    batch
        The most fields in one call.
    padded
        A larger physical shape, for dealiasing.
    pad_rows
        Gives a real field's rows the length of its spectrum's.
    compression
        "lossless", ("rate", bits), ("precision", bits) or ("accuracy", tolerance).
    """

    input: Layout
    """This rank's part of the field."""
    output: Layout
    """This rank's part of the spectrum, which is usually transposed."""

    def __init__(
        self, shape: Shape, dtype: DTypeLike, comm: Comm = None, **options: Unpack[FftOptions]
    ) -> None:
        def read() -> Any:
            plain = plain_dtype(dtype)
            return plain, options, (sizes("shape", shape), element(numbers(plain)))

        self._create(_native.Plan.fft, comm, read)
        self.input, self.output = self._sides(None)

    def forward(self, field: Any, out: Any = None) -> Any:
        """The spectrum of a field, of several along a leading axis, or of each in a list."""
        return self._move(0, field, out)

    def backward(self, spectrum: Any, out: Any = None) -> Any:
        """The inverse of `forward`. The spectrum is left unchanged, unless `out` lies over it."""
        return self._move(1, spectrum, out)

    def in_place(self, fields: int | None = None, like: object = None) -> tuple[Any, Any]:
        """A field and a spectrum in one buffer of zeros, for `forward(field, out=spectrum)`."""
        return self._views(fields, like, is_packed=False)

    def modes(self) -> tuple[NDArray[np.int64], ...]:
        """For each axis, the whole-numbered modes of this rank's spectrum, shaped to broadcast."""
        return along_axes(self._native.modes(), np.int64)

    def wavenumbers(self, lengths: float | Sequence[float] | None = None) -> tuple[Any, ...]:
        """The same as angular wavenumbers, in a box with these lengths, by default 2π."""
        each: Any = lengths if is_sequence(lengths) else [lengths] * len(self.output.shape)
        try:
            box = None if lengths is None else [float(length) for length in each]
        except (TypeError, ValueError) as error:
            raise ours(error) from error
        return along_axes(self._native.wavenumbers(box), np.finfo(self._forms[1].dtype).dtype)

    def weights(self) -> NDArray[Any]:
        """How many modes each one stands for, so that sums over half a spectrum obey Parseval."""
        real = np.finfo(self._forms[1].dtype).dtype
        product: NDArray[Any] = np.ones((1,) * len(self.output.shape), real)
        for weights in along_axes(self._native.weights(), real):
            product = product * weights if np.any(weights != 1) else product
        return product


def along_axes(lists: Iterable[NDArray[Any]], dtype: DTypeLike) -> tuple[NDArray[Any], ...]:
    arrays = [np.array(values, dtype) for values in lists]
    return tuple(np.meshgrid(*arrays, indexing="ij", sparse=True))
