//! Where the elements of a rank's box are: in one array, or spread over messages.

use crate::geometry::Region;
use crate::geometry::{Loops, Message, Patch, Selection};
use crate::memory::Span;

#[derive(Clone, Copy)]
pub enum Storage<'a> {
    Array(&'a Patch, Span),
    /// Two stretches of one array.
    Halves(&'a [Patch; 2], Span),
    /// The pieces of messages, each in its place.
    Messages {
        messages: &'a [Message],
        places: &'a [Span],
        /// Which field, and for how many a place has room.
        field: (usize, usize),
    },
}

/// Elements in memory.
#[derive(Clone, Copy)]
pub struct Located {
    pub memory: Span,
    pub selection: Selection,
}

impl Located {
    #[inline]
    pub fn new(memory: Span, patch: &Patch, region: &Region) -> Located {
        let selection = patch.select(region);
        Located { memory, selection }
    }

    /// The elements of `tile`, which counts from the first of these.
    #[inline]
    pub fn tile(&self, tile: &Region) -> Located {
        Located::new(self.memory, &self.patch(&Region::whole(&self.selection.lengths)), tile)
    }

    /// These elements, known to be those of `region`.
    pub fn patch(&self, region: &Region) -> Patch {
        Patch { region: *region, offset: self.selection.offset, strides: self.selection.strides }
    }

    /// The address of the first element. Panics unless all of them lie in the memory.
    #[inline]
    pub fn start(&self, element_bytes: usize) -> *mut u8 {
        let (first, end) = (self.selection.offset, self.selection.end());
        let bytes = first * element_bytes..end * element_bytes;
        self.memory.part(bytes).start()
    }

    /// Zeroes them on the host.
    ///
    /// # Safety
    /// The memory is live, and nobody else uses them.
    pub(crate) unsafe fn clear(&self, element_bytes: usize) {
        let Selection { lengths, strides, .. } = &self.selection;
        if lengths.contains(&0) {
            return;
        }
        let (start, mut loops) = (self.start(element_bytes), Loops::new(lengths, strides, strides));
        let run = loops.take(|level| level.to == 1).map_or(1, |level| level.count);
        for (offset, _) in loops.offsets() {
            // SAFETY: as promised; `start` has checked the bounds.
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
