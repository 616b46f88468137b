//! Making plans.

use std::ffi::c_int;

use gridloom::internal::collected;
use gridloom::untyped::{Plan, Subject};
use gridloom::{Error, Layout, Result};

use crate::boundary::{List, Out, element, guard, invalid};
use crate::communicators::Comm;
use crate::handles::Handle;
use crate::options::Options;

type Made = Out<Handle<Plan>>;

pub fn create<'a>(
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
pub struct PeerList<T> {
    peer: usize,
    len: usize,
    indices: List<T>,
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_from_lists(
    comm: Comm,
    len: usize,
    send_count: usize,
    sends: List<PeerList<usize>>,
    receive_count: usize,
    receives: List<PeerList<usize>>,
    options: Options,
    made: Made,
) -> c_int {
    create(comm, options, made, || {
        let lists = [sends.get("sends", send_count)?, receives.get("receives", receive_count)?];
        from_lists(len, lists, |index| index)
    })
}

/// `lists` has the sends and then the receives, and `from_zero` converts their indices.
pub fn from_lists<T: Copy>(
    len: usize,
    lists: [&[PeerList<T>]; 2],
    from_zero: impl Fn(T) -> usize,
) -> Result<Subject<'static>> {
    let read = |list: &PeerList<T>| {
        if list.peer.cast_signed() < 0 {
            let peer = list.peer.cast_signed();
            return Err(invalid(format!("a list's peer is {peer}, but ranks count from 0")));
        }
        let indices = list.indices.get("a list", list.len)?.iter();
        Ok((list.peer, collected(indices.map(|&index| from_zero(index)))?.into()))
    };
    let [sends, receives] = lists.map(|lists| lists.iter().map(read).collect::<Result<_>>());
    Ok(Subject::Lists { len, sends: sends?, receives: receives? })
}
