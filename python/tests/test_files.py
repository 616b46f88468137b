"""Files, against numpy.load and numpy.save."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import alone, noise, on_ranks, part

import gridloom as gl

SHAPE = (5, 3, 4)
PARTICLE = np.dtype([("id", ">i2"), ("é(", "<f8", (2, 3)), ("in", [("4L", "S3"), ("λ", "u1")])])
PADDED = np.dtype([("größe", "i1"), ("at", "f8")], align=True)
NUMBERS = ["?", "i1", ">u2", "i8", "f2", ">f2", "f4", ">f8", "c8", ">c16"]
OTHERS = ["longdouble", "clongdouble", "M8[ms]", ">m8[D]", "S5", "U2", "V3", PARTICLE, PADDED]


def shared(folder, ranks):
    """Rank 0's folder, since each process has its own."""
    name = np.frombuffer(os.fsencode(folder).ljust(500), np.uint8)
    names = gl.route([name] * ranks.size, range(ranks.size), ranks.comm)
    return Path(os.fsdecode(names[0].tobytes().strip()))


def layouts(ranks):
    rows = gl.Layout.split(SHAPE, comm=ranks.comm, ghosts=2, row_padding=1)
    return rows, gl.Layout.split(SHAPE, (1, ranks.size), ranks.comm, order=(1, 2, 0))


def any_values(dtype):
    if dtype == "V3":
        return np.frombuffer(bytes(range(180)), dtype).reshape(SHAPE)
    return noise(SHAPE).clip(0, 99).astype("u1").astype(dtype)


@pytest.mark.parametrize("leading", [(), (2,)])
@on_ranks
def test_files_are_numpys(ranks, leading, tmp_path):
    path = shared(tmp_path, ranks) / "u.npy"
    (rows, mine), whole = layouts(ranks), noise((*leading, *SHAPE), "float32")
    fields = part(whole, rows)
    for array in [fields, list(fields)] if leading else [fields]:
        gl.save(path, array, rows, comm=ranks.comm)
        np.testing.assert_array_equal(np.load(path), whole, strict=True)
    assert gl.file_header(path, ranks.comm) == (whole.shape, whole.dtype)
    np.testing.assert_array_equal(gl.load(path, mine, ranks.comm), whole[mine.slices], strict=True)
    wider = gl.load(path, rows, ranks.comm, dtype=complex)
    np.testing.assert_array_equal(wider, part(whole.astype(complex), rows), strict=True)
    with pytest.raises(ValueError, match="float32, which is not converted to float16"):
        gl.load(path, mine, ranks.comm, dtype="float16")
    with pytest.raises(gl.Error, match="u.missing"):
        gl.load(path.with_suffix(".missing"), mine, ranks.comm)
    with pytest.raises(gl.Error, match=r"the name says \.nc"):
        gl.save(path.with_suffix(".nc"), fields, rows, ranks.comm)


@pytest.mark.parametrize("name", ["u.npy", "u.h5"])
@on_ranks(sizes=[1, 4])
def test_tensors_load_into_out(ranks, name, tmp_path):
    path, (rows, mine), comm = shared(tmp_path, ranks) / name, layouts(ranks), ranks.comm
    whole = noise((2, 3, *SHAPE), "float32")
    gl.save(path, [[part(each, mine) for each in row] for row in whole], mine, comm)
    assert gl.file_header(path, comm) == (whole.shape, whole.dtype)
    np.testing.assert_array_equal(gl.load(path, mine, comm), whole[mine.slices], strict=True)

    wanted = np.full((2, 3, *rows.zeros(int).shape), 7.0)
    wanted[rows.interior] = whole[rows.slices]
    made = gl.load(path, rows, comm, "float64")
    for out in [made, made.astype("f4", "F"), made.astype(">c16"), [list(made[0]), list(made[1])]]:
        for row in out:
            for field in row:
                field[...] = 7
        assert gl.load(path, rows, comm, out=out) is out
        np.testing.assert_array_equal(out, wanted)

    made[...] = 7
    for bad, words in [
        (made[0], "leading axes"),
        (made[..., 1:], "has shape"),
        (made.astype("f2"), "not converted to float16"),
        (np.broadcast_to(0.0, made.shape), "read-only"),
    ]:
        with pytest.raises(gl.ArgumentError, match=words):
            gl.load(path, rows, comm, out=bad if ranks.rank == ranks.size - 1 else made)
    assert (made == 7).all()


