import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.fft
from support import IS_UNDER_MPI, alone, noise

import gridloom as gl
from gridloom import _scipy_run, scipy_fft
from gridloom._scipy_call import READERS
from gridloom._scipy_run import PLANS

CALLS = 25
LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "permuted": lambda x: np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0),
    "reversed": lambda x: x[::-1],
    "gaps": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "misaligned": lambda x: np.ndarray(x.shape, x.dtype, bytearray(b" " + x.tobytes()), 1),
}


@pytest.fixture
def served(monkeypatch):
    """Lists the calls that gridloom has computed."""
    calls = []

    def transform(call):
        result = _scipy_run.transform(call)
        calls.append(call)
        return result

    monkeypatch.setattr(scipy_fft, "transform", transform)
    monkeypatch.setattr(PLANS, "idle", [])
    return calls


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(scipy_fft, "_LEAST_POINTS", 0)
    monkeypatch.setattr(scipy_fft, "_is_faster", lambda call: True)


def on_gridloom(function, *args, **kwargs):
    with scipy.fft.set_backend(scipy_fft):
        return function(*args, **kwargs)


def assert_same(found, wanted):
    assert (type(found), found.dtype, found.shape) == (type(wanted), wanted.dtype, wanted.shape)
    tolerance = 50 * np.finfo(wanted.dtype).eps * np.nanmax(np.abs(wanted), initial=1)
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance)


def random_call(draw, name):
    """Returns a function that makes an array, and valid keywords."""
    ndim = draw.randint(2 if name.endswith("2") else 1, 4)
    shape = [draw.choice([1, 2, 3, 4, 6, 7, 16, 97 if ndim < 3 else 5]) for _ in range(ndim)]
    count = {"2": 2, "n": draw.randint(1, ndim)}.get(name[-1], 1)
    axes = [axis - draw.choice([0, ndim]) for axis in draw.sample(range(ndim), count)]
    lengths = [draw.choice([2, 5, 8, max(2, shape[axis])]) for axis in axes]
    keywords = {"norm": draw.choice([None, "backward", "ortho", "forward"])}
    keywords |= {"workers": draw.choice([None, 1, 2, -1])}
    keywords |= {"axes": axes} if name[-1] in "2n" else {"axis": axes[0]}
    if draw.random() < 0.4 or (min(shape[axis] for axis in axes) == 1 and "fft" != name[:3]):
        keywords |= {"s": lengths} if name[-1] in "2n" else {"n": lengths[0]}
    if "fft" not in name:
        keywords["type"] = draw.randint(1, 4)
    dtype = draw.choice("ffddel?" + ("" if name.startswith(("rfft", "ihfft")) else "FFDD"))
    # SciPy fails on byte-swapped float16.
    layout = draw.choice([each for each in LAYOUTS if (each, dtype) != ("swapped", "e")] + ["C"])
    keywords["overwrite_x"] = layout not in ("broadcast", "read-only") and draw.random() < 0.3
    return lambda: LAYOUTS[layout](noise(shape, dtype)), keywords


@alone
@pytest.mark.parametrize("name", READERS)
def test_random_calls_equal_scipy(served, at_any_size, name):
    draw, function = random.Random(name), getattr(scipy.fft, name)
    for count in range(1, CALLS + 1):
        make, keywords = random_call(draw, name)
        x = make()
        found, wanted = on_gridloom(function, x, **keywords), function(make(), **keywords)
        assert len(served) == count
        assert_same(found, wanted)
        if not keywords["overwrite_x"]:
            assert np.array_equal(x, make()) and not np.may_share_memory(x, found)
            assert found.flags.owndata and found.flags.c_contiguous >= wanted.flags.c_contiguous


