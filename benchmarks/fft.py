"""Times gridloom's FFT beside FFTW-MPI, dtFFT and ducc0, and prints the ratios.

Every contender first transforms the same random field, which is checked against SciPy in long
double. They are then timed in turns, so that a machine's drift touches all alike.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import scipy.fft
from harness import RANKS, Peer, gridloom, print_table
from numpy.typing import NDArray

CASES = ["complex:128x128x128", "complex:256x256x256", "real:192x192x192"]
MPI_PEERS = ["FFTW-MPI", "dtFFT"]
PEERS = [*MPI_PEERS, "ducc0"]
TOLERANCE = 5e-15


@dataclass
class Result:
    case: str
    milliseconds: dict[str, float]
    errors: dict[str, float]
    plan_ms: float
    workspace_copies: float


def gridloom_error(field: NDArray[Any], reference: NDArray[Any], folder: Path) -> float:
    np.save(folder / "in.npy", field)
    gridloom("fft", folder / "in.npy", folder / "out.npy")
    difference = np.load(folder / "out.npy") - reference
    return float(np.linalg.norm(difference.ravel()) / np.linalg.norm(reference.ravel()))


def measure(case: str, rounds: int, runs: int, folder: Path) -> Result:
    kind, lengths = case.split(":")
    shape = [int(length) for length in lengths.split("x")]
    random = np.random.default_rng(0)
    # Values that single precision holds exactly, so that one reference serves both.
    single = random.standard_normal(shape, np.float32)
    if kind == "real":
        field = single.astype(np.float64)
        reference = scipy.fft.rfftn(field.astype(np.longdouble), workers=-1)
    else:
        single = single + 1j * random.standard_normal(shape, np.float32)
        field = single.astype(np.complex128)
        reference = scipy.fft.fftn(field.astype(np.clongdouble), workers=-1)
    np.save(folder / "field.npy", field)
    np.save(folder / "reference.npy", reference)
    errors = {"gridloom": gridloom_error(field, reference, folder)}

    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    reports = []
    with ExitStack() as stack:
        os.sync()
        files = [str(folder / "field.npy"), str(folder / "reference.npy")]
        peers = [
            Peer(name, ["fft_peers.py", name, *files], name in MPI_PEERS, stack) for name in PEERS
        ]
        # dtFFT is wrong with most of the plans that FFTW measures, and may not find a right one.
        peers = [peer for peer in peers if peer.name != "dtFFT" or peer.error < TOLERANCE]
        errors |= {peer.name: peer.error for peer in peers}
        if not all(error < TOLERANCE for error in errors.values()):
            sys.exit(f"{case}: the contenders do not compute the same thing: {errors}")
        bench = ["bench", "fft", "--shape", lengths, "--dtype", field.dtype, "--runs", runs]
        for _ in range(rounds):
            reports.append(json.loads(gridloom(*bench, "--json")))
            times["gridloom", ""] += reports[-1]["times_ms"]
            for peer in peers:
                for variant, more in peer.time(runs).items():
                    times[peer.name, variant] += more
    errors["gridloom f32"] = gridloom_error(single, reference, folder)
    best = {
        name: min(median(values) for (owner, _), values in times.items() if owner == name)
        for name in ["gridloom", *(peer.name for peer in peers)]
    }
    plan_ms = median(report["plan_ms"] for report in reports)
    copies = reports[0]["workspace_bytes"] / (16 * reference.size / RANKS)
    return Result(case.replace(":", " "), best, errors, plan_ms, copies)


def speed_row(result: Result) -> list[str]:
    ms = result.milliseconds
    rivals = [min(ms[name] for name in MPI_PEERS if name in ms), ms["ducc0"]]
    ratios = [f"{rival / ms['gridloom']:.2f}×" for rival in rivals]
    times = [f"{ms[name]:.4g}" if name in ms else "wrong" for name in ["gridloom", *PEERS]]
    return [result.case, *times, *ratios]


def quality_row(result: Result) -> list[str]:
    errors = [f"{result.errors[name]:.1e}" for name in ("gridloom", "gridloom f32")]
    return [result.case, *errors, f"{result.plan_ms:.1f}", f"{result.workspace_copies:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="as in real:192x192x192")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each contender")
    parser.add_argument("--runs", type=int, default=5, help="timed runs in each turn")
    arguments = parser.parse_args()
    results = []
    for case in arguments.cases:
        print(f"measuring {case}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(case, arguments.rounds, arguments.runs, Path(folder)))
    print(f"Forward plus backward in f64 on {RANKS} ranks of one thread, median in ms")
    heading = ["case", "gridloom", *PEERS, "to the faster MPI peer", "to ducc0"]
    print_table(heading, [speed_row(result) for result in results])
    heading = ["case", "error, f64", "error, f32", "planning, ms", "workspace, copies"]
    print_table(heading, [quality_row(result) for result in results])


if __name__ == "__main__":
    main()
