//! Shares the segments of a dot product among the rank's threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gridloom_kernels::LEAST_BYTES_PER_THREAD;
use gridloom_kernels::fold::MaskedDot;

use crate::backend::{DotKernel, DotOperands, SEGMENT_ENTRIES};
use crate::options::Settings;
use crate::{Communicator, Result, memory};

/// Fewer segments do not pay for waking a thread, or for taking a task.
const SEGMENTS_PER_TASK: usize = 2 * LEAST_BYTES_PER_THREAD / (SEGMENT_ENTRIES * size_of::<f64>());

pub(super) struct HostDot {
    comm: Communicator,
    kernel: MaskedDot,
    threads: usize,
    counted: Vec<bool>,
    /// The bits of the real and the imaginary part of each segment's sum.
    sums: Vec<[AtomicU64; 2]>,
}

impl HostDot {
    pub fn new(comm: &Communicator, settings: &Settings, counted: Vec<bool>) -> Result<HostDot> {
        let segments = counted.len().div_ceil(SEGMENT_ENTRIES);
        let threads = (segments / SEGMENTS_PER_TASK).clamp(1, settings.threads);
        comm.team().lock().grow(threads)?;
        let sums = memory::collected((0..segments).map(|_| Default::default()))?;
        Ok(HostDot {
            comm: comm.clone(),
            kernel: MaskedDot::new(settings.simd),
            threads,
            counted,
            sums,
        })
    }
}

impl DotKernel for HostDot {
    unsafe fn sum_ahead(&self, operands: DotOperands, segments: &[u32]) {
        let DotOperands { arrays, dtype, components } = operands;
        let entry_bytes = components * dtype.size();
        let sum = |&segment: &u32| {
            let first = segment as usize * SEGMENT_ENTRIES;
            let end = self.counted.len().min(first + SEGMENT_ENTRIES);
            let arrays = arrays.map(|array| array.part(first * entry_bytes..end * entry_bytes));
            // SAFETY: the caller lends the arrays, and a segment has at least one entry.
            let parts = unsafe { self.kernel.sum(dtype, arrays, &self.counted[first..end]) };
            for (bits, part) in self.sums[segment as usize].iter().zip(parts) {
                bits.store(part.to_bits(), Relaxed);
            }
        };
        let of_task = |task| segments[task * SEGMENTS_PER_TASK..].iter().take(SEGMENTS_PER_TASK);
        let count = segments.len().div_ceil(SEGMENTS_PER_TASK);
        self.comm
            .team()
            .lock()
            .share(self.threads, count, &|_, tasks| tasks.flat_map(of_task).for_each(sum));
    }

    unsafe fn total(&mut self, operands: DotOperands, rest: &[u32]) -> Result<[f64; 2]> {
        // SAFETY: both calls have one contract.
        unsafe { self.sum_ahead(operands, rest) };
        let of_segment =
            |part: usize, sums: &[AtomicU64; 2]| f64::from_bits(sums[part].load(Relaxed));
        Ok([0, 1].map(|part| self.sums.iter().map(|sums| of_segment(part, sums)).sum()))
    }
}
