"""The plugin for fluidfft on all ranks of a job. fluidfft takes one class from each module."""

from . import _fluidfft, world


class FFTclass(_fluidfft.FFTclass):
    """The field lies in slabs along its first axis, and the spectrum along its second."""

    _default_comm = staticmethod(world)
