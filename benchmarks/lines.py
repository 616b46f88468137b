"""Times 1-d transforms of very long lines against SciPy's, and measures the memory of each.

The memory is what planning and a first run add to the peak of a fresh process that holds the
input, so it includes the output. The error is relative to SciPy's result in long double.
"""

import argparse
import multiprocessing
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import scipy.fft
from harness import RANKS, print_table
from numpy.typing import NDArray

import gridloom as gl

Array = NDArray[Any]
Transform = Callable[[Array], Array]

KINDS = ["fft", "rfft", "dct1", "dct2", "dct3", "dst4"]
# Small factors, an odd length and a prime. For type I they are the number of intervals.
LENGTHS = [100_000, 4_000_000, 3**13, 1_000_003]
LEAST_RUNS, LEAST_SECONDS = 3, 0.2


def line(kind: str, points: int, dtype: str) -> Array:
    random = np.random.default_rng(0)
    values = random.standard_normal(points * (2 if kind == "fft" else 1), np.dtype(dtype))
    return values.view(np.result_type(dtype, 1j)) if kind == "fft" else values


def of_scipy(kind: str) -> Transform:
    if kind.endswith("fft"):
        return partial(getattr(scipy.fft, kind))
    return partial(getattr(scipy.fft, kind[:3]), type=int(kind[3]))


def of_gridloom(kind: Any, like: Array, threads: int) -> Transform:
    return gl.FFT(like.shape, like.dtype, kinds=kind.removeprefix("r"), threads=threads).forward


def status_bytes(name: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(name + ":")[1].split()[0])


def extra_bytes(kind: str, points: int, dtype: str, threads: int | None) -> int:
    """Runs gridloom on so many threads, or else SciPy."""

    def run(values: Array) -> None:
        (of_gridloom(kind, values, threads) if threads else of_scipy(kind))(values)

    values = line(kind, points, dtype)
    # A short line loads the library's code.
    run(values[:64])
    Path("/proc/self/clear_refs").write_text("5")
    before = status_bytes("VmRSS")
    run(values)
    return status_bytes("VmHWM") - before


def milliseconds(transform: Transform, values: Array) -> float:
    times: list[float] = []
    while len(times) < LEAST_RUNS or sum(times) < LEAST_SECONDS:
        start = time.perf_counter()
        transform(values)
        times.append(time.perf_counter() - start)
    return 1e3 * median(times)


def row(kind: str, points: int, dtype: str) -> list[str]:
    values = line(kind, points, dtype)
    transforms = [of_scipy(kind), *(of_gridloom(kind, values, count) for count in (1, RANKS))]
    exact = transforms[0](values.astype(np.result_type(values, np.longdouble)))
    errors = [np.linalg.norm(it(values) - exact) / np.linalg.norm(exact) for it in transforms]
    if not all(error < 10 * np.finfo(dtype).eps for error in errors):
        sys.exit(f"{kind} of {points} points is off by {errors}")
    times = [milliseconds(transform, values) for transform in transforms]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["gridloom", "scipy.fft"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        sizes = [pool.apply(extra_bytes, (kind, points, dtype, it)) for it in (None, RANKS)]
    return [
        kind,
        f"{points:,}",
        *(f"{each:.3g}" for each in times),
        *(f"{size / 1e6:.1f}" for size in sizes),
        *(f"{error:.1e}" for error in errors[:2]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", default=KINDS)
    parser.add_argument("--lengths", nargs="+", type=int, default=LENGTHS)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float64")
    options = parser.parse_args()
    rows = [
        row(kind, length + {"dct1": 1, "dst1": -1}.get(kind, 0), options.dtype)
        for length in options.lengths
        for kind in options.kinds
    ]
    times = ["SciPy, ms", "1 thread, ms", f"{RANKS} threads, ms"]
    heading = ["kind", "points", *times, "SciPy, MB", "MB", "SciPy's error", "error"]
    print_table(heading, rows)


if __name__ == "__main__":
    main()
