import importlib
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import IS_UNDER_MPI, noise, on_ranks

import gridloom as gl

PROJECT = tomllib.loads((Path(__file__).resolve().parents[2] / "pyproject.toml").read_text())
PLUGINS = PROJECT["project"]["entry-points"]["fluidfft.plugins"]


def plugin(name):
    return importlib.import_module(PLUGINS[name]).FFTclass


def on(ranks, shape):
    comm = None if IS_UNDER_MPI else ranks.comm
    return plugin(f"fft{len(shape)}d.mpi_with_gridloom")(*shape, comm=comm)


def part_X(fft, whole):
    return whole[gl.Box(fft.get_seq_indices_first_X(), fft.get_shapeX_loc()).slices]


def part_K(fft, whole):
    """This rank's part of a field's spectrum, where the plugin says that it lies."""
    spectrum = np.fft.rfftn(whole, norm="forward").transpose(fft.get_dimX_K())
    assert spectrum.shape == fft.get_shapeK_seq()
    return spectrum[gl.Box(fft.get_seq_indices_first_K(), fft.get_shapeK_loc()).slices]


@pytest.mark.parametrize("shape", [(8, 6, 4), (5, 7, 9), (2, 2, 6), (6, 8), (7, 5)])
@on_ranks
def test_transforms_and_energies_equal_numpy(ranks, shape):
    fft, whole = on(ranks, shape), noise(shape)
    assert fft.get_is_transposed() == (ranks.size > 1) == (fft.get_dimX_K()[:2] == (1, 0))
    assert (ranks.rank == 0) == (not any(fft.get_seq_indices_first_K()))
    field, spectrum = part_X(fft, whole), fft.fft(part_X(fft, whole))
    back = fft.create_arrayX(0)
    fft.ifft_as_arg(spectrum, back)
    assert spectrum.flags.c_contiguous and np.allclose(spectrum, part_K(fft, whole), 0, 1e-12)
    assert np.allclose(back, field, 0, 1e-12) and np.array_equal(fft.ifft(spectrum), back)
    energy = pytest.approx(np.mean(whole**2) / 2, rel=1e-14)
    assert fft.compute_energy_from_X(field) == energy == fft.compute_energy_from_K(spectrum)

    modes = zip(fft.get_k_adim_loc(), fft.get_dimX_K(), fft.get_seq_indices_first_K(), strict=True)
    for (found, axis, first), count in zip(modes, fft.get_shapeK_loc(), strict=True):
        n = shape[axis]
        assert list(found) == [k if 2 * k <= n else k - n for k in range(first, first + count)]
    assert np.array_equal(whole[np.ix_(*fft.get_x_adim_loc())], field)
    assert fft.run_tests() == 1 and min(fft.run_benchs(1)) > 0


@pytest.mark.parametrize("shape", [(5, 4, 3), (2, 6)])
@on_ranks
def test_gather_and_scatter(ranks, shape):
    fft, whole, root = on(ranks, shape), noise(shape), ranks.size - 1
    field = fft.scatter_Xspace(whole if ranks.rank == root else None, root=root)
    assert np.array_equal(field, part_X(fft, whole))
    gathered = fft.gather_Xspace(field)
    assert np.array_equal(gathered, whole) if ranks.rank == 0 else gathered is None
    assert np.array_equal(fft.gather_Xspace(field, root=None), whole)


@on_ranks
def test_fields_that_repeat_a_plane(ranks):
    fft, plane, of_plane = on(ranks, (4, 5, 6)), noise((5, 6)), plugin("fft2d.with_gridloom")(5, 6)
    whole = np.stack(4 * [plane])
    field = fft.build_invariant_arrayX_from_2d_indices12X(of_plane, plane)
    operators = SimpleNamespace(oper_fft=of_plane)
    spectrum = fft.build_invariant_arrayK_from_2d_indices12X(operators, of_plane.fft(plane))
    assert np.array_equal(field, part_X(fft, whole)) and np.allclose(spectrum, part_K(fft, whole))
    with pytest.raises(gl.ArgumentError, match="every rank must give all of"):
        fft.build_invariant_arrayX_from_2d_indices12X(of_plane, plane[:1])


def test_the_sequential_plugin_holds_everything_also_in_a_job():
    whole = noise((4, 5, 6))
    found = plugin("fft3d.with_gridloom")(*whole.shape).fft(whole)
    assert np.allclose(found, np.fft.rfftn(whole, norm="forward"), 0, 1e-12)
