//! The scratch memory of one thread, allocated with the plan so that a pass allocates nothing.

use gridloom_base::Result;
use gridloom_base::memory::{Buffer, reserved};

use super::panel::LineSegment;

/// The size of the [`Scratch`] that a pass needs for each of its threads.
#[derive(Debug, Clone, Copy, Default)]
pub struct ScratchSize {
    /// The bytes of the block buffer, the tile buffers and the transform's own scratch.
    pub(super) bytes: usize,
    /// The entries in each table of point addresses.
    pub(super) addresses: usize,
    /// The entries in the table of cache lines to prefetch.
    pub(super) prefetched_lines: usize,
}

impl ScratchSize {
    /// The smallest size that serves both.
    pub fn max(self, other: ScratchSize) -> ScratchSize {
        ScratchSize {
            bytes: self.bytes.max(other.bytes),
            addresses: self.addresses.max(other.addresses),
            prefetched_lines: self.prefetched_lines.max(other.prefetched_lines),
        }
    }
}

/// The memory in which one thread runs the blocks of any of a plan's passes.
pub struct Scratch {
    /// The block buffer, followed by the tile buffers and the transform's own scratch.
    pub(super) memory: Buffer,
    pub(super) tables: SweepTables,
}

/// The addresses that a sweep works out once for all tiles of a panel.
pub(super) struct SweepTables {
    /// The segments of the panel in the source.
    pub sources: Vec<LineSegment>,
    /// The segments of the panel in the target.
    pub targets: Vec<LineSegment>,
    /// The address of each point of the first line, where the transform reads it.
    pub read_addresses: Vec<usize>,
    /// The address of each point of the first line, where the transform writes it.
    pub write_addresses: Vec<usize>,
    /// The cache lines of the panel's first prefetch group: the source's, then the target's.
    pub prefetched: Vec<usize>,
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
                read_addresses: reserved(needs.addresses)?,
                write_addresses: reserved(needs.addresses)?,
                prefetched: reserved(needs.prefetched_lines)?,
            },
        })
    }

    /// The bytes allocated.
    pub fn bytes(&self) -> usize {
        let SweepTables { sources, targets, read_addresses, write_addresses, prefetched } =
            &self.tables;
        self.memory.len()
            + (sources.capacity() + targets.capacity()) * size_of::<LineSegment>()
            + (read_addresses.capacity() + write_addresses.capacity() + prefetched.capacity())
                * size_of::<usize>()
    }
}
