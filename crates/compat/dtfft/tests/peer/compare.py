"""Compares gridloom's dtFFT interface with dtFFT itself: compare.py LIBRARY SEEDS.

Boxes, sizes and error codes must be equal. Our values must follow the definition, and dtFFT's must
do so too in all but a few runs, since it has faults.
"""

import sys
from collections import Counter
from random import Random

import numpy as np
import scipy.fft
from cases import some_case
from libraries import AUX_GETTERS, Dtfft, Gridloom
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
FORWARD, BACKWARD = 11, 12
X_BRICKS, X_PENCILS, X_FOURIER, Y_PENCILS, Z_PENCILS, Z_BRICKS = range(1, 7)
TRANSPOSES, RESHAPES = [1, -1, 2, -2, 3, -3], [11, 12, 13, 14]
# From the header's number of a kind to SciPy's.
TYPES = {3: 1, 5: 2, 4: 3, 6: 4, 7: 1, 9: 2, 8: 3, 10: 4}


def spectrum_of(case, field):
    """Arrays here are indexed by x, y, z."""
    if case.executor == 0:
        return field
    if case.family == "c2c":
        return np.fft.fftn(field)
    if case.family == "r2c":
        return np.fft.rfftn(field.T).T
    for axis, kind in enumerate(case.kinds):
        field = (scipy.fft.dct if kind < 7 else scipy.fft.dst)(field, TYPES[kind], axis=axis)
    return field


def round_trip_factor(case, shape):
    if case.executor == 0 or case.family != "r2r":
        return np.prod(shape) if case.executor else 1
    periods = [2 * (n + {3: -1, 7: 1}.get(k, 0)) for n, k in zip(shape, case.kinds, strict=True)]
    return np.prod(periods)


def part(whole, dim, starts, counts):
    """A box of the array as it lies in memory."""
    turned = whole.transpose(np.roll(range(whole.ndim), 1 - dim))
    box = tuple(slice(start, start + count) for start, count in zip(starts, counts, strict=False))
    return turned[box[: whole.ndim]].ravel("F")


