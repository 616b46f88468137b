//! The caller's values during a run, and the tables that are run on them.

use std::sync::Arc;

use gridloom_cuda::kernels::FoldTable;

use super::builder::Problem;
use super::reduction::Signature;
use super::tables::{Table, Tables, Topology};
use crate::backend::cuda::{CudaBackend, CudaFolder, upload};
use crate::backend::{Entries, ReduceKernel};
use crate::error::require;
use crate::exchange::{Exchange, Lease, Messages, Packer, Staging};
use crate::layout::Index;
use crate::memory::{self, CACHE_LINE, Span};
use crate::ops::flight::Work;
use crate::{Communicator, Dtype, Operator, Reduction, Result};
use gridloom_kernels::fold::Folds;

/// The blocks of local groups that each thread folds between two looks at the messages.
const BLOCKS_PER_ROUND: usize = 128;

pub(super) struct Job<'a> {
    pub dtype: Dtype,
    pub reduction: Reduction,
    pub arrays: &'a mut dyn ExactSizeIterator<Item = Span>,
}

/// The tables of each direction on a GPU, with the kernels that run them.
pub(super) struct Uploaded {
    folder: CudaFolder,
    tables: Vec<Vec<FoldTable>>,
}

impl Uploaded {
    pub fn new(queue: &Arc<CudaBackend>, topology: &Topology) -> Result<Uploaded> {
        let all = |tables: &Tables| tables.all().iter().map(|one| upload(queue.gpu, one)).collect();
        let tables = topology.tables.iter().map(all).collect::<Result<_>>()?;
        Ok(Uploaded { folder: CudaFolder::new(queue)?, tables })
    }
}

pub(super) struct Groups {
    comm: Communicator,
    topology: Arc<Topology>,
    uploaded: Option<Arc<Uploaded>>,
    threads: usize,
    /// The rest is the present run's.
    direction: usize,
    signature: Signature,
    form: (Dtype, Operator, usize),
    arrays: Vec<Span>,
    pool: Span,
    /// The messages that have arrived, and then the pool.
    sources: Vec<Span>,
    local_blocks_done: usize,
}

impl Groups {
    pub fn new(comm: &Communicator, problem: &Problem, threads: usize) -> Result<Groups> {
        let Problem { topology, uploaded, record_bytes } = problem;
        let threads = if uploaded.is_some() { 1 } else { threads };
        let blocks = topology.tables.iter().flat_map(Tables::all).map(Folds::blocks);
        let senders = topology.tables.iter().map(|tables| tables.receives.len());
        Ok(Groups {
            comm: comm.clone(),
            topology: topology.clone(),
            uploaded: uploaded.clone(),
            threads: threads.min((blocks.fold(0, usize::max) / 16).max(1)),
            direction: 0,
            signature: Signature::default(),
            form: (Dtype::Float64, Operator::Add, 1),
            arrays: memory::reserved(record_bytes / size_of::<f32>())?,
            pool: Span::EMPTY,
            sources: Vec::with_capacity(1 + senders.fold(0, usize::max)),
            local_blocks_done: 0,
        })
    }

    fn tables(&self) -> &Tables {
        &self.topology.tables[self.direction]
    }

    /// Writes to the arrays, or else to `targets`. A GPU takes all blocks, and stamps the messages.
    fn run(&self, table: Table, blocks: std::ops::Range<usize>, targets: Option<&[Span]>) {
        let entries = Entries { arrays: &self.arrays, sources: &self.sources, targets };
        let (dtype, operator, components) = self.form;
        // SAFETY: `begin` was promised the arrays and has the pool, and the driver hands out a
        // place only while no peer and no message uses it.
        unsafe {
            if let Some(Uploaded { folder, tables }) = self.uploaded.as_deref() {
                let stamp = if table == Table::Pack { self.signature.0 } else { 0 };
                folder.launch((&tables[self.direction][table as usize], stamp), entries, self.form);
            } else {
                let (folds, kernel) = (
                    self.tables().all()[table as usize],
                    ReduceKernel::new(dtype, operator, components),
                );
                let tasks = blocks.len().div_ceil(16);
                self.comm.team().lock().share(self.threads, tasks, &|_, tasks| {
                    let first = tasks.map(|task| blocks.start + 16 * task);
                    first
                        .flat_map(|first| first..blocks.end.min(first + 16))
                        .for_each(|block| kernel.run_block(folds, block, entries));
                });
            }
        }
    }

