"""Reductions, broadcasts, gathers, coordinates, owners and sums over shells, against NumPy."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import alone, assert_holds, noise, on_ranks, part

import gridloom as gl

SHAPE = (7, 5, 6)


def own_boxes(ranks, **storage):
    """Slabs of unequal thickness in reverse order, of which the fourth is empty."""
    borders = [0, 1, 5, 7, 7][: ranks.size] + [7]
    first, end = borders[ranks.size - 1 - ranks.rank :][:2]
    return gl.Layout(SHAPE, (first, 0, 0), (end - first, 5, 6), **storage)


@alone
def test_reductions_keep_the_type():
    def body(comm):
        for dtype in ["bool", "uint8", "int64", "float16", "float32", ">f8", "complex64"]:
            each = (noise((3, 2, 4), "float64") * 9 % 7).astype(int).astype(dtype)
            summed = each.sum(0, dtype=None if dtype == "bool" else each.dtype.newbyteorder("="))
            np.testing.assert_array_equal(comm.sum(each[comm.rank].T), summed.T, strict=True)
            if dtype != "complex64":
                np.testing.assert_array_equal(comm.min(each[comm.rank]), each.min(0), strict=True)
                np.testing.assert_array_equal(comm.max(each[comm.rank]), each.max(0), strict=True)
        assert comm.sum(2**60 + 1) == 3 * (2**60 + 1)
        assert comm.sum(0.25 if comm.rank else 0) == 0.5
        assert comm.sum(np.uint64(2**60 + 1) if comm.rank else 0) == np.uint64(2**61 + 2)
        assert comm.max(np.float32(1) if comm.rank else 0.5).dtype == "float32"
        assert np.isnan(comm.max(np.nan if comm.rank == 1 else 1.0))
        with pytest.raises(gl.ArgumentError, match="cannot be combined by max"):
            comm.max(1j)
        with pytest.raises(gl.ArgumentTypeError, match="must be numbers"):
            comm.sum(None if comm.rank == 2 else 1)
        with pytest.raises(gl.ArgumentError, match="shape is"):
            comm.sum(np.ones((2, 3) if comm.rank else (3, 2)))

    gl.threads(3, body)


@alone
def test_a_broadcast_carries_dtype_and_shape():
    records = np.array([(1, (2.0, 3.0))], [("id", "i2"), ("é", "f4", 2)])

    aligned = np.ones((3, 2), np.dtype([("a", "u1"), ("b", "f8")], align=True))

    def body(comm):
        for whole in aligned, aligned[["b", "a"]], aligned.view(np.recarray):
            own = gl.scatter(whole, gl.Layout.split((3, 2), comm=comm), comm)
            assert own.dtype == whole.dtype and own.tolist() == [[(1, 1)] * 2]
        for value in [np.float32(2), "run 7", "", records, noise((3, 4)).T, np.empty((0, 2), "i1")]:
            got = comm.broadcast(value if comm.rank == 2 else None, root=2)
            np.testing.assert_array_equal(got, value, strict=True)
        with pytest.raises(gl.ArgumentError, match="root is 3"):
            comm.broadcast(1, root=3)
        with pytest.raises(gl.ArgumentError, match="root is 1, but 0"):
            comm.broadcast(1, root=comm.rank)
        with pytest.raises(gl.ArgumentTypeError, match="not object"):
            comm.broadcast({})

    gl.threads(3, body)


@on_ranks
def test_gather_and_scatter_index_as_numpy_does(ranks):
    layout, root = own_boxes(ranks, ghosts=(1, 0, 2), order=(2, 0, 1)), ranks.size - 1
    indices = np.s_[..., -2, (slice(1, 6, 3), ..., 0), (slice(None, 0, -2), 4), (6, 4, 5), 3:3]
    for index, leading in zip(indices, [(), (2, 3)] * 3, strict=True):
        whole = noise(leading + SHAPE, "complex64")
        u = np.zeros((*leading, *layout.zeros("i1").shape), "complex64")
        u[layout.interior] = whole[layout.slices]
        full = (slice(None),) * len(leading) + np.index_exp[index]
        got = gl.gather(u, layout, ranks.comm, index=index, root=root)
        if ranks.rank == root:
            np.testing.assert_array_equal(got, whole[full], strict=True)
        else:
            assert got is None
        only = np.zeros_like(whole)
        only[full] = whole[full]
        back = gl.scatter(got, layout, ranks.comm, index=index, root=root)
        np.testing.assert_array_equal(back[layout.interior], only[layout.slices], strict=True)
        assert np.count_nonzero(back) == np.count_nonzero(only[layout.slices])
    out = np.full(layout.zeros("i1").shape, -1.0)
    assert gl.scatter(np.ones(SHAPE, int), layout, ranks.comm, out=out) is out
    assert (out[layout.interior] == 1).all() and (out == 1).sum() == np.prod(layout.count)


@on_ranks(sizes=(3,))
def test_bad_gathers_fail_on_all_ranks(ranks):
    layout, comm = gl.Layout.split(SHAPE, comm=ranks.comm), ranks.comm
    u, is_last = layout.zeros("float64"), ranks.rank == ranks.size - 1
    for message, call in {
        "must have": lambda: gl.gather(u[1:] if is_last else u, layout, comm),
        "outside an axis": lambda: gl.gather(u, layout, comm, index=7),
        "4 entries": lambda: gl.gather(u, layout, comm, index=(0, 0, 0, 0)),
        "numbers, slices": lambda: gl.gather(u, layout, comm, index=[0, 1]),
        "the index is": lambda: gl.gather(u, layout, comm, index=int(is_last)),
        "dtype is": lambda: gl.gather(u.astype("f4") if is_last else u, layout, comm),
        "whole has shape": lambda: gl.scatter(np.ones((5, 7, 6)), layout, comm),
        "can hold complex": lambda: gl.scatter(np.ones(SHAPE, complex), layout, comm, out=u),
    }.items():
        with pytest.raises(gl.Error, match=message):
            call()
    assert_holds(gl.scatter(noise(SHAPE), layout, comm), layout, noise(SHAPE))


@on_ranks
def test_any_layout_has_coordinates_and_owners(ranks):
    own = own_boxes(ranks, ghosts=(0, 1, 0))
    x, y, z = own.coordinates((7, 10, 3), offsets=(0, 0.5, 1))
    assert (x + y + z).shape == own.zeros("f4").shape
    assert x.ravel().tolist() == list(range(7))[own.slices[1]]
    assert y.ravel().tolist() == list(range(-1, 12, 2)) and z[0, 0, -1] == 3
    with pytest.raises(gl.ArgumentError, match="with_owners"):
        own.owner((0, 0, 0))
    layout = pickle.loads(pickle.dumps(own.with_owners(ranks.comm)))
    indices = np.stack([np.arange(-14, 14), np.full(28, 4), np.full(28, -1)], axis=-1)
    is_own = layout.owner(indices, periodic=(True, False, True)) == ranks.rank
    assert is_own.tolist() == [i % 7 in range(7)[own.slices[1]] for i in range(-14, 14)]
    with pytest.raises(gl.ArgumentError, match="outside"):
        layout.owner((0, 5, 0), periodic=(True, False, True))
    with pytest.raises(gl.ArgumentError, match="outside"):
        gl.Layout.split((0, 3)).owner((0, 0), periodic=True)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@on_ranks
def test_shell_sums_are_a_histogram_of_the_whole_spectrum(ranks, dtype):
    fft, lengths = gl.FFT(SHAPE, dtype, ranks.comm, batch=2), (3.0, 2.1, 5.0)
    u, v = noise((2, *SHAPE), dtype), noise((2, *SHAPE), dtype, seed=1)
    axes = [2 * np.pi * np.fft.fftfreq(n, each / n) for n, each in zip(SHAPE, lengths, strict=True)]
    k = np.sqrt(sum(it**2 for it in np.meshgrid(*axes, indexing="ij")))
    a, b = np.fft.fftn([u, v], axes=(2, 3, 4))
    ours = [fft.forward(part(it, fft.input)) for it in (u, v)]
    for given, terms, width in [
        ((ours[0],), abs(a) ** 2, 2 * np.pi / 2.1),
        ((list(ours[0]), ours[1]), (a.conj() * b).real, 0.7),
    ]:
        wanted = np.bincount(np.rint(k / width).astype(int).ravel(), terms.sum(0).ravel())
        got = fft.shell_sums(*given, lengths=lengths, width=width if len(given) > 1 else None)
        np.testing.assert_allclose(got, wanted, atol=1e-5 * abs(wanted).max())
    with pytest.raises(gl.ArgumentError, match="2 and 1 fields"):
        fft.shell_sums(ours[0], ours[1][0])


@alone
def test_the_example_of_turbulence_loses_energy_at_the_viscous_rate(tmp_path):
    script = Path(__file__).parents[2] / "examples/turbulence_2d.py"
    printed = subprocess.check_output([sys.executable, script, "48", "1e-4"], cwd=tmp_path)
    first, last = map(float, re.findall(rb"\d\.\d{12}", printed))
    squares = np.add.outer(np.arange(-12, 13) ** 2, np.arange(1, 13) ** 2)
    squares = squares[(64 <= squares) & (squares <= 144)]
    assert first == pytest.approx(np.sum(1 / (4 * squares)), abs=1e-11)
    assert (first - last) / 1e-4 == pytest.approx(50 / 48**2 * len(squares) / 2, rel=1e-3)
    assert (tmp_path / "turbulence_2d.png").read_bytes().startswith(b"\x89PNG")
