//! When a pass can turn a field into its spectrum, or back, within one array.

use super::problem::Problem;
use super::recipe::LARGEST_BLOCK_BYTES;
use crate::backend::Operand;
use crate::geometry::{Dims, Patch};

/// A pass may take this many lines more in each block, so that it can work in place.
const MOST_INTERLEAVED_LINES: usize = 16;

/// The axes that are faster than the halved one in `field`, if the pass over `axes` can take them whole
/// into its blocks, and so turn each block from real to complex where it lies.
pub(super) fn interleaved_axes(problem: &Problem, axes: &Dims, field: &Operand) -> Option<Dims> {
    let count = &field.patch.region.count;
    let faster = problem.real_axis().map_or(Dims::new(), |axis| field.faster_than(axis));
    let added = faster.iter().filter(|axis| !axes.contains(axis)).map(|&axis| count[axis]);
    let fits = axes.len() > 1 && added.product::<usize>() <= MOST_INTERLEAVED_LINES;
    (faster.is_empty() || fits).then_some(faster)
}

/// The half spectrum that lies row by row where the real `field` does, for a pass in place over `axes`.
/// The rows must be padded for that, within the `array_len` reals of the field's array.
pub(super) fn spectrum_over_rows(
    problem: &Problem,
    axes: &Dims,
    field: &Operand,
    array_len: usize,
) -> Option<Operand> {
    let halved = problem.real_axis()?;
    let interleaved = field.faster_than(halved);
    let is_in_block = |axis: &usize| axes.contains(axis) || interleaved.contains(axis);
    let in_block = field.order.into_iter().filter(is_in_block);
    let block_reals: usize = in_block.map(|axis| field.patch.region.count[axis]).product();
    // A slower pass is better than a second inbox, unless its blocks would take as much room.
    if block_reals * field.element_bytes > LARGEST_BLOCK_BYTES {
        interleaved_axes(problem, axes, field)?;
    }
    let Patch { region, offset, strides: real_strides } = field.patch;
    let region = region.with_range(halved, 0..problem.axes[halved].modes());
    let (mut strides, mut row) = (real_strides, 1);
    for axis in interleaved.into_iter().chain([halved]) {
        if real_strides[axis] != row {
            return None;
        }
        row *= region.count[axis];
    }
    let is_between_rows = |&axis: &usize| axis != halved && !interleaved.contains(&axis);
    for axis in (0..strides.len()).filter(is_between_rows) {
        if region.count[axis] > 1 && (strides[axis] < 2 * row || strides[axis] % 2 == 1) {
            return None;
        }
        strides[axis] = strides[axis].div_ceil(2);
    }
    let patch = Patch { region, offset: offset / 2, strides };
    let fits = region.volume() == 0 || (offset % 2 == 0 && 2 * patch.end() <= array_len);
    fits.then(|| Operand::new(patch, field.order, 2 * field.element_bytes))
}
