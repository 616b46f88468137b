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
