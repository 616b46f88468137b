"""Times scipy.fft with and without gridloom's backend, on the same arrays and workers.

A ratio is SciPy's time over the backend's. `first` compares the calls that make their plans, and
with --fresh those are also the first calls of a process. Every result is checked against SciPy's.
"""

import argparse
import math
import multiprocessing
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
from harness import RANKS, print_table

import gridloom.scipy_fft
from gridloom._scipy_run import PLANS

Shape = tuple[int, ...]
FUNCTIONS = ["fftn", "rfftn", "irfftn", "dctn"]
OTHER_FUNCTIONS = ["ifftn", "hfftn", "ihfftn", "idctn", "dstn"]
SHAPES: dict[str, list[Shape]] = {
    "large": [
        *[(1000, 1000), (1024, 1024), (1080, 1920), (2048, 2048), (3000, 3000)],
        *[(100, 100, 100), (127, 131, 61), (128, 128, 128), (200, 150, 90), (192, 192, 192)],
    ],
    "small": [(8,), (4096,), (8, 8), (64, 64), (256, 256), (512, 512), (16,) * 3, (48,) * 3],
    "lines": [(65536,), (131072,), (1_000_000,), (1_000_003,), (4_194_304,)],
}
# Short calls are timed in batches of about this length.
BATCH_SECONDS = 0.002


class Case(NamedTuple):
    function: str
    shape: Shape
    precision: str
    axes: Shape | None = None
    layout: str = "C"

    def __str__(self) -> str:
        axes = f" axes {list(self.axes)}" if self.axes else ""
        layout = "" if self.layout == "C" else f" {self.layout}"
        return f"{self.function} {'x'.join(map(str, self.shape))} {self.precision}{axes}{layout}"

    def call(self, workers: int) -> Callable[[], Any]:
        shape, options = list(self.shape), {"workers": workers, "axes": self.axes}
        if is_halved := self.function in ("irfftn", "hfftn"):
            axes = self.axes or range(len(shape))
            options["s"] = tuple(shape[axis] for axis in axes)
            shape[axes[-1]] = shape[axes[-1]] // 2 + 1
        is_complex = is_halved or self.function in ("fftn", "ifftn")
        shape[-1] *= 1 + is_complex
        x = np.random.default_rng(0).random(shape, np.dtype(self.precision)) - 0.5
        x = x.view(np.result_type(x, 1j)) if is_complex else x
        x = np.asfortranarray(x) if self.layout == "F" else x
        x = x[::-1] if self.layout == "reversed" else x
        return partial(getattr(scipy.fft, self.function), x, **options)


def random_cases(count: int, least: float, most: float) -> Iterator[Case]:
    """Draws any function, layout, axes and lengths, for so many points."""
    draw = random.Random(0)
    for _ in range(count):
        points = least * (most / least) ** draw.random()
        shares = [0.1 + draw.random() for _ in range(draw.choice([1, 2, 2, 2, 3, 3]))]
        lengths = [math.ceil(points ** (share / sum(shares))) for share in shares]
        shape = tuple(
            scipy.fft.next_fast_len(n, True) if draw.random() < 0.7 else n for n in lengths
        )
        some = tuple(draw.sample(range(len(shape)), draw.randint(1, len(shape))))
        yield Case(
            draw.choice(2 * FUNCTIONS + OTHER_FUNCTIONS),
            shape,
            draw.choice(["float32", "float64"]),
            draw.choice([None, some]),
            draw.choice(["C", "C", "C", "F", "reversed"]),
        )


def seconds(call: Callable[[], Any], has_backend: bool, runs: int = 1) -> float:
    with scipy.fft.set_backend(gridloom.scipy_fft) if has_backend else nullcontext():
        start = time.perf_counter()
        for _ in range(runs):
            call()
        return (time.perf_counter() - start) / runs


def first_seconds(case: Case, workers: int, has_backend: bool) -> float:
    return seconds(case.call(workers), has_backend)


