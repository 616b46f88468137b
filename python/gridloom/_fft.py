"""Distributed FFTs, and cosine and sine transforms."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Unpack, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arguments import (
    Reals,
    Shape,
    element,
    is_sequence,
    numeric_dtype,
    plain_dtype,
    real_number,
    sizes,
)
from ._communicator import Comm, shared_errors
from ._errors import ArgumentError, as_gridloom_error
from ._layout import Layout
from ._options import Options
from ._plan import as_fields
from ._two_way import BACKWARD, FORWARD, TwoWay
from ._types import Arrays, Compression, Kind, Norm, NumPyArrays, OtherArrays, Written


class FftOptions(Options, total=False):
    """An FFT takes these keywords besides the options of every plan. `FFT` describes them."""

    norm: Norm | None
    grid: Shape | None
    order: Shape | None
    output_order: Shape | None
    input: Layout | None
    output: Layout | Literal["input"] | None
    whole_axes: Shape | None
    kinds: Kind | Sequence[Kind] | None
    batch: int | None
    padded: Shape | None
    pad_rows: bool | None
    overwrite_padding: bool | None
    compression: Compression | None


class FFT(TwoWay):
    """This plan is the FFT of a distributed array of `shape`.

    It computes NumPy's `fftn` for a complex dtype, and `rfftn` for a real one. Making the plan and
    running it are collective. Besides the options of every `Plan`, it takes these:

    norm
        The scaling is "backward" (the default), "ortho" or "forward" as in NumPy, or "none".
    grid
        This many ranks divide each of the input's leading axes.
    order
        The input's axes lie in memory in this order, from slowest to fastest.
    output_order
        The output's axes lie in memory in this order, in place of the cheapest one.
    input
        The field has this Layout, in place of one that the plan chooses.
    output
        The spectrum has this Layout or, with "input", the input's distribution and order.
    whole_axes
        The output does not split these axes.
    kinds
        Each axis is transformed by "fft", "none", "dct1" to "dct4" or "dst1" to "dst4".
    batch
        One run takes at most this many fields.
    padded
        The field has this larger shape, for dealiasing.
    pad_rows
        If true, a real field's rows are stored with the length of its spectrum's rows.
    overwrite_padding
        If true, `backward` may overwrite a real field's ghosts and padding, to save workspace.
    compression
        Messages are compressed by "lossless", ("rate", bits), ("precision", bits) or
        ("accuracy", tolerance).
    """

    input: Layout
    """This layout holds this rank's part of the field."""
    output: Layout
    """This layout holds this rank's part of the spectrum, which is usually transposed."""

    def __init__(
        self, shape: Shape, dtype: DTypeLike, comm: Comm = None, **options: Unpack[FftOptions]
    ) -> None:
        def read() -> Any:
            plain = plain_dtype(dtype)
            return plain, options, (sizes("shape", shape), element(numeric_dtype(plain)))

        self._create(_native.Plan.fft, comm, read)
        self.input, self.output = self._init_sides(None)

    @overload
    def forward(self, field: NumPyArrays, out: None = None) -> NumPyArrays: ...
    @overload
    def forward(self, field: OtherArrays, out: None = None) -> Any: ...
    @overload
    def forward(self, field: Arrays, out: Written) -> Written: ...
    def forward(self, field: Arrays, out: Arrays | None = None) -> Any:
        """Transforms a field, and returns its spectrum in `out` or in a new array.

        Several fields may lie along a leading axis, or in a list. The call is collective.
        """
        return self._run_toward(FORWARD, field, out)

    @overload
    def backward(self, spectrum: NumPyArrays, out: None = None) -> NumPyArrays: ...
    @overload
    def backward(self, spectrum: OtherArrays, out: None = None) -> Any: ...
    @overload
    def backward(self, spectrum: Arrays, out: Written) -> Written: ...
    def backward(self, spectrum: Arrays, out: Arrays | None = None) -> Any:
        """Transforms a spectrum back, and returns its field in `out` or in a new array.

        The spectrum is left unchanged, unless `out` lies over it. The call is collective.
        """
        return self._run_toward(BACKWARD, spectrum, out)

    def in_place(self, fields: int | None = None, like: object = None) -> tuple[Any, Any]:
        """Returns a field and a spectrum in one buffer of zeros, for `forward(field,
        out=spectrum)`.

        `fields` adds a leading axis, and the arrays are of the library and device of `like`.
        """
        return self._shared_views(fields, like, is_packed=False)

    def modes(self) -> tuple[NDArray[np.int64], ...]:
        """Returns each axis's whole-numbered modes on this rank, shaped to broadcast together."""
        return along_axes(self._native.modes(), np.int64)

    def wavenumbers(self, lengths: Reals | None = None) -> tuple[NDArray[Any], ...]:
        """Returns each axis's angular wavenumbers on this rank, shaped to broadcast together.

        `lengths` has the domain's physical length along each axis or along all, by default 2π.
        """
        real = np.finfo(self._specs[FORWARD].target.dtype).dtype
        return along_axes(self._native.wavenumbers(self._domain(lengths)), real)

    def _domain(self, lengths: Any) -> list[float] | None:
        each = lengths if is_sequence(lengths) else [lengths] * len(self.output.shape)
        try:
            return None if lengths is None else [float(length) for length in each]
        except (TypeError, ValueError) as error:
            raise as_gridloom_error(error) from error

    def weights(self) -> NDArray[Any]:
        """Returns how many modes each point of this rank's spectrum stands for.

        With these weights, sums over half a spectrum obey Parseval's theorem.
        """
        real = np.finfo(self._specs[FORWARD].target.dtype).dtype
        product: NDArray[Any] = np.ones((1,) * len(self.output.shape), real)
        for weights in along_axes(self._native.weights(), real):
            product = product * weights if np.any(weights != 1) else product
        return product

    def shell_sums(
        self,
        spectrum: Arrays,
        other: Arrays | None = None,
        *,
        lengths: Reals | None = None,
        width: float | None = None,
    ) -> NDArray[np.float64]:
        """Returns the power spectrum: the sum of weight * |spectrum|² in each shell, over all ranks.

        Shell s, counted from 0, has the modes whose |k| / `width` is nearest to s. The default
        `width` is the widest step between an axis's wavenumbers. With `other`, the terms are the
        real part of conj(spectrum) * other. Several fields are summed too. The spectra must be on
        the host, and the call is collective.
        """
        with shared_errors(self._ranks, "is summing shells"):
            spec = self.output._spec(device="cpu")
            given = [spectrum] if other is None else [spectrum, other]
            views = [
                [spec.checked("a spectrum", it, False) for it in as_fields(each)] for each in given
            ]
            (first, elements), (second, _) = spec.addresses(views[0]), spec.addresses(views[-1])
            if len(first) != len(second):
                raise ArgumentError(f"the spectra have {len(first)} and {len(second)} fields")
            domain, width = (
                self._domain(lengths),
                None if width is None else real_number("width", width),
            )
        return self._native.shell_sums(
            list(zip(first, second, strict=True)), elements, domain, width
        )


def along_axes(lists: Iterable[NDArray[Any]], dtype: DTypeLike) -> tuple[NDArray[Any], ...]:
    """Shapes a list for each axis so that the lists broadcast together."""
    arrays = [np.array(values, dtype) for values in lists]
    return tuple(np.meshgrid(*arrays, indexing="ij", sparse=True))
