"""Looks for slow cases among shapes, memory orders and kinds, against ducc0 on the same arrays.

Each case is a forward transform out of place in one process, which is checked against ducc0's.
"""

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import ducc0
import numpy as np
from harness import RANKS, print_table

import gridloom as gl

# A shape, a dtype, the kind of all axes, and the memory orders of the input and of the output.
Case = tuple[tuple[int, ...], str, Any, tuple[int, ...], tuple[int, ...]]
SHAPES = {
    "odd lengths": [(120, 100, 75), (99, 105, 81), (1001, 1001), (97, 101, 103)],
    "short lines": [
        (250_000, 2),
        (170_000, 3),
        (100_000, 5),
        (2, 250_000),
        (300, 300, 7),
        (6,) * 7,
    ],
    "long lines": [(16, 60_000), (60_000, 16), (8192, 128), (100, 10_007), (3, 3, 1 << 17)],
}
DTYPES = ["float64", "complex128", "float32", "complex64"]
CUBE, TURNS = (96, 96, 96), 7


def groups() -> Iterator[tuple[str, list[Case]]]:
    for name, shapes in SHAPES.items():
        orders = [tuple(range(len(shape))) for shape in shapes]
        pairs = itertools.product(zip(shapes, orders, strict=True), DTYPES)
        yield name, [(shape, dtype, "fft", order, order) for (shape, order), dtype in pairs]
    orders = list(itertools.permutations(range(3)))
    triples = itertools.product(DTYPES[:2], orders, orders)
    yield "pairs of orders", [(CUBE, dtype, "fft", a, b) for dtype, a, b in triples]
    kinds = [f"{name}{number}" for name in ("dct", "dst") for number in range(1, 5)]
    cosines = itertools.product(DTYPES[::2], kinds)
    yield "kinds", [(CUBE, dtype, kind, orders[0], orders[0]) for dtype, kind in cosines]


def seconds(work: Callable[[], object]) -> float:
    """After a first run, in which the other library's threads fall asleep."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ratio(case: Case) -> float:
    shape, dtype, kind, input_order, output_order = case
    plan = partial(gl.FFT, shape, dtype, kinds=kind, order=input_order, threads=RANKS)
    modes = plan().output.shape
    fft = plan(output=gl.Layout(modes, [0] * len(modes), modes, order=output_order))
    field, ours, theirs = fft.input.zeros(), fft.output.zeros(), fft.output.zeros()
    field[...] = np.random.default_rng(0).standard_normal(shape)
    if kind == "fft":
        transform = ducc0.fft.c2c if np.iscomplexobj(field) else ducc0.fft.r2c
    else:
        transform = partial(getattr(ducc0.fft, kind[:3]), type=int(kind[3]))
    runs = partial(fft.forward, field, ours), partial(transform, field, out=theirs, nthreads=RANKS)
    times = [[seconds(run) for run in runs] for _ in range(TURNS)]
    if not np.abs(ours - theirs).max() < 30 * np.finfo(dtype).eps * np.abs(theirs).max():
        sys.exit(f"{case} differs from ducc0's result")
    return median(peer / own for own, peer in times)


def main() -> None:
    rows = []
    for name, cases in groups():
        ratios = {case: ratio(case) for case in cases}
        for case, value in ratios.items():
            print(*case, f"{value:.2f}×", file=sys.stderr)
        least = min(cases, key=ratios.__getitem__)
        figures = [f"{value:.2f}×" for value in (geometric_mean(ratios.values()), ratios[least])]
        rows.append([name, str(len(cases)), *figures, " ".join(map(str, least))])
    print_table(["group", "cases", "geometric mean", "least", "its case"], rows)


if __name__ == "__main__":
    main()
