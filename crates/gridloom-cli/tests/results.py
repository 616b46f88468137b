"""`gridloom fft` against numpy.fft, on files as NumPy saves them."""

import os
from pathlib import Path

import numpy as np
from launch import fft

random = np.random.default_rng(0)


def values(shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        native = dtype.newbyteorder("=")
        return random.integers(limits.min, limits.max, shape, native, endpoint=True).astype(dtype)
    real, imaginary = random.standard_normal((2, *shape))
    return {"b": real > 0, "f": real, "c": real + 1j * imaginary}[dtype.kind].astype(dtype)


def compare(field, transform, *options, source="in.npy", target="out.npy"):
    finished = fft(source, target, *options)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", ""), finished
    actual = np.load(target)
    expected = transform(field.astype(np.result_type(field.dtype, np.float64)))
    is_single = field.dtype.str[1:] in ("f2", "f4", "c8")
    what = (field.shape, field.dtype, options)
    assert actual.shape == expected.shape and actual.flags.c_contiguous, what
    assert actual.dtype.kind == expected.dtype.kind, what
    assert actual.itemsize == expected.itemsize // (2 if is_single else 1), what
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert error < (5e-7 if is_single else 1e-15), (error, what)


def check(field, transform, *options):
    np.save("in.npy", field)
    compare(field, transform, *options)


def forward(field, **options):
    return (np.fft.fftn if np.iscomplexobj(field) else np.fft.rfftn)(field, **options)


DTYPES = "? i1 u1 <i2 >u2 >i4 <u4 >i8 <i8 <u8 <f2 >f2 <f4 >f4 <f8 >f8 <c8 >c8 <c16 >c16"
for index, dtype in enumerate(DTYPES.split()):
    field = values((6, 7, 10), dtype)
    check(np.asfortranarray(field) if index % 3 == 0 else field, forward)

for shape in [(1,), (30,), (2, 1), (2, 3, 1, 2, 3, 2, 1, 4)]:
    check(values(shape, "f8"), forward)
check(np.asfortranarray(values((90, 150, 128), "f8")), forward)

field = values((5, 8, 6), "c16")
for norm in ("backward", "ortho", "forward"):
    check(field, lambda x, norm=norm: forward(x, norm=norm), "--norm", norm)
    check(field, lambda x, norm=norm: np.fft.ifftn(x, norm=norm), "--inverse", "--norm", norm)
check(field, lambda x: np.fft.ifftn(x) * x.size, "--inverse", "--norm", "none")
check(values((5, 8), "i2"), np.fft.ifftn, "--inverse", "--method", "p2p", "--threads", 2)
for length, dtype in [(10, "c16"), (11, "c8"), (10, "f4")]:
    check(
        values((5, 8, 6), dtype),
        lambda x, n=length: np.fft.irfftn(x, (5, 8, n), (0, 1, 2)),
        *("--inverse", "--real-length", length),
    )

# The sum of these overflows single precision; their mean does not.
check(np.full((32, 32, 32), 1e35, "f4"), lambda x: forward(x, norm="forward"), "--norm", "forward")

# Later versions of the format, and a second array after the first, which numpy.load ignores.
for version in [(2, 0), (3, 0)]:
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, field, version)
        np.save(file, np.arange(3))
    compare(field, forward)

# Over its own input, through a link, keeping the file's permissions.
np.save("näme with space.npy", field)
os.chmod("näme with space.npy", 0o640)
os.symlink("näme with space.npy", "link.npy")
compare(field, forward, source="link.npy", target="link.npy")
assert os.path.islink("link.npy") and os.stat("link.npy").st_mode & 0o777 == 0o640
assert os.stat("out.npy").st_mode == os.stat("in.npy").st_mode

sample = Path(__file__).parents[3] / "examples/field.npy"
compare(np.load(sample), forward, source=sample)
assert sorted(os.listdir()) == ["in.npy", "link.npy", "näme with space.npy", "out.npy"]
print("checked")
