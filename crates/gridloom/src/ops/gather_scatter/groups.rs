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
const BLOCKS_PER_ROUND: usize = 64;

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
    is_gathered: bool,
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
        Groups {
            comm: comm.clone(),
            topology: topology.clone(),
            threads: threads.min(Folder::useful_threads(blocks.fold(0, usize::max))),
            direction: 0,
            signature: Signature::default(),
            folder: Folder::new(Dtype::Float64, Operator::Add, 1, 0),
            arrays: Vec::with_capacity(record_bytes / size_of::<f32>()),
            pool: Span::EMPTY,
            is_gathered: false,
            local_blocks_done: 0,
        }
    }

    fn tables(&self) -> &Tables {
        &self.topology.tables[self.direction]
    }

    fn run(&self, folds: &Folds, blocks: std::ops::Range<usize>, entries: [Entries; 2]) {
        // SAFETY: `begin` was promised the arrays and has the pool, and the driver hands out a
        // place only while no peer and no message uses it. No entry is both local and shared.
        unsafe { self.folder.run((folds, blocks), entries, (self.comm.team(), self.threads)) }
    }

    fn run_all(&self, folds: &Folds, entries: [Entries; 2]) {
        self.run(folds, 0..folds.blocks(), entries);
    }

    /// Before packing or, on a rank that sends nothing, before scattering.
    fn gather_once(&mut self) {
        if !std::mem::replace(&mut self.is_gathered, true) {
            let entries = [Entries::Arrays(&self.arrays), Entries::Records(self.pool)];
            self.run_all(&self.tables().gather, entries);
        }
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
        self.folder = Folder::new(dtype, reduction.operator, reduction.components, arrays.len());
        self.arrays.clear();
        self.arrays.extend(arrays);
        self.check_lengths(dtype.size(), reduction.components)?;
        self.direction = usize::from(reduction.is_transposed).min(exchanges.len() - 1);
        (self.is_gathered, self.local_blocks_done) = (false, 0);
        let record_bytes = self.signature.record_bytes();
        let pool_bytes = self.tables().pool_len * record_bytes;
        let mut lease = staging.lease(pool_bytes.next_multiple_of(CACHE_LINE))?;
        self.pool = lease.spare();
        exchanges[self.direction].narrow(record_bytes);
        exchanges[self.direction].open(&mut lease, [&[], &[]])?;
        Ok((self.direction, lease))
    }

    fn conclude(&mut self, receives: &Traffic) -> Result<()> {
        self.gather_once();
        let (ours, size) = (self.signature, self.signature.record_bytes());
        for ((peer, records), mut message) in
            self.tables().arrivals.iter().zip(receives.places.iter().copied())
        {
            // SAFETY: the message has arrived, and begins on a cache line.
            let theirs = Signature(unsafe { message.take(size).start().cast::<u32>().read() });
            require!(theirs == ours, "this rank applied {ours}, but rank {peer} applied {theirs}");
            let place = self.pool.part(records.start * size..records.end * size);
            // SAFETY: as above, and the pool is this run's.
            unsafe { place.copy_from(message.take(place.len())) };
        }
        let entries = [Entries::Records(self.pool), Entries::Arrays(&self.arrays)];
        self.run_all(&self.tables().scatter, entries);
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
        self.gather_once();
        for ((_, pack), &message) in self.tables().packs.iter().zip(&sends.places) {
            // SAFETY: the place is this rank's for now, and begins on a cache line.
            unsafe { message.part(0..4).start().cast::<u32>().write(self.signature.0) };
            self.run_all(pack, [self.pool, message].map(Entries::Records));
        }
    }

    fn has_work_alone(&self) -> bool {
        self.local_blocks_done < self.tables().local.blocks()
    }

    fn work_alone(&mut self) {
        let (local, first) = (&self.tables().local, self.local_blocks_done);
        let end = local.blocks().min(first + BLOCKS_PER_ROUND * self.threads);
        self.run(local, first..end, [Entries::Arrays(&self.arrays); 2]);
        self.local_blocks_done = end;
    }
}
