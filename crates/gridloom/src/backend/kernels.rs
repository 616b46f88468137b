//! A plan's passes once a backend has lowered them, and the memory that they are run on.

use gridloom_kernels::Storage;

use super::{BlockPass, Operand, Parts, Tiling};
use crate::comm::Communicator;
use crate::geometry::{Message, Region};
use crate::memory::Span;
use crate::options::Settings;
use crate::{Dtype, Engine, Operator};

/// What a backend lowers passes for.
#[derive(Clone, Copy)]
pub(crate) struct Lowering<'a> {
    pub comm: &'a Communicator,
    pub settings: &'a Settings,
    pub tiling: Tiling,
    pub engine: Engine,
    /// The most fields that a pass is run on at once.
    pub fields: usize,
    /// The most pieces in any inbox or outbox.
    pub pieces: usize,
}

/// The kernels of a plan's passes. A pass is named by its index in the list that was lowered.
pub(crate) trait Kernels: Send + Sync {
    /// Does a part of a pass. A GPU only queues the work, and reports a failure at its next check.
    ///
    /// # Safety
    /// Until the work is done, the memory is valid, large enough for the pass, and aligned for its
    /// elements and to `alignment`. Nobody else writes what the pass reads, or uses what it writes.
    unsafe fn run(&self, pass: usize, memory: &PassMemory, part: Part);

    /// The number of [slices](Part::Slice) in which a pass is done beside an exchange. They take its work in
    /// order, and are equally large but for the last, which may be smaller.
    fn slices(&self, _pass: usize) -> usize {
        1
    }

    /// The alignment in bytes that a pass needs of its arrays, beyond that of their elements.
    fn alignment(&self, _pass: usize) -> usize {
        1
    }

    /// The most threads of any pass.
    fn threads(&self) -> usize {
        1
    }

    /// The bytes that the kernels hold outside the workspace.
    fn bytes(&self) -> usize {
        0
    }

    /// The bytes of [`PassMemory::work`].
    fn work_bytes(&self) -> usize {
        0
    }
}

/// Which part of a pass to do.
#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Whole,
    /// A chunk of an exchange, which fills these pieces of the target.
    Chunk(usize, &'a [PieceId]),
    /// The listed pieces of the source, which have just arrived.
    Arrived(&'a [PieceId]),
    /// One of the pass's [slices](Kernels::slices).
    Slice(usize),
}

impl Part<'_> {
    /// The points of its target that a pass of transforms fills in this part.
    pub fn region(self, pass: &BlockPass) -> Region {
        match (self, pass.parts) {
            (Part::Chunk(chunk, _), Parts::Chunks(cuts)) => {
                cuts.chunk(&pass.target.patch.region, chunk)
            }
            _ => pass.target.patch.region,
        }
    }
}

/// The index of a message, and that of a piece in the message.
pub(crate) type PieceId = (usize, usize);

/// All that one call of a pass reads and writes.
pub(crate) struct PassMemory<'a> {
    pub source: BufferMemory<'a>,
    pub target: BufferMemory<'a>,
    /// The memory of the step's further buffers. A fold's table counts these as messages.
    pub also_used: &'a [Span],
    /// Scratch memory on the plan's device.
    pub work: Span,
    /// How the run combines values, if it does.
    pub combination: Option<Combination>,
}

/// Where the data of a buffer lies.
#[derive(Clone, Copy)]
pub(crate) enum BufferMemory<'a> {
    /// An array for each field.
    Arrays(&'a [Span]),
    Messages(MessageMemory<'a>),
}

/// The pieces of an inbox or of the outbox.
#[derive(Clone, Copy)]
pub(crate) struct MessageMemory<'a> {
    pub messages: &'a [Message],
    /// The memory of each piece, which the fields that it has room for divide evenly.
    pub places: &'a [Span],
    /// The fields of this run.
    pub fields: usize,
    /// The fields that a piece has room for.
    pub most_fields: usize,
    /// Whether the pieces together are too large to stay in a core's caches.
    pub exceeds_cache: bool,
}

impl<'a> BufferMemory<'a> {
    /// The arrays, or the memory of each piece.
    pub fn spans(&self) -> &'a [Span] {
        match *self {
            BufferMemory::Arrays(arrays) => arrays,
            BufferMemory::Messages(memory) => memory.places,
        }
    }

    pub fn fields(&self) -> usize {
        match self {
            BufferMemory::Arrays(arrays) => arrays.len(),
            BufferMemory::Messages(memory) => memory.fields,
        }
    }

    /// One field, whose points lie as `operand` says if it is an array. `further` is the memory of
    /// the step's further buffer.
    pub fn storage(&self, field: usize, operand: &'a Operand, further: &[Span]) -> Storage<'a> {
        match *self {
            BufferMemory::Arrays(arrays) => match &operand.in_reals {
                Some([first, rest]) => {
                    Storage::InReals([(first, arrays[field]), (rest, further[field])])
                }
                None => Storage::Array(&operand.patch, arrays[field]),
            },
            BufferMemory::Messages(MessageMemory { messages, places, most_fields, .. }) => {
                Storage::Messages { messages, places, field: (field, most_fields) }
            }
        }
    }
}

impl MessageMemory<'_> {
    /// The memory of one field of a piece.
    pub fn field(&self, (message, index): PieceId, field: usize) -> Span {
        let place = self.places[self.messages[message].first_piece + index];
        let bytes = place.len() / self.most_fields;
        place.part(field * bytes..(field + 1) * bytes)
    }
}

/// The arithmetic of one run of a gather-scatter, or of a halo's accumulation.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Combination {
    pub dtype: Dtype,
    pub operator: Operator,
    /// The values of one entry in one array.
    pub components: usize,
    /// The number with which a fold begins each message, so that ranks that differ find out.
    pub signature: u32,
}
