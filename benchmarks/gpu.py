"""gridloom against a plain copy, CuPy and cuFFT's own 3-d plan, on one GPU.

scripts/gpu-bundle packs this with a launcher. A figure that cannot be measured stops no other.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from harness import GRIDLOOM, print_table

EDGE = 512
RUNS = 21


def median_ms(work: Callable[[], object]) -> float:
    """As `gridloom bench` times a run: from an idle GPU to an idle GPU."""
    import cupy

    times = []
    for _ in range(RUNS + 1):
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        work()
        cupy.cuda.runtime.deviceSynchronize()
        times.append(1e3 * (time.perf_counter() - start))
    return median(times[1:])


def cupy_times(edge: int, dtype: str) -> dict[str, float]:
    import cupy
    from cupyx.scipy.fftpack import get_fft_plan

    cube = cupy.random.random((edge, edge, 2 * edge)).view("complex128").astype(dtype)
    turned, back = cupy.empty_like(cube), cupy.empty_like(cube)

    def there_and_back() -> None:
        cupy.copyto(turned, cube.transpose(1, 2, 0))
        cupy.copyto(back, turned.transpose(2, 0, 1))

    times = {"CuPy": median_ms(there_and_back)}
    if not ((turned[1, 2] == cube[:, 1, 2]).all() and (back == cube).all()):
        raise ValueError("CuPy's permutation is wrong")
    plan = get_fft_plan(cube)
    times["cuFFT"] = median_ms(lambda: plan.fft(cube, turned, cupy.cuda.cufft.CUFFT_FORWARD))
    mode = cube
    for k in (3, 2, 1):
        mode = (mode * cupy.exp(-2j * cupy.pi * k / edge * cupy.arange(edge))).sum(axis=-1)
    if not abs(turned[1, 2, 3] - mode) < 1e-4 * edge**1.5:
        raise ValueError("cuFFT's spectrum is wrong")
    return times


def measure(arguments: argparse.Namespace, dtype: str) -> dict[str, float]:
    def bench(launcher: list[str], *options: str) -> Any:
        shape = "x".join([str(arguments.edge)] * 3)
        command = [*launcher, arguments.gridloom, "bench", *options, "--shape", shape]
        command += ["--dtype", dtype, "--device", "cuda", "--runs", str(RUNS), "--json"]
        return json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))

    def permutation() -> dict[str, float]:
        options = ["--method", "p2p", "--schedule", "plain", "--effort", "exhaustive"]
        report = bench([], "transpose", *options)
        tuned, usual = (result["median_ms"] for result in report["results"])
        return {"copy": median(report["copy_times_ms"]), "permutation": usual, "tuned": tuned}

    def fft(name: str, launcher: list[str]) -> dict[str, float]:
        return {name: median(bench(launcher, "fft", "--method", "ipc")["forward_times_ms"])}

    parts: list[Callable[[], dict[str, float]]] = [
        permutation,
        lambda: cupy_times(arguments.edge, dtype),
        lambda: fft("FFT", []),
        lambda: fft("FFT on 2 ranks", [*arguments.launcher, "-n", "2"]),
    ]
    times: dict[str, float] = {}
    for part in parts:
        try:
            found = part()
            print(dtype, found, flush=True)
            times |= found
        except Exception as error:  # noqa: BLE001 (CuPy has no common base for its errors)
            print(f"{dtype}: not measured: {error!r}", flush=True)
    return times


# Each of gridloom's times with what it is held against, and the most that their ratio may be.
TARGETS = [
    ("permutation", "copy", 1 / 0.9),
    ("tuned", "copy", 1 / 0.9),
    ("permutation", "CuPy", 1.0),
    ("FFT", "cuFFT", 1.1),
    ("FFT on 2 ranks", "cuFFT", 1.8),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edge", type=int, default=EDGE)
    parser.add_argument("--gridloom", default=GRIDLOOM)
    parser.add_argument("launcher", nargs="+", help="MPI's, without the number of ranks")
    arguments = parser.parse_args()
    rows = []
    for dtype in ("complex64", "complex128"):
        times = measure(arguments, dtype)
        for ours, theirs, most in TARGETS:
            cells = ["", "", "", "not measured"]
            if ours in times and theirs in times:
                ratio = times[ours] / times[theirs]
                cells = [f"{figure:.3f}" for figure in (times[ours], times[theirs], ratio)]
                cells.append("met" if ratio <= most else "missed")
            rows.append([dtype, f"{ours} / {theirs}", f"{most:.2f}", *cells])
    print_table(["type", "figure", "target", "ours, ms", "theirs, ms", "ratio", ""], rows)
    # The targets are for the full size.
    good = {"met"} if arguments.edge == EDGE else {"met", "missed"}
    return int(any(row[-1] not in good for row in rows))


if __name__ == "__main__":
    sys.exit(main())
