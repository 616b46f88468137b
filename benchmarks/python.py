"""Times the smallest calls from Python, and the Taylor-Green solver over two libraries and against Rust."""

import json
import re
import sys
import tempfile
import timeit
from collections.abc import Sequence
from contextlib import ExitStack, chdir
from functools import partial
from statistics import median

import numpy as np
from harness import HERE, ON_RANKS, RANKS, TARGET, Job, Peer, gridloom, print_table

import gridloom as gl

CALLS, ROUNDS, STEPS = 20_000, 5, 2
POINTS, END = 128, 0.4


def calls() -> None:
    fft = gl.FFT((4, 4), complex)
    layout = gl.Layout((4, 4), ghosts=1)
    u, spectrum, v = fft.input.zeros(), fft.output.zeros(), layout.zeros(float)
    runs = {
        "`fft.forward(u, out)`": partial(fft.forward, u, spectrum),
        "`fft.forward(u)`": partial(fft.forward, u),
        "`move(v, out)`": partial(gl.Redistribute(layout, layout, float), v, v.copy()),
        "`halo.update(v)`": partial(gl.Halo(layout, float, periodic=True).update, v),
        "`gs.apply(w)`": partial(gl.GatherScatter([1, 1, 2, 2]).apply, np.zeros(4)),
    }
    bench = ["bench", "fft", "--shape", "4x4", "--runs", CALLS, "--json"]

    def turn() -> list[float]:
        in_rust = 500 * json.loads(gridloom(*bench, job=Job(1)))["median_ms"]
        return [in_rust, *(1e6 * timeit.timeit(run, number=CALLS) / CALLS for run in runs.values())]

    medians = map(median, zip(*(turn() for _ in range(3 * ROUNDS)), strict=True))
    names = ["`fft.forward` in Rust", *runs]
    rows = [[name, f"{time:.1f}"] for name, time in zip(names, medians, strict=True)]
    print_table(["call", "µs"], rows)


def solver() -> None:
    with ExitStack() as stack:
        names = ["gridloom", "mpi4py-fft"]
        peers = [Peer(name, ["taylor_green_peer.py", name, str(POINTS)], stack) for name in names]
        if not all(peer.error < 1e-11 for peer in peers):
            sys.exit(f"the energies are off by {[peer.error for peer in peers]}")
        turns = [[peer.time(STEPS) for peer in peers] for _ in range(ROUNDS)]
    rows = []
    for part in turns[0][0]:
        ours, theirs = (median(t for turn in turns for t in turn[side][part]) for side in (0, 1))
        rows.append([part, f"{ours:.4g}", f"{theirs:.4g}", f"{theirs / ours:.2f}×"])
    print(f"\nTaylor-Green on {POINTS}³ points and {RANKS} ranks, median in ms")
    print_table(["", *names, "ratio"], rows)


def examples() -> None:
    """Whole runs of the two Taylor-Green examples, which must end with the same energy."""
    programs: dict[str, Sequence[object]] = {
        "Python": [sys.executable, HERE.parent / "examples/taylor_green.py"],
        "Rust": [TARGET / "release/examples/taylor_green"],
    }
    energies = []

    def run(program: Sequence[object]) -> None:
        output = ON_RANKS.output(*program, POINTS, END)
        energies.append(float(re.findall(rb"energy ([\d.]+)", output)[-1]))

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        turns = [
            [timeit.timeit(partial(run, it), number=1) for it in programs.values()]
            for _ in range(ROUNDS)
        ]
    if np.ptp(energies) > 1e-11:
        sys.exit(f"the energies differ: {energies}")
    python, rust = map(median, zip(*turns, strict=True))
    print(f"\nThe examples to time {END}, median in s")
    print_table([*programs, "ratio"], [[f"{python:.2f}", f"{rust:.2f}", f"{python / rust:.2f}"]])


if __name__ == "__main__":
    calls()
    solver()
    examples()
