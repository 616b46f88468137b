"""Times one program for FFTW's MPI interface with and without libgridloom_fftw.so preloaded.

The cases have the sizes, field counts and layouts that MPB, DAMASK and Dedalus use in their examples
and at higher resolutions, and some that other codes use. FFTW measures its plans. Both sides run the
same binary, in turns, and are checked on a plane wave.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean, median

from harness import CACHE, HERE, RANKS, TARGET, Job, add_job_arguments, print_table

# A case is kind:shape:howmany:layout:placement, and :f32 for single precision.
CASES = {
    "MPB": [
        "complex:32x32:24:transposed:out",
        "complex:32x224:18:transposed:out",
        "complex:128x128:24:transposed:out",
        "complex:16x16x16:15:transposed:out",
        "complex:32x32x32:15:transposed:out",
        "complex:32x32x128:27:transposed:out",
        "real:16x16x16:15:transposed:out",
        "real:32x32x32:15:transposed:out",
        "real:64x64x64:24:transposed:out",
    ],
    "DAMASK": [
        f"real:{edge}x{edge}x{edge}:{fields}:transposed:in"
        for edge, fields in [(16, 9), (32, 9), (64, 9), (128, 9), (32, 3), (64, 3), (64, 1)]
    ],
    "Dedalus": [
        "transpose:256x64:1:transposed:out",
        "transpose:256x96:3:transposed:out",
        "transpose:256x96:10:transposed:out",
        "transpose:192x144:36:transposed:out",
        "transpose:192x144:162:transposed:out",
        "transpose:1024x384:10:transposed:out",
    ],
    "others": [
        "real:128x128x128:1:transposed:in",
        "real:256x256x256:1:transposed:in:f32",
        "real:128x128x128:1:plain:in",
        "real:2048x2048:1:plain:out",
        "complex:128x128x128:1:plain:in",
        "complex:96x96x96:1:plain:out:f32",
        "cosine:128x128x128:1:plain:in",
        "transpose:2048x2048:2:plain:in",
    ],
}
FORM = r"(complex|real|cosine|transpose):\d+(x\d+){1,2}:\d+:(transposed|plain):(in|out)(:f32)?"
SECONDS_IN_A_TURN = 0.25


def checked_case(text: str) -> str:
    if not re.fullmatch(FORM, text):
        raise ValueError(text)
    return text


def program(is_single: bool) -> Path:
    return CACHE / f"fftw_program_{'f32' if is_single else 'f64'}"


def compile_programs() -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    for flags, name in [([], "fftw3"), (["-DSINGLE"], "fftw3f")]:
        files = [str(HERE / "fftw_program.c"), "-o", str(program(bool(flags)))]
        libraries = [f"-l{name}_mpi", f"-l{name}", "-lm"]
        subprocess.check_call(["mpicc.openmpi", "-O2", *flags, *files, *libraries])


def turn(case: str, preload: str, wisdom: Path) -> tuple[float, float]:
    """The seconds of planning, and of a round trip."""
    kind, shape, fields, layout, placement, *single = case.split(":")
    arguments = [wisdom, SECONDS_IN_A_TURN, kind, fields, layout, placement, *shape.split("x")]
    output = Job().output("env", f"LD_PRELOAD={preload}", program(bool(single)), *arguments)
    planning, seconds, error = map(float, output.split())
    if not error < (1e-5 if single else 1e-13):
        sys.exit(f"{case} has an error of {error} with {preload or 'FFTW'}")
    return planning, seconds


def measure(case: str, library: Path, rounds: int) -> list[float]:
    """FFTW's and gridloom's seconds of planning, and then those of a round trip."""
    # FFTW measures in the first turn, and has that wisdom in the others.
    wisdom = CACHE / "fftw_program.wisdom"
    wisdom.unlink(missing_ok=True)
    turns = [[turn(case, it, wisdom) for it in ("", str(library))] for _ in range(rounds)]
    times = [median(both[side][1] for both in turns) for side in (0, 1)]
    return [turns[0][0][0], turns[0][1][0], *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=checked_case, help=f"as in {CASES['MPB'][0]}")
    add_job_arguments(parser)
    parser.set_defaults(library=TARGET / "release/libgridloom_fftw.so")
    arguments = parser.parse_args()
    compile_programs()
    rows, summaries, all_ratios = [], [], []
    for user, cases in ({"given": arguments.cases} if arguments.cases else CASES).items():
        ratios = []
        for case in cases:
            seconds = measure(case, arguments.library.resolve(), arguments.rounds)
            ratios.append(seconds[2] / seconds[3])
            times = [f"{1e3 * it:.{1 if index < 2 else 3}f}" for index, it in enumerate(seconds)]
            rows.append([user, case, *times, f"{ratios[-1]:.2f}×"])
            print(*rows[-1], file=sys.stderr)
        summaries.append([user, f"{geometric_mean(ratios):.2f}×", f"{min(ratios):.2f}×"])
        all_ratios += ratios
    summaries.append(["all", f"{geometric_mean(all_ratios):.2f}×", f"{min(all_ratios):.2f}×"])
    print(f"\nOne program on {RANKS} ranks, on FFTW and with the preload. Times in ms")
    planning, runs = ["FFTW plans", "gridloom plans"], ["FFTW runs", "gridloom runs"]
    print_table(["as in", "case", *planning, *runs, "ratio"], rows)
    print_table(["as in", "geometric mean", "least"], summaries)


if __name__ == "__main__":
    main()
