"""Serves the Python example's solver over gridloom, or over mpi4py-fft behind the same methods."""

import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from mpi4py_fft import PFFT
from taylor_green import CROSS, STEP, Flow, planned
from worker import COMM, Array, milliseconds, serve

import gridloom as gl

# At time 0.1, from spectralDNS's test of this flow.
PUBLISHED_ENERGY = 0.124953117517


@dataclass
class Part:
    shape: tuple[int, ...]
    slices: tuple[Any, ...]
    array: Array

    def zeros(self, dtype: Any = None, fields: int = 0) -> Array:
        return np.zeros((fields,) * bool(fields) + self.array.shape, dtype or self.array.dtype)


class Mpi4pyFft:
    def __init__(self, modes: int, points: int) -> None:
        padding = [(points + 0.5) / modes] * 3
        plan = self.plan = PFFT(COMM, [modes] * 3, dtype=float, grid=(-1,), padding=padding)
        arrays = {False: plan.forward.input_array, True: plan.forward.output_array}
        self.input, self.output = (
            Part(plan.global_shape(side), (..., *plan.local_slice(side)), array)
            for side, array in arrays.items()
        )
        axes = [np.fft.fftfreq(modes, 1 / modes)] * 2 + [np.fft.rfftfreq(modes, 1 / modes)]
        self.k = np.ix_(*(axis[at] for axis, at in zip(axes, self.output.slices[1:], strict=True)))
        self.fields, self.force = self.input.zeros(fields=6), self.input.zeros(fields=3)

    def wavenumbers(self) -> Any:
        return self.k

    def weights(self) -> Array:
        return np.where(self.k[2] > 0, 2.0, 1.0)

    def forward(self, fields: Array, out: Array) -> None:
        for field, spectrum in zip(fields, out, strict=True):
            self.plan.forward(field, spectrum)

    def cross(self, spectra: Array, out: Array) -> None:
        for spectrum, field in zip(spectra, self.fields, strict=True):
            self.plan.backward(spectrum, field)
        for ((_, a, b), (_, c, d)), force in zip(CROSS, self.force, strict=True):
            np.multiply(self.fields[a], self.fields[b], out=force)
            force -= self.fields[c] * self.fields[d]
        self.forward(self.force, out)


def main(library: str, points: str) -> None:
    fft: Any = planned(int(points), gl.world())
    if library == "mpi4py-fft":
        fft = Mpi4pyFft(fft.output.shape[0], int(points))
    flow = Flow(fft, fft.cross if library == "mpi4py-fft" else gl.Products(fft, CROSS))
    step = partial(flow.advance, STEP)
    for _ in range(round(0.1 / STEP)):
        step()
    error = abs(COMM.allreduce(flow.statistics()[0]) - PUBLISHED_ENERGY)
    products = [partial(flow.cross, flow.state, out=flow.rate)] * 4
    serve(
        {"energy": [error]},
        {"a step": partial(milliseconds, step), "its products": partial(milliseconds, *products)},
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
