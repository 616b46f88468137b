"""Times a real FFT as its edge doubles, and the planner as the ranks grow."""

import json
import math
import os
import subprocess
import time
from statistics import median

from harness import GRIDLOOM, RANKS, gridloom, print_table

EDGES = [128, 256, 512]
ROUNDS = 3


def nanoseconds_per_n_log_n(edge: int) -> float:
    options = ["--shape", f"{edge}x{edge}x{edge}", "--dtype", "float64", "--runs", 5, "--json"]
    milliseconds = json.loads(gridloom("bench", "fft", *options))["median_ms"]
    return float(1e6 * milliseconds / (edge**3 * math.log2(edge**3)))


def plan(ranks: int) -> tuple[float, float]:
    """The whole process's milliseconds, and its peak megabytes."""
    command = [GRIDLOOM, "plan", "--shape", "8192x8192x8192", "--ranks", str(ranks)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return 1e3 * (time.perf_counter() - start), usage.ru_maxrss / 1024


def main() -> None:
    turns = [[nanoseconds_per_n_log_n(edge) for edge in EDGES] for _ in range(ROUNDS)]
    times = dict(zip(EDGES, map(median, zip(*turns, strict=True)), strict=True))
    print(f"Forward plus backward in f64 on {RANKS} ranks")
    print_table(
        ["real", "ns per N log₂ N", "over 256³"],
        [[f"{edge}³", f"{ns:.4f}", f"{ns / times[256]:.2f}×"] for edge, ns in times.items()],
    )
    rows = []
    for ranks in (4**power for power in range(5, 11)):
        milliseconds, megabytes = min(plan(ranks) for _ in range(ROUNDS))
        rows.append([f"{ranks:,}", f"{milliseconds:.1f}", f"{megabytes:.1f}"])
    print_table(["ranks", "planning 8192³, ms", "peak MB"], rows)


if __name__ == "__main__":
    main()