@alone
def test_positional_and_default_arguments(served, at_any_size):
    x = noise((4, 5, 6))
    calls = [
        lambda: scipy.fft.fft(x, 7, 0, "ortho", False, 2),
        lambda: scipy.fft.fft(x=x, n=np.int32(3)),
        lambda: scipy.fft.rfft2(x),
        lambda: scipy.fft.fft2(x, None, None),
        lambda: scipy.fft.irfftn(x),
        lambda: scipy.fft.irfftn(x, (-1, -1)),
        lambda: scipy.fft.irfft(x, 1),
        lambda: scipy.fft.ihfftn(x, 4, 1),
        lambda: scipy.fft.fftn(x, np.array([3, 9]), range(2)),
        lambda: scipy.fft.dctn(x),
        lambda: scipy.fft.dst(x, 3, 4, 1, "ortho", False, 1, True),
        lambda: scipy.fft.idctn(x, orthogonalize=False),
    ]
    for call in calls:
        assert_same(on_gridloom(call), call())
    assert len(served) == len(calls)


@alone
def test_unusual_and_wrong_calls_are_scipys(served, at_any_size):
    x = noise((4, 6))
    for call in [
        lambda: scipy.fft.fft(x.astype(np.longdouble)),
        lambda: scipy.fft.fft(x.astype(object)),
        lambda: scipy.fft.fft(x.tolist()),
        lambda: scipy.fft.fft(np.ma.array(x, mask=x > 0)),
        lambda: scipy.fft.fft(memoryview(x)),
        lambda: scipy.fft.fft(x[:0]),
        lambda: scipy.fft.fftn(x, axes=()),
        lambda: scipy.fft.fftn(x, axes=iter([1, 0])),
        lambda: scipy.fft.fftn(x.reshape(4, 6, *[1] * 7)),
        lambda: scipy.fft.dct(x, norm="ortho", orthogonalize=False),
        lambda: scipy.fft.dst(x, 2, None, -1, None, False, None, True),
    ]:
        assert_same(on_gridloom(call), call())
    for call in [
        lambda: scipy.fft.fft(x, -1),
        lambda: scipy.fft.fft(x, 4.0),
        lambda: scipy.fft.fft(x, axis=2),
        lambda: scipy.fft.fft(x, norm="none"),
        lambda: scipy.fft.fft(x, workers=0),
        lambda: scipy.fft.fft(x, workers=-100_000),
        lambda: scipy.fft.fft(x, plan=1),
        lambda: scipy.fft.fft(np.array(1.0)),
        lambda: scipy.fft.fft(LAYOUTS["read-only"](x + 0j), overwrite_x=True),
        lambda: scipy.fft.fftn(x, axes=(1, -1)),
        lambda: scipy.fft.fftn(x, s=(2, 2, 2)),
        lambda: scipy.fft.fftn(x, s=(2, 0)),
        lambda: scipy.fft.fft2(x, s=(2,)),
        lambda: scipy.fft.fft2(x[0]),
        lambda: scipy.fft.rfft(x + 0j),
        lambda: scipy.fft.irfft(x[:, :1]),
        lambda: scipy.fft.dct(x, 5),
        lambda: scipy.fft.dct(x[:, :1], 1),
    ]:
        with pytest.raises(Exception) as wanted:
            call()
        with pytest.raises(wanted.type) as found:
            on_gridloom(call)
        assert str(found.value) == str(wanted.value)
    assert not served


