"""Times gridloom's halo update beside PETSc's DMDA and MPI's subarray types, and prints the ratios.

The cube is periodic and split along its slowest axis, and its edges and corners take part. Fields
are interleaved. All contenders update one array in place. Each is checked at every point, and they
are then timed in turns, so that a machine's drift touches all alike.
"""

import argparse
import sys
from statistics import geometric_mean

from harness import RANKS, Job, add_job_arguments, compile_c, fastest, print_table, run_job

CASES = [
    f"{edge}:{width}:{fields}:{precision}"
    for precision in ("f64", "f32")
    for edge in (64, 256)
    for fields in (1, 5)
    for width in (1, 2, 3)
]
CONTENDERS = ["gridloom", "PETSc", "MPI by hand"]


def halo_case(text: str) -> str:
    *numbers, precision = text.split(":")
    edge, width, fields = map(int, numbers)
    # The peers reach only their nearest neighbours.
    if precision not in ("f64", "f32") or fields < 1 or not 1 <= width <= edge // RANKS:
        raise ValueError(text)
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", type=halo_case, help="edge:width:fields:precision, as in 64:2:5:f64"
    )
    add_job_arguments(parser)
    arguments = parser.parse_args()
    compile_c("loop.c")
    cases, rows, ratios = arguments.cases or CASES, [], []
    results = run_job(Job(), ["halo_job.py", arguments.rounds, *cases], arguments.library)
    for case, result in zip(cases, results, strict=True):
        best = {name: fastest(ways)["ms"] for name, ways in result.items()}
        ratios.append(min(best[name] for name in best if name != "gridloom") / best["gridloom"])
        times = [f"{1e3 * best[name]:.1f}" if name in best else "" for name in CONTENDERS]
        rows.append([*case.split(":"), *times, f"{ratios[-1]:.2f}×"])
        notes = [
            f"{name} {way} {1e3 * figures['ms']:.1f}"
            for name, ways in result.items()
            for way, figures in ways.items()
        ]
        print(f"{case}: {ratios[-1]:.2f}×; in µs, {', '.join(notes)}", file=sys.stderr)
    print(
        f"\nPeriodic halos with corners on {RANKS} ranks, slabs in C order with interleaved",
        end=" ",
    )
    print(f"fields on all sides: geometric mean {geometric_mean(ratios):.2f}×,", end=" ")
    print(f"least {min(ratios):.2f}×. One update, median in µs")
    print_table(["edge", "width", "fields", "type", *CONTENDERS, "ratio"], rows)


if __name__ == "__main__":
    main()
