"""Times convolutions, products and free-space solves against the same work in separate calls."""

import argparse

from harness import ON_RANKS, RANKS, add_job_arguments, compile_c, fastest, print_table, run_job

PLANS = ["convolution", "complex-convolution", "products", "free"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = [f"{plan}:{edge}" for plan in PLANS for edge in (128, 256)]
    parser.add_argument("cases", nargs="*", default=cases, help="such as products:64")
    add_job_arguments(parser)
    arguments = parser.parse_args()
    compile_c("loop.c", "fused_loops.c")
    program = ["fused_job.py", arguments.rounds, *arguments.cases]
    rows = []
    for case, all_ways in zip(
        arguments.cases, run_job(ON_RANKS, program, arguments.library), strict=True
    ):
        own_ways = all_ways.pop("fused")
        ours, least = fastest(own_ways)["ms"], min(way["MB"] for way in own_ways.values())
        for name, ways in all_ways.items():
            theirs, memory = fastest(ways)["ms"], min(way["MB"] for way in ways.values())
            sizes = (
                [f"{least:.0f}", f"{memory:.0f}", f"{least / memory:.0%}"] if memory else [""] * 3
            )
            rows.append(
                [case, f"{ours:.4g}", name, f"{theirs:.4g}", f"{theirs / ours:.2f}×", *sizes]
            )
    print(f"Real f64 on {RANKS} ranks of one thread, median in ms")
    print_table(["case", "time", "against", "its time", "ratio", "MB", "its MB", "share"], rows)


if __name__ == "__main__":
    main()
