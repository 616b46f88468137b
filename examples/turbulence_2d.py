"""Decaying turbulence in two dimensions, which ends in a plot of the vorticity and the spectrum.

Run it as `mpirun -n 4 python turbulence_2d.py [POINTS [TIME]]`. It needs matplotlib, and writes
turbulence_2d.png.
"""

import sys
from typing import Any, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

import gridloom as gl

Field: TypeAlias = NDArray[Any]

points = int(sys.argv[1]) if len(sys.argv) > 1 else 256
end = float(sys.argv[2]) if len(sys.argv) > 2 else 3.0
viscosity, comm = 50 / points**2, gl.world()

# The spectrum keeps two thirds of the modes along each axis, so that products have no aliases.
modes = 2 * ((points - 1) // 3) + 1
fft = gl.FFT((modes, modes), "float64", comm, padded=(points, points), batch=2, norm="forward")
advection = gl.Products(fft, [[(-1, 0, 2), (-1, 1, 3)]])
kx, ky = fft.wavenumbers()
squared = kx**2 + ky**2


def velocity(vorticity: Field) -> list[Field]:
    stream = vorticity / np.maximum(squared, 1)
    return [1j * ky * stream, -1j * kx * stream]


def rate(vorticity: Field) -> Field:
    """Returns the spectrum of −u · ∇ω + ν ∇²ω."""
    (advected,) = advection([*velocity(vorticity), 1j * kx * vorticity, 1j * ky * vorticity])
    return np.asarray(advected - viscosity * squared * vorticity)


# The flow begins as waves of wavenumber 8 to 12, with the same random phases on all ranks.
x, y = fft.input.coordinates()
random = np.random.default_rng(0)
waves = [(m, n) for m in range(-12, 13) for n in range(1, 13) if 8 <= np.hypot(m, n) <= 12]
vorticity = fft.forward(np.sum([np.cos(m * x + n * y + random.uniform(0, 7)) for m, n in waves], 0))
first = fft.shell_sums(velocity(vorticity)) / 2

time = 0.0
while time < end:
    fastest = comm.max(np.abs(fft.backward(velocity(vorticity))).max(initial=0))
    step = min(4 / (points * fastest), end - time)
    stage = vorticity
    for divisor in 4, 3, 2, 1:
        stage = vorticity + step / divisor * rate(stage)
    vorticity, time = stage, time + step

last = fft.shell_sums(velocity(vorticity)) / 2
whole = gl.gather(fft.backward(vorticity), fft.input, comm)
if whole is not None:
    print(f"energy {first.sum():.12f} at first, and {last.sum():.12f} at time {end}")
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    limit, box = np.abs(whole).max(), (0, 2 * np.pi, 0, 2 * np.pi)
    image = left.imshow(whole.T, "RdBu_r", vmin=-limit, vmax=limit, origin="lower", extent=box)
    figure.colorbar(image)
    left.set(title=f"Vorticity at time {end:g}", xlabel="x", ylabel="y")
    shells = np.arange(1, modes // 2 + 1)
    right.loglog(shells, first[shells], "o", label="time 0")
    right.loglog(shells, last[shells], label=f"time {end:g}")
    right.set(title="Energy in each shell", xlabel="wavenumber", ylim=(1e-9, 1))
    right.legend()
    figure.savefig("turbulence_2d.png", dpi=100)
