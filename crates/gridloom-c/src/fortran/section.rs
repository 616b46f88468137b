//! A Fortran array, whose elements need not follow each other in memory.

use std::ffi::{c_int, c_void};
use std::ptr;

use gridloom::Result;

use crate::boundary::{Array, element, invalid};

/// The most dimensions that Fortran allows an array.
pub const MAX_DIMENSIONS: usize = 15;

/// The rank that `fortran/descriptors.c` gives an array whose last extent is unknown.
const ASSUMED_SIZE: c_int = -1;
/// The rank that `fortran/c.f90` gives an array whose address is unknown.
const UNLOCATED: c_int = -2;

/// The Fortran module's `gridloom_array`. If the caller has filled it in by hand, it has rank 0 and
/// is contiguous.
#[repr(C)]
pub struct Section {
    data: *mut c_void,
    pub len: usize,
    pub dtype: c_int,
    rank: c_int,
    extents: [usize; MAX_DIMENSIONS],
    /// The strides in bytes, since the stride of a component need not be a multiple of its size.
    strides: [isize; MAX_DIMENSIONS],
}

/// Where a section's elements belong in the contiguous array that the library takes. The offset,
/// strides and length count elements.
pub struct Placement {
    pub offset: usize,
    pub strides: [usize; MAX_DIMENSIONS],
    /// The length of the contiguous array.
    pub len: usize,
}

impl Section {
    /// Returns the address of the first element.
    pub fn address(&self) -> usize {
        self.data.expose_provenance()
    }

    /// Returns the extents, which are empty for a scalar, or if the caller has set `len` by hand.
    pub fn extents(&self) -> &[usize] {
        let all = self.described_extents();
        if all.iter().product::<usize>() == self.len { all } else { &[] }
    }

    fn described_extents(&self) -> &[usize] {
        &self.extents[..self.rank.max(0) as usize]
    }

    pub fn element_bytes(&self) -> usize {
        element(self.dtype).map_or(0, |element| element.bytes)
    }

    /// Describes `len` contiguous elements of the section's dtype at `address`.
    pub fn at(&self, address: usize, len: usize) -> Array {
        Array { data: ptr::with_exposed_provenance(address), len, dtype: self.dtype }
    }

    /// Refuses an array for which it is unknown which elements it has.
    pub fn require_known(&self, name: &dyn Fn() -> String) -> Result<()> {
        let fault = if self.rank == ASSUMED_SIZE {
            "is of assumed size; pass a section with a last bound, such as a(:, 1:n)"
        } else if self.rank == UNLOCATED {
            "is a component or a complex part, which is not contiguous, and whose address the \
             compiler does not give gridloom_array; pass it straight to gridloom_forward, \
             gridloom_update, gridloom_apply or their like"
        } else if self.extents().len() < self.described_extents().len() && !self.is_contiguous() {
            "is not contiguous, so its len cannot be changed"
        } else {
            return Ok(());
        };
        Err(invalid(format!("{} {fault}", name())))
    }

    pub fn is_assumed_size(&self) -> bool {
        self.rank == ASSUMED_SIZE
    }

    /// Places the elements one after another, in Fortran's order.
    pub fn packed(&self) -> Placement {
        let (mut strides, mut next) = ([0; MAX_DIMENSIONS], 1);
        for (stride, extent) in strides.iter_mut().zip(self.described_extents()) {
            (*stride, next) = (next, next * extent);
        }
        Placement { offset: 0, strides, len: self.len }
    }

    /// Tells whether two sections are one and the same.
    pub fn has_the_elements_of(&self, other: &Section) -> bool {
        let dimensions = self.described_extents().len();
        (self.data, self.len, self.dtype) == (other.data, other.len, other.dtype)
            && self.described_extents() == other.described_extents()
            && self.strides[..dimensions] == other.strides[..dimensions]
    }

    pub fn is_contiguous(&self) -> bool {
        self.has_strides_of(&self.packed())
    }

    /// Tells whether the elements lie as far apart as `placement` has them.
    pub fn has_strides_of(&self, placement: &Placement) -> bool {
        let (extents, bytes) = (self.described_extents(), self.element_bytes());
        let agrees = |dimension: usize| {
            extents[dimension] == 1
                || self.strides[dimension] == (placement.strides[dimension] * bytes) as isize
        };
        self.len == 0 || (0..extents.len()).all(agrees)
    }

    /// Copies the elements to their places in `packed`, or from there if `is_back`.
    ///
    /// # Safety
    /// The section is valid on the host, and writable if `is_back`. `packed` is other memory, with
    /// room for the placement.
    pub unsafe fn copy(&self, packed: *mut u8, placement: &Placement, is_back: bool) {
        if self.len == 0 {
            return;
        }
        let bytes = self.element_bytes();
        let packed_strides = placement.strides.map(|stride| (stride * bytes) as isize);
        let mut sides = [
            (self.data.cast(), &self.strides),
            (packed.wrapping_add(placement.offset * bytes), &packed_strides),
        ];
        sides.rotate_left(is_back.into());
        // SAFETY: the section and the placement both have an element at each index within the extents,
        // in different memory.
        unsafe { copy_strided(self.extents(), sides, bytes) }
    }
}

/// Copies elements of `bytes` each from the first of `sides` to the second. Each side is its first
/// element and its strides in bytes.
///
/// # Safety
/// Both sides are valid within `extents`, and do not overlap.
unsafe fn copy_strided(
    extents: &[usize],
    sides: [(*mut u8, &[isize; MAX_DIMENSIONS]); 2],
    bytes: usize,
) {
    let dimension = extents.len().saturating_sub(1);
    let extent = extents.last().copied().unwrap_or(1);
    let at = |index: usize| {
        sides.map(|(first, strides)| {
            (first.wrapping_offset(index as isize * strides[dimension]), strides)
        })
    };
    let copy = |index: usize, bytes: usize| {
        let [(source, _), (target, _)] = at(index);
        // SAFETY: the match below asks for one element, or for a row whose elements adjoin.
        unsafe { target.copy_from_nonoverlapping(source, bytes) }
    };
    let is_row = sides.iter().all(|(_, strides)| strides[0] == bytes as isize);
    match bytes {
        // SAFETY: an index below the extent selects a slice that lies within both sides.
        _ if dimension > 0 => (0..extent).for_each(|index| unsafe {
            copy_strided(&extents[..dimension], at(index), bytes);
        }),
        _ if is_row => copy(0, extent * bytes),
        // A constant size makes the copy a move between registers.
        4 => (0..extent).for_each(|index| copy(index, 4)),
        8 => (0..extent).for_each(|index| copy(index, 8)),
        16 => (0..extent).for_each(|index| copy(index, 16)),
        _ => (0..extent).for_each(|index| copy(index, bytes)),
    }
}
