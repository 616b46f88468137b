"""Communicators: their small collectives, ranks in different calls, Ctrl-C and fork."""

import subprocess
import sys

import numpy as np
import pytest
from support import alone, on_ranks

import gridloom as gl

# Each program must be stopped by a SIGINT that comes while it is in its last line.
ENDLESS = {
    "a wait": "gl.threads(2, lambda comm: time.sleep(999) if comm.rank else comm.barrier())",
    "thread ranks": "gl.threads(2, lambda comm: [0 for _ in itertools.count() if False])",
    "tuning": "tune(gl.solo())",
    "tuning on thread ranks": "gl.threads(2, tune)",
}
INTERRUPTED = """
import itertools, os, signal, threading, time
import numpy as np
import gridloom as gl
signal.signal(signal.SIGINT, signal.default_int_handler)
def tune(comm):
    gl.FFT((200, 200, 200), complex, comm, effort="exhaustive", tuning_file="tuned.json")
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {}
except KeyboardInterrupt:
    print(gl.FFT((2,), float).forward(np.array([1.0, 2.0])).real)
"""


@alone
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c(name, tmp_path):
    command = [sys.executable, "-c", INTERRUPTED.format(ENDLESS[name])]
    assert subprocess.check_output(command, cwd=tmp_path, timeout=60) == b"[ 3. -1.]\n"
    assert not list(tmp_path.iterdir()), "tuning went on to its end"


@on_ranks(sizes=[3])
def test_a_forgotten_communicator_is_an_error(ranks):
    slab = gl.Layout.split((6,), comm=ranks.comm)
    for call in (
        lambda: gl.GatherScatter([1]),
        lambda: gl.route(np.zeros(1), [0]),
        lambda: gl.Halo(slab, float),
        lambda: gl.scatter(np.zeros(6), slab),
        lambda: gl.save("never.npy", slab.zeros(float), slab),
    ):
        with pytest.raises(gl.ArgumentError, match="no `comm` was given"):
            call()
    assert gl.GatherScatter([1, 1], comm=gl.solo()).apply(np.ones(2)).tolist() == [2, 2]


@on_ranks(sizes=[3])
def test_ranks_in_different_calls_are_named(ranks):
    halo = gl.Halo(gl.Layout.split((12,), comm=ranks.comm, ghosts=1), float, ranks.comm)
    array = halo.layout.zeros()
    with pytest.raises(gl.PoisonedError, match="different calls") as caught:
        halo.accumulate(array) if ranks.rank == 1 else halo.update(array)
        halo.update(array)
        gl.FFT((4, 4), float, ranks.comm)
    assert "rank 1 is in a halo exchange of shape [12] (plan 1, accumulate)" in str(caught.value)


@alone
def test_all_gather_keeps_the_type():
    def body(comm):
        with pytest.raises(gl.ArgumentError, match="shape"):
            comm.all_gather(np.zeros(comm.rank))
        return comm.all_gather(2**60 + comm.rank), comm.all_gather(np.full((5, 4), comm.rank, "f4"))

    for numbers, arrays in gl.threads(3, body):
        assert numbers.tolist() == [2**60, 2**60 + 1, 2**60 + 2]
        assert arrays.dtype == "f4" and (arrays == np.arange(3).reshape(3, 1, 1)).all()


@alone
def test_agree_raises_on_all_ranks():
    def body(comm):
        with comm.agree():
            pass
        with pytest.raises(Exception, match="no mesh") as caught, comm.agree():
            if comm.rank == 1:
                raise OSError("no mesh")
        return caught.type, comm.sum(1)

    assert gl.threads(3, body) == [(gl.Error, 3), (OSError, 3), (gl.Error, 3)]


@alone
def test_a_forked_child_uses_replaces_and_closes_plans():
    program = """
import os, numpy as np, gridloom as gl
u = np.random.default_rng(0).random((128, 128))
fft, other = gl.FFT(u.shape, float, threads=2), gl.FFT(u.shape, float, threads=2)
fft.forward(u)
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
assert np.allclose(fft.forward(u), np.fft.rfftn(u))
fft = gl.FFT(u.shape, float, threads=2)
other.close()
assert np.allclose(fft.forward(u), np.fft.rfftn(u))
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


@alone
def test_a_route_and_a_save_are_named(tmp_path):
    def body(comm):
        layout = gl.Layout.split((4,), comm=comm)
        with pytest.raises(gl.PoisonedError, match="0 is in a route; rank 1 is writing a file"):
            if comm.rank:
                gl.save(tmp_path / "u.npy", layout.zeros(float), layout, comm)
            gl.route(np.ones(1), [0], comm)

    gl.threads(2, body)
