//! Whether a caller's array has the size and the type for the points that a call puts there.

use crate::address::Address;
use crate::allocations;

/// What is known of an array's memory.
#[derive(Clone, Copy)]
pub struct Storage {
    /// The array's size, or `usize::MAX` if that is unknown.
    pub bytes: usize,
    /// The size of an element, or 0 if the type tells nothing, as with raw bytes or a derived type.
    pub element_bytes: usize,
    /// The size of a real part, or 0 if the elements are neither real nor complex.
    pub part_bytes: usize,
}

/// What a call reads from an array, or writes to it.
pub struct Contents {
    pub points: usize,
    pub element_bytes: usize,
    pub part_bytes: usize,
    /// Whether the call computes with the values, and does not just move them.
    pub is_transformed: bool,
}

impl Contents {
    pub fn bytes(&self) -> usize {
        self.points * self.element_bytes
    }
}

impl Storage {
    pub const UNKNOWN: Storage = Storage { bytes: usize::MAX, element_bytes: 0, part_bytes: 0 };

    /// Gives an array that begins one of the plans' allocations the size of that. A Fortran pointer
    /// has the shape of one layout, but programs use its memory for the others too.
    pub fn at(self, start: Address) -> Storage {
        Storage { bytes: allocations::bytes_at(start).unwrap_or(self.bytes), ..self }
    }

    /// Says why the array `name` cannot hold `contents`, if it cannot.
    pub fn misfit(self, name: &str, contents: &Contents) -> Option<String> {
        let moves_whole = !contents.is_transformed && self.element_bytes == contents.element_bytes;
        if self.element_bytes != 0 && self.part_bytes != contents.part_bytes && !moves_whole {
            let precision = if contents.part_bytes == 8 { "double" } else { "single" };
            return Some(format!(
                "`{name}` is not real or complex in the plan's {precision} precision"
            ));
        }
        let (has, needs) = (self.bytes, contents.bytes());
        (has < needs).then(|| format!("`{name}` has {has} bytes, but its layout has {needs}"))
    }
}
