//! The caller's raw arrays, and the operations on them that need no plan.
//!
//! A collective function here takes its arguments as a `Result`. A binding passes its own failure
//! to read them as the `Err`, and all ranks then get that error.

use std::path::Path;

use super::Element;
use crate::error::require;
use crate::memory::Span;
use crate::npy::{Reader, Writer};
use crate::{Communicator, Complex32, Complex64, Dtype, ErrorKind, Layout, Result, Workspace};

/// One of the caller's contiguous arrays. A plan on a GPU asks the driver where it lies.
#[derive(Debug, Clone, Copy)]
pub struct Memory {
    /// The address of the first element, with its provenance exposed. An empty array may have any.
    pub address: usize,
    /// The number of elements.
    pub elements: usize,
    /// The elements' type, to check against the plan's. With `None` it is not checked.
    pub dtype: Option<Dtype>,
}

impl Memory {
    /// Checks the array's type, address and length for `element`, and returns its bytes.
    pub(super) fn span(&self, element: Element) -> Result<Span> {
        let Memory { address, elements, dtype } = *self;
        if let Some(dtype) = dtype {
            require!(
                element.dtype == Some(dtype),
                "an array holds {dtype}, but must hold {element}"
            );
        }
        if elements == 0 {
            return Ok(Span::EMPTY);
        }
        let alignment = element.dtype.map_or(1, Dtype::part_size);
        require!(address != 0, "an array of {elements} elements is null, or is not contiguous");
        require!(address.is_multiple_of(alignment), "an array is not aligned for {element}");
        let bytes = elements.saturating_mul(element.bytes);
        require!(
            bytes.saturating_add(address) < isize::MAX as usize,
            "an array cannot have {elements} elements"
        );
        Ok(Span::new(std::ptr::with_exposed_provenance_mut(address), bytes))
    }

    /// Borrows the array as a slice.
    ///
    /// # Safety
    /// The array is valid on the host, and nothing writes it during `'a`.
    unsafe fn slice<'a, T: crate::Element>(&self) -> Result<&'a [T]> {
        let span = self.span(T::DTYPE.into())?;
        if span.len() == 0 {
            return Ok(&[]);
        }
        // SAFETY: the caller vouches for the memory, `span` has checked its alignment, and any bytes
        // are a valid `T`.
        Ok(unsafe { std::slice::from_raw_parts(span.start().cast(), self.elements) })
    }
}

/// Refuses a run in which a written array overlaps any other array, unless that is its own source
/// and both begin at one address.
pub(super) fn require_apart([from, to]: &[Vec<Span>; 2]) -> Result<()> {
    if from.len() + to.len() < 2 {
        return Ok(());
    }
    let is_in_place = |field: usize| {
        from.get(field).zip(to.get(field)).is_some_and(|(a, b)| a.start() == b.start())
    };
    // Each range is an address, its bytes, and whether the run writes it.
    let written = to.iter().enumerate().map(|(field, span)| {
        let source_bytes = if is_in_place(field) { from[field].len() } else { 0 };
        (span.address(), span.len().max(source_bytes), true)
    });
    let read = from.iter().enumerate().filter(|&(field, _)| !is_in_place(field));
    let read = read.map(|(_, span)| (span.address(), span.len(), false));
    let mut ranges: Vec<_> = written.chain(read).collect();
    ranges.sort_unstable();
    let (mut end_of_any, mut end_of_written) = (0, 0);
    for (start, len, is_written) in ranges.into_iter().filter(|&(_, len, _)| len > 0) {
        let is_free = start >= if is_written { end_of_any } else { end_of_written };
        require!(is_free, "the arrays overlap; to run in place, both must begin at one address");
        end_of_any = end_of_any.max(start + len);
        end_of_written = if is_written { start + len } else { end_of_written };
    }
    Ok(())
}

/// Returns the dtype that has this name in NumPy, such as `float64`.
pub fn dtype_named(name: &str) -> Option<Dtype> {
    Dtype::ALL.iter().copied().find(|dtype| dtype.to_string() == name)
}

