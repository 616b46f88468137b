"""A pseudo-spectral Navier-Stokes solver for the Taylor-Green vortex in a periodic (2π)³ box.

    python taylor_green.py                        # 32³ points, to time 0.1
    mpirun -n 4 python taylor_green.py 128 9      # 128³ points, to time 9

It steps ∂u/∂t = P(u × ω) + ν∇²u with classical Runge-Kutta, where ω is the curl of u and P removes
the divergence. The FFT keeps 2/3 of the modes along each axis, so its products are dealiased.
"""

import math
import sys
from typing import Any

import numpy as np

import gridloom as gl

VISCOSITY = 0.000625
# For up to 128 points. Finer grids take shorter steps.
STEP = 0.01
# The terms of u × ω, for the three components of u followed by those of ω.
CROSS = [[(1, 1, 5), (-1, 2, 4)], [(1, 2, 3), (-1, 0, 5)], [(1, 0, 4), (-1, 1, 3)]]


class Flow:
    """A vector field is an array of spectra, with its components along the leading axis."""

    def __init__(self, fft: gl.FFT, cross: Any) -> None:
        self.fft, self.cross, self.ik = fft, cross, [1j * k for k in fft.wavenumbers()]
        # Arrays from the layout have its memory order, so NumPy walks them all alike.
        self.state, self.rate = fft.output.zeros(fields=6), fft.output.zeros(fields=3)
        squared = self.rate[0] - self.ik[0] ** 2 - self.ik[1] ** 2 - self.ik[2] ** 2
        self.inverse, self.damping = 1 / (squared + (squared == 0)), VISCOSITY * squared
        axis = np.linspace(0, 2 * np.pi, fft.input.shape[0], endpoint=False)
        x, y, z = np.ix_(*(axis[at] for at in fft.input.slices[-3:]))
        u = np.stack([np.sin(x) * np.cos(y) * np.cos(z), -np.cos(x) * np.sin(y) * np.cos(z)])
        fft.forward(u, out=self.state[:2])

    def with_vorticity(self) -> Any:
        """The velocity, followed by its curl."""
        u, vorticity = self.state[:3], self.state[3:]
        for c in range(3):
            np.multiply(self.ik[c - 2], u[c - 1], out=vorticity[c])
            vorticity[c] -= self.ik[c - 1] * u[c - 2]
        return self.state

    def advance(self, step: float) -> None:
        u, rate, ik = self.state[:3], self.rate, self.ik
        start, end = u.copy(order="K"), u.copy(order="K")
        for weight, reach in [(1, 0.5), (2, 0.5), (2, 1), (1, 0)]:
            self.cross(self.with_vorticity(), out=rate)
            pressure = (ik[0] * rate[0] + ik[1] * rate[1] + ik[2] * rate[2]) * self.inverse
            for c in range(3):
                rate[c] += ik[c] * pressure - self.damping * u[c]
                end[c] += weight / 6 * step * rate[c]
                u[c] = start[c] + reach * step * rate[c] if reach else end[c]

    def statistics(self) -> list[float]:
        """This rank's shares of the means of |u|² / 2 and |ω|² / 2."""
        squares = self.fft.weights() * np.abs(self.with_vorticity()) ** 2
        return [squares[:3].sum() / 2, squares[3:].sum() / 2]


def planned(points: int, comm: gl.Communicator) -> gl.FFT:
    modes = 2 * ((points - 1) // 3) + 1
    return gl.FFT((modes,) * 3, "float64", comm, padded=(points,) * 3, batch=2, norm="forward")


def main(points: str = "32", time: str = "0.1") -> None:
    comm, end = gl.world(), float(time)
    fft = planned(int(points), comm)
    flow = Flow(fft, gl.Products(fft, CROSS))
    steps = math.ceil(end / STEP * math.ceil(int(points) / 128) - 1e-9)
    for step in range(1, steps + 1):
        flow.advance(end / steps)
        if step % math.ceil(steps / 20) == 0 or step == steps:
            energy, enstrophy = comm.sum(flow.statistics())
            if comm.rank == 0:
                done = f"{step / steps:4.0%}  time {end * step / steps:.3f}"
                print(f"{done}  energy {energy:.12f}  enstrophy {enstrophy:.12f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
