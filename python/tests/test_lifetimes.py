"""Garbage collection, the GIL, and the ends of programs."""

import gc
import inspect
import random
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from support import IS_UNDER_MPI, alone, assert_holds, noise, on_ranks, part

import gridloom as gl

SHAPE = (8, 6, 4)
METHODS = ["shared", "p2p", "alltoall", "datatype", "neighbor", "rma", "crystal"]


@on_ranks(sizes=[3])
def test_ranks_free_plans_at_different_moments(ranks):
    dice, kept, whole = random.Random(ranks.rank), [], noise(SHAPE)
    for method in METHODS * 4:
        fft = gl.FFT(SHAPE, float, ranks.comm, method=method)
        assert_holds(fft.forward(part(whole, fft.input)), fft.output, np.fft.rfftn(whole))
        fft.cycle = fft
        kept.append(fft)
        dice.shuffle(kept)
        del kept[dice.randrange(6) :]
        if dice.random() < 0.2:
            gc.collect()


@pytest.mark.parametrize("method", METHODS)
@on_ranks(sizes=[3])
def test_a_forgotten_start_keeps_its_arrays(ranks, method):
    whole = noise(SHAPE)
    move = gl.Redistribute.transpose(SHAPE, 2, 0, float, ranks.comm, method=method)
    first = move.target.zeros()
    cycle = [move.start(part(whole, move.source), out=first)]
    cycle.append(cycle if ranks.rank else None)
    del cycle
    assert_holds(move(part(-whole, move.source)), move.target, -whole)
    assert_holds(first, move.target, whole)


@on_ranks(sizes=[3])
def test_a_start_holds_its_arrays_only_until_the_finish(ranks):
    whole, fft = noise(SHAPE), gl.FFT(SHAPE, float, ranks.comm)
    u = part(whole, fft.input)
    pending, alive = fft.start(u), weakref.ref(u)
    del u
    assert alive() is not None
    assert_holds(pending.finish(), fft.output, np.fft.rfftn(whole))
    assert alive() is None


@pytest.mark.skipif(not IS_UNDER_MPI, reason="it needs mpi4py")
@on_ranks
def test_a_plan_outlives_its_communicator(ranks):
    half = ranks.comm.Split(ranks.rank % 2, -ranks.rank)
    fft, whole = gl.FFT(SHAPE, float, half), noise(SHAPE)
    assert fft.input.boxes[half.rank].start == fft.input.start
    half.Free()
    assert_holds(fft.forward(part(whole, fft.input)), fft.output, np.fft.rfftn(whole))
    with pytest.raises(ValueError, match="freed"):
        gl.FFT(SHAPE, float, half)


@alone
def test_other_threads_run_while_a_plan_does():
    """With the GIL held, the first rank's run would keep the second from ever joining it."""
    is_running = threading.Event()

    def body(comm):
        fft = gl.FFT(SHAPE, float, comm)
        is_running.wait() if comm.rank else threading.Timer(0.05, is_running.set).start()
        return comm.sum(fft.forward(fft.input.zeros() + 1).real.sum())

    assert gl.threads(2, body) == pytest.approx([np.prod(SHAPE)] * 2)


@alone
def test_mpi4py_is_optional():
    program = """
import sys; sys.modules["mpi4py"] = None
import gridloom as gl
halo = gl.Halo(gl.Layout(2, ghosts=1), int, gl.world(), periodic=True)
print(halo.update(halo.layout.zeros() + [0, 1, 2, 0]))
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"[2 1 2 1]\n"


@alone
def test_the_package_has_the_command_and_docstrings():
    command = [sys.executable, "-m", "gridloom"]
    assert gl.__version__ in subprocess.check_output([*command, "--version"], text=True)
    assert subprocess.run([*command, "fft"], capture_output=True, check=False).returncode == 2
    for item in (getattr(gl, name) for name in gl.__all__ if name != "__version__"):
        members = [m for n, m in vars(item).items() if inspect.isfunction(m) and n[0] != "_"]
        assert all(each.__doc__ for each in [item, *members]), item
