//! A layout's bounds as Fortran writes them, for error messages.

use std::fmt;

use super::Layout;

/// The bounds with which Fortran allocates a layout's array, as in `(0:9, 1:4)`.
pub struct Bounds<'a>(pub &'a Layout);

impl Bounds<'_> {
    /// The extent of each dimension in memory, fastest first, with ghosts and padding.
    pub fn extents(&self) -> Vec<usize> {
        let lengths = self.0.stored_lengths();
        self.0.order().iter().rev().map(|&axis| lengths[axis]).collect()
    }
}

impl fmt::Display for Bounds<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = self.0;
        let range = |(&axis, extent): (&usize, usize)| {
            let lower = layout.start()[axis] as i128 + 1 - layout.ghosts()[axis].0 as i128;
            format!("{lower}:{}", lower + extent as i128 - 1)
        };
        let ranges: Vec<_> = layout.order().iter().rev().zip(self.extents()).map(range).collect();
        write!(f, "({})", ranges.join(", "))
    }
}
