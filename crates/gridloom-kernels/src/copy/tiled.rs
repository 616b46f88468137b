//! Copying one selection to another tile by tile, so that both sides of a permutation stay in the
//! cache.

use gridloom_base::geometry::{Region, Selection, Tiles, tile_extent};
use gridloom_base::memory::Span;

use super::strided::{StridedCopier, Traversal};
use crate::KernelOptions;
use crate::pass_buffer::PassBuffer;
use crate::storage::Located;

/// Copies tiles of elements of one size.
#[derive(Clone, Copy)]
pub struct TileCopier {
    copier: StridedCopier,
    tile_elements: usize,
}

impl TileCopier {
    /// A copier for elements of `element_bytes`. Panics if the processor lacks `options.simd`.
    pub fn new(options: KernelOptions, element_bytes: usize) -> TileCopier {
        TileCopier {
            copier: StridedCopier {
                simd: options.simd.checked(),
                element_bytes,
                traversal: Traversal::AlongSource,
            },
            tile_elements: (options.tile_bytes / element_bytes).max(1),
        }
    }

    /// The size of the elements.
    #[inline]
    pub fn element_bytes(&self) -> usize {
        self.copier.element_bytes
    }

    /// The tiles of a copy between these selections.
    pub fn tiles(&self, from: &Selection, to: &Selection) -> Tiles {
        let orders = [from.order(), to.order()];
        let extent = tile_extent(&from.lengths, &orders, 1, self.tile_elements);
        Region::whole(&from.lengths).tiles(&extent, &orders[0])
    }

    /// Copies one tile. With `exceeds_cache`, the arrays are too large for the caches. A tile is
    /// then permuted into `buffer` first if it fits, since main memory is fastest to write in long
    /// runs. A thread calls [`fence`](crate::fence) after its last tile.
    ///
    /// # Safety
    /// Both memories and `buffer` are live, and the tiles and `buffer` do not overlap. Nobody else
    /// writes `from`, or uses `to` or `buffer`.
    pub unsafe fn copy_tile(
        &self,
        from: &Located,
        to: &Located,
        exceeds_cache: bool,
        buffer: Span,
    ) {
        let (count, element_bytes) = (to.selection.lengths, self.copier.element_bytes);
        let side = |of: &Located| PassBuffer {
            count,
            order: of.selection.order(),
            element_bytes,
            exceeds_cache,
            is_streamed: exceeds_cache,
        };
        let permutes = || side(from).fastest_axes().next() != side(to).fastest_axes().next();
        let staged = (exceeds_cache && permutes()).then(|| side(to).buffer(&to.selection.order()));
        let mut from = *from;
        // SAFETY: the caller lends both tiles and the buffer, which do not overlap.
        unsafe {
            if let Some((strides, _)) = staged.filter(|&(_, bytes)| bytes <= buffer.len()) {
                let selection = Selection { offset: 0, lengths: count, strides };
                let staged = Located { memory: buffer, selection };
                self.copier.copy(&from, &staged);
                from = staged;
            }
            StridedCopier {
                traversal: self.copier.traversal.or_streaming(exceeds_cache),
                ..self.copier
            }
            .copy(&from, to);
        }
    }
}
