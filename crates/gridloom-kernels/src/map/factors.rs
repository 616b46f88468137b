//! Multiplying the fields at each point by a stored matrix, or by a single factor.

use std::iter::zip;

use bytemuck::Pod;
use gridloom_base::geometry::Patch;
use gridloom_base::memory::{Buffer, CACHE_LINE};

use super::value::Value;
use super::{MapBlock, advance_index};
use crate::simd::prefetch;

/// The factors come from memory in short rows, so they are prefetched about this far ahead.
const AHEAD_BYTES: usize = 4 << 10;

/// A matrix for each point of a rank's box, with a row for each output and a column for each input.
pub struct Factors {
    /// An array for each entry of the matrix, row by row, in the precision of the map's values.
    pub values: Buffer,
    /// Whether the factors are complex. The map's values then are too.
    pub is_complex: bool,
    /// Where the points lie in each array: without gaps, in the order of the map's blocks.
    pub patch: Patch,
    /// An axis of n points, other than the fastest, along which point n − i has the factor of point i.
    /// Only the points up to n / 2 are stored.
    pub mirrored_axis: Option<usize>,
}

impl Factors {
    /// All values, as elements of any type.
    pub fn as_slice<F: Pod>(&self) -> &[F] {
        let memory = self.values.span();
        // SAFETY: the buffer is page-aligned and initialized, and nothing writes it once it is in a map.
        unsafe { std::slice::from_raw_parts(memory.start().cast(), memory.len() / size_of::<F>()) }
    }

    /// Fills `outputs`. With no `inputs`, it multiplies the only output where it lies.
    #[inline(always)]
    pub(super) fn multiply<V: Value, F: Pod>(
        &self,
        block: &MapBlock,
        inputs: &[V],
        outputs: &mut [V],
        times: impl Fn(V, F) -> V,
    ) {
        let (Patch { region: stored, strides, .. }, region) = (&self.patch, &block.region);
        let all = self.as_slice::<F>();
        let (width, entry_len) = (region.count[block.fastest_axis()], stored.volume());
        let slower = &block.order[..block.order.len() - 1];
        let rows_ahead = AHEAD_BYTES.div_ceil(width * size_of::<F>());
        let position = |index: &[usize]| {
            let along = |(axis, &at): (usize, &usize)| match self.mirrored_axis == Some(axis) {
                true => at.min(region.count[axis] - at) * strides[axis],
                false => (at - stored.start[axis]) * strides[axis],
            };
            index.iter().enumerate().map(along).sum::<usize>()
        };

        let (mut index, mut later) = (region.start, region.start);
        (0..rows_ahead).for_each(|_| advance_index(&mut later, region, slower));
        for row in (0..region.volume()).step_by(width) {
            let (mut here, mut ahead) = (position(&index), position(&later));
            let mut next_entry = || {
                let upcoming = all.as_ptr().wrapping_add(ahead).cast::<u8>();
                for byte in (0..width * size_of::<F>()).step_by(CACHE_LINE) {
                    prefetch(upcoming.wrapping_add(byte));
                }
                let factors = &all[here..here + width];
                (here, ahead) = (here + entry_len, ahead + entry_len);
                factors
            };
            for output in outputs.chunks_mut(block.field_stride) {
                let results = &mut output[row..row + width];
                if inputs.is_empty() {
                    zip(&mut *results, next_entry()).for_each(|(v, &f)| *v = times(*v, f));
                }
                for (column, input) in inputs.chunks(block.field_stride).enumerate() {
                    let terms = zip(&mut *results, zip(&input[row..row + width], next_entry()));
                    match column {
                        0 => terms.for_each(|(sum, (&v, &f))| *sum = times(v, f)),
                        _ => terms.for_each(|(sum, (&v, &f))| *sum = *sum + times(v, f)),
                    }
                }
            }
            advance_index(&mut index, region, slower);
            advance_index(&mut later, region, slower);
        }
    }
}
