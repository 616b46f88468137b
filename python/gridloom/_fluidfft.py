"""The plugin for fluidfft in one process. fluidfft fixes the names of the class and its methods.

fluidfft calls real space X and spectral space K. Its arrays are in C order, so a transposed
spectrum shows its axes in the order of memory, which `get_dimX_K` tells.
"""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import FFT, ArgumentError, Communicator, Error, Layout, Redistribute, solo

Array = NDArray[Any]
Sizes = tuple[int, ...]


def slab(shape: Sizes, order: Sizes, comm: Communicator) -> Layout:
    """Divides the slowest axis. The first ranks get any extra planes, since fluidsim expects the
    mean on rank 0."""
    start, count = [0] * len(shape), list(shape)
    planes, extra = divmod(shape[order[0]], comm.size)
    start[order[0]] = comm.rank * planes + min(comm.rank, extra)
    count[order[0]] = planes + (comm.rank < extra)
    return Layout(shape, start, count, order=order)


def filled(shape: Sizes, dtype: type, value: complex | None) -> Array:
    return np.empty(shape, dtype) if value is None else np.full(shape, value, dtype)


class FFTclass:
    """A real FFT of 2 or 3 axes in double precision, whose spectrum holds Fourier coefficients."""

    _numpy_api = np

    def __init__(
        self, n0: int, n1: int, n2: int | None = None, *, comm: Communicator | None = None
    ) -> None:
        shape = (n0, n1) if n2 is None else (n0, n1, n2)
        self._comm, axes = comm or self._default_comm(), tuple(range(len(shape)))
        # fluidsim needs NumPy's order on one rank, and FFTW's transposed order on several. Either
        # order is its own inverse.
        self._order = axes if self._comm.size == 1 else (1, 0, *axes[2:])
        self._fft = FFT(
            shape,
            "float64",
            self._comm,
            input=slab(shape, axes, self._comm),
            output=slab((*shape[:-1], shape[-1] // 2 + 1), self._order, self._comm),
            norm="forward",
            device="cpu",
        )

    _default_comm = staticmethod(solo)

    def _in_order_K(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(values[axis] for axis in self._order)

    def get_short_name(self) -> str:
        return f"fft{len(self._order)}d.{'mpi_' * (self._comm.size > 1)}with_gridloom"

    def get_dimX_K(self) -> Sizes:
        return self._order

    def get_dim_first_fft(self) -> int:
        return len(self._order) - 1

    def get_is_transposed(self) -> bool:
        return self._order[0] != 0

    def get_shapeX_seq(self) -> Sizes:
        return self._fft.input.shape

    def get_shapeX_loc(self) -> Sizes:
        return self._fft.input.count

    def get_shapeK_seq(self) -> Sizes:
        return self._in_order_K(self._fft.output.shape)

    def get_shapeK_loc(self) -> Sizes:
        return self._in_order_K(self._fft.output.count)

    def get_local_size_X(self) -> int:
        return int(np.prod(self._fft.input.count))

    def get_local_size_K(self) -> int:
        return int(np.prod(self._fft.output.count))

    def get_seq_indices_first_X(self) -> Sizes:
        return self._fft.input.start

    def get_seq_indices_first_K(self) -> Sizes:
        return self._in_order_K(self._fft.output.start)

    def get_x_adim_loc(self) -> tuple[Array, ...]:
        box = zip(self._fft.input.start, self._fft.input.count, strict=True)
        return tuple(first + np.arange(count) for first, count in box)

    def get_k_adim_loc(self) -> tuple[Array, ...]:
        # fluidfft counts the Nyquist mode as positive, and NumPy and gridloom as negative.
        axes = zip(self._fft.modes(), self._fft.input.shape, strict=True)
        return self._in_order_K(tuple(np.where(2 * k == -n, -k, k).ravel() for k, n in axes))

    def create_arrayX(self, value: float | None = None, shape: Sizes | None = None) -> Array:
        return filled(shape or self.get_shapeX_loc(), float, value)

    def create_arrayK(self, value: complex | None = None, shape: Sizes | None = None) -> Array:
        return filled(shape or self.get_shapeK_loc(), complex, value)

    def fft_as_arg(self, fieldX: Array, fieldK: Array) -> None:
        self._fft.forward(fieldX, out=fieldK.transpose(self._order))

    def ifft_as_arg(self, fieldK: Array, fieldX: Array) -> None:
        self._fft.backward(fieldK.transpose(self._order), out=fieldX)

    ifft_as_arg_destroy = ifft_as_arg

    def fft(self, fieldX: Array) -> Array:
        self.fft_as_arg(fieldX, fieldK := self.create_arrayK())
        return fieldK

    def ifft(self, fieldK: Array) -> Array:
        self.ifft_as_arg(fieldK, fieldX := self.create_arrayX())
        return fieldX

    def sum_wavenumbers(self, fieldK: Array) -> float:
        """Sums real values over the whole spectrum, mirror images included."""
        return float(self._comm.sum(np.sum(fieldK * self._fft.weights().transpose(self._order))))

    def compute_energy_from_K(self, fieldK: Array) -> float:
        return self.sum_wavenumbers(np.abs(fieldK) ** 2) / 2

    def compute_energy_from_X(self, fieldX: Array) -> float:
        return float(self._comm.sum(np.sum(fieldX**2)) / np.prod(self.get_shapeX_seq()) / 2)

    def _whole_on(self, root: int | None) -> Layout:
        shape, is_holder = self.get_shapeX_seq(), root in (None, self._comm.rank)
        return Layout(shape, count=[n * is_holder for n in shape])

    def _moved(self, field: Array, source: Layout, target: Layout) -> Any:
        with Redistribute(source, target, float, self._comm, device="cpu") as move:
            return move(field)

    def gather_Xspace(self, ff_loc: Array, root: int | None = 0) -> Array | None:
        """Returns the whole field on the rank `root`, or on all ranks if that is None."""
        whole = self._moved(ff_loc, self._fft.input, self._whole_on(root))
        return whole if whole.size else None

    def scatter_Xspace(self, ff_seq: Array | None, root: int | None = 0) -> Any:
        """Returns this rank's part of the field that the rank `root` gives."""
        source = self._whole_on(root or 0)
        field = ff_seq if all(source.count) else source.empty(float)
        return self._moved(np.asarray(field), source, self._fft.input)

    def build_invariant_arrayX_from_2d_indices12X(self, o2d: Any, arr2d: Array) -> Array:
        """Repeats a whole plane along the first axis."""
        field = self.create_arrayX()
        field[...] = whole_plane(arr2d, self._fft.input)
        return field

    def build_invariant_arrayK_from_2d_indices12X(self, o2d: Any, arr2d: Array) -> Array:
        """Returns the spectrum of a repeated plane, from that plane's whole spectrum."""
        is_transposed = getattr(o2d, "oper_fft", o2d).get_is_transposed()
        plane = whole_plane(arr2d.T if is_transposed else arr2d, self._fft.output)
        spectrum = self.create_arrayK(0)
        spectrum.transpose(self._order)[0] = plane[self._fft.output.slices[-2:]]
        return spectrum

    def run_tests(self) -> int:
        """Checks a round trip and Parseval's theorem, and returns 1 as fluidfft's classes do."""
        field = np.random.default_rng(self._comm.rank).random(self.get_shapeX_loc())
        spectrum = self.fft(field)
        lost = self.compute_energy_from_X(field) - self.compute_energy_from_K(spectrum)
        if not abs(lost) + self.compute_energy_from_X(self.ifft(spectrum) - field) ** 0.5 < 1e-12:
            raise Error("a transform has changed a field or its energy")
        return 1

    def run_benchs(self, nb_time_execute: int = 10) -> tuple[float, ...]:
        """Returns the mean seconds of a forward and of a backward transform."""
        field, spectrum, seconds = self.create_arrayX(1), self.create_arrayK(1), []
        for run, arrays in (
            (self.fft_as_arg, (field, spectrum)),
            (self.ifft_as_arg, (spectrum, field)),
        ):
            start = time.perf_counter()
            for _ in range(nb_time_execute):
                run(*arrays)
            seconds.append((time.perf_counter() - start) / nb_time_execute)
        return tuple(seconds)


def whole_plane(plane: Array, layout: Layout) -> Array:
    if plane.shape != layout.shape[1:]:
        raise ArgumentError(
            f"the plane has shape {plane.shape}, but every rank must give all of {layout.shape[1:]}"
        )
    return plane
