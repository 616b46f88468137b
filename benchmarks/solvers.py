"""Times dealiased and cosine transforms beside mpi4py-fft and FFTW-MPI, and batches of fields.

The peers are checked against SciPy, and `gridloom bench` checks itself against the definitions.
Contenders are timed in turns, so that a machine's drift touches all alike.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import scipy.fft
from harness import RANKS, Peer, gridloom, print_table
from numpy.typing import NDArray

EDGE, PADDED_EDGE = 128, 192
TOLERANCE = 5e-15

Array = NDArray[Any]
# A contender gives the milliseconds of some runs, for each of its ways.
Contender = Callable[[int], dict[str, list[float]]]


def cube(edge: int) -> str:
    return f"{edge}x{edge}x{edge}"


def bench(runs: int, *options: object) -> Any:
    return json.loads(gridloom("bench", "fft", *options, "--runs", runs, "--json"))


def ours(*options: object) -> Contender:
    return lambda runs: {"": bench(runs, *options)["times_ms"]}


def peer(name: str, field: Array, spectrum: Array, stack: ExitStack) -> Contender:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    files = [folder / "field.npy", folder / "spectrum.npy"]
    for file, array in zip(files, (field, spectrum), strict=True):
        np.save(file, array)
    worker = Peer(name, ["fft_peers.py", name, *map(str, files)], stack)
    if not worker.error < TOLERANCE:
        sys.exit(f"{name} does not compute the same thing: its error is {worker.error}")
    return worker.time


def race(contenders: list[Contender], rounds: int, runs: int) -> list[float]:
    """The median of each one's best way."""
    times: list[defaultdict[str, list[float]]] = [defaultdict(list) for _ in contenders]
    for _ in range(rounds):
        for contender, ways in zip(contenders, times, strict=True):
            for way, more in contender(runs).items():
                ways[way] += more
    return [min(map(median, ways.values())) for ways in times]


def band_limited(is_real: bool) -> tuple[Array, Array]:
    """A padded field with no Nyquist modes, and its coefficients."""
    parts = np.random.default_rng(0).standard_normal((2, EDGE, EDGE, EDGE))
    spectrum = scipy.fft.fftn(parts[0] if is_real else parts[0] + 1j * parts[1], norm="forward")
    for axis in range(3):
        np.moveaxis(spectrum, axis, 0)[EDGE // 2] = 0
    places = np.r_[: EDGE // 2, -EDGE // 2 : 0]
    padded = np.zeros([PADDED_EDGE] * 3, complex)
    padded[np.ix_(places, places, places)] = spectrum
    field = scipy.fft.ifftn(padded, norm="forward")
    return (field.real, spectrum[..., : EDGE // 2 + 1]) if is_real else (field, spectrum)


def row(case: str, rival: str, milliseconds: list[float]) -> list[str]:
    ratio = milliseconds[1] / milliseconds[0]
    return [case, f"{milliseconds[0]:.4g}", rival, f"{milliseconds[1]:.4g}", f"{ratio:.2f}×"]


def padded_rows(kind: str, dtype: str, rounds: int, runs: int) -> list[list[str]]:
    with ExitStack() as stack:
        contenders = [
            ours("--dtype", dtype, "--shape", cube(EDGE), "--padded", cube(PADDED_EDGE)),
            ours("--dtype", dtype, "--shape", cube(PADDED_EDGE)),
            peer("mpi4py-fft padded", *band_limited(kind == "real"), stack),
        ]
        padded, full, theirs = race(contenders, rounds, runs)
    case = f"{kind} {EDGE}³ padded to {PADDED_EDGE}³"
    return [
        row(case, f"gridloom's full {PADDED_EDGE}³", [padded, full]),
        row(case, "mpi4py-fft", [padded, theirs]),
    ]


def cosine_row(rounds: int, runs: int) -> list[str]:
    field = np.random.default_rng(0).standard_normal([EDGE] * 3)
    with ExitStack() as stack:
        contenders = [
            ours("--dtype", "float64", "--shape", cube(EDGE), "--kinds", "dct2"),
            peer("FFTW-MPI dct2", field, scipy.fft.dctn(field), stack),
        ]
        return row(f"DCT-II of {EDGE}³", "FFTW-MPI", race(contenders, rounds, runs))


def batch_row(edge: int, method: str, rounds: int, runs: int) -> list[str]:
    options = ["--dtype", "float64", "--shape", cube(edge), "--batch", 3, "--method", method]
    reports = [bench(runs * (EDGE // edge) ** 2, *options) for _ in range(rounds)]
    keys = ("times_ms", "one_field_at_a_time_ms")
    medians = [median(time for report in reports for time in report[key]) for key in keys]
    return row(f"three of real {edge}³, {method}", "three calls", medians)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="turns for each contender")
    parser.add_argument("--runs", type=int, default=7, help="timed runs in each turn")
    arguments = parser.parse_args()
    turns = arguments.rounds, arguments.runs
    rows = [*padded_rows("real", "float64", *turns), *padded_rows("complex", "complex128", *turns)]
    rows.append(cosine_row(*turns))
    for method in ("auto", "p2p"):
        rows += [batch_row(edge, method, *turns) for edge in (16, 32, 64, 128)]
    print(f"Forward plus backward in f64 on {RANKS} ranks of one thread, median in ms")
    print_table(["case", "gridloom", "against", "its time", "ratio"], rows)


if __name__ == "__main__":
    main()
