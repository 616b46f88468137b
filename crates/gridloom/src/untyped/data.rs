//! Raw arrays, and the operations on them that need no plan.

use std::path::Path;

use super::Element;
use crate::error::require;
use crate::memory::Span;
use crate::npy::{Reader, Writer};
use crate::{Communicator, Complex32, Complex64, Dtype, ErrorKind, Layout, Result, Workspace};

/// An array of the caller's. A plan on a GPU asks the driver where it lies.
#[derive(Debug, Clone, Copy)]
pub struct Memory {
    pub address: usize,
    pub elements: usize,
    /// If the caller's language knows it.
    pub dtype: Option<Dtype>,
}

impl Memory {
    /// An error unless it can be an array of `element`.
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

    /// # Safety
    /// It is valid on the host, and nobody else writes it during `'a`.
    unsafe fn slice<'a, T: crate::Element>(&self) -> Result<&'a [T]> {
        let span = self.span(T::DTYPE.into())?;
        if span.len() == 0 {
            return Ok(&[]);
        }
        // SAFETY: as promised, and its alignment is checked.
        Ok(unsafe { std::slice::from_raw_parts(span.start().cast(), self.elements) })
    }
}

/// An array that is written shares memory with no other, unless it begins where its own source does.
pub(super) fn require_apart([from, to]: &[Vec<Span>; 2]) -> Result<()> {
    let is_in_place =
        |field: usize| from.get(field).is_some_and(|f| f.start() == to[field].start());
    let written = to.iter().enumerate().map(|(field, span)| {
        (
            span.address(),
            span.len().max(if is_in_place(field) { from[field].len() } else { 0 }),
            true,
        )
    });
    let read = from.iter().enumerate().filter(|&(field, _)| !is_in_place(field));
    let mut all: Vec<_> = written.chain(read.map(|(_, s)| (s.address(), s.len(), false))).collect();
    all.sort_unstable();
    let (mut end_of_any, mut end_of_written) = (0, 0);
    for (start, len, is_written) in all.into_iter().filter(|&(_, len, _)| len > 0) {
        let is_free = start >= if is_written { end_of_any } else { end_of_written };
        require!(is_free, "the arrays overlap; to run in place, both must begin at one address");
        end_of_any = end_of_any.max(start + len);
        end_of_written = if is_written { start + len } else { end_of_written };
    }
    Ok(())
}

/// By NumPy's name.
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

/// Collective.
///
/// # Safety
/// The array is valid on the host.
pub unsafe fn save(comm: &Communicator, given: Result<(&Path, &Layout, Memory)>) -> Result<()> {
    let (path, layout, array) = comm.while_doing("is writing a file", || comm.agree(given))?;
    comm.require_same(&[(
        "dtype",
        array.dtype.map(|dtype| dtype.to_string()).unwrap_or_default(),
    )])?;
    with_type!(array.dtype, {
        // SAFETY: as promised.
        let data = comm.agree(unsafe { array.slice() })?;
        Writer::new(path, comm)?.write::<T>(data, layout, drop)
    })
}

/// Fills the array, with zeros for its ghosts. Collective.
///
/// # Safety
/// The array is valid on the host, and nobody else uses it.
pub unsafe fn load(comm: &Communicator, given: Result<(&Path, &Layout, Memory)>) -> Result<()> {
    let (path, layout, array) = comm.while_doing("is reading a file", || comm.agree(given))?;
    let span = with_type!(array.dtype, array.span(<T as crate::Element>::DTYPE.into()));
    let span = comm.agree(layout.check_len("the array", array.elements).and(span))?;
    let reader = Reader::open(path, comm)?;
    with_type!(array.dtype, {
        let data = reader.read::<T>(layout)?;
        // SAFETY: as promised.
        unsafe { span.copy_from(Span::of(&data)) };
        Ok(())
    })
}

/// [`Communicator::route`] for records of `bytes` each. Collective.
pub fn route(comm: &Communicator, given: Result<(&[u8], usize, &[usize])>) -> Result<Vec<u8>> {
    let (records, bytes, ranks) = comm.while_doing("is in a route", || comm.agree(given))?;
    comm.route_rows(records, bytes, ranks)
}

/// An error on all ranks unless they give the same value. Collective.
pub fn require_same(comm: &Communicator, name: &str, value: String) -> Result<()> {
    comm.require_same(&[(name, value)])
}

/// Waits for all work in the CUDA context that holds this address.
pub fn synchronize(address: usize) -> Result<()> {
    crate::backend::cuda::synchronize_holder(address)
}

pub fn is_on_gpu(address: usize) -> bool {
    crate::backend::cuda::is_on_gpu(address)
}

/// Lends a borrowing workspace these bytes until the next call, or none.
///
/// # Safety
/// Nothing else uses them while one of its plans runs or is in flight.
pub unsafe fn lend(workspace: &Workspace, address: usize, bytes: usize) -> Result<()> {
    let span = Memory { address, elements: bytes, dtype: None }.span(Dtype::Uint8.into())?;
    workspace.replace_loan(Some(span).filter(|span| span.len() > 0))
}
