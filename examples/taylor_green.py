"""A pseudo-spectral Navier-Stokes solver for the Taylor-Green vortex in a periodic (2π)³ box.

    python taylor_green.py                        # 32³ points, to time 0.1
    mpirun -n 4 python taylor_green.py 128 9      # 128³ points, to time 9

It steps ∂u/∂t = P(u × ω) + ν∇²u with classical Runge-Kutta, where ω is the curl of u and P removes
the divergence. The plan keeps 2/3 of the modes along each axis and pads them to the grid, which
dealiases the product.
"""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gridloom as gl

Array = NDArray[Any]
VISCOSITY = 0.000625
# For up to 128 points. Finer grids take shorter steps.
STEP = 0.01


def cross(a: Any, b: Any, out: Array) -> Array:
    for c in range(3):
        np.multiply(a[c - 2], b[c - 1], out=out[c])
        out[c] -= a[c - 1] * b[c - 2]
    return out


class Flow:
    """A vector field is an array with its three components along the leading axis."""

    def __init__(self, fft: gl.FFT) -> None:
        self.fft = fft
        self.k = fft.wavenumbers()
        self.ik = [1j * k for k in self.k]
        # Arrays from the layout have its memory order, so NumPy walks them all alike.
        self.squared = fft.output.empty(float)
        self.squared[...] = sum(k**2 for k in self.k)
        self.spectra, self.change = fft.output.empty(fields=6), fft.output.empty(fields=3)
        self.fields, self.force = fft.input.empty(fields=6), fft.input.empty(fields=3)

    def initial_velocity(self) -> Any:
        grid, u = self.fft.input, self.fft.input.zeros(fields=3)
        axes = (np.linspace(0, 2 * np.pi, n, endpoint=False) for n in grid.shape)
        x, y, z = np.ix_(*(axis[at] for axis, at in zip(axes, grid.slices[1:], strict=True)))
        u[0], u[1] = np.sin(x) * np.cos(y) * np.cos(z), -np.cos(x) * np.sin(y) * np.cos(z)
        return self.fft.forward(u)

    def rate(self, velocity: Array) -> Any:
        """∂u/∂t, until the next call."""
        self.spectra[:3] = velocity
        cross(self.ik, velocity, self.spectra[3:])
        self.fft.backward(self.spectra, out=self.fields)
        rate = self.fft.forward(cross(self.fields[:3], self.fields[3:], self.force), self.change)
        pressure = sum(self.k[c] * rate[c] for c in range(3)) / np.maximum(self.squared, 1)
        for c in range(3):
            rate[c] -= self.k[c] * pressure + VISCOSITY * self.squared * velocity[c]
        return rate

    def advance(self, velocity: Array, step: float) -> None:
        start = trial = velocity.copy(order="K")
        for weight, reach in [(1, 0.5), (2, 0.5), (2, 1), (1, 0)]:
            rate = self.rate(trial)
            velocity += weight / 6 * step * rate
            if reach:
                trial = start + reach * step * rate

    def statistics(self, velocity: Array) -> list[float]:
        """This rank's shares of the means of |u|² / 2 and |ω|² / 2."""
        vectors = velocity, cross(self.ik, velocity, self.change)
        return [np.sum(self.fft.weights() * np.abs(each) ** 2) / 2 for each in vectors]


def planned(points: int, comm: gl.Communicator) -> gl.FFT:
    modes = 2 * ((points - 1) // 3) + 1
    return gl.FFT((modes,) * 3, "float64", comm, padded=(points,) * 3, batch=6, norm="forward")


def main(points: str = "32", time: str = "0.1") -> None:
    comm, end = gl.world(), float(time)
    flow = Flow(planned(int(points), comm))
    velocity = flow.initial_velocity()
    steps = math.ceil(end / STEP * math.ceil(int(points) / 128) - 1e-9)
    for step in range(1, steps + 1):
        flow.advance(velocity, end / steps)
        if step % math.ceil(steps / 20) == 0 or step == steps:
            energy, enstrophy = comm.sum(flow.statistics(velocity))
            if comm.rank == 0:
                done = f"{step / steps:4.0%}  time {end * step / steps:.3f}"
                print(f"{done}  energy {energy:.12f}  enstrophy {enstrophy:.12f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
