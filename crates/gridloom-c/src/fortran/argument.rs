//! A Fortran array as the contiguous memory that the library takes: its own, or a copy.

use std::ops::Range;

use gridloom::{Result, internal};

use super::section::{Placement, Section};
use crate::boundary::{Array, out_of_memory};

pub struct Argument<'a> {
    pub section: &'a Section,
    placement: Placement,
    /// Words, so that it is aligned for every dtype.
    copy: Option<Vec<u64>>,
}

impl<'a> Argument<'a> {
    pub fn new(section: &'a Section, placement: Placement) -> Argument<'a> {
        Argument { section, placement, copy: None }
    }

    /// The values of a list that is only read, such as ids.
    pub fn list(name: &str, section: &'a Section) -> Result<Argument<'a>> {
        section.require_known(&|| name.into())?;
        let mut list = Argument::new(section, section.packed());
        if !section.is_contiguous() {
            list.make_copy(name, true)?;
        }
        Ok(list)
    }

    /// Whether the section leaves out the layout's ghosts and padding.
    pub fn is_interior(&self) -> bool {
        self.placement.len != self.section.len
    }

    /// The addresses of the contiguous array in which the section lies as it should, if there is one.
    /// An interior's addresses include the ghosts, which no run that takes an interior touches.
    pub fn surroundings(&self) -> Option<Range<usize>> {
        let bytes = self.section.element_bytes();
        let start = self.section.address.checked_sub(self.placement.offset * bytes)?;
        let end = start.saturating_add(self.placement.len.saturating_mul(bytes));
        self.section.lies_as(&self.placement).then_some(start..end)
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

    pub fn contiguous(&mut self) -> Array {
        let address = match &mut self.copy {
            Some(copy) => copy.as_mut_ptr().expose_provenance(),
            None => self.section.address - self.placement.offset * self.section.element_bytes(),
        };
        self.section.at(address, self.placement.len)
    }

    /// # Safety
    /// `T` is the section's element, and the section is not an interior.
    pub unsafe fn values<T>(&mut self) -> &[T] {
        let Array { address, len, .. } = self.contiguous();
        if len == 0 {
            return &[];
        }
        let first = std::ptr::with_exposed_provenance::<u8>(address).cast();
        let bytes = len * self.section.element_bytes();
        // SAFETY: these bytes are the section or its copy, and both outlive the borrow.
        unsafe { std::slice::from_raw_parts(first, bytes / size_of::<T>()) }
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
