"""What the benchmarks share: starting gridloom and its peers, and printing tables."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
GRIDLOOM = str(HERE.parent / "target/release/gridloom")
RANKS = 2
ENVIRONMENT = {
    **os.environ,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
# What a peer allocates itself gets huge pages too.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# For how long OpenMP's idle threads go on spinning, and a little more.
SPINNING_SECONDS = 0.25


@dataclass(frozen=True)
class Job:
    """How every contender is started."""

    ranks: int = RANKS
    threads: int = 1
    variables: dict[str, str] = field(default_factory=dict)

    def command(self, *words: object) -> list[str]:
        launcher = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", self.ranks]
        return [str(word) for word in [*(launcher if self.ranks > 1 else []), *words]]

    def environment(self) -> dict[str, str]:
        names = ["OMP_NUM_THREADS", "GRIDLOOM_THREADS"]
        return ENVIRONMENT | dict.fromkeys(names, str(self.threads)) | self.variables

    def output(self, *words: object) -> bytes:
        command = self.command(*words)
        return subprocess.check_output(command, env=self.environment(), stdin=subprocess.DEVNULL)


ON_RANKS = Job()


def gridloom(*arguments: object, job: Job = ON_RANKS) -> bytes:
    return job.output(GRIDLOOM, *arguments)


class Peer:
    """A program of this folder that serves a peer library with worker.py."""

    def __init__(
        self, name: str, program: list[str], stack: ExitStack, job: Job = ON_RANKS
    ) -> None:
        self.name, self.job = name, job
        self.process = stack.enter_context(
            subprocess.Popen(
                job.command(sys.executable, HERE / program[0], *program[1:]),
                env=job.environment() | HUGE_PAGES,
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
        times = self.answer()
        time.sleep(SPINNING_SECONDS if self.job.threads > 1 else 0)
        return times


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    print()
    for row in [heading, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")
