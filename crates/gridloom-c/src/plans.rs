//! Making plans.

use std::ffi::c_int;

use gridloom::untyped::{Plan, Subject};
use gridloom::{Error, Layout, Result};

use crate::boundary::{List, Out, element, guard};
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
            let given = has_place.and_then(|()| Ok((subject()?, options.read()?)));
            Plan::new(&comm.cloned()?, given).map(Plan::refusing_at_once)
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
extern "C" fn gridloom_plan_from_lists(
    comm: Comm,
    len: usize,
    send_count: usize,
    sends: List<PeerList>,
    receive_count: usize,
    receives: List<PeerList>,
    options: Options,
    made: Made,
) -> c_int {
    fn read(lists: &[PeerList]) -> Result<Vec<(usize, &[usize])>> {
        lists.iter().map(|list| Ok((list.peer, list.indices.get("a list", list.len)?))).collect()
    }
    create(comm, options, made, || {
        let sends = read(sends.get("sends", send_count)?)?;
        Ok(Subject::Lists { len, sends, receives: read(receives.get("receives", receive_count)?)? })
    })
}
