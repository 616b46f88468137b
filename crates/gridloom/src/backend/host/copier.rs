//! Copying many boxes at once: tile by tile, on the threads of the rank.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gridloom_kernels::copy::TileCopier;
use gridloom_kernels::{LEAST_BYTES_PER_THREAD, Located, fence, fold};
use parking_lot::Mutex;

use crate::backend::copies::{Copier, Effect, Pairs};
use crate::comm::Team;
use crate::geometry::{Selection, filled};
use crate::memory::{Buffer, Span};

/// One pass's kernel, with the plan's resources that it uses.
pub(super) struct HostCopier<'a> {
    pub kernel: &'a TileCopier,
    pub threads: usize,
    pub team: &'a Mutex<Team>,
    /// A buffer for each thread, if the plan has copies that permute.
    pub tile_buffers: &'a [Mutex<Buffer>],
    /// At least one element of zeros.
    pub zeros: Span,
}

impl Copier for HostCopier<'_> {
    unsafe fn apply(&self, pairs: Pairs, effect: Effect) {
        // SAFETY: the caller lends the boxes, whose tiles are disjoint, and each buffer is one thread's.
        self.for_each_tile(pairs, |from, to, buffer| unsafe {
            match effect {
                Effect::Copy { exceeds_cache } => {
                    self.kernel.copy_tile(from, to, exceeds_cache, buffer)
                }
                Effect::Add(dtype) => fold::add(dtype, from, to),
                Effect::Zero => {
                    let strides = filled(0, to.selection.strides.len());
                    let selection = Selection { offset: 0, strides, ..to.selection };
                    let zeros = Located { memory: self.zeros, selection };
                    self.kernel.copy_tile(&zeros, to, false, buffer);
                }
            }
        });
    }
}

impl HostCopier<'_> {
    /// Calls `visit` with both sides of each tile, and with the buffer of the thread that took it.
    fn for_each_tile(&self, pairs: Pairs, visit: impl Fn(&Located, &Located, Span) + Sync) {
        let next = AtomicUsize::new(0);
        let work = |thread: usize| {
            let buffer = self.tile_buffers.get(thread).map(Mutex::lock);
            let buffer = buffer.as_ref().map_or(Span::EMPTY, |buffer| buffer.span());
            // Tiles are numbered through all pairs, and every thread walks the whole list.
            let (mut taken, mut passed) = (next.fetch_add(1, Relaxed), 0);
            pairs(&mut |from, to| {
                let tiles = self.kernel.tiles(&from.selection, &to.selection);
                while let Some(tile) = tiles.get(taken - passed) {
                    visit(&from.tile(&tile), &to.tile(&tile), buffer);
                    taken = next.fetch_add(1, Relaxed);
                }
                passed += tiles.len();
            });
            fence();
        };
        if self.threads == 1 {
            return work(0);
        }
        let mut points = 0;
        pairs(&mut |from, _| points += from.selection.lengths.iter().product::<usize>());
        let bytes = points * self.kernel.element_bytes();
        self.team.lock().run((bytes / LEAST_BYTES_PER_THREAD).clamp(1, self.threads), &work);
    }
}