@on_ranks
def test_records_follow_each_other_by_rank(ranks, tmp_path):
    path, whole = shared(tmp_path, ranks) / "u.npy", noise((sum(range(ranks.size)), 2))
    gl.save(path, whole[sum(range(ranks.rank)) :][: ranks.rank], None, ranks.comm)
    np.testing.assert_array_equal(np.load(path), whole, strict=True)
    even = gl.Layout.split(whole.shape, comm=ranks.comm)
    np.testing.assert_array_equal(gl.load(path, None, ranks.comm), whole[even.slices], strict=True)


@pytest.mark.parametrize("dtype", NUMBERS + OTHERS, ids=str)
@on_ranks(sizes=[3])
def test_every_plain_dtype_is_saved_and_loaded(ranks, dtype, tmp_path):
    path, (rows, mine), whole = shared(tmp_path, ranks) / "u.npy", layouts(ranks), any_values(dtype)
    gl.save(path, part(whole, rows), rows, ranks.comm)
    np.testing.assert_array_equal(np.load(path), whole, strict=True)
    native = whole.dtype.newbyteorder("=") if dtype in NUMBERS else whole.dtype
    own = tmp_path / f"{ranks.rank}.npy"
    with own.open("wb") as file:
        version = (3, 0) if dtype == PARTICLE else (2, 0)
        np.lib.format.write_array(file, np.asfortranarray(whole), version)
    for found in (gl.load(path, mine, ranks.comm), gl.load(own, mine)):
        np.testing.assert_array_equal(found, whole[mine.slices].astype(native), strict=True)


@on_ranks(sizes=[2])
def test_files_that_differ_are_not_stitched(ranks, tmp_path):
    (folder := tmp_path / str(ranks.rank)).mkdir()
    rows = gl.Layout.split(4, comm=ranks.comm)
    np.save(folder / "x.npy", np.full(4, ranks.rank))
    with pytest.raises(gl.Error, match="1/x.npy has other contents"):
        gl.load(folder / "x.npy", rows, ranks.comm)
    with pytest.raises(gl.Error, match="all ranks must save to one folder"):
        gl.save(folder / "x.npy", rows.zeros(int), rows, ranks.comm)


@alone
@pytest.mark.filterwarnings("ignore:.*Python 2")
@pytest.mark.parametrize(
    "text",
    [
        "{'descr': '<f8', 'fortran_order': False, 'shape': (4L,), }  \n",
        "{u'descr': u'>i4', u'fortran_order': True, u'shape': (2L, 3L)}\n",
        '{"shape":(2,2),"fortran_order":True,"descr":"<u1"}',
        " {'descr': '<c8',\r\n 'fortran_order': False,\r\n 'shape': (3,)}\r\n",
        "{'descr': [('2L', '<f4', (2L,))], 'fortran_order': False, 'shape': (3L,)}\n",
        "{'descr': '<f8', 'fortran_order': False, 'shape': (3, 0)}\n",
        "{'descr': '<f8', 'fortran_order': False, 'shape': (1,)}".ljust(10_000),
    ],
    ids=range(7),
)
def test_headers_of_other_writers(text, tmp_path):
    path, preamble = tmp_path / "u.npy", b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little")
    path.write_bytes(preamble + text.encode() + bytes(range(32)))
    wanted = np.load(path)
    np.testing.assert_array_equal(gl.load(path, gl.Layout(gl.file_header(path).shape)), wanted)


@alone
def test_any_safe_cast_and_empty_arrays(tmp_path):
    path = tmp_path / "u.npy"
    np.save(path, np.array([-1, 2], ">i2"))
    assert gl.load(path, gl.Layout(2, ghosts=1), dtype="int64").tolist() == [0, -1, 2, 0]
    for shape in [(3, 0), (0, 3)]:
        gl.save(path, np.zeros(shape, bool), gl.Layout(shape[1]))
        assert np.load(path).shape == gl.load(path, gl.Layout(shape[1])).shape == shape


@alone
def test_what_no_layout_or_file_can_hold(tmp_path):
    path, line = tmp_path / "u.npy", gl.Layout(2)
    for array, words in [(np.float64(1), "1 to 8 axes, not 0"), (np.array([None, 1]), r"\|O")]:
        np.save(path, array)
        with pytest.raises(gl.Error, match=words):
            gl.load(path, line)
    for fields, words in [
        ([np.ones(2), np.ones(2, int)], "one dtype"),
        ([np.ones(2), np.ones(1)], "field 1 has shape"),
        (np.ma.masked_all(2, PADDED), "masked"),
    ]:
        with pytest.raises(gl.Error, match=words):
            gl.save(path, fields, line)
