"""Makes field.npy: the first velocity component of the Taylor-Green vortex, sin x cos y cos z."""

from pathlib import Path

import numpy as np

x, y, z = np.ix_(*(2 * np.pi * np.arange(n) / n for n in (16, 12, 10)))
np.save(Path(__file__).with_name("field.npy"), np.sin(x) * np.cos(y) * np.cos(z))
