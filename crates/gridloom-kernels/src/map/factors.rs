//! Multiplying the fields at each point by a stored matrix, or by a single factor.

use std::iter::zip;
use std::ops::Range;

use bytemuck::Pod;
use gridloom_base::geometry::Patch;
use gridloom_base::memory::Buffer;

use super::value::Value;
use super::{MapBlock, advance_index};

/// A matrix for each point of a rank's box, with a row for each output and a column for each input.
pub struct Factors {
    /// An array for each entry of the matrix, row by row, in the precision of the map's values.
    pub values: Buffer,
    /// Whether the factors are complex. The map's values then are too.
    pub is_complex: bool,
    /// Where the points lie in each array: without gaps, in the order of the map's blocks.
    pub patch: Patch,
    /// An axis of n points, other than the fastest, along which point n − i has the factor of point i.
    /// Only the points up to n / 2 are stored. Every block must hold this axis whole.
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
        let mut entries = self.as_slice::<F>().chunks_exact(self.patch.region.volume());
        let mut next_entry = || entries.next().expect("the matrix has this entry");
        for output in outputs.chunks_mut(block.field_stride) {
            if inputs.is_empty() {
                self.for_each_row(
                    block,
                    next_entry(),
                    #[inline(always)]
                    |row, factors| {
                        update(&mut output[row], factors, factors, |value, _, f| times(value, f))
                    },
                );
            }
            for (column, input) in inputs.chunks(block.field_stride).enumerate() {
                self.for_each_row(
                    block,
                    next_entry(),
                    #[inline(always)]
                    |row, factors| {
                        let (sums, values) = (&mut output[row.clone()], &input[row]);
                        match column {
                            0 => update(sums, values, factors, |_, value, f| times(value, f)),
                            _ => {
                                update(sums, values, factors, |sum, value, f| sum + times(value, f))
                            }
                        }
                    },
                );
            }
        }
    }

    /// Calls `visit` with the place of each row in a field of `block`, and with its factors in `entry`.
    #[inline(always)]
    fn for_each_row<F>(
        &self,
        block: &MapBlock,
        entry: &[F],
        mut visit: impl FnMut(Range<usize>, &[F]),
    ) {
        let (Patch { region: stored, strides, .. }, region) = (&self.patch, &block.region);
        let (width, slower) =
            (region.count[block.fastest_axis()], &block.order[..block.order.len() - 1]);
        let Some((&axis, slowest)) = slower.split_last() else {
            return visit(0..width, &entry[self.patch.select(region).offset..][..width]);
        };
        let (stride, mut index, mut row) = (strides[axis], region.start, 0);
        // The stored position of a global index. The mirror of other axes lies out of reach.
        let place = |axis: usize| {
            let mirror =
                if self.mirrored_axis == Some(axis) { region.count[axis] } else { usize::MAX };
            let first = stored.start[axis];
            move |at: usize| at.min(mirror - at) - first
        };
        while row < region.volume() {
            let others = (0..index.len()).filter(|&other| other != axis);
            let start: usize =
                others.map(|other| place(other)(index[other]) * strides[other]).sum();
            for at in region.range(axis).map(place(axis)) {
                visit(row..row + width, &entry[start + at * stride..][..width]);
                row += width;
            }
            advance_index(&mut index, region, slowest);
        }
    }
}

/// Replaces each result by `new` of itself and the same elements of `a` and `b`. The compiler would
/// vectorize a plain loop by separating real and imaginary parts, which takes twice as long as these groups.
#[inline(always)]
fn update<V: Copy, A: Copy, B: Copy>(
    results: &mut [V],
    a: &[A],
    b: &[B],
    new: impl Fn(V, A, B) -> V,
) {
    const GROUP: usize = 8;
    let (groups, rest) = results.as_chunks_mut::<GROUP>();
    let ((a_groups, a_rest), (b_groups, b_rest)) = (a.as_chunks::<GROUP>(), b.as_chunks::<GROUP>());
    for (group, (&a, &b)) in zip(groups, zip(a_groups, b_groups)) {
        let old = *group;
        *group = std::array::from_fn(|index| new(old[index], a[index], b[index]));
    }
    zip(rest, zip(a_rest, b_rest)).for_each(|(result, (&a, &b))| *result = new(*result, a, b));
}
