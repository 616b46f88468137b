//! gslib's arguments, checked and put in gridloom's terms.

use std::ffi::{c_int, c_void};

use gridloom::internal::collected;
use gridloom::untyped::Memory;
use gridloom::{Dtype, Operator, Result};

use crate::call::{Call, invalid};

/// The arrays that Fortran's `gs_op_many` has arguments for.
const FORTRAN_ARRAYS: usize = 6;
/// gridloom's limits. Larger counts are refused before they are used to read anything.
const MOST_COMPONENTS: usize = 1 << 20;
const MOST_ENTRIES: usize = u32::MAX as usize - 1;

/// gslib's `gs_method`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Auto,
    Pairwise,
    CrystalRouter,
    AllReduce,
}

impl Method {
    pub fn numbered(number: i64) -> Result<Method> {
        use Method::*;
        numbered("the method", number, 0, &[Auto, Pairwise, CrystalRouter, AllReduce])
    }
}

/// The choice that has this number, where the `first` has the lowest.
#[inline]
fn numbered<T: Copy>(what: &str, number: i64, first: i64, choices: &[T]) -> Result<T> {
    choices.get(number.wrapping_sub(first) as usize).copied().ok_or_else(|| {
        let last = first + choices.len() as i64 - 1;
        invalid(format!("{what} is {number}, but must be {first} to {last}"))
    })
}

#[inline]
fn counted(what: &str, number: i64, most: usize) -> Result<usize> {
    let count = usize::try_from(number).ok().filter(|&count| count <= most);
    count.ok_or_else(|| {
        invalid(format!("the number of {what} is {number}, but must be 0 to {most}"))
    })
}

/// The caller's ids. Fortran programs keep them in work arrays of other types, so they may be unaligned.
#[derive(Clone, Copy)]
pub struct Ids {
    first: *mut c_void,
    count: usize,
    is_wide: bool,
}

impl Ids {
    /// # Safety
    /// `first` is null, or leads to `count` ids for as long as the result is used.
    pub unsafe fn new(call: &Call, first: *mut c_void, count: i64) -> Result<Ids> {
        let count = counted("ids", count, MOST_ENTRIES)?;
        match first.is_null() && count > 0 {
            true => Err(invalid("the ids are null")),
            false => Ok(Ids { first, count, is_wide: call.id_bytes == 8 }),
        }
    }

    pub fn read(self) -> Result<Vec<i64>> {
        // SAFETY: there are `count` ids of this width.
        let ids = collected((0..self.count).map(|index| unsafe {
            match self.is_wide {
                true => self.first.cast::<i64>().add(index).read_unaligned(),
                false => self.first.cast::<i32>().add(index).read_unaligned().into(),
            }
        }))?;
        let lowest = if self.is_wide { i64::MIN } else { i32::MIN.into() };
        match ids.contains(&lowest) {
            true => Err(invalid(format!("id {lowest} has no positive counterpart"))),
            false => Ok(ids),
        }
    }

    /// # Safety
    /// The caller's ids are writable.
    pub unsafe fn write(self, ids: &[i64]) {
        for (index, &id) in ids[..self.count].iter().enumerate() {
            // SAFETY: there are `count` writable ids of this width.
            unsafe {
                match self.is_wide {
                    true => self.first.cast::<i64>().add(index).write_unaligned(id),
                    false => self.first.cast::<i32>().add(index).write_unaligned(id as i32),
                }
            }
        }
    }
}

/// The `struct run` of `names.c`.
#[repr(C)]
pub struct Run {
    pub handle: i64,
    /// The first field, which the others follow at every `stride` values, unless there is a `list` of fields.
    first: *mut c_void,
    list: *const *mut c_void,
    stride: i64,
    fields: i64,
    components: i64,
    dtype: i64,
    operator: i64,
    is_transposed: c_int,
    pub is_start: c_int,
    /// Where a start puts the number that `gs_wait` takes.
    pub ticket: *mut c_int,
}

/// What a run does to its fields.
#[derive(Clone, Copy)]
pub struct How {
    pub dtype: Dtype,
    /// `None` is `gs_bpr`, which gridloom has no operator for.
    pub operator: Option<Operator>,
    pub is_transposed: bool,
    pub fields: usize,
    pub components: usize,
}

impl Run {
    #[inline]
    pub fn checked(&self, call: &Call) -> Result<How> {
        use Dtype::{Float32, Float64, Int32, Int64};
        use Operator::{Add, Max, Min, Mul};
        const OPERATORS: [Option<Operator>; 5] = [Some(Add), Some(Mul), Some(Min), Some(Max), None];
        let integer = |bytes| if bytes == 8 { Int64 } else { Int32 };
        let (first, dtypes, operators): (_, &[_], _) = match call.is_fortran() {
            true => (
                1,
                &[Float64, integer(call.integer_bytes), integer(call.id_bytes)],
                &OPERATORS[..4],
            ),
            false => (0, &[Float64, Float32, Int32, Int64, Int64], &OPERATORS[..]),
        };
        if self.is_start != 0 && self.ticket.is_null() {
            return Err(invalid("the place for the request is null"));
        }
        let has_six = call.is_fortran() && !self.list.is_null();
        Ok(How {
            dtype: numbered("the datatype", self.dtype, first, dtypes)?,
            operator: numbered("the op", self.operator, first, operators)?,
            is_transposed: self.is_transposed != 0,
            fields: counted(
                "arrays",
                self.fields,
                if has_six { FORTRAN_ARRAYS } else { MOST_COMPONENTS },
            )?,
            components: counted("components", self.components, MOST_COMPONENTS)?,
        })
    }

    /// The memory of one field, for a handle of so many entries.
    ///
    /// # Safety
    /// The list is null, or has more than `index` addresses.
    #[inline]
    pub unsafe fn field(&self, index: usize, how: How, entries: usize) -> Memory {
        let bytes = (self.stride as usize).wrapping_mul(how.dtype.size());
        let first = match self.list.is_null() {
            true => self.first.wrapping_byte_add(bytes.wrapping_mul(index)),
            // SAFETY: the list has this address.
            false => unsafe { *self.list.add(index) },
        };
        let elements = entries * how.components;
        Memory { address: first.expose_provenance(), elements, dtype: Some(how.dtype) }
    }
}
