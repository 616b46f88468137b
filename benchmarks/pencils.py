"""Times gridloom's transposes between pencils beside 2DECOMP&FFT's, in one Fortran program.

Both libraries work on the same arrays, in the order (i, j, k). Each is checked at every point, and
they are then timed in turns. The grid makes one pair of transposes a copy within each rank.
"""

import argparse
import os
import subprocess
from pathlib import Path

import numpy as np
from harness import CACHE, HERE, HUGE_PAGES, RANKS, Job, add_job_arguments, print_table

JOB = Job(variables=HUGE_PAGES)


def compiled(element: str, peer: Path, prefix: Path) -> Path:
    program, variables = (
        CACHE / f"pencils-{element}",
        {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"},
    )
    ask = ["pkg-config", "--cflags", "--libs", "gridloom-fortran"]
    flags = subprocess.check_output(ask, env=os.environ | variables, text=True).split()
    flags += [f"-I{peer}/include", f"-L{peer}/lib", "-ldecomp2d", f"-DELEMENT={element}"]
    subprocess.check_call(["mpifort.openmpi", "-O2", HERE / "pencils.F90", *flags, "-o", program])
    return program


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", nargs="*", type=int, default=[128, 256], help="of the cubes")
    explained = "where 2DECOMP&FFT is installed, in double precision and for Open MPI"
    parser.add_argument("--decomp", type=Path, required=True, help=explained)
    add_job_arguments(parser)
    arguments, prefix = parser.parse_args(), CACHE / "prefix"
    subprocess.check_call([HERE.parent / "scripts/install-c", prefix, arguments.library])
    rows = []
    for element in "real", "complex":
        program = compiled(element, arguments.decomp, prefix)
        for edge in arguments.edges:
            for grid in (1, RANKS), (RANKS, 1):
                output = JOB.output(program, edge, *grid, arguments.rounds).decode()
                lines = [line.split() for line in output.splitlines()]
                ours, theirs = (
                    1e3 * np.median(np.array([it[1:] for it in lines if it[0] == name], float), 0)
                    for name in ("gridloom", "2DECOMP")
                )
                between = [1, 2] if grid[0] == 1 else [0, 3]
                row = [f"{element} {edge}³", f"{grid[0]}×{grid[1]}"]
                for own, peer in (ours[between], theirs[between]), (ours, theirs):
                    row += [
                        f"{own.sum():.4g}",
                        f"{peer.sum():.4g}",
                        f"{peer.sum() / own.sum():.2f}×",
                    ]
                rows.append(row)
    print(f"f64 on {RANKS} ranks of one thread, there and back, median in ms")
    columns = ["2DECOMP&FFT", "ratio"]
    print_table(["case", "grid", "between ranks", *columns, "all four", *columns], rows)


if __name__ == "__main__":
    main()
