"""The peer of gather_scatter.py: gslib, on the mesh of `gridloom bench gather-scatter`."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from mpi4py import MPI
from worker import COMM, Array, milliseconds, serve

POINTS = 8
FIELDS = 3
METHODS = {"pairwise": 1, "crystal router": 2}
DOUBLE = ADD = 0


class Comm(ctypes.Structure):
    _fields_ = [("rank", ctypes.c_uint), ("ranks", ctypes.c_uint), ("handle", ctypes.c_void_p)]


def scrambled(numbers: Array) -> Array:
    """The keys by which gridloom shuffles."""
    state = (numbers.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    state = (state ^ state >> 29) * 0xD6E8FEB86659FD93
    return np.asarray(state << 31 | state >> 33)


def ids_of_ranks(shape: list[int], shuffle: str) -> list[Array]:
    elements = np.arange(np.prod(shape))
    if shuffle != "none":
        elements = np.argsort(scrambled(elements))
    corners = np.array(np.unravel_index(elements, shape))
    owners = corners[0] * COMM.size // shape[0]
    if shuffle == "across-ranks":
        owners = np.arange(elements.size) * COMM.size // elements.size
    lengths = [(POINTS - 1) * n + 1 for n in shape]
    firsts = np.ravel_multi_index(tuple((POINTS - 1) * corners), lengths)
    within = np.ravel_multi_index(tuple(np.indices([POINTS] * 3)), lengths).ravel()
    return [(1 + firsts[owners == rank, None] + within).ravel() for rank in range(COMM.size)]


def pointer(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def main(path: str, lengths: str, shuffle: str) -> None:
    library = ctypes.CDLL(path)
    library.gslib_gs_setup.restype = ctypes.c_void_p
    comm = Comm(COMM.rank, COMM.size, COMM.handle)
    all_ids = ids_of_ranks([int(length) for length in lengths.split("x")], shuffle)
    ids = all_ids[COMM.rank]
    shares = [1.0 + np.arange(rank, rank + own.size) % 251 for rank, own in enumerate(all_ids)]
    sums = np.bincount(np.concatenate(all_ids), np.concatenate(shares))[ids]
    scales = 1.0 + np.arange(FIELDS)
    arrays, interleaved = np.empty((FIELDS, ids.size)), np.empty((ids.size, FIELDS))
    pointers = (ctypes.c_void_p * FIELDS)(*map(pointer, arrays))

    def set_up(method: int) -> ctypes.c_void_p:
        arguments = (pointer(ids), ids.size, ctypes.byref(comm), 0, method, 0)
        return ctypes.c_void_p(library.gslib_gs_setup(*arguments))

    def time_set_up(method: int) -> float:
        handles = []
        ms = milliseconds(lambda: handles.append(set_up(method)))
        library.gslib_gs_free(handles[0])
        return ms

    errors: dict[str, list[float]] = {}
    timers: dict[str, Callable[[], float]] = {}
    for name, method in METHODS.items():
        how = (DOUBLE, ADD, 0, set_up(method), None)
        runs = {
            "sum": (arrays[:1], partial(library.gslib_gs, pointer(arrays), *how)),
            "3 arrays": (arrays, partial(library.gslib_gs_many, pointers, FIELDS, *how)),
            "3 interleaved": (
                interleaved.T,
                partial(library.gslib_gs_vec, pointer(interleaved), FIELDS, *how),
            ),
        }
        for run, (fields, apply) in runs.items():
            fields[...] = np.outer(scales[: len(fields)], shares[COMM.rank])
            apply()
            wrong = np.count_nonzero(fields != np.outer(scales[: len(fields)], sums))
            errors[f"{name}: {run}"] = [float(COMM.allreduce(wrong, MPI.SUM))]
            timers[f"{name}: {run}"] = partial(milliseconds, apply)
    set_ups = {f"{name}: set-up": partial(time_set_up, method) for name, method in METHODS.items()}
    serve(errors, timers, once=set_ups)


if __name__ == "__main__":
    main(*sys.argv[1:])
