//! The C functions that make plans.

use std::ffi::c_int;

use gridloom::internal::collected;
use gridloom::untyped::{Plan, Subject};
use gridloom::{Error, Layout, Result};

use crate::boundary::{List, Out, element, guard, invalid};
use crate::communicators::Comm;
use crate::handles::Handle;
use crate::options::Options;

/// Makes a plan. `subject` reads the other arguments, and all ranks get its error.
pub fn create<'a>(
    comm: Comm,
    options: Options,
    made: Out<Handle<Plan>>,
    subject: impl FnOnce() -> Result<Subject<'a>>,
) -> c_int {
    guard(|| {
        made.make(|result_check| {
            let given = result_check.and_then(|()| Ok((subject()?, options.read()?)));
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
    made: Out<Handle<Plan>>,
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
    made: Out<Handle<Plan>>,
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
    made: Out<Handle<Plan>>,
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
extern "C" fn gridloom_plan_pencils(
    comm: Comm,
    shape: List<usize>,
    grid: List<usize>,
    dtype: c_int,
    options: Options,
    made: Out<Handle<Plan>>,
) -> c_int {
    create(comm, options, made, || {
        let grid = if grid.is_null() { &[0; 2] } else { grid.by_axis("grid", 2)? };
        let (shape, element) = (shape.by_axis("shape", 3)?, element(dtype)?);
        Ok(Subject::Pencils { shape, grid, is_reversed: false, element })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_halo(
    comm: Comm,
    layout: Handle<Layout>,
    dtype: c_int,
    options: Options,
    made: Out<Handle<Plan>>,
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
    made: Out<Handle<Plan>>,
) -> c_int {
    create(comm, options, made, || ids.get("ids", len).map(Subject::Ids))
}

/// The header's `gridloom_list`. Fortran's has indices of another type.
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
    made: Out<Handle<Plan>>,
) -> c_int {
    create(comm, options, made, || {
        let sends = sends.get("sends", send_count)?;
        from_lists(len, sends, receives.get("receives", receive_count)?, |index| index)
    })
}

/// Reads a gather-scatter's lists. `from_zero` converts an index to one that counts from 0.
pub fn from_lists<T: Copy>(
    len: usize,
    sends: &[PeerList<T>],
    receives: &[PeerList<T>],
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
    let read_all = |lists: &[PeerList<T>]| lists.iter().map(read).collect::<Result<_>>();
    Ok(Subject::Lists { len, sends: read_all(sends)?, receives: read_all(receives)? })
}