    fn run_all(&self, table: Table, targets: Option<&[Span]>) {
        self.run(table, 0..self.tables().all()[table as usize].blocks(), targets);
    }

    fn check_lengths(&self, element_bytes: usize, components: usize) -> Result<()> {
        let entries = self.topology.flags.len();
        for (index, array) in self.arrays.iter().enumerate() {
            let len = array.len() / element_bytes;
            require!(
                len == entries * components,
                "{} has {len} values, but the plan has {entries} entries{}",
                if self.arrays.len() == 1 {
                    "the array".into()
                } else {
                    format!("array {:?}", Index(index))
                },
                if components == 1 {
                    String::new()
                } else {
                    format!(" of {components} components")
                }
            );
        }
        Ok(())
    }
}

fn header(message: Span) -> *mut u32 {
    message.part(0..size_of::<u32>()).start().cast()
}

impl Work for Groups {
    type Job<'a> = Job<'a>;
    const DIRECTIONS: [&'static str; 2] = ["forward", "transposed"];

    unsafe fn begin(
        &mut self,
        Job { dtype, reduction, arrays }: Job<'_>,
        exchanges: &mut [Exchange],
        staging: &mut Staging,
    ) -> Result<(usize, Lease)> {
        self.signature = Signature::checked(dtype, reduction, arrays.len())?;
        self.form = (dtype, reduction.operator, reduction.components);
        self.arrays.clear();
        self.arrays.extend(arrays);
        self.check_lengths(dtype.size(), reduction.components)?;
        staging.require_reachable("the array", &self.arrays)?;
        self.direction = usize::from(reduction.is_transposed).min(exchanges.len() - 1);
        self.local_blocks_done = 0;
        let record_bytes = self.signature.record_bytes();
        let pool_bytes = self.tables().pool_len * record_bytes;
        let mut lease = staging.lease(pool_bytes.next_multiple_of(CACHE_LINE))?;
        self.pool = lease.spare();
        exchanges[self.direction].sign(self.signature.0.into());
        exchanges[self.direction].narrow(record_bytes, 1);
        exchanges[self.direction].open(&mut lease, [&[], &[]])?;
        Ok((self.direction, lease))
    }

    fn conclude(&mut self, [receives, arrived]: [&Messages; 2]) -> Result<()> {
        let ours = self.signature;
        let messages = self.tables().receives.iter().zip(&arrived.places);
        for ((peer, _), message) in messages.filter(|(_, place)| !place.is_on_device()) {
            // SAFETY: the message has arrived, and begins on a cache line.
            let theirs = Signature(unsafe { header(*message).read() });
            require!(theirs == ours, "this rank applied {ours}, but rank {peer} applied {theirs}");
        }
        self.sources.clear();
        self.sources.extend(receives.places.iter().chain([&self.pool]));
        self.run_all(Table::Collect, Some(&[self.pool]));
        self.run_all(Table::Unpack, None);
        Ok(())
    }

    fn threads(&self) -> usize {
        self.threads
    }

    fn bytes(&self) -> usize {
        0
    }

    fn trial_bytes(&self) -> [usize; 2] {
        [self.topology.flags.len() * size_of::<f64>(), 0]
    }

    fn trial<R>(direction: usize, arrays: [Span; 2], run: impl FnOnce(Job<'_>) -> R) -> R {
        let reduction = [Operator::Add.into(), Operator::Add.transposed()][direction];
        run(Job { dtype: Dtype::Float64, reduction, arrays: &mut [arrays[0]].into_iter() })
    }
}

impl Packer for Groups {
    fn pack(&mut self, _: usize, sends: &Messages, _: &[(usize, usize)]) {
        self.run_all(Table::Prepare, None);
        for &message in sends.places.iter().filter(|_| self.uploaded.is_none()) {
            // SAFETY: the place is this rank's for now, and begins on a cache line.
            unsafe { header(message).write(self.signature.0) };
        }
        self.run_all(Table::Pack, Some(&sends.places));
    }

    fn has_local_work(&self) -> bool {
        self.local_blocks_done < self.tables().local.blocks()
    }

    fn do_local_work(&mut self) {
        let (blocks, first) = (self.tables().local.blocks(), self.local_blocks_done);
        let round = if self.uploaded.is_some() { blocks } else { BLOCKS_PER_ROUND * self.threads };
        let end = blocks.min(first + round);
        self.run(Table::Local, first..end, None);
        self.local_blocks_done = end;
    }
}
