//! gslib's operator `gs_bpr`, which gives the leading binary digits that all values but zeros have in common. For
//! the nodes of a binary tree, numbered from 1 at the root, that is their nearest common ancestor.
//!
//! With their leading ones aligned, the values have those digits in common that the least and the greatest have, up to
//! the length of the shortest. So three minima serve.

use gridloom::internal::collected;
use gridloom::untyped::Memory;
use gridloom::{Dtype, Result};

use crate::call::invalid;

/// A value's aligned digits, their complement and their number.
type Digits = [i64; Prefixes::NUMBERS];
/// The digits of a zero, which are the identity of a minimum.
const ZERO: Digits = [i64::MAX; _];

/// The digits of all fields, to be combined by a minimum.
pub struct Prefixes {
    combined: Vec<Vec<Digits>>,
    /// The digits before the run. Only values whose digits change are written.
    given: Vec<Vec<Digits>>,
}

fn digits(value: u64) -> Digits {
    let aligned = |zeros| (value << zeros) as i64;
    match value.leading_zeros() {
        u64::BITS => ZERO,
        zeros => [aligned(zeros), !aligned(zeros), (u64::BITS - zeros).into()],
    }
}

fn common_prefix(digits @ [least, not_greatest, shortest]: Digits) -> u64 {
    let length = shortest.min((least ^ !not_greatest).leading_zeros().into());
    if digits == ZERO { 0 } else { least as u64 >> (i64::from(u64::BITS) - length) }
}

fn element<T>(field: &Memory, index: usize) -> *mut T {
    std::ptr::with_exposed_provenance_mut::<T>(field.address).wrapping_add(index)
}

impl Prefixes {
    /// The numbers that stand for one value.
    pub const NUMBERS: usize = 3;

    /// # Safety
    /// Each field is null or readable.
    pub unsafe fn of(fields: &[Memory], dtype: Dtype) -> Result<Prefixes> {
        let of_field = |field: &Memory| {
            if field.address == 0 && field.elements > 0 {
                return Err(invalid("an array is null"));
            }
            // SAFETY: the field has so many values of this type.
            let value = |index| unsafe {
                match dtype {
                    Dtype::Float64 => element::<f64>(field, index).read_unaligned() as u64,
                    Dtype::Float32 => element::<f32>(field, index).read_unaligned() as u64,
                    Dtype::Int32 => element::<u32>(field, index).read_unaligned().into(),
                    _ => element::<u64>(field, index).read_unaligned(),
                }
            };
            collected((0..field.elements).map(|index| digits(value(index))))
        };
        let all = || fields.iter().map(of_field).collect::<Result<_>>();
        Ok(Prefixes { combined: all()?, given: all()? })
    }

    pub fn fields(&mut self) -> Vec<Memory> {
        let memory = |field: &mut Vec<Digits>| Memory {
            elements: Self::NUMBERS * field.len(),
            address: field.as_mut_ptr().expose_provenance(),
            dtype: Some(Dtype::Int64),
        };
        self.combined.iter_mut().map(memory).collect()
    }

    /// # Safety
    /// The fields are those that the digits came from, and are writable.
    pub unsafe fn write(&self, fields: &[Memory], dtype: Dtype) {
        for ((field, combined), given) in fields.iter().zip(&self.combined).zip(&self.given) {
            for index in (0..given.len()).filter(|&index| combined[index] != given[index]) {
                let value = common_prefix(combined[index]);
                // SAFETY: the field has this value, of this type.
                unsafe {
                    match dtype {
                        Dtype::Float64 => {
                            element::<f64>(field, index).write_unaligned(value as f64)
                        }
                        Dtype::Float32 => {
                            element::<f32>(field, index).write_unaligned(value as f32)
                        }
                        Dtype::Int32 => element::<u32>(field, index).write_unaligned(value as u32),
                        _ => element::<u64>(field, index).write_unaligned(value),
                    }
                }
            }
        }
    }
}
