"""The x, y and z pencils of a 3-d array, and the transposes between them."""

from typing import Any, Literal, TypeAlias, Unpack, overload

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arguments import Dtype, Shape, element, numeric_dtype, plain_dtype, sizes
from ._arrays import view
from ._communicator import Comm
from ._errors import ArgumentError
from ._layout import Layout
from ._moving import Moving, RunSpecs
from ._options import Options
from ._plan import CheckedRun, Pending, as_fields
from ._types import Arrays, NumPyArrays, OtherArrays, Written

Pencil: TypeAlias = Literal["x", "y", "z"]


class PencilsOptions(Options, total=False):
    """`Pencils` takes these keywords besides the options of every plan, and describes them."""

    order: Shape | None
    remainder: Literal["last", "first"] | None
    fields: int | None


class Pencils(Moving):
    """This plan has the x, y and z pencils of an array of `shape`, and transposes between them.

    The ranks fill the `grid` of rows and columns in row-major order, and the plan chooses each of
    those numbers that is 0. It is prepared for `dtype`, and takes any other number too. Making the
    plan and running it are collective. Besides the options of every `Plan`, it takes these:

    order
        The axes of all three pencils lie in memory in this order, from slowest to fastest.
    remainder
        The "last" ranks along an axis, by default, or the "first" get one point more.
    fields
        A run will have this many fields. The first run with another number prepares for that too.
    """

    x: Layout
    """This layout holds the first axis whole. The grid's rows divide y, and its columns z."""
    y: Layout
    """This layout holds the second axis whole. The grid's rows divide x, and its columns z."""
    z: Layout
    """This layout holds the third axis whole. The grid's rows divide x, and its columns y."""
    grid: tuple[int, int]
    """The process grid has this many rows and columns."""

    def __init__(
        self,
        shape: Shape,
        dtype: DTypeLike,
        comm: Comm = None,
        grid: Shape = (0, 0),
        **options: Unpack[PencilsOptions],
    ) -> None:
        def read() -> Any:
            plain = plain_dtype(dtype)
            return plain, options, (sizes("shape", shape), sizes("grid", grid), element(plain))

        checked = self._create(_native.Plan.pencils, comm, read)
        self.x, self.y, self.z = (self._layout(checked, pencil) for pencil in "xyz")
        self.grid = tuple(self.report()["grid"])
        self._specs: dict[tuple[str, str, Dtype], RunSpecs] = {}

    @overload
    def transpose(
        self, source: Pencil, target: Pencil, array: NumPyArrays, out: None = None
    ) -> NumPyArrays: ...
    @overload
    def transpose(
        self, source: Pencil, target: Pencil, array: OtherArrays, out: None = None
    ) -> Any: ...
    @overload
    def transpose(self, source: Pencil, target: Pencil, array: Arrays, out: Written) -> Written: ...
    def transpose(
        self, source: Pencil, target: Pencil, array: Arrays, out: Arrays | None = None
    ) -> Any:
        """Moves an array from the pencil `source` to `target`, and returns `out` or a new array.

        Several fields may lie along a leading axis, or in a list. The call is collective.
        """
        are_names = type(source) is type(target) is str
        if (
            type(array) is np.ndarray
            and are_names
            and (specs := self._specs.get((source, target, array.dtype)))
        ):
            result = self._ran_plainly((source, target), specs, array, out, element(array.dtype))
            if result is not None:
                return result
        return self._run(self._checked_run, source, target, array, out)

    @overload
    def start(
        self, source: Pencil, target: Pencil, array: NumPyArrays, out: None = None
    ) -> Pending[NumPyArrays]: ...
    @overload
    def start(
        self, source: Pencil, target: Pencil, array: OtherArrays, out: None = None
    ) -> Pending[Any]: ...
    @overload
    def start(
        self, source: Pencil, target: Pencil, array: Arrays, out: Written
    ) -> Pending[Written]: ...
    def start(
        self, source: Pencil, target: Pencil, array: Arrays, out: Arrays | None = None
    ) -> Pending[Any]:
        """Begins a `transpose` without waiting, and returns its `Pending`.

        The call is collective.
        """
        return self._start(self._checked_run, source, target, array, out)

    def _checked_run(self, source: Pencil, target: Pencil, given: Any, out: Any) -> CheckedRun:
        if source not in ("x", "y", "z") or target not in ("x", "y", "z"):
            raise ArgumentError(f'a pencil is "x", "y" or "z", but {source, target} are given')
        if not as_fields(given):
            raise ArgumentError("a run needs at least one array")
        # The result's dtype decides, since an array that is only read can be cast.
        dtype = view(as_fields(given if out is None else out)[0]).dtype
        if dtype != self.x.dtype:
            dtype = numeric_dtype(dtype.newbyteorder("="))
        specs = RunSpecs.between(getattr(self, source), getattr(self, target), dtype)
        self._specs[source, target, dtype] = specs
        run = self._checked_arrays((source, target), specs, given, out)
        return run._replace(element=element(dtype))
