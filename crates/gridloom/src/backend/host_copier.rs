//! Copying many selections at once: tile by tile, on the threads of the rank.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use gridloom_kernels::copy::TileCopier;
use gridloom_kernels::{KernelOptions, LEAST_BYTES_PER_THREAD, Located, fence, fold};

use crate::comm::Team;
use crate::memory::{Buffer, Span};
use crate::{Dtype, Result};

pub(crate) struct HostCopier {
    copier: TileCopier,
    /// One for each thread.
    buffers: Vec<Mutex<Buffer>>,
}

impl HostCopier {
    /// A copier with as many of `threads` as an array of `bytes` can keep busy.
    pub fn new(
        kernels: KernelOptions,
        element_bytes: usize,
        bytes: usize,
        threads: usize,
    ) -> Result<HostCopier> {
        let threads = threads.min(bytes / LEAST_BYTES_PER_THREAD).max(1);
        let buffer_bytes = 2 * kernels.tile_bytes.min(bytes);
        let buffers = (0..threads).map(|_| Buffer::for_plan(buffer_bytes).map(Mutex::new));
        Ok(HostCopier {
            copier: TileCopier::new(kernels, element_bytes),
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
            self.copier.copy_tile(from, to, far, buffer)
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
        self.by_tiles(pairs, team, |from, to, _| unsafe { fold::add(dtype, from, to) });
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
                let tiles = self.copier.tiles(&from.selection, &to.selection);
                while let Some(tile) = tiles.get(ticket - passed) {
                    let [from, to] = [from, to].map(|side| side.tile(&tile));
                    visit(&from, &to, buffer.span());
                    ticket = next.fetch_add(1, Ordering::Relaxed);
                }
                passed += tiles.len();
            }
            fence();
        };
        let volume = |(from, _): (Located, _)| from.selection.lengths.iter().product::<usize>();
        let bytes = || pairs.clone().map(volume).sum::<usize>() * self.copier.element_bytes();
        match self.threads() {
            1 => work(0),
            threads => team.lock().run(threads.min(bytes() / LEAST_BYTES_PER_THREAD).max(1), &work),
        }
    }
}
