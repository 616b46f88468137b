"""Times a gather-scatter's dot product, alone and after a sum, beside the usual weighted loop.

The mesh is a cube of hexahedra of 8³ points in f64. The loop multiplies by the inverse multiplicity,
is compiled and vectorized, and is followed by MPI_Allreduce.
"""

import argparse

from harness import ON_RANKS, RANKS, add_job_arguments, compile_c, print_table, run_job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", nargs="*", type=int, default=[8, 16, 32], help="in hexahedra")
    add_job_arguments(parser)
    arguments = parser.parse_args()
    compile_c("loop.c", "fused_loops.c")
    results = run_job(
        ON_RANKS, ["dot_job.py", arguments.rounds, *arguments.edges], arguments.library
    )
    rows = []
    for edge, times in zip(arguments.edges, results, strict=True):
        alone, after = times["product"], times["sum and product"]
        row = [f"{edge}³", f"{alone['dot']:.4g}", f"{alone['loop'] / alone['dot']:.2f}×"]
        ratios = [f"{after[way] / after['apply_dot']:.2f}×" for way in ("dot", "loop")]
        rows.append([*row, f"{after['apply_dot']:.4g}", *ratios])
    print(f"f64 on {RANKS} ranks of one thread, median in ms")
    against = ["against `apply` and `dot`", "against `apply` and the loop"]
    print_table(["hexahedra", "`dot`", "against the loop", "`apply_dot`", *against], rows)


if __name__ == "__main__":
    main()