/// Evaluates an expression in which `T` is the Rust type of a dtype.
macro_rules! with_type {
    ($dtype:expr, $body:expr) => {
        with_type!(@each $dtype, $body, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, Complex32, Complex64)
    };
    (@each $dtype:expr, $body:expr, $($type:ty),*) => {
        match $dtype {
            $(Some(<$type as crate::Element>::DTYPE) => {
                type T = $type;
                $body
            })*
            _ => Err(ErrorKind::InvalidArgument.error("files take integers, float32, float64, complex64 or complex128")),
        }
    };
}

/// Writes the boxes of all ranks as one `.npy` file. The array must have a dtype. Collective.
///
/// # Safety
/// The array is valid on the host, and nothing writes it during the call.
pub unsafe fn save(comm: &Communicator, given: Result<(&Path, &Layout, Memory)>) -> Result<()> {
    let (path, layout, array) = comm.while_doing("is writing a file", || comm.agree(given))?;
    comm.require_same(&[(
        "dtype",
        array.dtype.map(|dtype| dtype.to_string()).unwrap_or_default(),
    )])?;
    with_type!(array.dtype, {
        // SAFETY: the array is valid on the host and unwritten until this call returns.
        let data = comm.agree(unsafe { array.slice() })?;
        Writer::new(path, comm)?.write::<T>(data, layout, drop)
    })
}

/// Reads this rank's box of a `.npy` file into the array, with zeros for its ghosts. The array must
/// have a dtype. Collective.
///
/// # Safety
/// The array is valid and writable on the host, and nothing else uses it during the call.
pub unsafe fn load(comm: &Communicator, given: Result<(&Path, &Layout, Memory)>) -> Result<()> {
    let (path, layout, array) = comm.while_doing("is reading a file", || comm.agree(given))?;
    let span = with_type!(array.dtype, array.span(<T as crate::Element>::DTYPE.into()));
    let span = comm.agree(layout.check_len("the array", array.elements).and(span))?;
    let reader = Reader::open(path, comm)?;
    with_type!(array.dtype, {
        let data = reader.read::<T>(layout)?;
        // SAFETY: the span is writable, and both it and the new `data` have the layout's length.
        unsafe { span.copy_from(Span::of(&data)) };
        Ok(())
    })
}

/// Sends each record to its rank as [`Communicator::route`] does, and returns the records that
/// arrive. `given` has the records, the bytes of one record, and each record's rank. Collective.
pub fn route(comm: &Communicator, given: Result<(&[u8], usize, &[usize])>) -> Result<Vec<u8>> {
    let (records, bytes, ranks) = comm.while_doing("is in a route", || comm.agree(given))?;
    comm.route_rows(records, bytes, ranks)
}

/// Fails on all ranks unless they give the same `value`. The error calls it `name`. Collective.
pub fn require_same(comm: &Communicator, name: &str, value: String) -> Result<()> {
    comm.require_same(&[(name, value)])
}

/// Waits for all work in the CUDA context that holds this address.
pub fn synchronize(address: usize) -> Result<()> {
    crate::backend::cuda::synchronize_holder(address)
}

/// Tells whether an address lies in the memory of a CUDA GPU.
pub fn is_on_gpu(address: usize) -> bool {
    crate::backend::cuda::is_on_gpu(address)
}

/// Lends a borrowing workspace `bytes` from `address`, until a later call succeeds. Lending 0 bytes
/// ends the loan.
///
/// # Safety
/// The bytes stay valid during the loan, and nothing else uses them while one of the workspace's
/// plans runs or is in flight.
pub unsafe fn lend(workspace: &Workspace, address: usize, bytes: usize) -> Result<()> {
    let span = Memory { address, elements: bytes, dtype: None }.span(Dtype::Uint8.into())?;
    workspace.replace_loan(Some(span).filter(|span| span.len() > 0))
}
