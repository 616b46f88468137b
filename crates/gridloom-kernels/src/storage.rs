//! Where the elements of a rank's box lie: in one array, or spread over the pieces of messages.

use gridloom_base::geometry::{Loops, Message, Patch, Region, Selection};
use gridloom_base::memory::Span;

/// The memory that a pass reads or writes, as patches that do not overlap.
#[derive(Clone, Copy)]
pub enum Storage<'a> {
    /// One patch of an array.
    Array(&'a Patch, Span),
    /// Two patches of one array: the low and the high modes of a padded axis.
    Halves(&'a [Patch; 2], Span),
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

    /// Zeroes the elements.
    ///
    /// # Safety
    /// The memory is live host memory, and nobody else uses these elements.
    pub(crate) unsafe fn clear(&self, element_bytes: usize) {
        let Selection { lengths, strides, .. } = &self.selection;
        if lengths.contains(&0) {
            return;
        }
        let (start, mut loops) = (self.start(element_bytes), Loops::new(lengths, strides, strides));
        let run = loops.take(|level| level.to == 1).map_or(1, |level| level.count);
        for (offset, _) in loops.offsets() {
            // SAFETY: the caller lends the elements, and `start` has checked their bounds.
            unsafe { start.add(offset * element_bytes).write_bytes(0, run * element_bytes) };
        }
    }
}

impl Storage<'_> {
    /// Calls `visit` with each part of `region` that lies in one patch.
    #[inline]
    pub(crate) fn for_each_part(&self, region: &Region, mut visit: impl FnMut(&Region, Located)) {
        let mut meet = |patch: &Patch, memory: Span| {
            if let Some(part) = patch.region.intersect(region) {
                visit(&part, Located::new(memory, patch, &part));
            }
        };
        match *self {
            Storage::Array(patch, memory) => meet(patch, memory),
            Storage::Halves(patches, memory) => patches.iter().for_each(|half| meet(half, memory)),
            Storage::Messages { messages, places, field: (field, room) } => {
                for message in messages {
                    for index in message.pieces_near(region) {
                        let place = places[message.first_piece + index];
                        let each = place.len() / room;
                        meet(&message.pieces[index], place.part(field * each..(field + 1) * each));
                    }
                }
            }
        }
    }
}
