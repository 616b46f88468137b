"""What the benchmarks share: starting gridloom and its peers, and printing tables."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TARGET = HERE.parent / "target"
GRIDLOOM = str(TARGET / "release/gridloom")
CACHE = TARGET / "benchmark-cache"
# Tells a job which build of the C library to load.
LIBRARY_VARIABLE = "BENCHMARK_LIBRARY"
OUT_OF_PLACE, IN_PLACE = PLACEMENTS = ["out of place", "in place"]
RANKS = 2
ENVIRONMENT = {
    **os.environ,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
# What a peer allocates itself gets huge pages too.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}

# What was measured of one way to use a library. "ms" is its time.
Figures = dict[str, float]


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
        self.name = name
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
        return self.answer()


def compiled_path(source: str) -> Path:
    return CACHE / Path(source).with_suffix(".so")


def compile_c(*sources: str) -> None:
    """Compiles C files of this folder for `timing.compiled`."""
    CACHE.mkdir(parents=True, exist_ok=True)
    flags = ["-O2", "-shared", "-fPIC", f"-I{HERE.parent}/crates/compat/dtfft/include"]
    for source in sources:
        subprocess.check_call(["mpicc.openmpi", *flags, HERE / source, "-o", compiled_path(source)])


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    def count(text: str) -> int:
        if int(text) < 1:
            raise ValueError(text)
        return int(text)

    parser.add_argument("--rounds", type=count, default=3, help="turns for each contender")
    library = TARGET / "release/libgridloom_c.so"
    parser.add_argument("--library", type=Path, default=library, help="another build of gridloom")


def run_job(job: Job, program: list[Any], library: Path) -> Iterator[Any]:
    """Runs a program of this folder that times all contenders, and yields its lines of JSON."""
    # mpi4py as the main module ends the job when one rank fails.
    command = job.command(sys.executable, "-m", "mpi4py", HERE / program[0], *program[1:])
    # OpenBLAS's threads would spin after a check.
    more = {LIBRARY_VARIABLE: str(library.resolve()), "OPENBLAS_NUM_THREADS": "1"}
    environment = job.environment() | HUGE_PAGES | more
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as process:
        yield from (json.loads(line) for line in process.stdout or [] if line.startswith("{"))
    if process.returncode:
        sys.exit(f"{program[0]} failed")


def fastest(ways: dict[str, Figures], allowed: Sequence[str] = ()) -> Figures:
    """The figures of the fastest of the allowed ways, or of all ways if none is listed."""
    candidates = (figures for way, figures in ways.items() if way in allowed or not allowed)
    return min(candidates, key=lambda figures: figures["ms"])


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    print()
    for row in [heading, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")
