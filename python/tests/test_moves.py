"""Layouts, redistributions and halos."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from support import alone, assert_holds, noise, on_ranks, part

import gridloom as gl

SHAPE = (10, 3, 7)
RECORD = np.dtype([("id", "<i8"), ("at", "<f4", 3), ("tag", "S3")])


def layouts(ranks):
    rows = gl.Layout.split(SHAPE, grid=(ranks.size, 1, 1), comm=ranks.comm, ghosts=2)
    # The first rank has all but one plane, and those between it and the last have none.
    cuts = [0, *[2] * (ranks.size - 1), 3][ranks.rank :]
    order = (2, 0, 1) if ranks.rank % 2 else (1, 2, 0)
    return rows, gl.Layout(SHAPE, (0, cuts[0], 0), (10, cuts[1] - cuts[0], 7), order=order)


@alone
def test_a_split_follows_the_rule():
    parts = gl.threads(4, lambda comm: gl.Layout.split((10, 3), comm=comm, ghosts=[(1, 2), 0]))
    assert [box.count[0] for box in parts[0].boxes] == [2, 2, 3, 3]
    last = parts[3]
    assert (last.shape, last.start, last.count) == ((10, 3), (7, 0), (3, 3))
    assert last.slices == last.boxes[3].slices == (..., slice(7, 10), slice(0, 3))
    assert last.interior == (..., slice(1, 4), slice(0, 3))
    assert last.owner((4, 0)) == 2
    assert last.owner([[0, 0], [3, 2], [9, 1]]).tolist() == [0, 1, 3]
    assert last.with_order((1, 0)).zeros("int16", fields=2).strides == (36, 2, 12)
    assert last.with_ghosts(1).empty(bool).shape == (5, 5)
    assert last != parts[2]
    with pytest.raises(ValueError, match="numpy.stack"):
        last.owner((np.array([0, 2]), np.array([1, 2])))


@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))]
)
@on_ranks(sizes=[4])
def test_a_copy_of_a_layout_is_complete(ranks, copied):
    fft = gl.FFT(SHAPE, "float32", ranks.comm, grid=(2, 2) if ranks.size == 4 else None)
    points = np.argwhere(np.ones(fft.output.shape))
    spectrum = copied(fft.output.with_ghosts(1))
    assert spectrum == fft.output.with_ghosts(1) and spectrum.zeros().dtype == np.complex64
    assert len(spectrum.boxes) == ranks.size and spectrum.boxes == fft.output.boxes
    assert (
        spectrum.with_order((2, 1, 0)).owner(points).tolist() == fft.output.owner(points).tolist()
    )
    assert (copied(gl.Layout(3)).dtype, copied(gl.Layout(3)).boxes) == (None, None)


@on_ranks(sizes=[3])
def test_a_source_is_cast_where_that_is_safe(ranks):
    (rows, mine), whole = layouts(ranks), noise((2, *SHAPE), ">i2")
    move = gl.Redistribute(rows, mine, "int32", ranks.comm)
    assert_holds(move(part(whole, rows)), mine, whole)
    assert_holds(move.start(part(whole[0], mine), reverse=True).finish(), rows, whole[0])
    with pytest.raises(TypeError, match="int64, but must hold int32"):
        move(rows.zeros("int64"))
    records = np.zeros(SHAPE, RECORD.newbyteorder())
    records["id"] = whole[0]
    moved = gl.Redistribute(rows, mine, RECORD, ranks.comm)(part(records, rows))
    assert_holds(moved["id"], mine, whole[0])


@pytest.mark.parametrize("dtype", ["int8", "float16", ">f8", "complex128", RECORD], ids=str)
@on_ranks
def test_any_element_goes_there_and_back(ranks, dtype):
    size = np.prod(SHAPE) * np.dtype(dtype).itemsize
    whole = np.frombuffer(np.random.default_rng(1).bytes(size), dtype).reshape(SHAPE)
    rows, mine = layouts(ranks)
    move = gl.Redistribute(rows, mine, dtype, comm=ranks.comm)
    b = move(part(whole, rows))
    assert b.dtype == dtype and b.tobytes() == whole[mine.slices].tobytes()
    assert move.reverse(b).tobytes() == part(whole, rows).tobytes()


@on_ranks
def test_any_number_of_fields_and_starts(ranks):
    rows, mine = layouts(ranks)
    move, whole = gl.Redistribute(rows, mine, "float32", ranks.comm), noise((3, *SHAPE), "float32")
    a = part(whole, rows)
    assert_holds(move(a), mine, whole)
    assert_holds(move([a[1], a[0]]), mine, whole[[1, 0]])
    b = mine.empty("float32")
    pending = move.start(a[2], out=b)
    with pytest.raises(ValueError, match="in flight"):
        move(a[0])
    while not pending.test():
        pass
    assert pending.finish() is b
    assert_holds(b, mine, whole[2])
    with move.start(b, out=a[0], reverse=True):
        pass
    assert_holds(a[0], rows, whole[2])


@pytest.mark.parametrize("fields", [None, 2])
@pytest.mark.parametrize("shape", [SHAPE, (1, 2, 2)])
@on_ranks
def test_transposes_in_place(ranks, shape, fields):
    whole = noise((fields, *shape) if fields else shape)
    move = gl.Redistribute.transpose(shape, 2, 0, float, ranks.comm, fields=fields)
    assert (move.source.count[2], move.target.count[0]) == (shape[2], shape[0])
    a, b = move.in_place()
    a[...] = whole[move.source.slices]
    assert_holds(move(a, out=b), move.target, whole)
    assert_holds(move.reverse(b, out=a), move.source, whole)


@on_ranks(sizes=[3])
def test_lossy_compression_keeps_its_bound(ranks):
    (rows, mine), whole = layouts(ranks), noise(SHAPE)
    move = gl.Redistribute(rows, mine, float, ranks.comm, compression=("accuracy", 1e-3))
    error = np.abs(move(part(whole, rows)) - whole[mine.slices]).max(initial=0)
    assert error <= 1e-3 and (error > 0) == (0 not in mine.count)


@on_ranks
def test_plans_share_a_borrowed_workspace(ranks):
    (rows, mine), whole, shared = layouts(ranks), noise(SHAPE), gl.Workspace(borrowing=True)
    options = {"comm": ranks.comm, "workspace": shared, "method": "p2p"}
    there = gl.Redistribute(rows, mine, float, **options)
    back = gl.Redistribute(mine, rows, float, **options)
    with shared.lend(np.empty(shared.bytes, np.uint8)):
        assert_holds(back(there(part(whole, rows))), rows, whole)


@on_ranks
def test_halos_equal_numpy_padding(ranks):
    whole = noise((2, *SHAPE), "int64")
    rows = gl.Layout.split(SHAPE, comm=ranks.comm, order=(2, 0, 1), ghosts=(3, (0, 1), 1))
    halo = gl.Halo(rows, "int64", periodic=(True, True, False), corners=True, comm=ranks.comm)
    padded = np.pad(
        np.pad(whole, ((0, 0), (3, 3), (0, 1), (0, 0)), "wrap"), [(0, 0)] * 3 + [(1, 1)]
    )
    wanted = padded[:, rows.start[0] :][:, : rows.count[0] + 6]
    a, b = part(whole, rows), part(whole[0], rows)
    assert halo.update(a) is a
    np.testing.assert_array_equal(a, wanted)
    np.testing.assert_array_equal(halo.start(b).finish(), wanted[0])

    copies = np.zeros(SHAPE, np.int64)
    for box in rows.boxes:
        for i, j in itertools.product(range(-3, box.count[0] + 3), range(4)):
            copies[(box.start[0] + i) % 10, j % 3] += 1
    assert_holds(halo.accumulate(b), rows, whole[0] * copies)


@alone
def test_a_halo_may_be_narrower_than_the_ghosts():
    line = gl.Layout(3, ghosts=2)
    halo = gl.Halo(line, int, periodic=True, widths=[(1, 0)])
    assert halo.update(np.array([0, 0, 1, 2, 3, 0, 0])).tolist() == [0, 3, 1, 2, 3, 0, 0]
