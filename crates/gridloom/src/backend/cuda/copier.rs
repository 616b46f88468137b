//! Copying many selections in one launch.

use std::sync::Arc;

use gridloom_cuda::kernels::{Action, Move, MoveKernels};

use super::CudaBackend;
use crate::Result;
use crate::backend::{GpuTile, Located};
use crate::pattern::Loops;

#[derive(Clone)]
pub(crate) struct CudaCopier {
    queue: Arc<CudaBackend>,
    kernels: MoveKernels,
    element_bytes: usize,
}

impl CudaCopier {
    /// With the usual tile unless one is given.
    pub fn new(
        queue: &Arc<CudaBackend>,
        element_bytes: usize,
        tile: Option<GpuTile>,
    ) -> Result<Self> {
        let tuned = |tile| MoveKernels::load(queue.gpu, Some((element_bytes, tile)));
        let kernels = tile.map(Into::into).map_or(Ok(queue.kernels), tuned)?;
        Ok(CudaCopier { queue: queue.clone(), kernels, element_bytes })
    }

    /// The same kernels for elements of another size.
    pub fn for_elements(&self, element_bytes: usize) -> CudaCopier {
        CudaCopier { element_bytes, ..self.clone() }
    }

    /// Queues the move of the first of each pair to the second.
    ///
    /// # Safety
    /// As for [`MoveKernels::launch`].
    pub unsafe fn launch(
        &self,
        pairs: impl Iterator<Item = (Located, Located)> + Clone,
        action: Action,
    ) {
        let size = self.element_bytes;
        let moves = pairs.filter(|(from, _)| !from.selection.lengths.contains(&0));
        let moves = moves.map(move |(from, to)| {
            let (source, target) = (&from.selection, &to.selection);
            let mut one = Move::run(from.start(size).addr(), to.start(size).addr(), size);
            for level in Loops::new(&source.lengths, &source.strides, &target.strides).levels() {
                one.repeat(level.count, level.from * size, level.to * size);
            }
            one
        });
        // SAFETY: as promised; `start` has checked the bounds.
        self.queue.submit(|track| unsafe { self.kernels.launch(track, moves, action) });
    }
}
