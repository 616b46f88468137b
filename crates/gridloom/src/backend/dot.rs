//! One rank's share of a dot product, over the entries that it counts.

use crate::memory::Span;
use crate::{Dtype, Result};

/// The entries of a *segment*, whose products the host sums on their own. The total adds the segments in
/// order, so its bits depend neither on the threads nor on when each segment was summed.
pub(crate) const SEGMENT_ENTRIES: usize = 512;

/// The two arrays of a dot product. The first is conjugated.
#[derive(Clone, Copy)]
pub(crate) struct DotOperands {
    pub arrays: [Span; 2],
    pub dtype: Dtype,
    /// The values of one entry in one array.
    pub components: usize,
}

/// A backend's kernel for the dot products of one plan.
pub(crate) trait DotKernel: Send + Sync {
    /// Sums these segments ahead of the total, while they are in the cache. A GPU leaves them to the total.
    ///
    /// # Safety
    /// The arrays are valid and aligned, have values for all entries, and nothing writes them meanwhile.
    unsafe fn sum_ahead(&self, _operands: DotOperands, _segments: &[u32]) {}

    /// The real and the imaginary part of this rank's sum. `rest` lists the segments that have not been
    /// summed ahead. A GPU queues its work in the caller's stream, and waits for it.
    ///
    /// # Safety
    /// The arrays are as [`sum_ahead`](Self::sum_ahead) needs them.
    unsafe fn total(&mut self, operands: DotOperands, rest: &[u32]) -> Result<[f64; 2]>;
}
