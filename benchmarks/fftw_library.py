"""FFTW through ctypes, and its wisdom, which the cache keeps so that a plan is measured once."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import CACHE
from timing import Call
from variant import Problem
from worker import COMM

DESTROY_INPUT, WISDOM_ONLY, TRANSPOSED_IN, TRANSPOSED_OUT = 1, 1 << 21, 1 << 29, 1 << 30
# Wisdom fits only a planner with the same extensions, so a job registers all at its start. On
# ranks, those include the threads that mpi4py-fft would register later.
EXTENSIONS = ["threads", "mpi"] if COMM.size > 1 else ["omp"]
INITIALIZERS = {"threads": "init_threads", "omp": "init_threads", "mpi": "mpi_init"}


class NoPlan(Exception):
    """FFTW's planner has returned null."""


class Fftw:
    """FFTW in one precision, which `prefix` names."""

    def __init__(self, prefix: str) -> None:
        self.prefix, stem = prefix, prefix.replace("fftw", "libfftw3")
        self.libraries = [ctypes.CDLL(f"{stem}.so.3", ctypes.RTLD_GLOBAL)]
        self.wisdom_file: Path | None = None
        for extension in EXTENSIONS:
            self.libraries.append(ctypes.CDLL(f"{stem}_{extension}.so.3"))
            self.function(INITIALIZERS[extension])()

    def function(self, name: str, result: type = ctypes.c_int) -> Any:
        name = f"{self.prefix}_{name}"
        function = next(getattr(each, name) for each in self.libraries if hasattr(each, name))
        function.restype = result
        return function

    def plan(self, problem: Problem, name: str, *arguments: object) -> Call:
        handle = ctypes.c_void_p(self.function(name, ctypes.c_void_p)(*arguments))
        if not handle:
            raise NoPlan(f"{self.prefix}_{name} has no plan for {problem.shape}")
        problem.cleanup.callback(self.function("destroy_plan"), handle)
        self.save_wisdom()
        return Call(self.function("execute"), handle, reaches=arguments)

    @contextmanager
    def wisdom(self, name: str) -> Iterator[None]:
        """The plans that are made inside use and extend the wisdom of this name, and no other."""
        file = CACHE / f"{name}.{self.prefix}.{COMM.rank}.wisdom"
        if file != self.wisdom_file:
            self.function("forget_wisdom")()
            self.function("import_wisdom_from_filename")(os.fsencode(file))
            self.wisdom_file = file
        yield
        self.save_wisdom()

    def save_wisdom(self) -> None:
        if self.wisdom_file:
            draft = self.wisdom_file.with_suffix(".draft")
            self.function("export_wisdom_to_filename")(os.fsencode(draft))
            draft.replace(self.wisdom_file)


# Both are loaded at once, since MKL has functions of the same names and is loaded later.
DOUBLE, SINGLE = Fftw("fftw"), Fftw("fftwf")


def fftw_for(problem: Problem) -> Fftw:
    return SINGLE if problem.is_single else DOUBLE
