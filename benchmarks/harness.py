"""What the benchmarks share: starting gridloom and its peers, and printing tables."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).resolve().parent
GRIDLOOM = str(HERE.parent / "target/release/gridloom")
RANKS = 2
LAUNCH = ["mpirun.openmpi", "--allow-run-as-root", "-n", str(RANKS)]
ENVIRONMENT = {
    **os.environ,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMP_NUM_THREADS": "1",
    "DUCC0_NUM_THREADS": str(RANKS),
    "GRIDLOOM_THREADS": "1",
    "BENCHMARK_RANKS": str(RANKS),
}
# What a peer allocates itself gets huge pages too.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def gridloom(*arguments: object) -> bytes:
    command = [*LAUNCH, GRIDLOOM, *map(str, arguments)]
    return subprocess.check_output(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL)


class Peer:
    """A program of this folder that serves a peer library with worker.py."""

    def __init__(self, name: str, program: list[str], uses_mpi: bool, stack: ExitStack) -> None:
        command = [sys.executable, str(HERE / program[0]), *program[1:]]
        self.name = name
        self.process = stack.enter_context(
            subprocess.Popen(
                [*LAUNCH, *command] if uses_mpi else command,
                env=ENVIRONMENT | HUGE_PAGES,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        self.error = max(max(errors) for errors in self.answer().values())

    def answer(self) -> dict[str, list[float]]:
        """A list of numbers for each way of using the peer."""
        for line in self.process.stdout or []:
            if line.startswith("{"):
                return dict(json.loads(line))
        sys.exit(f"{self.name} failed")

    def time(self, runs: int) -> dict[str, list[float]]:
        print(runs, file=self.process.stdin, flush=True)
        return self.answer()


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    print()
    for row in [heading, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")
