"""Poisson's equation in a box, with walls, periodic axes or free space."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack, overload

from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arguments import (
    Reals,
    Shape,
    element,
    for_each_axis,
    host_array,
    is_sequence,
    numeric_dtype,
    plain_dtype,
    real_number,
    real_numbers,
    sizes,
)
from ._communicator import Comm, shared_errors
from ._errors import ArgumentError
from ._layout import Layout
from ._mapped import Mapped
from ._options import Options
from ._types import Arrays, Boundary, NumPyArrays, OtherArrays, Wall, Written

WALLS = ("dirichlet", "neumann")


class PoissonOptions(Options, total=False):
    """A solver takes these keywords besides the options of every plan. `Poisson` describes them."""

    layout: Layout | None
    grid: Shape | None
    order: Shape | None


class Poisson(Mapped):
    """This plan solves (∇² − shift) p = f on the centres of `shape` cells.

    Where the problem is singular, the mean of f is ignored and p has mean zero. Making the plan and
    solving are collective. Besides the options of every `Plan`, it takes these:

    lengths
        The box has this length along each axis or along all, by default 2π.
    boundaries
        All axes are "periodic" (the default), "dirichlet", "neumann" or "free". A list gives each
        axis a name, or a (low, high) pair of walls.
    stencil
        Second derivatives are "spectral", the default, or second-order "differences".
    faces
        With differences, {axis: positions} stretches one axis between walls. Its n cells have
        these n + 1 faces, which also give its length.
    shift
        The equation has this shift, by default 0.
    layout
        f and p have this Layout, in place of one that the plan chooses.
    grid
        This many ranks divide each of the leading axes.
    order
        The axes lie in memory in this order, from slowest to fastest.
    """

    def __init__(
        self,
        shape: Shape,
        dtype: DTypeLike,
        comm: Comm = None,
        *,
        lengths: Reals | None = None,
        boundaries: Boundary | Sequence[Boundary | tuple[Wall, Wall]] = "periodic",
        stencil: Literal["spectral", "differences"] = "spectral",
        faces: Mapping[int, ArrayLike] | None = None,
        shift: float = 0.0,
        **options: Unpack[PoissonOptions],
    ) -> None:
        def read() -> Any:
            plain, cells = plain_dtype(dtype), sizes("shape", shape)
            self._shift = real_number("shift", shift)
            given = {
                **options,
                **stretching(faces, len(cells)),
                "stencil": stencil,
                "shift": self._shift,
            }
            given["boundaries"] = boundary_names(boundaries, len(cells))
            if lengths is not None:
                given["lengths"] = real_numbers("lengths", lengths, len(cells))
            return plain, given, (cells, element(numeric_dtype(plain)))

        self._create(_native.Plan.poisson, comm, read)
        self._init_fields(1, 1, has_leading_axis=False)

    @property
    def shift(self) -> float:
        """Solves use this shift. Setting it is collective."""
        return self._shift

    @shift.setter
    def shift(self, shift: float) -> None:
        with shared_errors(self._ranks, "is changing a shift"):
            number = real_number("shift", shift)
        self._native.set_shift(number)
        self._shift = number

    @overload
    def solve(
        self, f: NumPyArrays, out: None = None, *, shift: float | None = None
    ) -> NumPyArrays: ...
    @overload
    def solve(self, f: OtherArrays, out: None = None, *, shift: float | None = None) -> Any: ...
    @overload
    def solve(self, f: Arrays, out: Written, *, shift: float | None = None) -> Written: ...
    def solve(self, f: Arrays, out: Arrays | None = None, *, shift: float | None = None) -> Any:
        """Returns p in `out`, which may be `f`, or in a new array.

        Several sources may lie along a leading axis, or in a list. A `shift` becomes the plan's, for
        this solve and later ones. The call is collective.
        """
        if shift is not None:
            self.shift = shift
        return self._apply(f, out)


def boundary_names(given: Any, axes: int) -> list[str]:
    """Returns the compiled module's name for each axis, such as "dirichlet-neumann"."""

    def name(ends: Any) -> str:
        names = [str(end).strip().lower() for end in (ends if is_sequence(ends) else [ends] * 2)]
        if len(names) == 2 and names[0] == names[1]:
            return names[0]
        if sorted(names) != sorted(WALLS):
            raise ArgumentError(f"a boundary must be a name, or a pair from {WALLS}, not {ends!r}")
        return "-".join(names)

    is_lone_pair = axes == 1 and is_sequence(given) and len(given) == 2
    return [
        name(ends) for ends in for_each_axis("boundaries", [given] if is_lone_pair else given, axes)
    ]


def stretching(faces: Any, axes: int) -> dict[str, Any]:
    """Returns the options that describe a stretched axis."""
    if faces is None or (isinstance(faces, Mapping) and not faces):
        return {}
    if not isinstance(faces, Mapping) or len(faces) != 1:
        raise ArgumentError("faces must be {axis: positions} for one axis")
    ((axis, given),) = faces.items()
    if axis not in range(-axes, axes):
        raise ArgumentError(f"faces are given for axis {axis!r}, but there are {axes} axes")
    positions = host_array(given)
    if positions.ndim != 1 or positions.dtype.kind not in "iuf":
        raise ArgumentError(
            f"faces must be a list of real positions, not {positions.dtype}{positions.shape}"
        )
    return {"stretched_axis": axis, "faces": positions.astype(float).tolist()}
