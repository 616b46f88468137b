//! Copies the listed boxes of a halo, on the threads of the rank.

use gridloom_kernels::copy::RowCopies;
use gridloom_kernels::{Simd, fence};
use parking_lot::Mutex;

use crate::Result;
use crate::backend::copies::{box_fields, memory_of_list};
use crate::backend::{BoxList, BoxPass, PassMemory};
use crate::comm::Team;
use crate::memory::{self, TryGrow};

/// The slices that a thread takes at a time.
const SLICES_PER_TASK: usize = 8;

pub(super) struct BoxKernel {
    /// One for each of the pass's lists, with the number of its first task among a field's.
    copies: Vec<(RowCopies, usize)>,
    /// The tasks of one field.
    tasks: usize,
}

impl BoxKernel {
    pub fn new(pass: &BoxPass, simd: Simd) -> Result<BoxKernel> {
        let (mut copies, mut tasks) = (memory::reserved(pass.lists.len())?, 0);
        for BoxList { boxes, is_reversed, .. } in &pass.lists {
            let boxes = boxes.iter().map(|&[a, b]| if *is_reversed { [b, a] } else { [a, b] });
            let list = RowCopies::new(boxes, pass.element_bytes, simd)?;
            let first = tasks;
            tasks += list.slices().div_ceil(SLICES_PER_TASK);
            copies.try_push((list, first))?;
        }
        Ok(BoxKernel { copies, tasks })
    }

    /// The bytes of the lists.
    pub fn bytes(&self) -> usize {
        self.copies.iter().map(|(list, _)| list.bytes()).sum()
    }

    /// # Safety
    /// As for [`Kernels::run`](crate::backend::Kernels::run).
    pub unsafe fn run(
        &self,
        team: &Mutex<Team>,
        threads: usize,
        pass: &BoxPass,
        memory: &PassMemory,
    ) {
        let copy = |index: usize, field: usize, slices| {
            let [source, target] =
                [&memory.source, &memory.target].map(|it| memory_of_list(it, pass, index, field));
            // SAFETY: the caller lends the memory, and each slice goes to one thread.
            unsafe { self.copies[index].0.run(slices, source, target) }
        };
        let fields = box_fields(memory);
        if threads == 1 {
            for (index, (list, _)) in self.copies.iter().enumerate() {
                (0..fields).for_each(|field| copy(index, field, 0..list.slices()));
            }
            return fence();
        }
        team.lock().share(threads, fields * self.tasks, &|_, tasks| {
            for (field, task) in tasks.map(|task| (task / self.tasks, task % self.tasks)) {
                let index = self.copies.partition_point(|&(_, first)| first <= task) - 1;
                let (list, first) = &self.copies[index];
                let start = (task - first) * SLICES_PER_TASK;
                copy(index, field, start..list.slices().min(start + SLICES_PER_TASK));
            }
            fence();
        });
    }
}
