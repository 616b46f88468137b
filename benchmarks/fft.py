"""Times gridloom's FFT beside its peers, and prints the ratios.

Every contender first transforms the same random field, which is checked against SciPy in long
double. They are then timed in turns, so that a machine's drift touches all alike.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

import chart
import numpy as np
import scipy.fft
from harness import RANKS, Job, Peer, gridloom, print_table

SHAPES = [
    *(f"complex:{n}" for n in ["64x64x64", "128x128x128", "256x256x256", "4096x4096"]),
    *(f"real:{n}" for n in ["128x128x128", "192x192x192", "256x256x256", "200x150x90"]),
    *["complex:127x131x61", "real:1024x1024x16", "real:16x1024x1024"],
]
TABLE = [f"{shape}:{precision}" for precision in ("f64", "f32") for shape in SHAPES]
CUBES = ["complex:128x128x128:f64", "complex:256x256x256:f64"]
MPI_PEERS = ["FFTW-MPI", "dtFFT", "mpi4py-fft"]
TCP = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo", "OMPI_MCA_osc": "pt2pt"}
# Like the peers, gridloom is used both ways.
VARIANTS = {"in place": ["--in-place"], "out of place": []}
TOLERANCES = {"f64": 5e-15, "f32": 2e-6}
# A turn has enough runs to transform this many points, within limits.
POINTS_IN_A_TURN, RUNS_IN_A_TURN = 2e7, (3, 1000)


@dataclass
class Setting:
    title: str
    job: Job
    peers: list[str]
    cases: list[str]
    grid: list[str] = field(default_factory=list)


SETTINGS = {
    "ranks": Setting(f"{RANKS} MPI ranks of one thread", Job(), MPI_PEERS, TABLE),
    "threads": Setting(
        f"One process of {RANKS} threads", Job(1, RANKS), ["ducc0", "MKL", "FFTW", "SciPy"], TABLE
    ),
    "network": Setting(
        f"{RANKS} ranks over loopback TCP",
        Job(variables=TCP | {"GRIDLOOM_RANKS_PER_NODE": "1"}),
        MPI_PEERS,
        CUBES,
    ),
    "pencils": Setting(
        "4 ranks as 2×2 pencils",
        Job(4, variables={"OMPI_MCA_mpi_yield_when_idle": "1"}),
        MPI_PEERS[1:],
        CUBES,
        grid=["2", "2"],
    ),
    "latency": Setting(
        f"{RANKS} ranks, where latency rules",
        Job(),
        MPI_PEERS[:1],
        ["complex:16x16x16:f64", "real:16x16x16:f64"],
    ),
}


@dataclass
class Result:
    case: str
    milliseconds: dict[str, float]
    error: float
    plan_ms: float
    workspace_copies: float

    def ratio(self) -> float:
        ours, *theirs = self.milliseconds.values()
        return min(theirs) / ours


def prepare(case: str, folder: Path) -> list[Path]:
    """The files of the field and of its spectrum."""
    kind, lengths, precision = case.split(":")
    parts = np.random.default_rng(0).standard_normal([2, *map(int, lengths.split("x"))], np.float32)
    values = parts[0] if kind == "real" else parts[0] + 1j * parts[1]
    files = [folder / "field.npy", folder / f"{kind}-{lengths}.npy"]
    np.save(files[0], values * (np.float64 if precision == "f64" else np.float32)(1))
    # Single precision holds the values exactly, so one spectrum serves both.
    if not files[1].exists():
        transform = scipy.fft.rfftn if kind == "real" else scipy.fft.fftn
        np.save(files[1], transform(values * np.longdouble(1), workers=-1))
    return files


def measure(setting: Setting, case: str, rounds: int, folder: Path) -> Result:
    files, job = prepare(case, folder), setting.job
    values, reference = (np.load(file, mmap_mode="r") for file in files)
    grid = ["--grid", "x".join(setting.grid)] if setting.grid else []
    gridloom("fft", files[0], folder / "out.npy", *grid, job=job)
    spectrum = np.load(folder / "out.npy")
    error = float(np.linalg.norm((spectrum - reference).ravel()) / np.linalg.norm(spectrum.ravel()))
    runs = int(np.clip(math.ceil(POINTS_IN_A_TURN / values.size), *RUNS_IN_A_TURN))
    bench = ["bench", "fft", "--shape", case.split(":")[1], "--dtype", values.dtype, *grid]

    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    reports, tolerance = [], TOLERANCES[case.split(":")[2]]
    with ExitStack() as stack:
        os.sync()
        arguments = [*map(str, files), *setting.grid]
        peers = [Peer(n, ["fft_peers.py", n, *arguments], stack, job) for n in setting.peers]
        # dtFFT is wrong with most of the plans that FFTW measures, and may not find a right one.
        peers = [peer for peer in peers if peer.name != "dtFFT" or peer.error < tolerance]
        errors = {"gridloom": error} | {peer.name: peer.error for peer in peers}
        if not all(error < tolerance for error in errors.values()):
            sys.exit(f"{case}: the contenders do not compute the same thing: {errors}")
        for _ in range(rounds):
            for variant, flags in VARIANTS.items():
                report = json.loads(gridloom(*bench, *flags, "--runs", runs, "--json", job=job))
                times["gridloom", variant] += report["times_ms"]
            reports.append(report)
            for peer in peers:
                for variant, more in peer.time(runs).items():
                    times[peer.name, variant] += more
    best = {
        name: min(median(values) for (owner, _), values in times.items() if owner == name)
        for name in errors
    }
    plan_ms = median(report["plan_ms"] for report in reports)
    copies = reports[0]["workspace_bytes"] / (spectrum.nbytes / job.ranks)
    return Result(case.replace(":", " "), best, error, plan_ms, copies)


def print_results(setting: Setting, results: list[Result]) -> None:
    names, ratios = ["gridloom", *setting.peers], [result.ratio() for result in results]
    rows = [
        [
            result.case,
            *(f"{ms:.4g}" if ms else "wrong" for ms in map(result.milliseconds.get, names)),
            f"{result.ratio():.2f}×",
        ]
        for result in results
    ]
    print(f"\n{setting.title}: geometric mean {geometric_mean(ratios):.2f}×", end=", ")
    print(f"least {min(ratios):.2f}×. Forward plus backward, median in ms")
    print_table(["case", *names, "ratio"], rows)
    rows = [
        [each.case, f"{each.error:.1e}", f"{each.plan_ms:.1f}", f"{each.workspace_copies:.3f}"]
        for each in results
    ]
    print_table(["case", "error", "planning, ms", "workspace, copies"], rows)
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="as in real:192x192x192:f64")
    parser.add_argument("--setting", choices=SETTINGS, action="append", help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this SVG file")
    arguments = parser.parse_args()
    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        for setting in map(SETTINGS.__getitem__, arguments.setting or SETTINGS):
            results = []
            for case in arguments.cases or setting.cases:
                results.append(measure(setting, case, arguments.rounds, Path(folder)))
                print(f"{setting.title}: {results[-1]}", file=sys.stderr)
            print_results(setting, results)
            ratios[setting.title] = {result.case: result.ratio() for result in results}
    if arguments.chart:
        chart.draw(ratios, arguments.chart)


if __name__ == "__main__":
    main()
