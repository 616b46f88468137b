"""`gridloom fft --kinds` and `--axes` against scipy.fft."""

import numpy as np
import scipy.fft
from launch import fft

random = np.random.default_rng(0)
TRIG = [f"{name}{number}" for name in ("dct", "dst") for number in range(1, 5)]


def values(shape, dtype):
    real, imaginary = random.standard_normal((2, *shape))
    return (real + 1j * imaginary if dtype[0] == "c" else real).astype(dtype)


def by_scipy(array, kinds, norm="backward", inverse=False, real_length=None):
    prefix = "i" if inverse else ""
    for axis, kind in enumerate(kinds):
        if kind in TRIG:
            array = getattr(scipy.fft, prefix + kind[:3])(array, int(kind[3]), axis=axis, norm=norm)
    axes = [axis for axis, kind in enumerate(kinds) if kind == "fft"]
    if not axes:
        return array
    if real_length:
        lengths = [*(array.shape[axis] for axis in axes[:-1]), real_length]
        return scipy.fft.irfftn(array, lengths, axes, norm)
    name = "ifftn" if inverse else "fftn" if np.iscomplexobj(array) else "rfftn"
    return getattr(scipy.fft, name)(array, axes=axes, norm=norm)


def check(array, kinds, *options, **how):
    np.save("in.npy", array)
    options += ("--norm", how.get("norm", "backward"))
    options += ("--inverse",) if how.get("inverse") else ()
    options += ("--real-length", how["real_length"]) if "real_length" in how else ()
    finished = fft("in.npy", "out.npy", *options)
    assert (finished.returncode, finished.stderr) == (0, ""), finished
    actual, like = np.load("out.npy"), by_scipy(array, kinds, **how)
    expected = by_scipy(array.astype(np.result_type(array, np.float64)), kinds, **how)
    assert (actual.shape, actual.dtype) == (like.shape, like.dtype), options
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert error < 5 * np.finfo(actual.dtype).eps, (error, options)


def refused(expected, *options, status=1):
    finished = fft("in.npy", "out.npy", *options)
    assert finished.returncode == status and finished.stderr.count(expected) == 1, finished


dtypes = ["f8", "c16", "f4", "c8", "f8"]
for norm in ("backward", "ortho", "forward"):
    for inverse in (False, True):
        for kinds in (TRIG[:4], TRIG[4:]):
            dtypes.append(dtypes.pop(0))
            array = values((9, 8, 7, 10), dtypes[0])
            check(array, kinds, "--kinds", ",".join(kinds), norm=norm, inverse=inverse)

channel = values((6, 8, 9), "f8")
check(channel, ["fft", "fft", "dct2"], "--kinds", "fft,fft,dct2")
check(channel, ["dst1"] * 3, "--kinds", "dst1")
check(channel, ["none"] * 3, "--kinds", "none")
check(channel, ["fft", "none", "fft"], "--axes", "0,2")
check(channel, ["fft", "none", "none"], "--axes", "-3", inverse=True)
check(channel, ["fft", "none", "dst3"], "--axes", "2,0", "--kinds", "dst3,fft")
check(channel, ["dct4", "none", "fft"], "--axes", "0,2", "--kinds", "dct4,dct2,fft")
spectrum = values((6, 5, 9), "c16")
check(spectrum, ["fft", "fft", "dct2"], "--kinds", "fft,fft,dct2", inverse=True, real_length=9)

np.save("in.npy", values((4, 1, 6), "f8"))
refused("kind dct1 needs at least two", "--kinds", "dct1")
refused("--kinds lists 2 kinds, but there are 3 axes", "--kinds", "fft,dct2")
refused("--axes names axis 3, but the array has 3 axes", "--axes", "0,3")
refused("--axes names axis 2 twice", "--axes", "2,-1")
refused("--axes must list that one last", "--axes", "2,0")
refused("needs an axis of kind fft", "--kinds", "dct2", "--inverse", "--real-length", 10)
refused("choose from fft, none, dct1", "--kinds", "dct5", status=2)
print("checked")
