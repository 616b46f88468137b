import numpy as np
import pytest
from support import noise, on_ranks

import gridloom as gl

UFUNCS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def all_ids(ranks):
    return np.random.default_rng(2).integers(1, 30, (ranks.size, 4, 5)) * 10**12


def combined(ids, values, ufunc=np.add):
    result = np.empty_like(values)
    for each in np.unique(ids):
        result[ids == each] = ufunc.reduce(values[ids == each], axis=0, dtype=values.dtype)
    return result


@pytest.mark.parametrize("operator", UFUNCS)
@pytest.mark.parametrize("dtype", ["int32", "int64", "float64"])
@on_ranks
def test_operators_equal_numpy(ranks, dtype, operator):
    ids = all_ids(ranks)
    values = noise(ids.shape, dtype)
    mine = values[ranks.rank].copy()
    assert gl.GatherScatter(ids[ranks.rank], comm=ranks.comm).apply(mine, operator) is mine
    wanted = combined(ids, values, UFUNCS[operator])[ranks.rank]
    np.testing.assert_allclose(mine, wanted, rtol=1e-12)


@on_ranks
def test_components_lists_and_starts(ranks):
    ids = all_ids(ranks)
    gs = gl.GatherScatter(np.asfortranarray(ids[ranks.rank]), ranks.comm, method="crystal")
    values = noise((*ids.shape, 3), "complex128").round()
    wanted, mine = combined(ids, values)[ranks.rank], values[ranks.rank]
    np.testing.assert_array_equal(gs.apply(mine.copy()), wanted)
    with gs.start([mine[..., 0].real.copy(), mine[..., 2].imag.copy()]) as pending:
        pass
    np.testing.assert_array_equal(pending.finish(), [wanted[..., 0].real, wanted[..., 2].imag])
    np.testing.assert_array_equal(gs.multiplicity(), combined(ids, np.ones_like(ids))[ranks.rank])


@on_ranks
def test_a_leading_axis_holds_fields(ranks):
    ids = all_ids(ranks)
    gs = gl.GatherScatter(ids[ranks.rank], ranks.comm)
    for components in [(), (2,)]:
        fields = noise((3, *ids.shape, *components), "int64")
        wanted = np.stack([combined(ids, field)[ranks.rank] for field in fields])
        mine = fields[:, ranks.rank].copy()
        assert gs.apply(mine) is mine
        np.testing.assert_array_equal(mine, wanted)
        np.testing.assert_array_equal(gs.start(fields[::-2, ranks.rank]).finish(), wanted[::-2])


@on_ranks(sizes=[2])
def test_a_list_tells_fields_from_components(ranks):
    gs, values = gl.GatherScatter([1, 1, 2], ranks.comm), np.arange(9).reshape(3, 3)
    assembly = ranks.size * np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    for given, wanted in [(list, values @ assembly), (lambda it: [it], assembly @ values)]:
        gs.apply(given(mine := values.copy()))
        np.testing.assert_array_equal(mine, wanted)
        with pytest.raises(ValueError, match="3 fields or one with 3 components"):
            gs.apply(values)
    assert gl.GatherScatter([1], ranks.comm).apply(np.ones((1, 1))).tolist() == [[ranks.size]]


@on_ranks
def test_flags(ranks):
    gs = gl.GatherScatter([7, -7, 0], ranks.comm)
    n = ranks.size
    assert gs.apply(np.array([1, 10, 100]), "add").tolist() == [n, n, 100]
    assert gs.apply(np.array([1, 10, 100]), "add", transpose=True).tolist() == [11 * n, 10, 100]
    flags = gl.GatherScatter(np.array([7, 7], np.uint8), ranks.comm, unique=True).flags()
    assert flags.tolist() == [ranks.rank > 0, True]


@on_ranks
def test_a_rank_may_have_no_entries(ranks):
    ids = [] if ranks.rank == 1 else [5]
    values = gl.GatherScatter(ids, ranks.comm).apply(np.ones((len(ids), 2)))
    assert values.tolist() == [[max(ranks.size - 1, 1)] * 2] * len(ids)


@on_ranks
def test_own_lists(ranks):
    after, before = (ranks.rank + 1) % ranks.size, (ranks.rank - 1) % ranks.size
    gs = gl.GatherScatter.from_lists(3, {after: [1, 2]}, [(before, [0, 0])], ranks.comm)
    assert gs.apply(np.array([100, 20, ranks.rank])).tolist() == [120 + before, 20, ranks.rank]


@on_ranks
def test_records_reach_their_ranks_in_order(ranks):
    particles = np.zeros((ranks.size, 9), [("at", "f8", 3), ("id", "i2")])
    particles["at"], particles["id"] = noise((ranks.size, 9, 3)), np.arange(9)
    targets = np.random.default_rng(3).integers(max(ranks.size - 1, 1), size=particles.shape)
    for records in (particles, particles["at"]):
        arrived = gl.route(records[ranks.rank], targets[ranks.rank], comm=ranks.comm)
        np.testing.assert_array_equal(arrived, records[targets == ranks.rank], strict=True)
    assert gl.route(np.zeros((0, 2)), [], ranks.comm).shape == (0, 2)


@pytest.mark.parametrize("count", [0, 1, 2, 5])
@on_ranks(sizes=(1, 3))
def test_each_array_of_a_tuple_is_routed(ranks, count):
    x, y = noise((2, ranks.size, count))
    at, ids = noise((ranks.size, count, 3)), noise((ranks.size, count), "int16")
    targets = np.random.default_rng(4).integers(ranks.size, size=x.shape)
    for kind, arrays in [(tuple, (x, y)), (tuple, (ids, at)), (list, (x, ids)), (tuple, (at,))]:
        mine = kind(array[ranks.rank] for array in arrays)
        arrived = gl.route(mine, targets[ranks.rank], ranks.comm)
        assert type(arrived) is kind and all(array.flags.aligned for array in arrived)
        for found, array in zip(arrived, arrays, strict=True):
            np.testing.assert_array_equal(found, array[targets == ranks.rank], strict=True)


@on_ranks(sizes=[2])
def test_all_ranks_read_a_list_of_arrays_alike(ranks):
    """On rank 0 alone, each list could hold two records or two arrays."""
    count = 3 if ranks.rank else 2
    here, table = [ranks.rank] * count, noise((count, 2))
    np.testing.assert_array_equal(gl.route(list(table), here, ranks.comm), table, strict=True)
    arrived = gl.route(list(table.T), here, ranks.comm)
    assert type(arrived) is list and np.array_equal(arrived, table.T)
    with pytest.raises(ValueError, match="numpy.stack"):
        gl.route(list(table[:2]), here[:2], ranks.comm)
    with pytest.raises(ValueError, match="several arrays to route, and others one"):
        gl.route(tuple(table.T) if ranks.rank else table, here, ranks.comm)
