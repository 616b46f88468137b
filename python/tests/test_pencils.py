"""Pencils, output orders, a halo's sides and dot products."""

import itertools
import pickle

import numpy as np
import pytest
from support import alone, assert_holds, noise, on_ranks, part

import gridloom as gl

SHAPE = (10, 3, 7)


@pytest.mark.parametrize("order", [None, (2, 1, 0)])
@on_ranks
def test_one_plan_transposes_every_type(ranks, order):
    pencils = gl.Pencils(SHAPE, "float64", ranks.comm, grid=(0, 1), order=order)
    assert pencils.grid == (ranks.size, 1) and pencils.y.empty().dtype == "float64"
    for dtype, (source, target) in zip(
        itertools.cycle(["float64", "complex64", "int16"]), itertools.permutations("xyz", 2)
    ):
        whole, layout = noise(SHAPE, dtype), getattr(pencils, target)
        for _ in range(2):
            moved = pencils.transpose(source, target, part(whole, getattr(pencils, source)))
            assert moved.dtype == dtype and layout.order == (order or (0, 1, 2))
            assert_holds(moved, layout, whole)
    fields = noise((3, *SHAPE))
    assert_holds(pencils.start("z", "y", fields[pencils.z.slices]).finish(), pencils.y, fields)
    out = pencils.z.empty("complex128")
    assert pencils.transpose("y", "z", fields[0][pencils.y.slices], out) is out
    assert_holds(out, pencils.z, fields[0])


@alone
def test_the_first_ranks_may_get_the_remainder():
    def boxes(comm):
        layout = gl.Pencils(SHAPE, float, comm, (3, 1), remainder="first").z
        return pickle.loads(pickle.dumps(layout)).boxes, layout.count[0]

    found = gl.threads(3, boxes)
    assert [count for _, count in found] == [box.count[0] for box in found[0][0]] == [4, 3, 3]


@on_ranks
def test_wrong_pencils_are_refused_on_all_ranks(ranks):
    with pytest.raises(ValueError, match="does not fit"):
        gl.Pencils(SHAPE, float, ranks.comm, grid=(5, 7))
    pencils = gl.Pencils(SHAPE, float, ranks.comm)
    u = pencils.x.zeros()
    for source, target, array, words in [
        ("x", "w", u, 'a pencil is "x"'),
        (0, 1, u, 'a pencil is "x"'),
        ("x", "x", u, "both are x"),
        ("x", "y", u[1:], "has shape"),
        ("x", "y", u.astype(bool), "not bool"),
        ("x", "y", [], "at least one array"),
    ]:
        with pytest.raises(gl.Error, match=words):
            pencils.transpose(source, target, array)
    assert not pencils.transpose("x", "y", u).any()


@on_ranks
def test_an_output_takes_an_order(ranks):
    whole = noise(SHAPE)
    fft = gl.FFT(SHAPE, float, ranks.comm, output_order=(2, 0, 1))
    move = gl.Redistribute.transpose(SHAPE, 2, 0, float, ranks.comm, output_order=(2, 0, 1))
    assert fft.output.order == move.target.order == (2, 0, 1)
    assert_holds(fft.forward(whole[fft.input.slices]), fft.output, np.fft.rfftn(whole))
    assert_holds(move(whole[move.source.slices]), move.target, whole)


@on_ranks
def test_a_halos_run_chooses_its_sides(ranks):
    whole, layout = noise(SHAPE), gl.Layout.split(SHAPE, comm=ranks.comm, ghosts=1)
    halo = gl.Halo(layout, float, ranks.comm, periodic=True)
    first, count = layout.start[0], layout.count[0]
    wrapped = np.pad(whole, 1, "wrap")[first : first + count + 2]
    for sides, filled in [
        ({"high": True}, np.s_[1:, 1:, 1:]),
        ({"low": (True, False, False), "high": (False, False, True)}, np.s_[:-1, 1:-1, 1:]),
        ({"low": False}, np.s_[1:-1, 1:-1, 1:-1]),
    ]:
        wanted = np.zeros_like(wrapped)
        wanted[filled] = wrapped[filled]
        assert np.array_equal(halo.update(part(whole, layout), **sides), wanted)
        assert np.array_equal(halo.start(part(whole, layout), **sides).finish(), wanted)
    for wrong in [0, 2], (1, 0, 1), [True], "x":
        with pytest.raises(ValueError, match="low must be True, False, or one of them"):
            halo.update(layout.zeros(float), low=wrong)


@pytest.mark.parametrize("components", [(), (4,)])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@on_ranks
def test_a_dot_product_counts_each_point_once(ranks, dtype, components):
    ids = np.random.default_rng(2).integers(1, 30, (ranks.size, 4, 4))
    plan, mine = gl.GatherScatter(ids[ranks.rank], ranks.comm), ids[ranks.rank]
    a, b = noise((2, 30, *components), dtype)
    used = np.unique(ids)
    assert plan.dot(a[mine], b[mine]) == pytest.approx(np.vdot(a[used], b[used]), rel=1e-5)
    values, sums = a[mine], (a.T * np.bincount(ids.ravel(), minlength=30)).T
    assert plan.apply_dot(values, b[mine]) == pytest.approx(np.vdot(sums[used], b[used]), rel=1e-5)
    np.testing.assert_allclose(values, sums[mine], rtol=1e-5)
    assert plan.dot(np.ones((4, 4), int), np.ones((4, 4))) == len(used)
    for first, second, words in [(values, values[1:], "one shape"), (mine, mine, "not int64")]:
        with pytest.raises(gl.Error, match=words):
            plan.dot(first, second)
