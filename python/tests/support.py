"""Running one test on several ranks: MPI's under a launcher, and else threads."""

import functools
import inspect
import os
from typing import Any, NamedTuple

import numpy as np
import pytest

import gridloom as gl

IS_UNDER_MPI = "GRIDLOOM_TEST_MPI4PY" in os.environ
if IS_UNDER_MPI:
    from mpi4py import MPI

alone = pytest.mark.skipif(IS_UNDER_MPI, reason="it needs no MPI")


class Ranks(NamedTuple):
    comm: Any
    rank: int
    size: int


def on_ranks(test=None, sizes=(1, 3, 4)):
    """Gives a test its first argument. Each run has a new communicator, which it may poison."""
    if test is None:
        return functools.partial(on_ranks, sizes=sizes)

    @functools.wraps(test)
    def run(**cases):
        if IS_UNDER_MPI:
            comm = MPI.COMM_WORLD.Dup()
            test(Ranks(comm, comm.rank, comm.size), **cases)
            comm.Barrier()
            return
        for size in sizes:
            gl.threads(size, lambda comm: test(Ranks(comm, comm.rank, comm.size), **cases))

    run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
    return run


def noise(shape, dtype="float64", seed=0):
    """The same on all ranks."""
    real, imaginary = 100 * np.random.default_rng(seed).standard_normal((2, *shape))
    is_complex = np.dtype(dtype).kind == "c"
    return (real + 1j * imaginary if is_complex else real).astype(dtype)


def part(whole, layout, **how):
    """This rank's array of a global one, with zeros for ghosts."""
    fields = len(whole) if whole.ndim > len(layout.shape) else None
    array = layout.zeros(whole.dtype, fields=fields, **how)
    array[layout.interior] = whole[layout.slices]
    return array


def assert_holds(array, layout, whole):
    """To within rounding in the array's precision."""
    found, wanted = np.asarray(array)[layout.interior], whole[layout.slices]
    assert found.shape == wanted.shape
    tolerance = 50 * np.finfo(found.dtype).eps if found.dtype.kind in "fc" else 0
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * np.abs(whole).max())
