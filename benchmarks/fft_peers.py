"""Serves a peer of fft.py or solvers.py: it is planned and checked once, then timed on request."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import mpi_peers
import numpy as np
import thread_peers
from variant import Problem, Variant
from worker import COMM, Array, milliseconds, serve

PEERS: dict[str, Callable[[Problem], Iterator[Variant]]] = {
    "FFTW-MPI": mpi_peers.fftw,
    "FFTW-MPI dct2": partial(mpi_peers.fftw, is_cosine=True),
    "dtFFT": mpi_peers.dtfft,
    "mpi4py-fft": mpi_peers.mpi4py_fft,
    "mpi4py-fft padded": partial(mpi_peers.mpi4py_fft, is_padded=True),
    "ducc0": thread_peers.ducc,
    "MKL": thread_peers.mkl,
    "FFTW": thread_peers.fftw,
    "SciPy": thread_peers.scipy,
}


def relative_error(actual: Array, expected: Array) -> float:
    squares = [float(np.sum(np.abs(array) ** 2)) for array in (actual - expected, expected)]
    error, norm = (COMM.allreduce(square) for square in squares)
    return float(np.sqrt(error / norm))


def errors(variant: Variant, field: Array, spectrum: Array) -> tuple[float, float]:
    """The errors of the spectrum and of the round trip."""
    variant.field[...] = field[variant.field_box]
    variant.forward()
    forward = relative_error(variant.spectrum, spectrum[variant.spectrum_box])
    variant.backward()
    back = variant.field / (variant.period or field.size)
    return forward, relative_error(back, field[variant.field_box])


def round_trip(variant: Variant, points: int) -> float:
    elapsed = milliseconds(variant.forward, variant.backward)
    variant.field *= 1 / (variant.period or points)
    return elapsed


def main(peer: str, field_path: str, spectrum_path: str, *grid: str) -> None:
    field, spectrum = (np.load(path, mmap_mode="r") for path in (field_path, spectrum_path))
    problem = Problem(list(field.shape), list(spectrum.shape), field.dtype, [*map(int, grid)])
    variants = list(PEERS[peer](problem))
    serve(
        {variant.name: errors(variant, field, spectrum) for variant in variants},
        {variant.name: partial(round_trip, variant, field.size) for variant in variants},
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
