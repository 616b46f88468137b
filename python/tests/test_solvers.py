import ctypes

import numpy as np
import pytest
import scipy.signal
import scipy.special
from support import alone, assert_holds, noise, on_ranks, part

import gridloom as gl

SHAPE, MODES, AXES = (6, 5, 8), (6, 5, 5), (-3, -2, -1)
CROSS = [[(1, 1, 5), (-1, 2, 4)], [(1, 2, 3), (-1, 0, 5)], [(1, 0, 4), (-1, 1, 3)]]


def filtered(factors, whole):
    return np.fft.irfftn(factors * np.fft.rfftn(whole, axes=AXES), SHAPE, AXES)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", ["float32", "complex128", "int64"])
@on_ranks
def test_convolution_equals_numpy(ranks, dtype, kind):
    whole, factors = noise(SHAPE, dtype), noise(MODES, kind, seed=1)
    cells = gl.Layout.split(SHAPE, (1, ranks.size), ranks.comm, ghosts=1)
    with gl.FFT(SHAPE, dtype, ranks.comm, input=cells, output="input") as fft:
        own = factors[fft.output.slices].copy()
        convolve = gl.Convolution(fft, own)
    own[...] = 0
    u, wanted = part(whole, cells), filtered(factors, whole)
    assert convolve(u).shape == u.shape and convolve.layout == cells
    assert_holds(convolve.start(u).finish(), cells, wanted)
    both = convolve(np.stack([u, 2 * u]))
    assert_holds(both, cells, np.stack([wanted, 2 * wanted]))
    assert convolve(u, out=u) is u
    assert_holds(u, cells, wanted)


@on_ranks
def test_gradients_and_matrices(ranks):
    fft, whole = gl.FFT(SHAPE, float, ranks.comm), noise((2, *SHAPE))
    k = np.meshgrid(np.fft.fftfreq(6, 1 / 6), np.fft.fftfreq(5, 1 / 5), np.arange(5), indexing="ij")
    gradient = gl.Convolution(fft, [1j * each for each in fft.wavenumbers()])
    assert_holds(
        gradient(part(whole[0], fft.input)), fft.input, filtered(1j * np.stack(k), whole[0])
    )

    matrix = noise((3, 2, *MODES), complex)
    mix, wanted = gl.Convolution(fft, matrix[fft.output.slices]), filtered(matrix, whole).sum(1)
    u = part(whole, fft.input)
    assert (mix.inputs, mix.outputs) == (2, 3)
    assert_holds(mix(u), fft.input, wanted)
    assert_holds(np.stack(mix(list(u))), fft.input, wanted)
    swap = gl.Convolution(fft, [[0, 1 + 0 * fft.weights()], [1, 0]])
    assert_holds(swap(u, out=u), fft.input, whole[::-1])


@on_ranks
def test_products_equal_the_direct_convolution(ranks):
    """The modes from -3 to 3 of two real fields, centred."""
    centred = noise((2, 7, 7), complex)
    centred += centred[:, ::-1, ::-1].conj()
    product = scipy.signal.convolve2d(*centred, mode="same")

    def halved(modes):
        return np.fft.ifftshift(modes, axes=-2)[..., 3:]

    fft = gl.FFT((7, 7), float, ranks.comm, padded=(10, 11), norm="forward")
    spectra = part(halved(centred), fft.output)
    found = gl.Products(fft, [[(3, 0, 1), (-1.0, 1, 0)], []])(spectra)
    assert_holds(found, fft.output, np.stack([2 * halved(product), 0 * halved(product)]))


@on_ranks
def test_products_equal_separate_calls(ranks):
    fft = gl.FFT(SHAPE, "float32", ranks.comm, padded=(9, 8, 12), batch=6, norm="ortho")
    spectra = part(noise((7, *MODES), "complex64"), fft.output)
    u = fft.backward(spectra[:6])
    wanted = fft.forward(np.cross(u[:3], u[3:], axis=0))
    found = gl.Products(fft, CROSS)(spectra, out=spectra[:3])
    np.testing.assert_allclose(found, wanted, atol=0.1, rtol=0)


