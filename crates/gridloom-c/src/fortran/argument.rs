//! Turns a Fortran array into the contiguous memory that the library takes: the array's own, or a
//! copy.

use std::ops::Range;

use gridloom::{Result, internal};

use super::section::{Placement, Section};
use crate::boundary::{Array, out_of_memory};

/// One array of a call from Fortran.
pub struct Argument<'a> {
    pub section: &'a Section,
    placement: Placement,
    /// The contiguous copy, if one is needed. It is made of words, which suits every dtype's
    /// alignment.
    copy: Option<Vec<u64>>,
}

impl<'a> Argument<'a> {
    pub fn new(section: &'a Section, placement: Placement) -> Argument<'a> {
        Argument { section, placement, copy: None }
    }

    /// Makes the argument for a list that is only read, such as ids, and copies it if it has gaps.
    pub fn list(name: &str, section: &'a Section) -> Result<Argument<'a>> {
        section.require_known(&|| name.into())?;
        let mut list = Argument::new(section, section.packed());
        if !section.is_contiguous() {
            list.make_copy(name, true)?;
        }
        Ok(list)
    }

    /// Tells whether the section is an interior: the owned points, without the layout's ghosts and
    /// padding.
    pub fn is_interior(&self) -> bool {
        self.placement.len != self.section.len
    }

    /// Returns the addresses of the contiguous array of which the section is the right part, if
    /// there is one. For an interior these include the ghosts, which no run that takes an interior
    /// touches.
    pub fn enclosing_range(&self) -> Option<Range<usize>> {
        let bytes = self.section.element_bytes();
        let start = self.section.address().checked_sub(self.placement.offset * bytes)?;
        let end = start.saturating_add(self.placement.len.saturating_mul(bytes));
        self.section.has_strides_of(&self.placement).then_some(start..end)
    }

    /// Lets a copy stand in for the section. Unless `is_read`, the copy begins with zeros.
    pub fn make_copy(&mut self, name: &str, is_read: bool) -> Result<()> {
        let bytes = self.placement.len.saturating_mul(self.section.element_bytes());
        let mut copy = internal::zeros::<u64>(bytes.div_ceil(size_of::<u64>()))
            .map_err(|_| out_of_memory(bytes, &format!("a contiguous copy of {name}")))?;
        if is_read {
            // SAFETY: the compiler has described the section, and the copy has the placement's length.
            unsafe { self.section.copy(copy.as_mut_ptr().cast(), &self.placement, false) };
        }
        self.copy = Some(copy);
        Ok(())
    }

    /// Returns the memory to give the library: the copy, or else the enclosing array.
    pub fn contiguous(&mut self) -> Array {
        let address = match &mut self.copy {
            Some(copy) => copy.as_mut_ptr().expose_provenance(),
            None => self.section.address() - self.placement.offset * self.section.element_bytes(),
        };
        self.section.at(address, self.placement.len)
    }

    /// Borrows the elements in Fortran's order.
    ///
    /// # Safety
    /// The section's bytes are valid values of `T`, and the argument is from [`list`](Self::list).
    pub unsafe fn values<T>(&mut self) -> &[T] {
        let Array { data, len, .. } = self.contiguous();
        if len == 0 {
            return &[];
        }
        let bytes = len * self.section.element_bytes();
        // SAFETY: these bytes are the section or its copy, and both outlive the borrow.
        unsafe { std::slice::from_raw_parts(data.cast(), bytes / size_of::<T>()) }
    }

    /// Moves the results from the copy, if there is one, to the section's own elements.
    ///
    /// # Safety
    /// The section may be written.
    pub unsafe fn write_back(&mut self) {
        if let Some(copy) = &mut self.copy {
            // SAFETY: the compiler has described the section, and the copy has the placement's length.
            unsafe { self.section.copy(copy.as_mut_ptr().cast(), &self.placement, true) };
        }
    }
}
