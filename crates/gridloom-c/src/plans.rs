//! Making plans, and asking them.

use std::ffi::{c_char, c_int};

use gridloom::untyped::{self, Plan, Subject};
use gridloom::{Error, Layout, Result};

use crate::boundary::{List, Out, code_of, element, guard, invalid};
use crate::communicators::Comm;
use crate::handles::Handle;
use crate::options::Options;

type Made = Out<Handle<Plan>>;

fn create<'a>(
    comm: Comm,
    options: Options,
    made: Made,
    subject: impl FnOnce() -> Result<Subject<'a>>,
) -> c_int {
    guard(|| {
        made.make(|has_place| {
            Plan::new(&comm.cloned()?, has_place.and_then(|()| Ok((subject()?, options.read()?))))
        })
    })
}

fn borrowed(layout: &Result<Layout>) -> Result<&Layout> {
    layout.as_ref().map_err(Error::clone)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_fft(
    comm: Comm,
    axes: usize,
    shape: List<usize>,
    dtype: c_int,
    options: Options,
    made: Made,
) -> c_int {
    create(comm, options, made, || {
        Ok(Subject::Fft { shape: shape.by_axis("shape", axes)?, element: element(dtype)? })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_redistribute(
    comm: Comm,
    source: Handle<Layout>,
    target: Handle<Layout>,
    dtype: c_int,
    options: Options,
    made: Made,
) -> c_int {
    let (source, target) = (source.cloned(), target.cloned());
    create(comm, options, made, || {
        let (source, target) = (borrowed(&source)?, borrowed(&target)?);
        Ok(Subject::Redistribute { source, target, element: element(dtype)? })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_transpose(
    comm: Comm,
    axes: usize,
    shape: List<usize>,
    from: usize,
    to: usize,
    dtype: c_int,
    options: Options,
    made: Made,
) -> c_int {
    create(comm, options, made, || {
        Ok(Subject::Transpose {
            shape: shape.by_axis("shape", axes)?,
            from,
            to,
            element: element(dtype)?,
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_halo(
    comm: Comm,
    layout: Handle<Layout>,
    dtype: c_int,
    options: Options,
    made: Made,
) -> c_int {
    let layout = layout.cloned();
    create(comm, options, made, || {
        Ok(Subject::Halo { layout: borrowed(&layout)?, element: element(dtype)? })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_gather_scatter(
    comm: Comm,
    len: usize,
    ids: List<i64>,
    options: Options,
    made: Made,
) -> c_int {
    create(comm, options, made, || ids.get("ids", len).map(Subject::Ids))
}

/// `gridloom_list`.
#[repr(C)]
struct PeerList {
    peer: usize,
    len: usize,
    indices: List<usize>,
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_lists(
    comm: Comm,
    len: usize,
    send_count: usize,
    sends: List<PeerList>,
    receive_count: usize,
    receives: List<PeerList>,
    options: Options,
    made: Made,
) -> c_int {
    let read = |lists: &[PeerList]| -> Result<Vec<_>> {
        lists
            .iter()
            .map(|list| Ok((list.peer, list.indices.get("a list", list.len)?.to_vec())))
            .collect()
    };
    create(comm, options, made, || {
        let sends = read(sends.get("sends", send_count)?)?;
        Ok(Subject::Lists { len, sends, receives: read(receives.get("receives", receive_count)?)? })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_preview(
    ranks: usize,
    axes: usize,
    shape: List<usize>,
    dtype: c_int,
    options: Options,
    text: Out<*const c_char>,
) -> c_int {
    guard(|| {
        let subject = (shape.by_axis("shape", axes)?, element(dtype)?);
        text.put_text(untyped::preview(subject, options.read()?, ranks)?.to_string())
    })
}

fn side(side: c_int) -> Result<usize> {
    (0..=1)
        .contains(&side)
        .then_some(side as usize)
        .ok_or_else(|| invalid(format!("{side} is no side")))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_layout(
    plan: Handle<Plan>,
    which: c_int,
    made: Out<Handle<Layout>>,
) -> c_int {
    guard(|| made.make(|_| plan.with(|plan| Ok(plan.layout(side(which)?)?.0.clone()))))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_dtype(plan: Handle<Plan>, which: c_int, dtype: Out<c_int>) -> c_int {
    guard(|| plan.with(|plan| dtype.put(code_of(plan.layout(side(which)?)?.1))))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_workspace_bytes(plan: Handle<Plan>, bytes: Out<usize>) -> c_int {
    guard(|| plan.with(|plan| bytes.put(plan.workspace_bytes())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_describe(plan: Handle<Plan>, text: Out<*const c_char>) -> c_int {
    guard(|| plan.with(|plan| text.put_text(plan.to_string())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_report(plan: Handle<Plan>, json: Out<*const c_char>) -> c_int {
    guard(|| plan.with(|plan| json.put_text(plan.report())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_fft_in_place_len(plan: Handle<Plan>, len: Out<usize>) -> c_int {
    guard(|| plan.with(|plan| len.put(plan.fft()?.in_place_len())))
}

/// Gives one of the lists that an FFT has for each axis.
fn along<T>(
    plan: Handle<Plan>,
    (axis, len, values): (usize, usize, Out<T>),
    lists: impl FnOnce(&gridloom::Fft<f64>) -> Result<Vec<Vec<T>>>,
) -> c_int {
    guard(|| {
        let list = plan.with(|plan| lists(plan.fft()?))?.into_iter().nth(axis);
        values.fill(len, list.ok_or_else(|| invalid("the plan has no such axis"))?.into_iter())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_fft_modes(
    plan: Handle<Plan>,
    axis: usize,
    len: usize,
    modes: Out<isize>,
) -> c_int {
    along(plan, (axis, len, modes), |fft| Ok(fft.modes()))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_fft_wavenumbers(
    plan: Handle<Plan>,
    axis: usize,
    length: f64,
    len: usize,
    numbers: Out<f64>,
) -> c_int {
    along(plan, (axis, len, numbers), |fft| fft.wavenumbers(Some(&vec![length; fft.shape().len()])))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_fft_weights(
    plan: Handle<Plan>,
    axis: usize,
    len: usize,
    weights: Out<f64>,
) -> c_int {
    along(plan, (axis, len, weights), |fft| Ok(fft.weights()))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_gather_scatter_flags(
    plan: Handle<Plan>,
    len: usize,
    flags: Out<bool>,
) -> c_int {
    guard(|| plan.with(|plan| flags.fill(len, plan.gather_scatter()?.flags().iter().copied())))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_gather_scatter_multiplicity(
    plan: Handle<Plan>,
    len: usize,
    members: Out<usize>,
) -> c_int {
    guard(|| {
        plan.with(|plan| members.fill(len, plan.gather_scatter()?.multiplicity()?.into_iter()))
    })
}
