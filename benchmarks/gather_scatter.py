"""Times gridloom's gather-scatter beside gslib's and one sweep of the array, and prints the ratios.

Sums in f64 over a box of hexahedra of 8³ points. Both libraries are checked at every entry, and
then timed in turns, so that a machine's drift touches all alike.
"""

import argparse
import json
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from harness import RANKS, Peer, gridloom, print_table

SHUFFLES = ["none", "within-ranks", "across-ranks"]
CASES = [f"{shape}:{shuffle}" for shape in ("16x16x16", "32x32x32") for shuffle in SHUFFLES]
RUNS = ["sum", "3 arrays", "3 interleaved", "set-up"]
GROWING = ["14x15x15", "20x20x20", "26x26x26", "32x32x32"]
Medians = dict[str, float]


def bench(shape: str, shuffle: str, runs: int) -> Any:
    mesh = ["--shape", shape, "--shuffle", shuffle, "--grid", RANKS]
    arguments = [*mesh, "--method", "auto", "--runs", runs, "--json"]
    return json.loads(gridloom("bench", "gather-scatter", *arguments))


def measure(case: str, gslib: Path | None, rounds: int, runs: int) -> tuple[Medians, Medians]:
    """The medians of gridloom and the sweep, and those of gslib's better method for each run."""
    shape, _, shuffle = case.partition(":")
    shuffle = shuffle or "none"
    ours: defaultdict[str, list[float]] = defaultdict(list)
    variants: defaultdict[str, list[float]] = defaultdict(list)
    with ExitStack() as stack:
        program = ["gather_scatter_peer.py", str(gslib), shape, shuffle]
        peer = Peer("gslib", program, stack) if gslib else None
        if peer and peer.error > 0:
            sys.exit(f"{case}: gslib gave {peer.error:.0f} wrong values")
        for _ in range(rounds):
            report = bench(shape, shuffle, runs)
            [result] = report["results"]
            more = {"sweep": report["sweep_times_ms"], "set-up": [result["plan_ms"]]}
            for run, times in (result["times_ms"] | more).items():
                ours[run] += times
            for variant, times in peer.time(runs).items() if peer else []:
                variants[variant] += times
    theirs = {
        run: min(median(times) for name, times in variants.items() if name.endswith(run))
        for run in RUNS
        if variants
    }
    return {run: median(times) for run, times in ours.items()}, theirs


def growth(shape: str, rounds: int) -> list[str]:
    reports = [bench(shape, "none", 1) for _ in range(rounds)]
    entries = reports[0]["entries"]
    ms = median(report["results"][0]["plan_ms"] for report in reports)
    size = max(report["set_up_bytes"] for report in reports)
    each = [f"{figure * RANKS / entries:.1f}" for figure in (1e6 * ms, size)]
    return [shape, f"{entries / 1e6:.1f}", f"{ms:.4g}", *each]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="as in 16x16x16 or 16x16x16:across-ranks")
    parser.add_argument("--gslib", type=Path, help="a libgs.so, built with Open MPI")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender")
    # The first five or so find the caches cold.
    parser.add_argument("--runs", type=int, default=21, help="timed runs in each turn")
    arguments = parser.parse_args()
    gslib = arguments.gslib and arguments.gslib.resolve()
    results = {}
    for case in arguments.cases or CASES:
        print(f"measuring {case}", file=sys.stderr)
        results[case] = measure(case, gslib, arguments.rounds, arguments.runs)
    print(f"Sums in f64 on {RANKS} ranks of one thread, median in ms")
    rows = [
        [case, *(f"{ms[run]:.4g}" for run in [*RUNS, "sweep"]), f"{ms['sum'] / ms['sweep']:.2f}×"]
        for case, (ms, _) in results.items()
    ]
    print_table(["gridloom", *RUNS, "sweep", "sum / sweep"], rows)
    if gslib:
        rows = [
            [case, *(f"{theirs[run]:.4g} ({theirs[run] / ours[run]:.2f}×)" for run in RUNS)]
            for case, (ours, theirs) in results.items()
        ]
        print_table(["gslib (over gridloom)", *RUNS], rows)
    if not arguments.cases:
        heading = ["case", "million entries", "set-up", "ns an entry", "peak bytes an entry"]
        print_table(heading, [growth(shape, arguments.rounds) for shape in GROWING])


if __name__ == "__main__":
    main()
