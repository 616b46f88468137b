"""Times gridloom's transposes beside dtFFT's and a plain copy, and prints the ratios.

Complex f64 goes from X pencils to Z pencils and back. Both libraries are checked bit for bit, and
then timed in turns, so that a machine's drift touches all alike.
"""

import argparse
import json
import sys
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

from harness import RANKS, Peer, gridloom, print_table

CASES = ["128x128x128", "256x256x256", "4096x4096"]
OTHERS = ("auto", "copy", "dtFFT")


def measure(shape: str, rounds: int, runs: int) -> dict[str, float]:
    """The median of each contender: `OTHERS`, and each method with each schedule."""
    times: defaultdict[str, list[float]] = defaultdict(list)
    variants: defaultdict[str, list[float]] = defaultdict(list)
    with ExitStack() as stack:
        peer = Peer("dtFFT", ["transpose_peer.py", shape], stack)
        if peer.error > 0:
            sys.exit(f"{shape}: dtFFT gave {peer.error:.0f} wrong values")
        bench = ["bench", "transpose", "--shape", shape, "--grid", RANKS, "--runs", runs, "--json"]
        for _ in range(rounds):
            report = json.loads(gridloom(*bench))
            times["copy"] += report["copy_times_ms"]
            for result in report["results"]:
                if "times_ms" in result:
                    times[result["name"]] += result["times_ms"]
            for variant, more in peer.time(runs).items():
                variants[variant] += more
    medians = {name: median(values) for name, values in times.items()}
    return medians | {"dtFFT": min(map(median, variants.values()))}


def summary(shape: str, ms: dict[str, float]) -> list[str]:
    best = min((name for name in ms if name not in OTHERS), key=ms.__getitem__)
    auto, p2p = ms["auto"], ms["p2p fused"]
    times = [auto, p2p, ms["dtFFT"], ms["copy"]]
    ratios = [ms["dtFFT"] / auto, ms["dtFFT"] / p2p, auto / ms["copy"], auto / ms[best]]
    return [shape, *(f"{time:.4g}" for time in times), *(f"{r:.2f}×" for r in ratios), best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="as in 128x128x128")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each contender")
    parser.add_argument("--runs", type=int, default=3, help="timed runs in each turn")
    arguments = parser.parse_args()
    results = {}
    for shape in arguments.cases:
        print(f"measuring {shape}", file=sys.stderr)
        results[shape] = measure(shape, arguments.rounds, arguments.runs)
    print(f"There and back in complex f64 on {RANKS} ranks of one thread, median in ms")
    ratios = ["dtFFT / auto", "dtFFT / p2p", "auto / copy", "auto / best", "best"]
    heading = ["case", "auto", "p2p", "dtFFT", "copy", *ratios]
    print_table(heading, [summary(shape, ms) for shape, ms in results.items()])
    names = dict.fromkeys(name for ms in results.values() for name in ms if name not in OTHERS)
    rows = [[name, *(f"{ms[name]:.4g}" for ms in results.values())] for name in names]
    print_table(["method and schedule", *results], rows)


if __name__ == "__main__":
    main()
