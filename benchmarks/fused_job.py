"""The job that fused.py starts. It checks every contender against a known answer, and times them in turns."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from fftw_library import fftw_for
from harness import IN_PLACE, OUT_OF_PLACE
from mpi_peers import fftw
from scipy.special import erf
from timing import Call, Loop, Step, compiled, race
from variant import Problem, pointer, relative_error
from worker import COMM, Array, reply

import gridloom as gl

TOLERANCE = 1e-13
RUNS_IN_A_TURN = 3
CROSS = [[(1, 1, 5), (-1, 2, 4)], [(1, 2, 3), (-1, 0, 5)], [(1, 0, 4), (-1, 1, 3)]]


@dataclass
class Way:
    """One way to use a contender, with its source in place."""

    contender: str
    name: str
    steps: Sequence[Step]
    result: Array
    expected: Array
    # All its arrays and workspaces on this rank, or 0 if they are unknown.
    bytes: int


def outer(lines: Iterable[Array], box: Sequence[Any]) -> Array:
    """A box of the product of one line for each axis."""
    parts = np.ix_(*(line[at] for line, at in zip(lines, box[-3:], strict=True)))
    return np.asarray(reduce(np.multiply, parts))


def workspace(plan: gl.Plan) -> int:
    return int(plan.report()["workspace_bytes"])


def multiplication(modes: Array, factors: Array) -> Call:
    """Both arrays have no gaps, and the same order."""
    loops = compiled("fused_loops.c")
    function = loops.multiply_by_complex if factors.dtype.kind == "c" else loops.multiply_by_real
    return Call(function, pointer(modes), pointer(factors), modes.size)


def like(array: Array, values: Array) -> Array:
    copy = np.empty_like(array, values.dtype)
    copy[...] = values
    return copy


def separate_calls(
    fft: gl.FFT, factors: Array, field: Array, expected: Array, name: str
) -> Iterator[Way]:
    """Forward, multiplication and backward, on gridloom."""
    for placement in OUT_OF_PLACE, IN_PLACE:
        u, modes = (
            fft.in_place() if placement == IN_PLACE else (fft.input.zeros(), fft.output.zeros())
        )
        v = u if placement == IN_PLACE else fft.input.zeros()
        corner = tuple(map(slice, field.shape))
        u[corner] = field
        steps: list[Step] = [
            partial(fft.forward, u, modes),
            multiplication(modes, factors),
            partial(fft.backward, modes, v),
        ]
        arrays = modes.nbytes + factors.nbytes + (placement == OUT_OF_PLACE) * 2 * u.nbytes
        yield Way(name, placement, steps, v[corner], expected, arrays + workspace(fft))


def fused(plan: gl.Convolution | gl.Poisson, field: Array, expected: Array) -> Iterator[Way]:
    run = plan.solve if isinstance(plan, gl.Poisson) else plan
    for placement in OUT_OF_PLACE, IN_PLACE:
        u = plan.layout.zeros()
        u[...] = field
        v = u if placement == IN_PLACE else plan.layout.zeros()
        arrays = u.nbytes * (1 if placement == IN_PLACE else 2)
        yield Way("fused", placement, [partial(run, u, v)], v, expected, arrays + workspace(plan))


def convolution(edge: int, is_complex: bool = False) -> Iterator[Way]:
    """The factors have magnitude 1, so that runs in place neither grow nor fade."""
    lines = np.random.default_rng(0).standard_normal((3, edge))
    k = np.fft.fftfreq(edge, 1 / edge)
    response = np.exp(-2j * np.pi * k / edge) if is_complex else np.where(k % 3 == 0, 1.0, -1.0)
    results = np.fft.ifft(response * np.fft.fft(lines)).real

    fft = gl.FFT((edge,) * 3, "float64", COMM)
    factors = like(fft.output.empty(), outer([response] * 3, fft.output.slices))
    field, expected = outer(lines, fft.input.slices), outer(results, fft.input.slices)
    yield from fused(gl.Convolution(fft, factors), field, expected)
    yield from separate_calls(fft, factors, field, expected, "separate calls")

    problem = Problem([edge] * 3, [edge, edge, edge // 2 + 1], np.dtype(float))
    with fftw_for(problem).wisdom("fused"):
        variants = list(fftw(problem))
    for it in variants:
        spectral = [response, response, response[: edge // 2 + 1] / it.period]
        factors = like(it.spectrum, outer(spectral, (*it.spectrum_box, slice(None))))
        box = (*it.field_box, slice(None), slice(None))
        it.field[...] = outer(lines, box)
        steps: list[Step] = [it.forward, multiplication(it.spectrum, factors), it.backward]
        yield Way("FFTW-MPI", it.name, steps, it.field, outer(results, box), 0)


def products(edge: int) -> Iterator[Way]:
    """u × ω by the 3/2 rule. Each field is a product of lines, and so is each term."""
    points = 3 * edge // 2
    kept = np.r_[: edge // 2, -edge // 2 : 0]

    def truncated(line: Array) -> Array:
        return np.where(kept == -edge // 2, 0, np.fft.fft(line, norm="forward")[kept])

    def padded(modes: Array) -> Array:
        all_modes = np.zeros(points, complex)
        all_modes[kept] = modes
        return np.fft.ifft(all_modes, norm="forward").real

    modes = [
        list(map(truncated, it)) for it in np.random.default_rng(0).standard_normal((6, 3, points))
    ]
    options: Any = {"padded": (points,) * 3, "norm": "forward", "batch": 6}
    fft = gl.FFT((edge,) * 3, "float64", COMM, **options)
    box = fft.output.slices
    spectra, expected = fft.output.zeros(fields=6), fft.output.zeros(fields=3)
    for spectrum, lines in zip(spectra, modes, strict=True):
        spectrum[...] = outer(lines, box)
    for spectrum, row in zip(expected, CROSS, strict=True):
        for c, i, j in row:
            pairs = zip(modes[i], modes[j], strict=True)
            spectrum += c * outer([truncated(padded(a) * padded(b)) for a, b in pairs], box)

    arrays = spectra.nbytes + expected.nbytes
    cross, result = gl.Products(fft, CROSS), fft.output.zeros(fields=3)
    yield Way(
        "fused",
        OUT_OF_PLACE,
        [partial(cross, spectra, result)],
        result,
        expected,
        arrays + workspace(cross),
    )
    fields, result = fft.input.zeros(fields=6), fft.output.zeros(fields=3)
    loop = Call(
        compiled("fused_loops.c").cross, pointer(fields), pointer(fields[3:]), fields[0].size
    )
    steps: list[Step] = [
        partial(fft.backward, spectra, fields),
        loop,
        partial(fft.forward, fields[:3], result),
    ]
    yield Way(
        "separate calls",
        OUT_OF_PLACE,
        steps,
        result,
        expected,
        arrays + fields.nbytes + workspace(fft),
    )


def free(edge: int) -> Iterator[Way]:
    """A Gaussian charge in the unit cube. The doubled grid has Ewald's splitting of 1 / r."""
    a, split = 1 / 14, 1 / 12

    def potential(squares: Array, width: float) -> Array:
        r = np.sqrt(np.maximum(squares, 1e-30))
        return -erf(r / width) / (4 * np.pi * r)  # type: ignore[no-any-return]

    def source_and_potential(box: Sequence[Any]) -> tuple[Array, Array]:
        squares = sum(np.ix_(*(((np.arange(edge)[at] + 0.5) / edge - 0.5) ** 2 for at in box[-3:])))
        return np.exp(-squares / a**2) / (np.sqrt(np.pi) * a) ** 3, potential(
            np.asarray(squares), a
        )

    poisson = gl.Poisson((edge,) * 3, "float64", COMM, lengths=1, boundaries="free")
    yield from fused(poisson, *source_and_potential(poisson.layout.slices))

    fft = gl.FFT((2 * edge,) * 3, "float64", COMM)
    offsets = np.fft.fftfreq(2 * edge, 0.5) ** 2
    squares = np.asarray(sum(np.ix_(*(offsets[at] for at in fft.input.slices[-3:]))))
    smooth = fft.forward(potential(squares, split) / edge**3).real
    rate = np.maximum(sum(k**2 for k in fft.wavenumbers(2.0)), 1e-30)
    factors = like(smooth, smooth + np.expm1(-rate * split**2 / 4) / rate)
    yield from separate_calls(
        fft, factors, *source_and_potential(fft.input.slices), "the doubled grid"
    )


PLANS: dict[str, Callable[[int], Iterator[Way]]] = {
    "convolution": convolution,
    "complex-convolution": partial(convolution, is_complex=True),
    "products": products,
    "free": free,
}


def turn(loop: Loop) -> list[float]:
    return [loop.seconds(1) for _ in range(RUNS_IN_A_TURN)]


def measure(case: str, rounds: int) -> dict[str, dict[str, dict[str, float]]]:
    name, edge = case.split(":")
    turns: dict[str, dict[str, Any]] = {}
    megabytes = {}
    for way in PLANS[name](int(edge)):
        loop = Loop(way.steps)
        loop.seconds(1)
        if not (error := relative_error(way.result, way.expected)) < TOLERANCE:
            sys.exit(f"{case}: {way.contender}, {way.name}, has the error {error}")
        turns.setdefault(way.contender, {})[way.name] = partial(turn, loop)
        megabytes[way.contender, way.name] = COMM.allreduce(way.bytes) / 1e6
    return {
        contender: {way: {"ms": ms, "MB": megabytes[contender, way]} for way, ms in ways.items()}
        for contender, ways in race(turns, rounds).items()
    }


if __name__ == "__main__":
    for each in sys.argv[2:]:
        reply(measure(each, int(sys.argv[1])))
