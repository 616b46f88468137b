//! The memory of one thread, made with the plan so that a run allocates nothing.

use super::tiling::Part;
use crate::Result;
use crate::memory::{Buffer, reserved};

/// What a pass needs of each of its threads.
#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    pub(super) bytes: usize,
    pub(super) addresses: usize,
    pub(super) prefetched_lines: usize,
}

impl Needs {
    /// Enough for either.
    pub fn max(self, other: Needs) -> Needs {
        Needs {
            bytes: self.bytes.max(other.bytes),
            addresses: self.addresses.max(other.addresses),
            prefetched_lines: self.prefetched_lines.max(other.prefetched_lines),
        }
    }
}

pub struct Scratch {
    /// The block's buffer and the tiles.
    pub(super) memory: Buffer,
    pub(super) lists: Lists,
}

/// What a sweep works out once for many tiles.
pub(super) struct Lists {
    pub sources: Vec<Part>,
    pub sinks: Vec<Part>,
    /// The address of each point of the first line, as it is read and as it is written.
    pub addresses: [Vec<usize>; 2],
    /// The cache lines of the first stretch of the source.
    pub prefetched: Vec<usize>,
}

impl Scratch {
    /// `patches` is the most that any storage has.
    pub fn new(needs: Needs, patches: usize) -> Result<Scratch> {
        Ok(Scratch {
            memory: Buffer::for_plan(needs.bytes)?,
            lists: Lists {
                // Padding cuts one in two.
                sources: reserved(patches + 1)?,
                sinks: reserved(patches + 1)?,
                addresses: [reserved(needs.addresses)?, reserved(needs.addresses)?],
                prefetched: reserved(needs.prefetched_lines)?,
            },
        })
    }

    pub fn bytes(&self) -> usize {
        let Lists { sources, sinks, addresses, prefetched } = &self.lists;
        self.memory.len()
            + (sources.capacity() + sinks.capacity()) * size_of::<Part>()
            + (2 * addresses[0].capacity() + prefetched.capacity()) * size_of::<usize>()
    }
}
