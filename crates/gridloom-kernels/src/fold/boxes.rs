//! Adding one box of elements into another, as a halo does when it accumulates.

use gridloom_base::geometry::Loops;
use gridloom_base::{Dtype, Operator};

use super::number::{Number, with_part_type};
use crate::copy::ROWS_AHEAD;
use crate::simd::prefetch;
use crate::storage::Located;

/// Adds each element of `from` to the matching element of `to`, which has the same lengths.
///
/// # Safety
/// Both memories are live and aligned for `dtype`, and the selections do not overlap. Nobody else
/// writes `from` or uses `to`.
pub unsafe fn add(dtype: Dtype, from: &Located, to: &Located) {
    unsafe fn add_parts<T: Number>(size: usize, from: &Located, to: &Located) {
        let (source, target, parts) = (&from.selection, &to.selection, size / size_of::<T>());
        let (from, to) = (from.start(size).cast::<T>(), to.start(size).cast::<T>());
        let mut loops = Loops::new(&source.lengths, &source.strides, &target.strides);
        let run = parts * loops.take(|l| (l.from, l.to) == (1, 1)).map_or(1, |level| level.count);
        let rows = loops.take_inner();
        for (read, written) in loops.offsets() {
            for row in 0..rows.count {
                let [read, written] = [read + row * rows.from, written + row * rows.to];
                prefetch(from.wrapping_add((read + ROWS_AHEAD * rows.from) * parts).cast());
                prefetch(to.wrapping_add((written + ROWS_AHEAD * rows.to) * parts).cast());
                for i in 0..run {
                    // SAFETY: `start` has checked that the selections lie in the aligned memories
                    // that the caller lends, and the loops stay within the selections.
                    unsafe {
                        let sum = to.add(written * parts + i);
                        *sum = (*sum).combine(*from.add(read * parts + i), Operator::Add);
                    }
                }
            }
        }
    }
    // SAFETY: `T` is the type of `dtype`'s parts, for which the caller's memories are aligned.
    unsafe { with_part_type!(dtype, add_parts(dtype.size(), from, to)) }
}