@alone
@pytest.mark.parametrize("length", [8, 9, 97])
def test_nan_reaches_only_its_own_line(served, at_any_size, length):
    x = noise((9, length))
    x[3, 2] = np.nan
    for function in scipy.fft.fft, scipy.fft.rfft, scipy.fft.dct:
        assert_same(on_gridloom(function, x), function(x))
    spectrum = noise((9, length // 2 + 1), complex)
    spectrum.imag[:, [0, -1] if length % 2 == 0 else 0] = np.nan
    assert_same(on_gridloom(scipy.fft.irfft, spectrum, length), scipy.fft.irfft(spectrum, length))
    assert len(served) == 4


@alone
def test_only_large_calls_are_served_however_the_backend_is_set(served):
    large, small = noise((256, 256)), noise((8, 8))
    arrays = [large, small, large.astype(np.longdouble), memoryview(small)]
    wanted = [scipy.fft.rfftn(x) for x in arrays]
    with scipy.fft.set_backend(scipy_fft, only=True):
        found = [scipy.fft.rfftn(x) for x in arrays]
    scipy.fft.set_global_backend(scipy_fft)
    try:
        found += [scipy.fft.rfftn(x) for x in arrays]
    finally:
        scipy.fft.set_global_backend("scipy", try_last=True)
    for pair in zip(found, 2 * wanted, strict=True):
        assert_same(*pair)
    assert [call.shape for call in served] == 2 * [large.shape]


@alone
def test_a_foreign_array_reaches_its_own_backend():
    class Other:
        __ua_domain__ = "numpy.scipy.fft"
        __ua_function__ = staticmethod(lambda method, args, kwargs: "served")

    with scipy.fft.set_backend(Other):
        assert on_gridloom(scipy.fft.fft, object()) == "served"


@alone
def test_variables_do_not_move_the_plans(served, monkeypatch):
    for name, value in {"DEVICE": "cuda", "METHOD": "nccl", "ENGINE": "mkl"}.items():
        monkeypatch.setenv(f"GRIDLOOM_{name}", value)
    x = noise((256, 256))
    with scipy.fft.set_workers(-1):
        assert_same(on_gridloom(scipy.fft.fftn, x), scipy.fft.fftn(x))
    report = PLANS.idle[0][1].fft.report()
    assert (report["device"], report["engine"]) == ("cpu", "rustfft")
    assert served[0].threads == os.cpu_count()
    monkeypatch.setenv("GRIDLOOM_SIMD", "none such")
    with pytest.raises(gl.ArgumentError, match="GRIDLOOM_SIMD"):
        on_gridloom(scipy.fft.rfftn, x)


@alone
def test_the_cache_is_bounded_in_plans_and_bytes(served, at_any_size, monkeypatch):
    def cached_after(*lengths):
        for length in lengths:
            on_gridloom(scipy.fft.fft, np.ones((8, length)))
        return [key.field_shape[1] for key, _ in PLANS.idle]

    monkeypatch.setattr(PLANS, "most_plans", 3)
    assert cached_after(60, 61, 62, 60, 63) == [62, 60, 63]
    monkeypatch.setattr(PLANS, "most_plans", 100)
    monkeypatch.setattr(PLANS, "most_bytes", PLANS.bytes())
    assert cached_after(100_000) == [62, 60, 63]
    assert 62 not in cached_after(64) and 0 < PLANS.bytes() <= PLANS.most_bytes


@alone
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_amid_planning(served, at_any_size, monkeypatch):
    monkeypatch.setattr(PLANS, "most_plans", 2)
    arrays, stop = [noise((n, 64), complex) for n in (60, 61, 62, 63)], threading.Event()
    pairs = [(x, scipy.fft.fftn(x)) for x in arrays]

    def check():
        for x, wanted in pairs:
            assert_same(on_gridloom(scipy.fft.fftn, x, workers=2), wanted)

    def repeat():
        while not stop.is_set():
            check()

    def status_of_child():
        if child := os.fork():
            return os.waitpid(child, 0)[1]
        try:
            signal.alarm(30)
            check()
            os._exit(0)
        finally:
            os._exit(1)

    with ThreadPoolExecutor(3) as pool:
        running = [pool.submit(repeat) for _ in range(3)]
        try:
            statuses = [status_of_child() for _ in range(5)]
        finally:
            stop.set()
    assert [each.result() for each in running] == [None] * 3 and served and not any(statuses)


@alone
def test_a_launcher_does_not_start_mpi():
    program = """
import gridloom.scipy_fft, numpy, scipy.fft
with scipy.fft.set_backend(gridloom.scipy_fft):
    assert scipy.fft.fftn(numpy.ones((256, 256)))[0, 0] == 256**2
assert gridloom._scipy_run.PLANS.idle and "libmpi" not in open("/proc/self/maps").read()
"""
    launched = {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "1"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | launched, check=True)


@pytest.mark.skipif(not IS_UNDER_MPI, reason="it needs MPI")
def test_one_rank_of_a_job_works_alone(served):
    if gl.world().rank == 1:
        x = noise((256, 256))
        assert_same(on_gridloom(scipy.fft.rfftn, x), scipy.fft.rfftn(x))
        assert served
