//! The layouts of the field and of the spectrum that `gridloom bench fft` asks for.

use anyhow::{Result, ensure};
use gridloom::{Communicator, Fft, FftBuilder, Kind, Layout, Sample};
use serde_json::{Value, json};

use crate::arguments::{FftBenchArguments, Lengths, Spectrum, brick_grid};
use crate::kinds::halved_axis;

/// Begins the FFT that the arguments describe. `kinds` has no entry for interleaved fields.
pub fn builder<T: Sample, S: Sample>(
    arguments: &FftBenchArguments,
    kinds: &[Kind],
    comm: &Communicator,
) -> Result<FftBuilder<T, S>> {
    let FftBenchArguments { bench, solver, in_place, spectrum, interleaved, .. } = arguments;
    let (Lengths(shape), grid) = (&bench.shape, bench.plan.grid.as_ref());
    let halved = halved_axis(kinds).filter(|_| T::DTYPE != S::DTYPE);
    let padded_axis = halved.filter(|_| *in_place);
    let with_fields = |shape: &[usize]| -> Vec<usize> {
        shape.iter().copied().chain(interleaved.map(|fields| fields.get())).collect()
    };

    let builder = if interleaved.is_none() && *spectrum != Spectrum::Transposed {
        let builder = solver.apply(bench.plan.builder(shape, comm).kinds(kinds));
        if padded_axis.is_some() { builder.pad_rows() } else { builder }
    } else {
        let points = solver.padded.as_ref().unwrap_or(&bench.shape);
        ensure!(points.0.len() == shape.len(), "--padded {points} must have {} axes", shape.len());
        let slabs = Lengths(vec![comm.size()]);
        let grid = brick_grid(shape, grid.or(Some(&slabs)), comm.size())?;
        let points = with_fields(&points.0);
        let input = field_layout(&points, &grid, padded_axis, comm)?;
        let kinds: Vec<_> = kinds.iter().copied().chain(interleaved.map(|_| Kind::None)).collect();
        let builder = Fft::builder(&with_fields(shape)).comm(comm).kinds(&kinds).input(&input);
        solver.apply(builder).padded(&points)
    };

    Ok(match spectrum {
        Spectrum::Own => builder.whole_axes(interleaved.map(|_| shape.len()).as_slice()),
        Spectrum::LikeInput => builder.output_like_input(),
        Spectrum::Transposed => {
            ensure!(shape.len() > 1, "--spectrum transposed needs at least two axes");
            ensure!(grid.is_none(), "--spectrum transposed has slabs, so leave out --grid");
            let mut modes = with_fields(shape);
            halved.into_iter().for_each(|axis| modes[axis] = modes[axis] / 2 + 1);
            let order: Vec<_> = [1, 0].into_iter().chain(2..modes.len()).collect();
            builder.output(&Layout::split(&modes, &[1, comm.size()], comm)?.with_order(&order)?)
        }
    })
}

/// A field in C order. Where `padded_axis` is whole, it has room for its half spectrum, as in FFTW.
fn field_layout(
    points: &[usize],
    grid: &[usize],
    padded_axis: Option<usize>,
    comm: &Communicator,
) -> gridloom::Result<Layout> {
    let layout = Layout::split(points, grid, comm)?;
    let Some(axis) = padded_axis.filter(|&axis| grid[axis] == 1) else {
        return Ok(layout);
    };
    let padding = 2 - points[axis] % 2;
    if axis + 1 == points.len() {
        return layout.with_row_padding(padding);
    }
    // Only the fastest axis can have row padding, but an FFT leaves ghosts alone too.
    let mut ghosts = vec![(0, 0); points.len()];
    ghosts[axis].1 = padding;
    layout.with_ghosts(&ghosts)
}

pub fn json(layout: &Layout) -> Value {
    json!({
        "start": layout.start(),
        "count": layout.count(),
        "order": layout.order(),
        "strides": layout.strides(),
    })
}