def forget_plans() -> None:
    PLANS.idle.clear()
    # SciPy keeps 16 plans of each type, and has no call to drop them.
    for length in range(2, 19):
        for dtype in "fd":
            line = np.zeros(length, dtype)
            scipy.fft.fft(scipy.fft.rfft(scipy.fft.dct(line)), length)


class Row(NamedTuple):
    case: Case
    is_served: bool
    scipy_seconds: float
    ratio: float
    first_ratio: float | None


def measure(case: Case, options: argparse.Namespace) -> Row:
    call = case.call(options.workers)
    wanted = call()
    PLANS.idle.clear()
    with scipy.fft.set_backend(gridloom.scipy_fft):
        found = call()
    # numpy.linalg.norm would leave OpenBLAS's threads spinning.
    error = np.abs(found - wanted).max() / np.abs(wanted).max()
    if found.dtype != wanted.dtype or not error < 20 * np.finfo(wanted.dtype).eps:
        sys.exit(f"{case} is off by {error}")
    is_served = bool(PLANS.idle)
    del found, wanted

    def first(has_backend: bool) -> float:
        if options.fresh:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply(first_seconds, (case, options.workers, has_backend))
        forget_plans()
        return seconds(call, has_backend)

    def race(turn: Callable[[bool], float], rounds: int) -> tuple[float, float]:
        turns = [(turn(False), turn(True)) for _ in range(rounds)]
        return median(theirs for theirs, _ in turns), median(a / b for a, b in turns)

    runs = math.ceil(BATCH_SECONDS / seconds(call, False))
    steady = race(partial(seconds, call, runs=runs), options.rounds * (1 if runs == 1 else 5))
    is_large = math.prod(case.shape) >= 1e6
    return Row(case, is_served, *steady, race(first, options.rounds)[1] if is_large else None)


def report(title: str, rows: list[Row]) -> None:
    cells = [
        [
            str(row.case),
            "gridloom" if row.is_served else "SciPy",
            f"{1e3 * row.scipy_seconds:.4g}",
            *(f"{ratio:.2f}×" if ratio else "" for ratio in (row.ratio, row.first_ratio)),
        ]
        for row in rows
    ]
    print_table([title, "served by", "SciPy, ms", "ratio", "first"], cells)
    print(f"\ngridloom served {sum(row.is_served for row in rows)} of {len(rows)} cases")
    firsts = [row.first_ratio for row in rows if row.first_ratio]
    for name, ratios in ("ratio", [row.ratio for row in rows]), ("first", firsts):
        if ratios:
            print(f"{name}: geometric mean {geometric_mean(ratios):.2f}×, least {min(ratios):.2f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=list(SHAPES), default=list(SHAPES))
    parser.add_argument("--functions", nargs="+", default=FUNCTIONS)
    parser.add_argument("--shapes", nargs="+", help="in place of the groups, as in 200x150x90")
    parser.add_argument("--random", type=int, metavar="CASES", help="in place of the groups")
    parser.add_argument("--points", nargs=2, type=float, default=[3e4, 3e6], help="for --random")
    parser.add_argument("--workers", type=int, default=RANKS)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side")
    parser.add_argument("--fresh", action="store_true", help="a process for each first call")
    options = parser.parse_args()
    shapes = {group: SHAPES[group] for group in options.groups}
    if options.shapes:
        shapes = {"case": [tuple(map(int, shape.split("x"))) for shape in options.shapes]}
    groups = {
        group: [
            Case(function, shape, precision)
            for precision in ["float64", "float32"]
            for shape in listed
            for function in options.functions
        ]
        for group, listed in shapes.items()
    }
    if options.random:
        groups = {"random": list(random_cases(options.random, *options.points))}
    for title, cases in groups.items():
        report(title, [measure(case, options) for case in cases])


if __name__ == "__main__":
    main()
