//! The scratch memory of one thread, allocated with the plan so that a pass allocates nothing.

use gridloom_base::Result;
use gridloom_base::memory::{Buffer, reserved, zeros};

use super::panel::LineSegment;

/// The size of the [`Scratch`] that a pass needs for each of its threads.
#[derive(Debug, Clone, Copy, Default)]
pub struct ScratchSize {
    /// The bytes of a transform's work buffers.
    pub(super) bytes: usize,
    /// The entries in a transform's tables of addresses.
    pub(super) addresses: usize,
}

impl ScratchSize {
    /// The smallest size that serves both.
    pub fn max(self, other: ScratchSize) -> ScratchSize {
        ScratchSize {
            bytes: self.bytes.max(other.bytes),
            addresses: self.addresses.max(other.addresses),
        }
    }
}

/// The memory in which one thread runs the blocks of any of a plan's passes.
pub struct Scratch {
    /// A transform's work buffers.
    pub(super) memory: Buffer,
    pub(super) tables: SweepTables,
}

/// The addresses that a sweep works out for a panel.
pub(super) struct SweepTables {
    /// The segments of the panel in the source.
    pub sources: Vec<LineSegment>,
    /// The segments of the panel in the target.
    pub targets: Vec<LineSegment>,
    /// Room for the transform's own tables.
    pub addresses: Vec<usize>,
}

impl Scratch {
    /// Allocates the scratch. `patches` is the most patches that any source or target has.
    pub fn new(needs: ScratchSize, patches: usize) -> Result<Scratch> {
        Ok(Scratch {
            memory: Buffer::for_plan(needs.bytes)?,
            tables: SweepTables {
                // The gap in a padded spectrum may cut one segment in two.
                sources: reserved(patches + 1)?,
                targets: reserved(patches + 1)?,
                addresses: zeros(needs.addresses)?,
            },
        })
    }

    /// The bytes allocated.
    pub fn bytes(&self) -> usize {
        let SweepTables { sources, targets, addresses } = &self.tables;
        self.memory.len()
            + (sources.capacity() + targets.capacity()) * size_of::<LineSegment>()
            + size_of_val(&addresses[..])
    }
}
