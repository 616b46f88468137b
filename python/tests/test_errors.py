import threading

import numpy as np
import pytest
from support import IS_UNDER_MPI, alone, assert_holds, noise, on_ranks, part

import gridloom as gl

SHAPE = (8, 6, 4)
WHOLE = gl.Layout(SHAPE)
ONE = np.ones(1)


def still_works(ranks):
    fft = gl.FFT(SHAPE, float, ranks.comm)
    assert_holds(fft.forward(part(noise(SHAPE), fft.input)), fft.output, np.fft.rfftn(noise(SHAPE)))


def rows(comm):
    return gl.Layout.split(SHAPE, comm=comm, ghosts=1)


# A call, a good and a bad argument for it, the error, and words of its message.
CALLS = [
    (lambda c, it: gl.FFT(it, float, c), SHAPE, (8, -6, 4), ValueError, "shape"),
    (lambda c, it: gl.FFT(it, float, c), SHAPE, (8, 6.0, 4), TypeError, "shape"),
    (lambda c, it: gl.FFT(it, float, c), SHAPE, (8, 2**70), ValueError, "shape"),
    (lambda c, it: gl.FFT(SHAPE, it, c), float, "flaot", TypeError, "flaot"),
    (lambda c, it: gl.FFT(SHAPE, it, c), float, object, TypeError, "object"),
    (lambda c, it: gl.FFT(SHAPE, it, c), float, "int32", gl.Error, "int32"),
    (lambda c, it: gl.FFT(SHAPE, it, c), float, ">f8", gl.Error, "float64"),
    (lambda c, it: gl.FFT(SHAPE, float, c, method=it), "p2p", "pigeon", ValueError, "pigeon"),
    (lambda c, it: gl.FFT(SHAPE, float, c, method=it), "p2p", "\ud800", ValueError, "method"),
    (lambda c, it: gl.FFT(SHAPE, float, c, **it), {}, {"nrom": "ortho"}, ValueError, "nrom.*norm"),
    (lambda c, it: gl.FFT(SHAPE, float, c, batch=it), 2, 2.5, ValueError, "batch.*whole"),
    (lambda c, it: gl.FFT(SHAPE, float, c, padded=it), None, 12, ValueError, r"padded.* \[12\]"),
    (lambda c, it: gl.FFT(SHAPE, float, c, input=it), None, SHAPE, ValueError, "layout"),
    (lambda c, it: gl.FFT(SHAPE, float, c, padded=it), None, (4, 6, 4), ValueError, "padded"),
    (lambda c, it: gl.Layout.split(SHAPE, comm=c, order=it), None, (0, 0, 1), ValueError, "order"),
    (lambda c, it: gl.Layout.split(SHAPE, comm=c, ghosts=it), 1, (1, 1), ValueError, "ghosts"),
    (lambda c, it: gl.Redistribute(rows(c), it, int, c), WHOLE, None, TypeError, "target"),
    (lambda c, it: gl.Halo(rows(c), it, c), int, None, TypeError, "dtype"),
    (lambda c, it: gl.Halo(rows(c), int, c, periodic=it), True, (1, 0), ValueError, "periodic"),
    (lambda c, it: gl.Halo(rows(c), int, c, periodic=it), True, [0], ValueError, "periodic"),
    (lambda c, it: gl.Halo(rows(c), int, c, periodic=it), True, {0: True}, ValueError, "periodic"),
    (lambda c, it: gl.FFT(it, float, c), SHAPE, set(SHAPE), TypeError, "shape"),
    (lambda c, it: gl.GatherScatter(it, c), [1], np.ma.masked_all(1, int), TypeError, "masked"),
    (lambda c, it: gl.route(it, [0], c), [1.0], np.ma.masked_all(1), TypeError, "masked"),
    (lambda c, it: gl.route((ONE, it), [0], c), ONE, np.ones(3), ValueError, r"array 1.*\(3,\)"),
    (lambda c, it: gl.route((ONE, it), [0], c), ONE, np.array([None]), TypeError, "object"),
    (lambda c, it: gl.file_header(it, c), "u.npy", 3, TypeError, "int"),
    (lambda c, it: gl.GatherScatter(it, c), [1], [1.5], TypeError, "integers"),
    (lambda c, it: gl.GatherScatter(it, c), [1], [2**63], ValueError, "ids"),
    (lambda c, it: gl.route([1.0], it, c), [0], [99], ValueError, "99"),
    (lambda c, it: gl.route([1.0], it, c), [0], [0, 0], ValueError, "rank"),
    (lambda c, it: gl.load(it, WHOLE, c), "u.npy", 3, TypeError, "int"),
    (lambda c, it: gl.load(it, WHOLE, c), "u.npy", "\ud800", ValueError, "surrogates"),
    (lambda c, it: gl.FFT(SHAPE, float, c, **it), {}, {"\ud800": 1}, ValueError, "ud800"),
    (lambda c, it: gl.save("u.npy", it, WHOLE, c), noise(SHAPE), noise((2,)), ValueError, "shape"),
]


