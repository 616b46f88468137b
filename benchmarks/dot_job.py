"""The job that dot.py starts. It checks every contender against a sum over the ids, and times them in turns."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from gather_scatter_peer import ids_of_ranks, pointer
from timing import Loop, compiled, race
from worker import COMM, reply

import gridloom as gl

RUNS_IN_A_TURN = 7


def turn(loop: Loop) -> list[float]:
    return [loop.seconds(1) for _ in range(RUNS_IN_A_TURN)]


def measure(edge: int, rounds: int) -> dict[str, dict[str, float]]:
    all_ids = ids_of_ranks([edge] * 3, "none")
    ids, copies = all_ids[COMM.rank], np.bincount(np.concatenate(all_ids))
    plan = gl.GatherScatter(ids, COMM)
    values, other, weights = np.empty(ids.size), 1.0 + ids % 7, 1 / plan.multiplicity()
    weighted_dot = compiled("fused_loops.c").weighted_dot
    weighted_dot.restype = ctypes.c_double
    arguments = (*map(pointer, (values, other, weights)), ctypes.c_size_t(ids.size))
    total = np.zeros(1)

    def loop() -> float:
        COMM.Allreduce(np.array([weighted_dot(*arguments)]), total)
        return float(total[0])

    def after_a_sum(product: Callable[[], float]) -> float:
        plan.apply(values)
        return product()

    products: dict[str, Callable[[], float]] = {
        "dot": partial(plan.dot, values, other),
        "loop": loop,
    }
    with_sums: dict[str, Callable[[], float]] = {
        name: partial(after_a_sum, product) for name, product in products.items()
    }
    with_sums["apply_dot"] = partial(plan.apply_dot, values, other)
    contenders = {"product": products, "sum and product": with_sums}
    for ways, of_id in zip(contenders.values(), [copies > 0, copies], strict=True):
        for name, way in ways.items():
            values[...] = 1
            if way() != np.dot(of_id, 1.0 + np.arange(copies.size) % 7):
                sys.exit(f"{name} is wrong")
    # Repeated sums of anything else would overflow.
    values[...] = 0
    turns = {
        name: {way: partial(turn, Loop([step])) for way, step in ways.items()}
        for name, ways in contenders.items()
    }
    return race(turns, rounds)


if __name__ == "__main__":
    for edge in sys.argv[2:]:
        reply(measure(int(edge), int(sys.argv[1])))
