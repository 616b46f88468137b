//! Reductions, broadcasts, gathers, scatters and sums over shells, on the caller's raw arrays.
//!
//! Each function takes its arguments as a `Result`, as those in `data.rs` do, and is collective.

use std::ops::Range;

use super::plan::invalid;
use super::{Element, Memory, Plan, Side, is_on_gpu};
use crate::comm::reducing;
use crate::error::require;
use crate::exec::RunArrays;
use crate::memory::Span;
use crate::ops::on_root::OnRoot;
use crate::{Communicator, Device, Direction, Layout, Operator, Result};

/// # Safety
/// The span is valid on the host, and nothing else uses it during `'a`.
unsafe fn bytes<'a>(span: Span) -> &'a mut [u8] {
    if span.len() == 0 {
        return &mut [];
    }
    // SAFETY: the caller vouches for the memory, which is not null.
    unsafe { std::slice::from_raw_parts_mut(span.start(), span.len()) }
}

/// Does what [`Communicator::reduce`] does. The array must have a dtype.
///
/// # Safety
/// The array is valid and writable on the host, and nothing else uses it during the call.
pub unsafe fn reduce(comm: &Communicator, given: Result<(Memory, Operator)>) -> Result<()> {
    let activity = given.as_ref().map_or("is in a reduction", |&(_, operator)| reducing(operator));
    let checked = given.and_then(|(values, operator)| {
        let dtype = values.dtype.ok_or(invalid(
            "the values must be numbers with a dtype, such as int32, int64, float32 or float64",
        ))?;
        Ok((values.span(dtype.into())?, dtype, operator))
    });
    let (span, dtype, operator) = comm.while_doing(activity, || comm.agree(checked))?;
    // SAFETY: the caller leaves the array to this call.
    comm.reduce_bytes(unsafe { bytes(span) }, dtype, operator)
}

/// Does what [`Communicator::broadcast`] does, given the values, their element and the root.
///
/// # Safety
/// The array is valid and writable on the host, and nothing else uses it during the call.
pub unsafe fn broadcast(
    comm: &Communicator,
    given: Result<(Memory, Element, usize)>,
) -> Result<()> {
    let checked =
        given.and_then(|(values, element, root)| Ok((values.span(element)?, element, root)));
    let (span, element, root) = comm.while_doing("is in a broadcast", || comm.agree(checked))?;
    // SAFETY: the caller leaves the array to this call.
    comm.broadcast_as(unsafe { bytes(span) }, element.to_string(), root)
}

/// The arguments of a gather on one rank, or of a scatter from it.
pub struct RootCall<'a> {
    /// This rank's part of the global array.
    pub layout: &'a Layout,
    /// The element of both arrays.
    pub element: Element,
    /// This rank's array.
    pub array: Memory,
    /// The dense array in C order, which is ignored except on the root.
    pub whole: Memory,
    /// The range of each axis that takes part, unless all of the array does.
    pub part: Option<Vec<Range<usize>>>,
    /// The rank that has `whole`.
    pub root: usize,
}

/// Does what [`Layout::gather`] does or, if `is_scatter`, what [`Layout::scatter`] does.
///
/// # Safety
/// The arrays are valid on the host, the target is writable, and nothing else uses them during the call.
pub unsafe fn gather_or_scatter(
    comm: &Communicator,
    is_scatter: bool,
    given: Result<RootCall>,
) -> Result<()> {
    let direction = if is_scatter { Direction::Backward } else { Direction::Forward };
    let checked = given.and_then(|call| {
        let whole =
            if comm.rank() == call.root { call.whole.span(call.element)? } else { Span::EMPTY };
        let array = call.array.span(call.element)?;
        let end = (array.address() + array.len()).min(whole.address() + whole.len());
        require!(array.address().max(whole.address()) >= end, "the two arrays overlap");
        Ok((call, [array, whole]))
    });
    let activity = format!("is in {}", OnRoot::name(direction));
    let (RootCall { layout, element, part, root, .. }, spans) =
        comm.while_doing(activity, || comm.agree(checked))?;
    let [source, target] = direction.source_and_target(spans);
    // SAFETY: the caller leaves both arrays to this call, and they are apart.
    let arrays = unsafe { RunArrays::stacked_raw(source, target) };
    let lengths = spans.map(|span| span.len() / element.bytes);
    OnRoot::agreed(direction, layout, part.as_deref(), root, comm)?.run(
        (element.bytes, element.to_string()),
        lengths,
        arrays,
    )
}

/// The arguments of [`Fft::shell_sums`](crate::Fft::shell_sums).
pub struct ShellCall<'a> {
    /// Pairs of spectra, each of one field or of several.
    pub pairs: Vec<[Memory; 2]>,
    /// The box's length along each axis.
    pub lengths: Option<&'a [f64]>,
    /// The width of a shell.
    pub width: Option<f64>,
}

impl Plan {
    /// Does what [`Fft::shell_sums`](crate::Fft::shell_sums) does.
    ///
    /// # Safety
    /// The arrays are valid, and nothing writes them during the call.
    pub unsafe fn shell_sums(&self, given: Result<ShellCall>) -> Result<Vec<f64>> {
        let (fft, (_, element)) = (self.fft()?, self.layout(Side::Output)?);
        let read = |array: &Memory| {
            let span = array.span(element)?;
            if span.len() == 0 {
                return Ok(&[][..]);
            }
            let is_on_host = self.device() == Device::Cpu || !is_on_gpu(span.address());
            require!(is_on_host, "shells are summed on the host, but a spectrum is on the GPU");
            // SAFETY: the caller lends the array, which is on the host and not null.
            Ok(unsafe { std::slice::from_raw_parts(span.start(), span.len()) })
        };
        fft.shell_sums(given.and_then(|ShellCall { pairs, lengths, width }| {
            let pairs = pairs.iter().map(|[a, b]| Ok([read(a)?, read(b)?]));
            Ok((pairs.collect::<Result<_>>()?, lengths, width))
        }))
    }
}