@pytest.mark.parametrize(("call", "good", "bad", "kind", "words"), CALLS, ids=range(len(CALLS)))
@on_ranks(sizes=(1, 3))
def test_one_ranks_mistake_is_an_error_on_all(ranks, call, good, bad, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call(ranks.comm, bad if ranks.rank == ranks.size - 1 else good)
    assert isinstance(caught.value, gl.Error)
    still_works(ranks)


@on_ranks(sizes=[2])
def test_ranks_must_agree(ranks):
    with pytest.raises(ValueError, match="shape"):
        gl.FFT((4, 4 + ranks.rank), float, ranks.comm)
    with pytest.raises(ValueError, match="dtype"):
        gl.Halo(rows(ranks.comm), int if ranks.rank else float, ranks.comm)
    still_works(ranks)


@on_ranks(sizes=(1, 2))
def test_wrong_arrays_on_all_ranks_leave_the_plan_usable(ranks):
    fft, halo = gl.FFT(SHAPE, complex, ranks.comm), gl.Halo(rows(ranks.comm), float, ranks.comm)
    gs = gl.GatherScatter([1, 2], ranks.comm)
    u, spectrum = part(noise(SHAPE, complex), fft.input), fft.output.zeros()
    spread = np.zeros((*spectrum.shape, 2), complex)[..., 0]
    for kind, words, call in [
        (TypeError, "S16", lambda: fft.forward(np.zeros(u.shape, "S16"))),
        (TypeError, "complex64", lambda: fft.forward(u, out=spectrum.astype("complex64"))),
        (TypeError, "float32", lambda: halo.update(halo.layout.zeros("float32"))),
        (TypeError, "masked", lambda: fft.forward(np.ma.array(u, mask=True))),
        (TypeError, "masked", lambda: gs.apply(np.ma.array([1, 2], mask=[0, 1]))),
        (TypeError, "list|float", lambda: fft.forward(u.tolist())),
        (ValueError, "shape", lambda: fft.forward(u[1:])),
        (ValueError, r'copy\(order="K"\)', lambda: fft.forward(u, out=spread)),
        (ValueError, "read-only", lambda: fft.forward(u, np.broadcast_to(0j, spectrum.shape))),
        (ValueError, "fields", lambda: fft.forward([u], out=[spectrum, spectrum])),
        (ValueError, "at least one", lambda: fft.forward([])),
        (ValueError, r'copy\(order="K"\)', lambda: halo.update(halo.layout.zeros().copy("F"))),
        (ValueError, "overlap", lambda: halo.update([halo.layout.zeros()] * 2)),
        (ValueError, "sum", lambda: gs.apply(np.ones(2), "sum")),
        (ValueError, "shape", lambda: gs.apply(np.ones(3))),
        (TypeError, "byte order, not >f8", lambda: gs.apply(np.ones(2, ">f8"))),
        (gl.Error, "float16", lambda: gs.apply(np.ones(2, "float16"))),
        (gl.Error, "complex", lambda: gs.apply(np.ones(2, complex), "min")),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert_holds(fft.forward(u), fft.output, np.fft.fftn(noise(SHAPE, complex)))
    assert gs.apply(np.ones(2)).tolist() == [ranks.size] * 2


@pytest.mark.skipif(not IS_UNDER_MPI, reason="it needs a barrier that is not gridloom's")
@on_ranks
def test_a_wrong_array_does_not_wait_for_ranks_that_went_on(ranks):
    halo = gl.Halo(gl.Layout.split(SHAPE, comm=ranks.comm), float, ranks.comm)
    if ranks.rank > 0:
        halo.update(halo.layout.zeros())
    # Without this, a late rank would rightly hear of the failure in its own update.
    ranks.comm.Barrier()
    if ranks.rank == 0:
        with pytest.raises(TypeError, match="int64"):
            halo.update(halo.layout.zeros(int))
    ranks.comm.Barrier()
    with pytest.raises(gl.PoisonedError, match="int64"):
        gl.FFT(SHAPE, float, ranks.comm)


@alone
def test_one_wrong_array_stops_all_ranks():
    seen = []

    def body(comm):
        fft = gl.FFT(SHAPE, float, comm)
        try:
            fft.forward(fft.input.zeros(complex if comm.rank == 1 else float))
        except gl.Error as error:
            seen.append((type(error).__name__, "complex128" in str(error)))
            raise

    with pytest.raises(TypeError, match="complex128"):
        gl.threads(3, body)
    assert sorted(seen) == [("ArgumentTypeError", True), *[("PoisonedError", True)] * 2]


@alone
def test_a_refusal_is_not_taken_for_a_wish_for_more_fields():
    met = threading.Barrier(3, timeout=60)

    def body(comm):
        halo = gl.Halo(gl.Layout.split(SHAPE, comm=comm, ghosts=1), float, comm)
        fields = [halo.layout.zeros(), halo.layout.zeros(int if comm.rank == 1 else float)]
        with pytest.raises(gl.Error, match="int64"):
            halo.update(fields)
        met.wait()

    gl.threads(3, body)


@alone
def test_ranks_agree_on_the_type_and_not_only_its_size():
    def body(comm):
        with pytest.raises(ValueError, match="int64, but float64"):
            gl.Halo(gl.Layout.split(SHAPE, comm=comm, ghosts=1), [float, int][comm.rank], comm)

    gl.threads(2, body)


@alone
def test_a_plan_whose_finish_failed_can_be_closed():
    started = threading.Barrier(2, timeout=60)

    def body(comm):
        halo = gl.Halo(gl.Layout.split(SHAPE, comm=comm, ghosts=1), float, comm)
        pending = halo.start(halo.layout.zeros()) if comm.rank == 0 else None
        started.wait()
        if pending:
            with pytest.raises(gl.PoisonedError):
                pending.finish()
            halo.close()

    gl.threads(2, body)


@alone
def test_an_exception_on_one_thread_ends_the_others():
    with pytest.raises(ZeroDivisionError):
        gl.threads(3, lambda comm: (1 / comm.rank, comm.barrier()))


@alone
def test_a_closed_plan_says_so():
    with gl.FFT(SHAPE, float) as fft:
        pass
    fft.close()
    with pytest.raises(ValueError, match="closed"):
        fft.forward(fft.input.zeros())
    with pytest.raises(TypeError, match="comm"):
        gl.FFT(SHAPE, float, "world")
