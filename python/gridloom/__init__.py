"""Transposes, FFTs, spectral solvers, halos and gather-scatter for arrays spread over many ranks.

A plan is made once by all ranks of a communicator, and then run on each rank's own part::

    fft = gridloom.FFT((64, 48, 32), "float64", comm=MPI.COMM_WORLD)
    u = fft.input.empty()
    u[...] = whole[fft.input.slices]
    spectrum = fft.forward(u)

A call that is described as collective must be made by all ranks, in the same order.
"""

from ._communicator import Communicator, solo, threads, world
from ._errors import ArgumentError, ArgumentTypeError, Error, PoisonedError
from ._fft import FFT
from ._files import FileContents, FileHeader, file_contents, file_header, load, save
from ._gather_scatter import GatherScatter, route
from ._halo import Halo
from ._layout import Box, Layout
from ._maps import Convolution, Map, Products
from ._native import VERSION as __version__
from ._on_root import gather, scatter
from ._options import Options, Workspace
from ._pencils import Pencils
from ._plan import Pending, Plan
from ._poisson import Poisson
from ._redistribute import Redistribute

__all__ = [
    "FFT",
    "ArgumentError",
    "ArgumentTypeError",
    "Box",
    "Communicator",
    "Convolution",
    "Error",
    "FileContents",
    "FileHeader",
    "GatherScatter",
    "Halo",
    "Layout",
    "Map",
    "Options",
    "Pencils",
    "Pending",
    "Plan",
    "PoisonedError",
    "Poisson",
    "Products",
    "Redistribute",
    "Workspace",
    "__version__",
    "file_contents",
    "file_header",
    "gather",
    "load",
    "route",
    "save",
    "scatter",
    "solo",
    "threads",
    "world",
]
