//! A map's function in another language.

use std::ffi::c_void;
use std::ptr;

use super::MapFunction;
use crate::Block;
use crate::geometry::MAX_AXES;

/// A [`Block`] as C sees it, which is `gridloom_block` in `gridloom.h`.
#[repr(C)]
#[expect(missing_docs, reason = "the header describes the fields")]
pub struct ForeignBlock {
    pub axes: usize,
    pub len: usize,
    pub field_stride: usize,
    pub start: [usize; MAX_AXES],
    pub count: [usize; MAX_AXES],
    pub order: [usize; MAX_AXES],
    pub strides: [usize; MAX_AXES],
    pub stream: *mut c_void,
}

impl From<&Block<'_, ()>> for ForeignBlock {
    fn from(block: &Block<()>) -> ForeignBlock {
        let padded =
            |list: &[usize]| std::array::from_fn(|axis| list.get(axis).copied().unwrap_or(0));
        ForeignBlock {
            axes: block.count().len(),
            len: block.points(),
            field_stride: block.field_stride(),
            start: padded(block.start()),
            count: padded(block.count()),
            order: padded(block.order()),
            strides: padded(block.strides()),
            stream: block.stream().unwrap_or_default(),
        }
    }
}

/// Wraps a function that takes a block as a `B`, the addresses of its inputs and of its outputs, and
/// `context`.
///
/// # Safety
/// While the result lasts, any threads may call `function` with `context` at once. It reads only the
/// inputs and writes only the outputs of its block, apart from its own data.
pub unsafe fn foreign_function<B: for<'a, 'b> From<&'a Block<'b, ()>> + 'static>(
    function: extern "C" fn(&B, *const c_void, *mut c_void, *mut c_void),
    context: *mut c_void,
) -> MapFunction {
    let context = context.expose_provenance();
    Box::new(move |block| {
        let ((inputs, outputs), context) =
            (block.addresses(), ptr::with_exposed_provenance_mut(context));
        function(&block.into(), inputs.cast(), outputs.cast(), context)
    })
}
