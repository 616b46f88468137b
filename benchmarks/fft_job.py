"""The ranks' side of fft.py: fft_job.py SETTING ROUNDS CASE...

For each case it plans every contender, checks each against the reference in the arrays that are
then timed, and prints a line of JSON. With 0 rounds it only plans the peers, for their wisdom.
"""

import math
import sys
from typing import Any

import gridloom_ffts
import numpy as np
from fft_peers import PEERS
from fft_settings import LIKE, OWN, SETTINGS, Setting
from fftw_library import fftw_for
from references import Case
from timing import Loop, race
from variant import Problem, Variant
from worker import reply

TOLERANCES = {"f64": 5e-15, "f32": 2e-6}
# A turn of short runs has about this many batches, and at most this many runs.
BATCHES, MOST_RUNS = 10, 1000
# No cache holds an array of more points, so its turn has no run to warm one, and only two others.
MOST_CACHED_POINTS = 1e7
# For how long idle threads go on spinning, and a little more.
SPINNING_SECONDS = 0.04


class RoundTrips:
    """The turns of a variant whose field has been through one round trip.

    No contender scales, so the values grow. They are scaled back between batches, before they leave
    the middle half of their type's exponents.
    """

    def __init__(self, variant: Variant, points: int, setting: Setting) -> None:
        self.variant, self.loop = variant, Loop([variant.forward, variant.backward])
        self.bits_a_run = self.exponent = math.log2(variant.period)
        self.limit = np.finfo(variant.field.dtype).maxexp // 2 - 2
        is_cached = points <= MOST_CACHED_POINTS
        runs = int(np.clip(setting.points_in_a_turn / points, 3, MOST_RUNS)) if is_cached else 2
        self.batch = max(1, min(runs // BATCHES, int(2 * self.limit / self.bits_a_run) - 1))
        self.warming, self.batches = int(is_cached), runs // self.batch

    def __call__(self) -> list[float]:
        return [self.time_a_batch() for _ in range(self.warming + self.batches)][self.warming :]

    def time_a_batch(self) -> float:
        growth = (self.batch + (self.batch > 1)) * self.bits_a_run
        if self.exponent + growth > self.limit:
            self.variant.field *= 2.0 ** -(self.exponent + self.limit)
            self.exponent = -self.limit
        self.exponent += growth
        return self.loop.seconds(self.batch)


def plan(setting: Setting, problem: Problem) -> dict[str, list[Variant]]:
    contenders = {}
    for peer in setting.peers:
        # Only FFTW itself plans the messages too. The others use its serial transforms.
        library = peer.split()[0]
        scope = setting.wisdom if library.startswith("FFTW") else setting.job.ranks
        with fftw_for(problem).wisdom(f"{scope}.{library}"):
            contenders[peer] = list(PEERS[peer](problem))
    ours = {comparison.ours for comparison in setting.comparisons if not problem.is_preparing}
    if LIKE in ours:
        contenders[LIKE] = list(gridloom_ffts.like(contenders[setting.peers[0]], problem))
    if OWN in ours:
        contenders[OWN] = list(gridloom_ffts.own_layout(problem))
    return contenders


def problem_of(setting: Setting, case: Case, is_preparing: bool) -> Problem:
    *leading, last = case.shape
    real = np.dtype({"f64": np.float64, "f32": np.float32}[case.precision])
    is_real = case.kind == "real"
    return Problem(
        list(case.shape),
        [*leading, last // 2 + 1 if is_real else last],
        real if is_real else np.result_type(real, np.complex64),
        setting.grid,
        list(case.fields),
        setting.placements,
        is_preparing,
    )


def measure(setting: Setting, case: Case, rounds: int) -> dict[str, dict[str, Any]]:
    """The figures of each contender's ways."""
    problem = problem_of(setting, case, is_preparing=rounds == 0)
    with problem.cleanup:
        contenders = plan(setting, problem)
        if problem.is_preparing:
            return {}
        field, spectrum = (np.asarray(np.load(file, mmap_mode="r")) for file in case.files())
        right: dict[str, list[Variant]] = {name: [] for name in contenders}
        for name, variants in contenders.items():
            for variant in variants:
                errors = variant.errors(field, spectrum)
                variant.facts["error"] = errors[0]
                if all(error < TOLERANCES[case.precision] for error in errors):
                    right[name].append(variant)
                # dtFFT is wrong with most of the plans that FFTW measures, and may find no other.
                elif name != "dtFFT":
                    sys.exit(f"{case}: {name}, {variant.name}, has the errors {errors}")
        turns = {
            name: {variant.name: RoundTrips(variant, field.size, setting) for variant in variants}
            for name, variants in right.items()
        }
        pause = SPINNING_SECONDS * (setting.job.threads > 1)
        times = race(turns, rounds * setting.turns_in_a_round, pause)
        return {
            name: {it.name: {"ms": times[name][it.name], **it.facts} for it in variants}
            for name, variants in right.items()
        }


def main(setting: str, rounds: str, *cases: str) -> None:
    for case in cases:
        reply(measure(SETTINGS[setting], Case.parse(case), int(rounds)))


if __name__ == "__main__":
    main(*sys.argv[1:])
