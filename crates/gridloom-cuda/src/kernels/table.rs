//! The words that describe a launch.

use bytemuck::{Pod, Zeroable};

use crate::{Memory, Result, Stream};

/// Keeps a kernel's arguments within the 4 KiB that every driver takes.
const WORDS_INSIDE: usize = 480;

/// As in `common.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Table {
    spilled: u64,
    inside: [u64; WORDS_INSIDE],
}

/// Room for the tables of launches that run one after another.
pub struct Scratch {
    pub(super) words: Vec<u64>,
    spilled: Option<Memory>,
}

impl Default for Scratch {
    fn default() -> Self {
        Scratch { words: Vec::with_capacity(WORDS_INSIDE), spilled: None }
    }
}

impl Scratch {
    /// The present words, for the next launch in `stream`.
    pub(super) fn table(&mut self, stream: Stream) -> Result<Table> {
        let (mut table, bytes) = (Table::zeroed(), size_of_val(&self.words[..]));
        if let Some(inside) = table.inside.get_mut(..self.words.len()) {
            inside.copy_from_slice(&self.words);
            return Ok(table);
        }
        let large_enough = self.spilled.take().filter(|memory| memory.bytes() >= bytes);
        let memory = large_enough.map_or_else(|| Memory::new(stream.gpu, 2 * bytes), Ok)?;
        table.spilled = self.spilled.insert(memory).address() as u64;
        // SAFETY: a copy has read memory that is not pinned by the time that it is queued.
        unsafe { stream.copy(self.words.as_ptr().expose_provenance(), table.spilled as _, bytes) }?;
        Ok(table)
    }
}