def runs(case, facts, seed):
    """Each call that the plan should serve, with this rank's input and output."""
    shape = case.dims if case.box is None else facts["dims"]
    random = np.random.default_rng(seed)

    def noise(shape, is_complex):
        values = random.standard_normal((2, *shape)).astype(np.float32).astype(float)
        return values[0] + 1j * values[1] if is_complex else values[0]

    def at(layout, whole):
        return part(whole, *facts[f"layout {layout}"][:3])

    field = noise(shape, case.family == "c2c")
    is_halved = case.family == "r2c"
    modes = noise([shape[0] // 2 + 1, *shape[1:]], True) if is_halved else field
    first, last = X_FOURIER if is_halved else X_PENCILS, [Y_PENCILS, Z_PENCILS][len(shape) - 2]
    has_bricks = facts[f"layout {X_BRICKS}"] != "error 16"
    for name, there, back, ends, whole, applies in [
        ("transpose", 1, -1, (first, Y_PENCILS), modes, True),
        ("transpose", 2, -2, (Y_PENCILS, last), modes, len(shape) == 3),
        ("transpose", 3, -3, (first, last), modes, facts["z_slab_enabled"]),
        ("reshape", 11, 12, (X_BRICKS, X_PENCILS), field, has_bricks),
        ("reshape", 13, 14, (last, Z_BRICKS), modes, has_bricks),
    ]:
        if applies:
            source, target = (at(end, whole) for end in ends)
            yield name, there, source, target
            yield name, back, target, source
    if case.executor or not is_halved:
        sizes = facts["local_sizes"]
        dim = 2 if facts["y_slab_enabled"] else len(shape)
        source, target = (
            part(field, 1, *sizes[:2]),
            part(spectrum_of(case, field), dim, *sizes[2:4]),
        )
        yield "execute", FORWARD, source, target
        yield "execute", BACKWARD, target, source * round_trip_factor(case, shape)


def outcome(plan, case, run, is_in_place):
    """The code, and whether all ranks have the expected values."""
    name, number, given, expected = run
    types = [(np.float32, np.complex64), (np.float64, np.complex128)][case.precision]
    given = given.astype(types[np.iscomplexobj(given)])
    # The margin shows writes beyond the allocation size.
    size, margin = plan.get("alloc_bytes"), 1 << 16
    source, target = (np.zeros(size + margin, np.uint8) for _ in range(2))
    source[: given.nbytes] = given.view(np.uint8)
    target = source if is_in_place else target
    if code := plan.run(name, source, target, number):
        return code, True
    result = np.frombuffer(target, types[np.iscomplexobj(expected)], expected.size)
    scale = WORLD.allreduce(np.abs(expected).max(initial=0), MPI.MAX)
    tolerance = [1e-5, 1e-13][case.precision] * scale * (name == "execute" and case.executor)
    is_right = np.all(np.abs(result - expected) <= tolerance) and not target[size:].any()
    return 0, WORLD.allreduce(bool(is_right), MPI.LAND)


def refusals(plan):
    """The codes for calls that no plan serves."""
    one, other = np.zeros(1), np.zeros(1)
    return {
        (name, number, target is one): plan.run(name, one, target, number, one)
        for name, numbers in [("transpose", TRANSPOSES), ("reshape", RESHAPES), ("execute", [11])]
        for number in [*numbers, 0]
        for target in (one, other)
    }


def require_equal(ours, theirs, context):
    differing = {key: (ours[key], theirs[key]) for key in ours if ours[key] != theirs[key]}
    assert not differing, f"rank {WORLD.rank}: ours and dtFFT's are {differing} for {context}"


def compare(libraries, seed, tally):
    case = some_case(Random(seed), WORLD.size, WORLD.rank)
    comm = WORLD.Create_cart(case.cartesian) if case.cartesian else WORLD
    ours, theirs = (library.create(case, comm) for library in libraries)
    context = f"seed {seed}, {case}"
    require_equal({"code": ours.code}, {"code": theirs.code}, context)
    tally[f"refused with {ours.code}" if ours.code else case.form] += 1
    if ours.code == 0:
        facts, their_facts = ours.facts(), theirs.facts()
        if facts[f"layout {X_BRICKS}"] != "error 16" and case.backend[1] != "mpi_dt":
            # gridloom's sizes may be larger there.
            their_facts |= {name: max(facts[name], their_facts[name]) for name in AUX_GETTERS}
        require_equal(facts, their_facts, context)
        require_equal(refusals(ours), refusals(theirs), context)
        pencils = [value for name, value in facts.items() if name.startswith("layout")]
        # dtFFT may abort or hang when a rank holds nothing.
        is_safe = WORLD.allreduce(all(pencil[3] != 0 for pencil in pencils), MPI.LAND)
        for run in runs(case, facts, seed):
            for is_in_place in [False, True][: 1 + (run[0] == "execute")]:
                call = f"{run[0]} {run[1]}{' in place' * is_in_place} of {context}"
                code, is_right = outcome(ours, case, run, is_in_place)
                assert is_right and (code == 0 or is_in_place), f"code {code} or wrong: {call}"
                tally["runs"] += 1
                if is_safe:
                    their_code, is_right = outcome(theirs, case, run, is_in_place)
                    require_equal({"code": code}, {"code": their_code}, call)
                    tally["runs like dtFFT's" if is_right else "runs that dtFFT got wrong"] += 1
        ours.destroy()
        theirs.destroy()
    if case.cartesian:
        comm.Free()


def main(path, seeds):
    libraries, tally = [Gridloom(path), Dtfft()], Counter()
    for seed in range(int(seeds)):
        compare(libraries, 1_000_000 * WORLD.size + seed, tally)
    assert tally["runs like dtFFT's"] > 10 * tally["runs that dtFFT got wrong"], tally
    if WORLD.rank == 0:
        print(f"compared on {WORLD.size} ranks: {dict(sorted(tally.items()))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
