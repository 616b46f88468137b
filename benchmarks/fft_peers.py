"""Lists the peers of fft.py. As a program, it serves one of them to solvers.py."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import gridloom_ffts
import mpi_peers
import numpy as np
import thread_peers
from variant import Problem, Variant
from worker import milliseconds, serve

PEERS: dict[str, Callable[[Problem], Iterator[Variant]]] = {
    "FFTW-MPI": mpi_peers.fftw,
    "FFTW-MPI untransposed": mpi_peers.fftw_untransposed,
    "FFTW-MPI transposed back": mpi_peers.fftw_transposed_back,
    "FFTW-MPI dct2": partial(mpi_peers.fftw, is_cosine=True),
    "dtFFT": mpi_peers.dtfft,
    "dtfft.h": gridloom_ffts.dtfft_interface,
    "mpi4py-fft": mpi_peers.mpi4py_fft,
    "mpi4py-fft padded": partial(mpi_peers.mpi4py_fft, is_padded=True),
    "ducc0": thread_peers.ducc,
    "MKL": thread_peers.mkl,
    "FFTW": thread_peers.fftw,
}


def round_trip(variant: Variant) -> float:
    variant.field *= 1 / variant.period
    return milliseconds(variant.forward, variant.backward)


def main(peer: str, field_path: str, spectrum_path: str) -> None:
    field, spectrum = (np.load(path, mmap_mode="r") for path in (field_path, spectrum_path))
    variants = list(PEERS[peer](Problem(list(field.shape), list(spectrum.shape), field.dtype)))
    serve(
        {variant.name: variant.errors(field, spectrum) for variant in variants},
        {variant.name: partial(round_trip, variant) for variant in variants},
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
