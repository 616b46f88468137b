"""Times gridloom's FFT beside its peers, and prints the ratios. Each title states the layouts.

One job runs all contenders of a setting. Each first transforms the same random field, and is checked
against SciPy in long double. They are then timed in turns, so that a machine's drift touches all
alike. target/benchmark-cache keeps the references and FFTW's wisdom; delete it on another machine.

A peer's time is "none" where it has no plan that is right. That happens to dtFFT, and to FFTW-MPI
without the transposed flags on large arrays, which it takes minutes to plan: only --prepare does.
"""

import argparse
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import chart
from fft_settings import LIKE, OWN, SETTINGS, Comparison, Setting
from harness import Figures, add_job_arguments, compile_c, fastest, print_table, run_job
from references import Case

# The figures of each way of each contender.
Result = dict[str, dict[str, Figures]]
FACTS = {"error": ".1e", "planning, ms": ".1f", "workspace, copies": ".3f"}


def ratio(setting: Setting, comparison: Comparison, result: Result) -> float:
    def time_of(name: str) -> float:
        return fastest(result[name], comparison.ways)["ms"]

    return min(time_of(peer) for peer in setting.peers if result[peer]) / time_of(comparison.ours)


def measure(name: str, cases: list[Case], arguments: argparse.Namespace) -> dict[Case, Result]:
    setting, results = SETTINGS[name], {}
    program = ["fft_job.py", name, arguments.rounds, *cases]
    last = time.perf_counter()
    for case, result in zip(cases, run_job(setting.job, program, arguments.library), strict=True):
        results[case], seconds, last = result, time.perf_counter() - last, time.perf_counter()
        notes = [
            f"{it.name} {fastest(result[it.ours], it.ways)['ms']:.4g} ms "
            f"{ratio(setting, it, result):.2f}×"
            for it in setting.comparisons
            if result
        ]
        print(f"{case}: {'; '.join(notes) or name} (took {seconds:.1f} s)", file=sys.stderr)
    return results


def print_cases(setting: Setting, comparison: Comparison, results: dict[Case, Result]) -> None:
    names = [comparison.ours, *setting.peers]
    shows_own = comparison.ours == LIKE and any(it.ours == OWN for it in setting.comparisons)
    rows = []
    for case, result in results.items():
        ours, *peers = (fastest(result[it], comparison.ways) if result[it] else {} for it in names)
        row = [str(case).replace(":", " ")]
        row += [f"{figures['ms']:.4g}" if figures else "none" for figures in (ours, *peers)]
        row.append(f"{ratio(setting, comparison, result):.2f}×")
        if shows_own:
            row.append(f"{ours['ms'] / fastest(result[OWN], comparison.ways)['ms']:.2f}×")
        rows.append(row + [format(ours[fact], style) for fact, style in FACTS.items()])
    print_table(["case", *names, "ratio", *["over own layout"] * shows_own, *FACTS], rows)


def print_sweep(
    comparison: Comparison, ratios: dict[Case, float], results: dict[Case, Result]
) -> None:
    """A row for each shape, and a column for each kind and precision."""
    cells: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for case, result in results.items():
        microseconds = 1e3 * fastest(result[comparison.ours], comparison.ways)["ms"]
        row = cells["x".join(map(str, case.shape + case.fields))]
        row[f"{case.kind} {case.precision}"] = f"{ratios[case]:.2f}× ({microseconds:.4g})"
    columns = list(dict.fromkeys(column for row in cells.values() for column in row))
    rows = [[shape, *(row.get(it, "") for it in columns)] for shape, row in cells.items()]
    print_table(["ratio (gridloom's µs)", *columns], rows)


def summary(ratios: dict[Case, float]) -> list[str]:
    values = ratios.values()
    return [f"{figure:.2f}×" for figure in (geometric_mean(values), min(values), max(values))]


def report(setting: Setting, results: dict[Case, Result]) -> dict[str, dict[Case, float]]:
    """Prints a setting's tables, and returns the ratios of each."""
    tables = {}
    for comparison in setting.comparisons:
        ratios = {case: ratio(setting, comparison, result) for case, result in results.items()}
        mean, least, _ = summary(ratios)
        print(f"\n{comparison.title}: geometric mean {mean}, least {least}.", end=" ")
        print("Forward plus backward, median" + " in ms" * (not setting.is_sweep))
        if setting.is_sweep:
            print_sweep(comparison, ratios, results)
        else:
            print_cases(setting, comparison, results)
        tables[comparison.name] = ratios
    sys.stdout.flush()
    return tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", type=Case.parse, help="as in real:96x96x96:f64, then :3 for 3 fields"
    )
    parser.add_argument(
        "--setting",
        choices=[*SETTINGS, "threads-own"],
        action="append",
        help="default: all; threads and threads-own are measured together",
    )
    add_job_arguments(parser)
    parser.add_argument(
        "--prepare", dest="rounds", action="store_const", const=0, help="only fill the cache"
    )
    parser.add_argument("--chart", type=Path, help="draw the ratios into this SVG file")
    arguments = parser.parse_args()
    names = dict.fromkeys(name.removesuffix("-own") for name in arguments.setting or SETTINGS)
    cases = {name: arguments.cases or [*map(Case.parse, SETTINGS[name].cases)] for name in names}
    others = set(names) - {"interleaved", "like-input", "small"}
    if others and any(case.fields for case in arguments.cases):
        parser.error(f"the settings {sorted(others)} take no interleaved fields")
    compile_c("loop.c", "dtfft_plan.c")
    panels = {}
    for name in names:
        for case in cases[name]:
            case.write_reference()
        results = measure(name, cases[name], arguments)
        if arguments.rounds:
            panels[name] = report(SETTINGS[name], results)
    if panels:
        tables = [table for panel in panels.values() for table in panel.items()]
        rows = [[name, str(len(ratios)), *summary(ratios)] for name, ratios in tables]
        print_table(["comparison", "cases", "geometric mean", "least", "most"], rows)
        if arguments.chart:
            chart.draw(panels, arguments.chart)


if __name__ == "__main__":
    main()
