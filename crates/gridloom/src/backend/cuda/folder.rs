//! Tables of indices in device memory, and running them there.

use std::sync::Arc;

use gridloom_cuda::Gpu;
use gridloom_cuda::kernels::{self, FoldKernels, FoldTable, Run};

use super::{CudaBackend, part_of};
use crate::backend::Entries;
use crate::memory::{Span, TryGrow};
use crate::{Dtype, Operator, Result};
use gridloom_kernels::fold::Folds;

pub(crate) fn upload(gpu: &'static Gpu, folds: &Folds) -> Result<FoldTable> {
    let indices = folds.indices();
    let (mut runs, mut block_ends) = (Vec::new(), Vec::new());
    for block in 0..folds.blocks() {
        runs.try_extend(folds.block(block).map(|rows| Run {
            starts: std::array::from_fn(|list| {
                (indices[list].len() - rows.indices[list].len()) as u64
            }),
            lengths: rows.shape.lengths.map(|length| length as u32),
            rows: rows.count as u32,
            turn: rows.shape.turn as u32,
            messages: rows.shape.messages.map(|message| message as u32),
            unused: 0,
        }))?;
        block_ends.try_push(runs.len())?;
    }
    Ok(FoldTable::new(gpu, indices, &runs, &block_ends)?)
}

pub(crate) struct CudaFolder {
    queue: Arc<CudaBackend>,
    kernels: FoldKernels,
}

impl CudaFolder {
    pub fn new(queue: &Arc<CudaBackend>) -> Result<CudaFolder> {
        Ok(CudaFolder { queue: queue.clone(), kernels: FoldKernels::load(queue.gpu)? })
    }

    /// Queues a whole table. Unless `stamp` is zero, each target begins with it.
    ///
    /// # Safety
    /// As for [`FoldKernels::launch`].
    pub unsafe fn launch(
        &self,
        (table, stamp): (&FoldTable, u32),
        entries: Entries,
        (dtype, operator, components): (Dtype, Operator, usize),
    ) {
        let lists = [entries.arrays, entries.sources, entries.targets.unwrap_or_default()];
        let entries = kernels::Entries {
            addresses: lists.map(|list| list.iter().copied().map(Span::address)),
            part: part_of(dtype),
            parts: components * dtype.size() / dtype.part_size(),
            operator: operator as u32,
            stamp,
        };
        // SAFETY: as promised.
        self.queue.submit(|track| unsafe { self.kernels.launch(track, table, entries) });
    }
}
