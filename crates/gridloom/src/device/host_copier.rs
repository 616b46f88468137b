//! Copying many selections at once: tile by tile, on the threads of the rank.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::copy::{Mover, Traversal};
use super::side::Side;
use super::storage::Located;
use super::{Kernels, LEAST_BYTES_PER_THREAD, reduce, simd};
use crate::comm::Team;
use crate::layout::{Region, Tiles, tile_extent};
use crate::memory::{Buffer, Span};
use crate::pattern::{Patch, Selection};
use crate::{Dtype, Result};

pub(crate) struct HostCopier {
    mover: Mover,
    tile_elements: usize,
    /// One for each thread.
    buffers: Vec<Mutex<Buffer>>,
}

impl HostCopier {
    /// A copier with as many of `threads` as an array of `bytes` can keep busy.
    pub fn new(
        kernels: Kernels,
        element_bytes: usize,
        bytes: usize,
        threads: usize,
    ) -> Result<HostCopier> {
        let threads = threads.min(bytes / LEAST_BYTES_PER_THREAD).max(1);
        let buffer_bytes = 2 * kernels.tile_bytes.min(bytes);
        let buffers = (0..threads).map(|_| Buffer::for_plan(buffer_bytes).map(Mutex::new));
        Ok(HostCopier {
            mover: Mover { simd: kernels.simd, element_bytes, traversal: Traversal::AlongSource },
            tile_elements: (kernels.tile_bytes / element_bytes).max(1),
            buffers: buffers.collect::<Result<_>>()?,
        })
    }

    pub fn threads(&self) -> usize {
        self.buffers.len()
    }

    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.lock().len()).sum()
    }

    /// # Safety
    /// As for [`Copier::copy`](super::Copier::copy).
    pub unsafe fn copy(
        &self,
        pairs: impl Iterator<Item = (Located, Located)> + Clone + Sync,
        far: bool,
        team: &Mutex<Team>,
    ) {
        // SAFETY: as promised; each tile goes to one thread.
        self.by_tiles(pairs, team, |from, to, buffer| unsafe {
            self.copy_tile(from, to, far, buffer)
        });
    }

    /// Adds the first of each pair to the second.
    ///
    /// # Safety
    /// As for `copy`, and all are aligned for `dtype`.
    pub unsafe fn add(
        &self,
        dtype: Dtype,
        pairs: impl Iterator<Item = (Located, Located)> + Clone + Sync,
        team: &Mutex<Team>,
    ) {
        // SAFETY: as in `copy`.
        self.by_tiles(pairs, team, |from, to, _| unsafe { reduce::add(dtype, from, to) });
    }

    /// Calls `visit` with both sides of each tile, and with its thread's buffer.
    fn by_tiles(
        &self,
        pairs: impl Iterator<Item = (Located, Located)> + Clone + Sync,
        team: &Mutex<Team>,
        visit: impl Fn(&Located, &Located, Span) + Sync,
    ) {
        let next = AtomicUsize::new(0);
        let work = |member: usize| {
            let buffer = self.buffers[member].lock();
            let (mut ticket, mut passed) = (next.fetch_add(1, Ordering::Relaxed), 0);
            for (from, to) in pairs.clone() {
                let tiles = self.tiles(&from.selection, &to.selection);
                while let Some(tile) = tiles.get(ticket - passed) {
                    let [from, to] = [from, to].map(|side| part(&side, &tile));
                    visit(&from, &to, buffer.span());
                    ticket = next.fetch_add(1, Ordering::Relaxed);
                }
                passed += tiles.len();
            }
            simd::fence();
        };
        let volume = |(from, _): (Located, _)| from.selection.lengths.iter().product::<usize>();
        let bytes = || pairs.clone().map(volume).sum::<usize>() * self.mover.element_bytes;
        match self.threads() {
            1 => work(0),
            threads => team.lock().run(threads.min(bytes() / LEAST_BYTES_PER_THREAD).max(1), &work),
        }
    }

    fn tiles(&self, from: &Selection, to: &Selection) -> Tiles {
        let orders = [from.order(), to.order()];
        let extent = tile_extent(&from.lengths, &orders, 1, self.tile_elements);
        Region::whole(&from.lengths).tiles(&extent, &orders[0])
    }

    /// Main memory takes a permuted tile fastest in long runs, from a buffer.
    unsafe fn copy_tile(&self, from: &Located, to: &Located, far: bool, buffer: Span) {
        let (count, element_bytes) = (to.selection.lengths, self.mover.element_bytes);
        let side = |of: &Located| Side {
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

/// `tile` counts from the first element of `whole`.
fn part(whole: &Located, tile: &Region) -> Located {
    let patch: Patch = whole.patch(&Region::whole(&whole.selection.lengths));
    Located::new(whole.memory, &patch, tile)
}