@on_ranks
def test_a_compiled_map_gets_global_indices(ranks):
    def weigh(block, inputs, outputs, context):
        def array(address, count, dtype):
            return np.frombuffer(
                (ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype
            )

        (at,) = array(block, 1, gl.Map.BLOCK)
        u, v = (array(it, at["len"], np.dtype(complex)) for it in (inputs, outputs))
        columns = at["start"][1] + np.arange(at["len"]) // at["strides"][1] % at["count"][1]
        v[:] = u * array(context, 5, np.dtype(float))[columns]

    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(weigh)
    fft, whole, weights = gl.FFT(SHAPE, float, ranks.comm), noise(SHAPE), noise((5,))
    plan = gl.Map(fft, function, context=weights)
    assert_holds(plan(part(whole, fft.input)), fft.input, filtered(weights[:, None], whole))


@pytest.mark.parametrize("walls", ["neumann", ("dirichlet", "neumann")])
@on_ranks
def test_a_stretched_channel_equals_the_dense_solution(ranks, walls):
    faces, whole = np.sin(np.linspace(-1.2, 1.3, 9)), noise((5, 8))
    widths = np.diff(faces)
    slopes = np.diff(np.eye(8), axis=0) / np.diff(faces[:-1] + widths / 2)[:, None]
    low = np.eye(8)[:1] * (walls != "neumann") * 2 / widths[0]
    across = np.diff(np.vstack([low, slopes, np.zeros(8)]), axis=0) / widths[:, None]
    along = (np.roll(np.eye(5), 1, 0) - 2 * np.eye(5) + np.roll(np.eye(5), -1, 0)) / 0.6**2
    laplacian = np.kron(along, np.eye(8)) + np.kron(np.eye(5), across)
    options = {"boundaries": ("periodic", walls), "stencil": "differences", "faces": {-1: faces}}
    poisson = gl.Poisson((5, 8), float, ranks.comm, lengths=3, shift=1, **options)
    f = part(whole, poisson.layout)
    for shift in None, 7.5:
        found = poisson.solve(f, shift=shift)
        wanted = np.linalg.solve(laplacian - (shift or 1) * np.eye(40), whole.ravel())
        np.testing.assert_allclose(found, wanted.reshape(5, 8)[poisson.layout.slices], atol=1e-11)
    assert poisson.shift == 7.5


@pytest.mark.parametrize("shift", [1e-30, 1e-3, 4.0])
@pytest.mark.parametrize("shape", [(36, 60), (36, 36, 50)])
@on_ranks(sizes=(2,))
def test_a_screened_charge_has_yukawas_far_field(ranks, shape, shift):
    lengths, a = [0.1 * n for n in shape], 0.33
    poisson = gl.Poisson(shape, float, ranks.comm, lengths=lengths, boundaries="free", shift=shift)
    r = np.sqrt(sum((0.1 * i - 1.77) ** 2 for i in np.ogrid[poisson.layout.slices[1:]]))
    p = poisson.solve(np.exp(-((r / a) ** 2)) / (np.sqrt(np.pi) * a) ** len(shape))
    x = np.sqrt(shift) * r
    point = scipy.special.k0(x) / (2 * np.pi) if len(shape) == 2 else np.exp(-x) / (4 * np.pi * r)
    wanted = -point * np.exp(shift * a**2 / 4)
    np.testing.assert_allclose(p[r > 2], wanted[r > 2], atol=1e-11, rtol=0)


@alone
def test_a_thin_box_in_free_space():
    """A line of charge, a hundred times as long as it is wide, on its axis."""
    shape, lengths, widths = (35, 35, 35), (1, 1, 100), (0.095, 0.095, 9.5)
    poisson = gl.Poisson(shape, float, lengths=lengths, boundaries="free")
    offsets = np.ogrid[-17:18, -17:18, -17:18]
    f = np.exp(-sum((i / 35 / 0.095) ** 2 for i in offsets))
    # At the centre of a Gaussian, the integral over the heat kernel's time is Carlson's.
    wanted = -np.prod(widths) / 2 * scipy.special.elliprf(*np.square(widths))
    assert poisson.solve(f)[17, 17, 17] == pytest.approx(wanted, rel=1e-10)


@on_ranks(sizes=(1, 3))
def test_bad_arguments_are_named_on_all_ranks(ranks):
    fft, is_last = gl.FFT(SHAPE, float, ranks.comm), ranks.rank == ranks.size - 1
    ones, u = fft.output.zeros(float) + 1, fft.input.zeros(fields=3)

    def poisson(**options):
        return gl.Poisson((4, 3), float, ranks.comm, **{"stencil": "differences", **options})

    for words, call in [
        ("factors has shape", lambda: gl.Convolution(fft, ones[1:] if is_last else ones)),
        ("the spectrum has 3 axes", lambda: gl.Convolution(fft, np.ones(5))),
        ("leading axes", lambda: gl.Convolution(fft, ones[None, None, None])),
        ("list of numbers", lambda: gl.Convolution(fft, [[[1.0, -1.0]]])),
        ("must be contiguous", lambda: gl.Map(fft, print, context=np.arange(8)[::2])),
        ("rows is empty", lambda: gl.Products(fft, [])),
        ("a term must be", lambda: gl.Products(fft, [[(1, 0, "a")]])),
        ("for axis 2, but", lambda: poisson(faces={2: [0, 1]})),
        ("must be numbers", lambda: gl.Convolution(fft, None)),
        ("fields must be 2, not 3", lambda: gl.Convolution(fft, [[ones, ones]])(u)),
        ("overlap", lambda: gl.Convolution(fft, ones)(u[:2], out=u[1:])),
        ("names no field", lambda: gl.Products(fft, [[(1, 0, -is_last)]])),
        ("names no field", lambda: gl.Products(fft, CROSS, inputs=5)),
        ("names field 5, but only 3", lambda: gl.Products(fft, CROSS)(fft.output.zeros(fields=3))),
        ("a term must be", lambda: gl.Products(fft, [(1, 0, 0)])),
        ("a cfunc of Numba", lambda: gl.Map(fft, print)),
        ("and increase", lambda: poisson(boundaries="neumann", faces={1: [0, 2, 1, 3]})),
        ("for one axis", lambda: poisson(faces=[0, 1, 2, 3])),
        ("unknown boundary", lambda: poisson(boundaries="open")),
        ("or a pair from", lambda: poisson(boundaries=[("periodic", "neumann")] * 2)),
        ("one for each of the 2 axes", lambda: poisson(lengths=[1])),
        ("takes real numbers", lambda: poisson().solve(None, shift=1j)),
    ]:
        with pytest.raises((gl.ArgumentError, gl.ArgumentTypeError), match=words):
            call()
    if ranks.size > 1:
        with pytest.raises(gl.ArgumentError, match="on rank 0"):
            gl.Convolution(fft, [ones, ones] if is_last else ones)
        with pytest.raises(gl.ArgumentError, match="on rank 0"):
            poisson(shift=ranks.rank)
