//! The scratch memory of one thread, allocated with the plan so that a pass allocates nothing.

use gridloom_base::Result;
use gridloom_base::memory::{Buffer, reserved, zeros};

use super::panel::LineSegment;
use super::prefetcher::Upcoming;

/// The scratch that a pass needs for each of its threads.
#[derive(Debug, Clone, Copy, Default)]
pub struct ScratchSize {
    /// The bytes of the block buffer and of a transform's work buffers.
    pub bytes: usize,
    /// The entries in a transform's tables of addresses.
    pub(super) addresses: usize,
    /// The most [upcoming](Upcoming) bursts.
    pub(super) upcoming: usize,
}

impl ScratchSize {
    /// The smallest size that serves both.
    pub fn max(self, other: ScratchSize) -> ScratchSize {
        ScratchSize {
            bytes: self.bytes.max(other.bytes),
            addresses: self.addresses.max(other.addresses),
            upcoming: self.upcoming.max(other.upcoming),
        }
    }
}

/// A thread's tables, with work buffers of its own.
pub(super) struct Scratch {
    pub(super) memory: Buffer,
    pub(super) tables: SweepTables,
}

/// The addresses that a sweep works out for a panel.
pub struct SweepTables {
    /// The segments of the panel in the source.
    pub(super) sources: Vec<LineSegment>,
    /// The segments of the panel in the target.
    pub(super) targets: Vec<LineSegment>,
    /// Room for the transform's own tables.
    pub(super) addresses: Vec<usize>,
    pub(super) upcoming: Upcoming,
}

impl SweepTables {
    /// Allocates the tables. `patches` is the most patches that any source or target has.
    pub fn new(needs: ScratchSize, patches: usize) -> Result<SweepTables> {
        Ok(SweepTables {
            // The gap in a padded spectrum may cut one segment in two.
            sources: reserved(patches + 1)?,
            targets: reserved(patches + 1)?,
            addresses: zeros(needs.addresses)?,
            upcoming: Upcoming::new(needs.upcoming)?,
        })
    }

    /// The bytes allocated.
    pub fn bytes(&self) -> usize {
        (self.sources.capacity() + self.targets.capacity()) * size_of::<LineSegment>()
            + size_of_val(&self.addresses[..])
            + self.upcoming.bytes()
    }
}

impl Scratch {
    /// The arguments are those of [`SweepTables::new`].
    pub fn new(needs: ScratchSize, patches: usize) -> Result<Scratch> {
        Ok(Scratch {
            memory: Buffer::for_plan(needs.bytes)?,
            tables: SweepTables::new(needs, patches)?,
        })
    }

    /// The bytes allocated.
    pub fn bytes(&self) -> usize {
        self.memory.len() + self.tables.bytes()
    }
}
