"""Compares or times real programs on FFTW and on gridloom. scripts/try-fftw-programs starts this."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import h5py
import numpy as np
from numpy.typing import NDArray

TARGET = Path(__file__).resolve().parent.parent / "target"
LIBRARY, TIMER = TARGET / "release/libgridloom_fftw.so", TARGET / "fftw_timer.so"
DAMASK, DEDALUS = TARGET / "damask-env", TARGET / "dedalus-env"
OPEN_MPI = ["--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"]
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Short programs get more rounds, since the machine's drift is a larger part of their time.
LEAST_ROUNDS, LEAST_SECONDS = 3, 100

Values = NDArray[np.float64]


@dataclass
class Program:
    launcher: list[str | Path]
    # Puts the input into a folder, and returns the command.
    prepare: Callable[[Path], list[str | Path]]
    # Reads the results from that folder and from the standard output.
    results: Callable[[Path, str], Values]
    # The largest difference, relative to the largest value, that the program's own tolerance allows.
    tolerance: float


def mpb(name: str, *settings: str) -> Program:
    """The bands of a diamond lattice. MPB iterates until they change by under 1e-7."""

    def frequencies(_: Path, output: str) -> Values:
        rows = re.findall(r"^freqs:, \d+,(?: [^,]+,){4}(.*)", output, re.MULTILINE)
        return np.array([row.split(",") for row in rows], dtype=float)

    example = "/usr/share/doc/mpb/examples/diamond.ctl"
    command: list[str | Path] = [name, "deterministic?=true", *settings, example]
    return Program(["mpirun.openmpi", *OPEN_MPI], lambda _: command, frequencies, 1e-4)


def damask() -> Program:
    """The first load step of 20 grains under tension. The stress is balanced to about 1e-4."""

    def prepare(folder: Path) -> list[str | Path]:
        example = DAMASK / "etc/conda/test-files/damask-grid/0/examples/grid"
        shutil.copytree(example, folder, dirs_exist_ok=True)
        steps = (example / "tensionX.yaml").read_text().split("  - boundary_conditions:")
        (folder / "tensionX.yaml").write_text("  - boundary_conditions:".join(steps[:2]))
        files = ["-g", "20grains16x16x16.vti", "-l", "tensionX.yaml", "-m", "material.yaml"]
        return [DAMASK / "bin/DAMASK_grid", *files]

    def stresses(folder: Path, _: str) -> Values:
        with h5py.File(next(folder.glob("*.hdf5"))) as file:
            phases = file["increment_40/phase"].values()
            return np.concatenate([phase["mechanical/P"][...] for phase in phases])

    return Program([DAMASK / "bin/mpirun", *OPEN_MPI], prepare, stresses, 1e-6)


def dedalus(examples: Path) -> Program:
    """Rayleigh-Bénard convection until its plumes have formed, which amplifies any difference."""

    def prepare(folder: Path) -> list[str | Path]:
        script = (examples / "ivp_2d_rayleigh_benard/rayleigh_benard.py").read_text()
        (folder / "run.py").write_text(script.replace("stop_sim_time = 50", "stop_sim_time = 12"))
        return [DEDALUS / "bin/python", "run.py"]

    def buoyancy(folder: Path, _: str) -> Values:
        with h5py.File(folder / "snapshots/snapshots_s1.h5") as file:
            return np.array(file["tasks/buoyancy"][-1])

    return Program([DEDALUS / "bin/mpirun", "-launcher", "fork"], prepare, buoyancy, 1e-8)


def run(program: Program, ranks: int, preloads: list[Path]) -> tuple[Values, str, float]:
    """The results, the standard error and the seconds of one job."""
    variables = ["GRIDLOOM_REPORT=1", f"LD_PRELOAD={':'.join(map(str, preloads))}"]
    with tempfile.TemporaryDirectory() as folder:
        command = [*program.launcher, "-n", str(ranks), "env", *variables]
        command += program.prepare(Path(folder))
        began = time.perf_counter()
        job = subprocess.run(
            command, check=False, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True
        )
        seconds = time.perf_counter() - began
        if job.returncode:
            sys.exit(f"{command} has failed:\n{job.stdout[-2000:]}\n{job.stderr[-2000:]}")
        return program.results(Path(folder), job.stdout), job.stderr, seconds


def compare(name: str, program: Program) -> None:
    for ranks in 1, 2, 3:
        (expected, *_), (found, report, _) = (run(program, ranks, it) for it in ([], [LIBRARY]))
        difference = np.abs(found - expected).max() / np.abs(expected).max()
        counts = re.search(r"(\d+) plans served, (\d+) passed on", report)
        outcome = counts[0] if counts else "no MPI plans"
        print(f"{name} on {ranks} ranks: {outcome}, difference {difference:.1e}", flush=True)
        # Dedalus transposes nothing on one rank.
        is_served = counts[2] == "0" if counts else (name, ranks) == ("dedalus", 1)
        if not (is_served and difference <= program.tolerance):
            sys.exit(report)


def measure(name: str, program: Program) -> None:
    def times(preloads: list[Path]) -> list[float]:
        _, messages, seconds = run(program, 2, [TIMER, *preloads])
        each_rank = re.findall(r"MPI plans took (\S+) and (\S+)", messages)
        return [seconds, *(mean(map(float, column)) for column in zip(*each_rank, strict=True))]

    turns: list[list[float]] = []
    began = time.perf_counter()
    while len(turns) < LEAST_ROUNDS or time.perf_counter() - began < LEAST_SECONDS:
        turns.append([*times([]), *times([LIBRARY])])
    whole, planning, running, *ours = map(median, zip(*turns, strict=True))
    # The two runs of a round see about the same machine, so their ratio is the steadier figure.
    gain, plans_gain = (median(turn[at] / turn[at + 3] for turn in turns) for at in (0, 2))
    print(
        f"{name}: {whole:.2f} s on FFTW, {planning / whole:.1%} of it planning and "
        f"{running / whole:.1%} running MPI plans. With gridloom {ours[0]:.2f} s, "
        f"{gain:.2f} times as fast; the plans run {plans_gain:.2f} times as fast.",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dedalus_examples", type=Path)
    parser.add_argument("names", nargs="*", help="the programs to run, by default all")
    parser.add_argument("--time", action="store_true", help="time them instead of comparing")
    arguments = parser.parse_intermixed_args()
    programs = {
        "mpb": mpb("mpb-mpi"),
        "mpbi": mpb("mpbi-mpi"),
        "damask": damask(),
        "dedalus": dedalus(arguments.dedalus_examples),
    }
    if arguments.time:
        programs["mpb-32"] = mpb("mpb-mpi", "resolution=32")
        source = Path(__file__).with_name("fftw_timer.c")
        subprocess.check_call(["cc", "-O2", "-shared", "-fPIC", source, "-o", TIMER])
    if unknown := set(arguments.names) - set(programs):
        parser.error(f"{', '.join(unknown)} is not among {', '.join(programs)}")
    for name in arguments.names or programs:
        (measure if arguments.time else compare)(name, programs[name])


if __name__ == "__main__":
    main()
