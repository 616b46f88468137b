//! What a pass knows of the memory that it reads or writes, and the shapes of blocks and buffers
//! that follow from it.

use gridloom_base::geometry::{Dims, Patch, Region, adjusted_strides, spread_stride, widened};
use gridloom_base::memory::CACHE_LINE;

/// The shape, order and size class of the memory on one side of a sweep or a pass.
#[derive(Debug, Clone, Copy)]
pub struct PassBuffer {
    /// The extents of the box.
    pub count: Dims,
    /// The axes from slowest to fastest.
    pub order: Dims,
    /// The size of an element.
    pub element_bytes: usize,
    /// Whether the memory is too large for a core's own caches, so that kernels prefetch it.
    pub exceeds_cache: bool,
    /// Whether the memory is too large for any cache, so that kernels write it with non-temporal
    /// stores.
    pub is_streamed: bool,
}

impl PassBuffer {
    /// The axes of more than one point, fastest first.
    pub(crate) fn fastest_axes(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        let axes = self.order.iter().rev().copied();
        axes.filter(|&axis| self.count[axis] > 1)
    }

    /// The axes of more than one point that are faster than `axis`, fastest first.
    pub(crate) fn faster_than(&self, axis: usize) -> Dims {
        let faster = self.order.iter().rev().copied().take_while(|&other| other != axis);
        faster.filter(|&other| self.count[other] > 1).collect()
    }

    /// Widens `extent` so that it covers contiguous runs of `run_bytes` here, or of as much as
    /// keeps it within `most_elements`.
    pub(crate) fn widen_to_runs(&self, extent: &mut Dims, run_bytes: usize, most_elements: usize) {
        let wide = |bytes: usize| {
            widened(*extent, &self.count, &self.order, bytes.div_ceil(self.element_bytes))
        };
        let mut halvings = (0..=run_bytes.ilog2()).map(|halvings| wide(run_bytes >> halvings));
        if let Some(wider) = halvings.find(|wider| wider.iter().product::<usize>() <= most_elements)
        {
            *extent = wider;
        }
    }

    /// The strides and the size in bytes of a buffer for this box. The strides of the axes that
    /// `are_spread` are padded, so that a line along one of them does not fall into one cache set.
    pub(crate) fn buffer(&self, are_spread: &[usize]) -> (Dims, usize) {
        let cache_line = CACHE_LINE.div_ceil(self.element_bytes);
        let strides = adjusted_strides(&self.count, &self.order, |axis, stride| {
            let is_spread = stride / cache_line >= 4 && are_spread.contains(&axis);
            if is_spread { spread_stride(stride, cache_line) } else { stride }
        });
        let whole = Region::whole(&self.count);
        let elements = Patch::new(whole, strides).select(&whole).end();
        (strides, (elements * self.element_bytes).next_multiple_of(CACHE_LINE))
    }
}
