//! Reads a DLPack capsule without consuming it, so that it frees its tensor when Python drops it.

use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// `DLTensor`, with which a managed tensor begins.
#[repr(C)]
struct Tensor {
    data: usize,
    device: [i32; 2],
    axes: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: usize,
}

/// The address; the type's code, bits and lanes; the shape; and the strides unless they are C's.
type Description = (usize, (u8, u8, u16), Vec<i64>, Option<Vec<i64>>);

#[pyfunction]
pub fn unpack(capsule: &Bound<PyCapsule>) -> PyResult<Description> {
    let tensor = capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>();
    // SAFETY: DLPack defines a capsule named "dltensor" to hold a managed tensor, which lives as
    // long as the capsule.
    let tensor = unsafe { tensor.as_ref() };
    let list = |first: *const i64| {
        // SAFETY: DLPack defines the shape and any strides to have an entry for each axis.
        (!first.is_null())
            .then(|| unsafe { std::slice::from_raw_parts(first, tensor.axes as usize) })
    };
    let [shape, strides] =
        [tensor.shape, tensor.strides].map(|first| list(first).map(<[i64]>::to_vec));
    let dtype = (tensor.code, tensor.bits, tensor.lanes);
    Ok((tensor.data + tensor.byte_offset, dtype, shape.unwrap_or_default(), strides))
}
