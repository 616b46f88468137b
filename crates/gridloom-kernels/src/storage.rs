//! Where the elements of a rank's box lie: in one array, or spread over the pieces of messages.

use gridloom_base::geometry::{Message, Patch, Region, Selection};
use gridloom_base::memory::Span;

/// The memory that a pass reads or writes, as patches that do not overlap.
#[derive(Clone, Copy)]
pub enum Storage<'a> {
    /// One patch of an array.
    Array(&'a Patch, Span),
    /// Complex elements in two arrays of reals, whose offsets and strides count reals. A half
    /// spectrum lies like this while it borrows the memory of its real field, which is too small.
    InReals([(&'a Patch, Span); 2]),
    /// The pieces of messages, each in its own memory.
    Messages {
        /// The messages, which say what points each piece holds.
        messages: &'a [Message],
        /// The memory of each piece, numbered through all the messages.
        places: &'a [Span],
        /// The index of the field, and the number of fields that share each piece's memory equally.
        field: (usize, usize),
    },
}

/// A selection of elements, with the memory that it counts in.
#[derive(Clone, Copy)]
pub struct Located {
    /// The memory, from the selection's offset 0 on.
    pub memory: Span,
    /// The elements within that memory.
    pub selection: Selection,
}

impl Located {
    /// The elements of `region`, which lies inside `patch`.
    #[inline]
    pub fn new(memory: Span, patch: &Patch, region: &Region) -> Located {
        let selection = patch.select(region);
        Located { memory, selection }
    }

    /// The elements of `tile`, whose indices count from the first element of this selection.
    #[inline]
    pub fn tile(&self, tile: &Region) -> Located {
        Located::new(self.memory, &self.patch(&Region::whole(&self.selection.lengths)), tile)
    }

    /// The patch in which these elements are the points of `region`.
    #[inline]
    pub fn patch(&self, region: &Region) -> Patch {
        Patch { region: *region, offset: self.selection.offset, strides: self.selection.strides }
    }

    /// The address of the first element. Panics unless all elements lie in the memory.
    #[inline]
    pub fn start(&self, element_bytes: usize) -> *mut u8 {
        let (first, end) = (self.selection.offset, self.selection.end());
        let bytes = first * element_bytes..end * element_bytes;
        self.memory.part(bytes).start()
    }
}

impl Storage<'_> {
    /// The bytes that a stride of 1 stands for, with elements of `element_bytes`.
    #[inline]
    pub(crate) fn stride_bytes(&self, element_bytes: usize) -> usize {
        if let Storage::InReals(_) = self { element_bytes / 2 } else { element_bytes }
    }

    /// Calls `visit` with each patch that may overlap `region`, and with its memory.
    #[inline]
    pub(crate) fn for_each_patch(&self, region: &Region, mut visit: impl FnMut(&Patch, Span)) {
        match *self {
            Storage::Array(patch, memory) => visit(patch, memory),
            Storage::InReals(parts) => parts.into_iter().for_each(|(at, memory)| visit(at, memory)),
            Storage::Messages { messages, places, field: (field, room) } => {
                for message in messages {
                    for index in message.pieces_near(region) {
                        let place = places[message.first_piece + index];
                        let each = if room == 1 { place.len() } else { place.len() / room };
                        visit(&message.pieces[index], place.part(field * each..(field + 1) * each));
                    }
                }
            }
        }
    }
}
