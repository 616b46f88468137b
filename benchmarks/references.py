"""The FFT cases, with their random fields and reference spectra, which the cache keeps."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import CACHE


@dataclass(frozen=True)
class Case:
    kind: str
    shape: tuple[int, ...]
    precision: str
    # The length of one more axis for interleaved fields, if there is one.
    fields: tuple[int, ...] = ()

    @staticmethod
    def parse(text: str) -> "Case":
        """As in real:96x96x96:f64, or with three interleaved fields real:96x96x96:f64:3."""
        kind, lengths, precision, *fields = text.split(":")
        shape = tuple(map(int, lengths.split("x")))
        is_known = kind in ("real", "complex") and precision in ("f64", "f32")
        if not is_known or len(shape) < 2 or len(fields) > 1 or min(*shape, *map(int, fields)) < 1:
            raise ValueError(text)
        return Case(kind, shape, precision, tuple(map(int, fields)))

    def __str__(self) -> str:
        lengths = "x".join(map(str, self.shape))
        return ":".join([self.kind, lengths, self.precision, *map(str, self.fields)])

    def files(self) -> list[Path]:
        """The field's and the spectrum's. Single precision holds the field, so they serve both."""
        name = "-".join([self.kind, "x".join(map(str, self.shape)), *map(str, self.fields)])
        return [CACHE / f"{name}.{part}.npy" for part in ("field", "spectrum")]

    def write_reference(self) -> None:
        """Unless it is cached: SciPy's spectrum in long double, which is then rounded to double."""
        import scipy.fft

        if all(file.exists() for file in self.files()):
            return
        parts = np.random.default_rng(0).standard_normal([2, *self.shape, *self.fields], np.float32)
        field = parts[0] if self.kind == "real" else parts[0] + 1j * parts[1]
        transform = scipy.fft.rfftn if self.kind == "real" else scipy.fft.fftn
        spectrum = transform(field * np.longdouble(1), axes=range(len(self.shape)), workers=-1)
        for file, array in zip(self.files(), (field, spectrum.astype(complex)), strict=True):
            draft = file.with_suffix(".draft")
            with draft.open("wb") as stream:
                np.save(stream, array)
                # Writing back must not run beside the timing.
                os.fsync(stream.fileno())
            draft.replace(file)
