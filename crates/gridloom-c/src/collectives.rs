//! The C functions for reductions, broadcasts, gathers, scatters and sums over shells.

use std::ffi::c_int;
use std::ops::Range;

use gridloom::untyped::{self, Memory, Plan, RootCall, ShellCall};
use gridloom::{Dtype, Error, Layout, Operator, Result};

use crate::boundary::{Array, List, Out, element, guard, guard_unmasked, invalid};
use crate::communicators::Comm;
use crate::dots::applied;
use crate::handles::Handle;

pub fn operator(code: c_int) -> Result<Operator> {
    match applied(code) {
        Ok((operator, false)) => Ok(operator),
        _ => Err(invalid(
            "a reduction takes GRIDLOOM_ADD, GRIDLOOM_MUL, GRIDLOOM_MIN or GRIDLOOM_MAX",
        )),
    }
}

fn reduce(comm: Comm, given: Result<(Memory, Operator)>) -> c_int {
    // SAFETY: the header requires values that are valid and writable on the host.
    guard_unmasked(|| unsafe { untyped::reduce(&comm.cloned()?, given) })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_comm_reduce(comm: Comm, code: c_int, values: List<Array>) -> c_int {
    let given = || Ok((values.get("values", 1)?[0].memory()?, operator(code)?));
    reduce(comm, given())
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_comm_sum(comm: Comm, values: *mut f64, len: usize) -> c_int {
    let values =
        Memory { address: values.expose_provenance(), elements: len, dtype: Some(Dtype::Float64) };
    reduce(comm, Ok((values, Operator::Add)))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_comm_broadcast(comm: Comm, values: List<Array>, root: usize) -> c_int {
    guard(|| {
        let given = |values: &[Array]| Ok((values[0].memory()?, element(values[0].dtype)?, root));
        // SAFETY: the header requires values that are valid and writable on the host.
        unsafe { untyped::broadcast(&comm.cloned()?, values.get("values", 1).and_then(given)) }
    })
}

/// Reads the box that takes part in a gather or a scatter.
pub fn part(
    layout: &Layout,
    start: &List<usize>,
    count: &List<usize>,
) -> Result<Option<Vec<Range<usize>>>> {
    if start.is_null() && count.is_null() {
        return Ok(None);
    }
    let axes = layout.shape().len();
    let part =
        Layout::new(layout.shape(), start.by_axis("start", axes)?, count.by_axis("count", axes)?)?;
    Ok(Some(
        part.start()
            .iter()
            .zip(part.count())
            .map(|(&start, &count)| start..start + count)
            .collect(),
    ))
}

/// Pairs a rank's array with the root's, which the other ranks need not give.
pub fn root_call<'a>(
    layout: &'a Layout,
    array: &Array,
    whole: Option<&Array>,
    part: Option<Vec<Range<usize>>>,
    root: usize,
) -> Result<RootCall<'a>> {
    let element = element(array.dtype)?;
    let nothing = Memory { address: 0, elements: 0, dtype: None };
    let whole = whole.map_or(Ok(nothing), |whole| whole.memory_for(Some(element)))?;
    Ok(RootCall { layout, element, array: array.memory()?, whole, part, root })
}

fn gather_or_scatter(
    (comm, layout, is_scatter): (Comm, Handle<Layout>, bool),
    [array, whole]: [List<Array>; 2],
    [start, count]: [List<usize>; 2],
    root: usize,
) -> c_int {
    guard(|| {
        let (comm, layout) = (comm.cloned()?, layout.cloned());
        let given = || {
            let layout = layout.as_ref().map_err(Error::clone)?;
            let whole = whole.get("the root's array", usize::from(comm.rank() == root))?.first();
            root_call(
                layout,
                &array.get("the array", 1)?[0],
                whole,
                part(layout, &start, &count)?,
                root,
            )
        };
        // SAFETY: the header requires arrays that are valid on the host, and a target that is writable.
        unsafe { untyped::gather_or_scatter(&comm, is_scatter, given()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_gather(
    comm: Comm,
    layout: Handle<Layout>,
    array: List<Array>,
    whole: List<Array>,
    root: usize,
    start: List<usize>,
    count: List<usize>,
) -> c_int {
    gather_or_scatter((comm, layout, false), [array, whole], [start, count], root)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_layout_scatter(
    comm: Comm,
    layout: Handle<Layout>,
    whole: List<Array>,
    array: List<Array>,
    root: usize,
    start: List<usize>,
    count: List<usize>,
) -> c_int {
    gather_or_scatter((comm, layout, true), [array, whole], [start, count], root)
}

/// Reads the box's lengths and a shell's width, for which null and 0 stand for the defaults.
pub fn shell_sizes<'a>(
    plan: &Plan,
    lengths: &'a List<f64>,
    width: f64,
) -> Result<(Option<&'a [f64]>, Option<f64>)> {
    let axes = plan.fft()?.shape().len();
    let lengths = (!lengths.is_null()).then(|| lengths.get("lengths", axes)).transpose()?;
    Ok((lengths, Some(width).filter(|&width| width != 0.0)))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_fft_shell_count(
    plan: Handle<Plan>,
    lengths: List<f64>,
    width: f64,
    count: Out<usize>,
) -> c_int {
    guard(|| {
        plan.with(|plan| {
            let (lengths, width) = shell_sizes(plan, &lengths, width)?;
            count.put(plan.fft()?.shell_count(lengths, width)?)
        })
    })
}

/// Sums the shells of a `pair` of spectra into `sums`, which has room for `len`.
pub fn shell_sums(
    plan: &Plan,
    pair: Result<[Memory; 2]>,
    (lengths, width): (List<f64>, f64),
    (len, sums): (usize, Out<f64>),
) -> Result<()> {
    let given = || {
        let (pairs, (lengths, width)) = (vec![pair?], shell_sizes(plan, &lengths, width)?);
        let count = plan.fft()?.shell_count(lengths, width)?;
        if len != count {
            return Err(invalid(format!("there are {count} shells, but room for {len}")));
        }
        sums.check().map(|()| ShellCall { pairs, lengths, width })
    };
    // SAFETY: the caller's arrays, or their copies, last until the C function returns.
    sums.fill(len, unsafe { plan.shell_sums(given()) }?.into_iter())
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_fft_shell_sums(
    plan: Handle<Plan>,
    a: List<Array>,
    b: List<Array>,
    lengths: List<f64>,
    width: f64,
    len: usize,
    sums: Out<f64>,
) -> c_int {
    let pair = || Ok([a.get("a", 1)?[0].memory()?, b.get("b", 1)?[0].memory()?]);
    guard(|| plan.with(|plan| shell_sums(plan, pair(), (lengths, width), (len, sums))))
}
