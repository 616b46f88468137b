//! The caller's values during a run, and the tables that are run on them.

use std::sync::Arc;

use super::reduction::{Reduction, Signature};
use super::tables::{Tables, Topology};
use crate::device::{Entries, Folder};
use crate::error::require;
use crate::memory::{CACHE_LINE, Span};
use crate::ops::flight::Work;
use crate::pattern::Folds;
use crate::transport::{Ends, Exchange, Lease, Staging, Traffic};
use crate::{Communicator, Dtype, Operator, Result};

/// The blocks of local groups that each thread folds between two looks at the messages.
const BLOCKS_PER_ROUND: usize = 128;

pub(super) struct Job<'a> {
    pub dtype: Dtype,
    pub reduction: Reduction,
    pub arrays: &'a mut dyn ExactSizeIterator<Item = Span>,
}

pub(super) struct Groups {
    comm: Communicator,
    topology: Arc<Topology>,
    threads: usize,
    /// The rest is the present run's.
    direction: usize,
    signature: Signature,
    folder: Folder,
    arrays: Vec<Span>,
    pool: Span,
    /// The messages that have arrived, and then the pool.
    sources: Vec<Span>,
    local_blocks_done: usize,
}

impl Groups {
    /// For records of at most `record_bytes`.
    pub fn new(
        comm: &Communicator,
        topology: &Arc<Topology>,
        record_bytes: usize,
        threads: usize,
    ) -> Groups {
        let blocks = topology.tables.iter().flat_map(Tables::all).map(Folds::blocks);
        let senders = topology.tables.iter().map(|tables| tables.receives.len());
        Groups {
            comm: comm.clone(),
            topology: topology.clone(),
            threads: threads.min(Folder::useful_threads(blocks.fold(0, usize::max))),
            direction: 0,
            signature: Signature::default(),
            folder: Folder::new(Dtype::Float64, Operator::Add, 1),
            arrays: Vec::with_capacity(record_bytes / size_of::<f32>()),
            pool: Span::EMPTY,
            sources: Vec::with_capacity(1 + senders.fold(0, usize::max)),
            local_blocks_done: 0,
        }
    }

    fn tables(&self) -> &Tables {
        &self.topology.tables[self.direction]
    }

    /// Writes to the arrays, or else to `targets`.
    fn run(&self, folds: &Folds, blocks: std::ops::Range<usize>, targets: Option<&[Span]>) {
        let entries = Entries { arrays: &self.arrays, sources: &self.sources, targets };
        // SAFETY: `begin` was promised the arrays and has the pool, and the driver hands out a
        // place only while no peer and no message uses it.
        unsafe { self.folder.run((folds, blocks), entries, (self.comm.team(), self.threads)) }
    }

    fn run_all(&self, folds: &Folds, targets: Option<&[Span]>) {
        self.run(folds, 0..folds.blocks(), targets);
    }

    fn check_lengths(&self, element_bytes: usize, components: usize) -> Result<()> {
        let entries = self.topology.flags.len();
        for (index, array) in self.arrays.iter().enumerate() {
            let len = array.len() / element_bytes;
            require!(
                len == entries * components,
                "{} has {len} values, but the plan has {entries} entries{}",
                if self.arrays.len() == 1 { "the array".into() } else { format!("array {index}") },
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
        self.folder = Folder::new(dtype, reduction.operator, reduction.components);
        self.arrays.clear();
        self.arrays.extend(arrays);
        self.check_lengths(dtype.size(), reduction.components)?;
        self.direction = usize::from(reduction.is_transposed).min(exchanges.len() - 1);
        self.local_blocks_done = 0;
        let record_bytes = self.signature.record_bytes();
        let pool_bytes = self.tables().pool_len * record_bytes;
        let mut lease = staging.lease(pool_bytes.next_multiple_of(CACHE_LINE))?;
        self.pool = lease.spare();
        exchanges[self.direction].narrow(record_bytes);
        exchanges[self.direction].open(&mut lease, [&[], &[]])?;
        Ok((self.direction, lease))
    }

    fn conclude(&mut self, receives: &Traffic) -> Result<()> {
        let ours = self.signature;
        for ((peer, _), message) in self.tables().receives.iter().zip(&receives.places) {
            // SAFETY: the message has arrived, and begins on a cache line.
            let theirs = Signature(unsafe { header(*message).read() });
            require!(theirs == ours, "this rank applied {ours}, but rank {peer} applied {theirs}");
        }
        self.sources.clear();
        self.sources.extend(receives.places.iter().chain([&self.pool]));
        self.run_all(&self.tables().collect, Some(&[self.pool]));
        self.run_all(&self.tables().unpack, None);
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

impl Ends for Groups {
    fn produce(&mut self, _: usize, sends: &Traffic, _: &[(usize, usize)]) {
        self.run_all(&self.tables().prepare, None);
        for &message in &sends.places {
            // SAFETY: the place is this rank's for now, and begins on a cache line.
            unsafe { header(message).write(self.signature.0) };
        }
        self.run_all(&self.tables().pack, Some(&sends.places));
    }

    fn has_work_alone(&self) -> bool {
        self.local_blocks_done < self.tables().local.blocks()
    }

    fn work_alone(&mut self) {
        let (local, first) = (&self.tables().local, self.local_blocks_done);
        let end = local.blocks().min(first + BLOCKS_PER_ROUND * self.threads);
        self.run(local, first..end, None);
        self.local_blocks_done = end;
    }
}
