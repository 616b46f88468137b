//! Shares the transform of each very long line among the rank's threads, phase by phase.

use gridloom_kernels::fft::{LinePlanner, LongPass, LongScratch, PassSpec};
use gridloom_kernels::{KernelOptions, fence};
use parking_lot::Mutex;

use crate::Result;
use crate::backend::{BlockPass, Lowering, Part, PassMemory};
use crate::comm::Team;

pub(super) struct LongKernel {
    kernel: LongPass,
    /// One for each thread.
    scratches: Vec<Mutex<LongScratch>>,
}

impl LongKernel {
    /// `spec` describes `pass`, and [suits](LongPass::suits) this kernel.
    pub fn new(
        pass: &BlockPass,
        spec: &PassSpec,
        planner: &mut LinePlanner,
        options: KernelOptions,
        lowering: &Lowering,
    ) -> Result<LongKernel> {
        let dtype = pass.transforms().next().expect("the pass has a transform").dtype;
        let kernel = LongPass::new(spec, dtype, planner, options, lowering.settings.threads)?;
        let scratches = (0..kernel.threads()).map(|_| kernel.scratch(lowering.pieces));
        let scratches = scratches.map(|made| made.map(Mutex::new)).collect::<Result<_>>()?;
        Ok(LongKernel { kernel, scratches })
    }

    pub fn threads(&self) -> usize {
        self.kernel.threads()
    }

    /// The bytes of all threads' scratch.
    pub fn bytes(&self) -> usize {
        self.scratches.iter().map(|scratch| scratch.lock().bytes()).sum()
    }

    /// The bytes of [`PassMemory::work`].
    pub fn work_bytes(&self) -> usize {
        self.kernel.work_bytes()
    }

    /// # Safety
    /// As for [`Kernels::run`](crate::backend::Kernels::run).
    pub unsafe fn run(&self, team: &mut Team, pass: &BlockPass, memory: &PassMemory, part: Part) {
        let region = part.region(pass);
        let (kernel, work) = (&self.kernel, memory.work);
        for field in 0..memory.source.fields() {
            let source = memory.source.storage(field, &pass.source, memory.also_used);
            let target = memory.target.storage(field, &pass.target, memory.also_used);
            for phase in kernel.phases(&region) {
                team.share(self.threads(), phase.tasks, &|thread, tasks| {
                    let scratch = &mut self.scratches[thread].lock();
                    for task in tasks {
                        // SAFETY: the caller lends the memory. Each task goes to one thread, and
                        // `share` returns when all tasks of the phase are done.
                        unsafe { kernel.run_task(&phase, task, [&source, &target], work, scratch) };
                    }
                    fence();
                });
            }
        }
    }
}
