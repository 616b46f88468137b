"""The peer of transpose.py: dtFFT, tuned once, and then timed on request."""

import os
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from worker import COMM, Array, Box, dtfft_view, milliseconds, serve


def positions(shape: list[int], box: Box) -> Array:
    """Each point of the box holds its position in the whole array."""
    flat = np.ravel_multi_index(tuple(np.ogrid[box]), shape)
    return np.asarray(flat + 1j * (flat + 0.5))


def variant(shape: list[int], effort: str) -> tuple[list[float], Callable[[], float]]:
    """The wrong values there and back, and a timer. All MPI backends and kernel tuning are on."""
    os.environ.update(DTFFT_ENABLE_MPI="1", DTFFT_ENABLE_KERNEL_AUTOTUNE="1")
    import dtfft as library

    plan = library.PlanC2C(shape[::-1], COMM, effort=getattr(library.Effort, effort))
    # NumPy's memory has huge pages, as gridloom's does.
    sizes = (plan.alloc_size, plan.alloc_size, plan.aux_size)
    a, b, aux = (np.zeros(size, np.complex128) for size in sizes)
    axes = list(range(len(shape)))
    last = library.Layout.Z_PENCILS if len(shape) == 3 else library.Layout.Y_PENCILS
    source, source_box = dtfft_view(plan, a, library.Layout.X_PENCILS, axes)
    target, target_box = dtfft_view(plan, b, last, [*axes[1:], 0])
    # With no executor, executing is the transposes alone: one, where the grid allows.
    there = partial(plan.execute, a, b, library.Execute.FORWARD, aux)
    back = partial(plan.execute, b, a, library.Execute.BACKWARD, aux)

    source[...] = positions(shape, source_box)
    there()
    wrong = [np.count_nonzero(target != positions(shape, target_box))]
    a[:] = 0
    back()
    wrong.append(np.count_nonzero(source != positions(shape, source_box)))
    return [float(COMM.allreduce(count)) for count in wrong], partial(milliseconds, there, back)


def main(lengths: str) -> None:
    shape = [int(length) for length in lengths.split("x")]
    variants = {effort: variant(shape, effort) for effort in ("PATIENT", "EXHAUSTIVE")}
    serve(
        {name: wrong for name, (wrong, _) in variants.items()},
        {name: timer for name, (_, timer) in variants.items()},
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
