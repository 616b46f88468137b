//! Copying one selection to another tile by tile, so that both sides of a permutation stay in the cache.

use super::strided::{Mover, Traversal};
use crate::geometry::{Region, Selection, Tiles, tile_extent};
use crate::memory::Span;
use crate::{KernelOptions, Located, PassBuffer};

/// Copies tiles of elements of one size.
#[derive(Clone, Copy)]
pub struct TileCopier {
    mover: Mover,
    tile_elements: usize,
}

impl TileCopier {
    /// A copier for elements of `element_bytes`.
    pub fn new(options: KernelOptions, element_bytes: usize) -> TileCopier {
        TileCopier {
            mover: Mover { simd: options.simd, element_bytes, traversal: Traversal::AlongSource },
            tile_elements: (options.tile_bytes / element_bytes).max(1),
        }
    }

    /// The size of the elements.
    pub fn element_bytes(&self) -> usize {
        self.mover.element_bytes
    }

    /// The tiles of a copy between these selections.
    pub fn tiles(&self, from: &Selection, to: &Selection) -> Tiles {
        let orders = [from.order(), to.order()];
        let extent = tile_extent(&from.lengths, &orders, 1, self.tile_elements);
        Region::whole(&from.lengths).tiles(&extent, &orders[0])
    }

    /// Main memory takes a permuted tile fastest in long runs, from a buffer.
    ///
    /// # Safety
    /// Both memories and `buffer` are live and apart. Nobody else writes `from`, or uses `to` or `buffer`.
    pub unsafe fn copy_tile(&self, from: &Located, to: &Located, far: bool, buffer: Span) {
        let (count, element_bytes) = (to.selection.lengths, self.mover.element_bytes);
        let side = |of: &Located| PassBuffer {
            count,
            order: of.selection.order(),
            element_bytes,
            is_far: far,
            is_streamed: far,
        };
        let permutes = || side(from).fastest_axes().next() != side(to).fastest_axes().next();
        let staged = (far && permutes()).then(|| side(to).buffer());
        let mut from = *from;
        // SAFETY: as promised to `copy`, and the buffer is this thread's.
        unsafe {
            if let Some((strides, _)) = staged.filter(|&(_, bytes)| bytes <= buffer.len()) {
                let selection = Selection { offset: 0, lengths: count, strides };
                let staged = Located { memory: buffer, selection };
                self.mover.copy(&from, &staged);
                from = staged;
            }
            Mover { traversal: self.mover.traversal.or_streaming(far), ..self.mover }
                .copy(&from, to);
        }
    }
}
