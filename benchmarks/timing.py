"""Times several contenders in one job: in turns, and all from the compiled loop of loop.c."""

import ctypes
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from harness import compiled_path
from mpi4py import MPI
from worker import COMM

Step = Callable[[], object]
# Takes one turn, and returns the seconds that a run took in each of its batches.
Turn = Callable[[], list[float]]
MOST_ARGUMENTS = 6


def compiled(source: str) -> ctypes.CDLL:
    """Loads a C file of this folder, which `harness.compile_c` has compiled."""
    return ctypes.CDLL(str(compiled_path(source)))


class Call:
    """A C function with its arguments, which are integers, pointers or ctypes' arrays."""

    def __init__(self, function: Any, *arguments: Any, reaches: object = None) -> None:
        # The loop holds only addresses, so all that the call reaches must stay alive here.
        self.function, self.alive = function, (arguments, reaches)
        words = [ctypes.cast(word, ctypes.c_void_p).value or 0 for word in (function, *arguments)]
        self.words = words + [0] * (MOST_ARGUMENTS - len(arguments))

    def __call__(self) -> None:
        self.function(*map(ctypes.c_void_p, self.words[1:]))


class Calls(list[Call]):
    """Several calls that make one step."""

    def __call__(self) -> None:
        for call in self:
            call()


def as_calls(step: Step) -> list[Call]:
    """A step that only Python can take, as ducc0's, is called back."""
    if isinstance(step, Calls):
        return step
    return [step if isinstance(step, Call) else Call(ctypes.CFUNCTYPE(None)(step))]


@cache
def mean_seconds() -> Any:
    function = compiled("loop.c").mean_seconds
    function.restype = ctypes.c_double
    return function


class Loop:
    """Repeats some steps."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.calls = [call for step in steps for call in as_calls(step)]
        words = [word for call in self.calls for word in call.words]
        self.table = (ctypes.c_ulong * len(words))(*words)

    def seconds(self, runs: int) -> float:
        """This rank's mean time of a batch of runs.

        Ranks leave the barrier at different times, which would show in short runs. Those come in
        batches, and an untimed run before the batch brings the ranks into step.
        """
        COMM.Barrier()
        return float(mean_seconds()(self.table, len(self.calls), int(runs > 1), runs))


def race(
    contenders: Mapping[str, Mapping[str, Turn]], rounds: int, pause: float = 0
) -> dict[str, dict[str, float]]:
    """The median milliseconds of each contender's ways. A batch's time is its slowest rank's.

    `pause` is the seconds to sleep after each contender.
    """
    times: dict[str, dict[str, list[float]]] = {
        name: {way: [] for way in ways} for name, ways in contenders.items()
    }
    for _ in range(rounds):
        for name, ways in contenders.items():
            for way, turn in ways.items():
                seconds = np.array(turn())
                COMM.Allreduce(MPI.IN_PLACE, seconds, MPI.MAX)
                times[name][way] += list(seconds)
            time.sleep(pause)
    return {
        name: {way: 1e3 * float(np.median(seconds)) for way, seconds in ways.items()}
        for name, ways in times.items()
    }
