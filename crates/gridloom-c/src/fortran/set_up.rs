//! Saves, loads and routes Fortran's arrays, and makes the plans whose arguments differ from C's.

use std::ffi::{c_int, c_void};
use std::path::Path;

use gridloom::internal::collected;
use gridloom::untyped::{self, Memory, Plan, Subject};
use gridloom::{Error, Layout, Result};

use super::argument::Argument;
use super::extents::placement;
use super::section::Section;
use crate::boundary::{
    List, Out, Text, element, guard_fortran, invalid, next_call_is_from_fortran, out_of_memory,
};
use crate::communicators::Comm;
use crate::handles::Handle;
use crate::options::Options;
use crate::plans::{PeerList, create, from_lists};

/// Reads the arguments of a save or a load. `argument` holds the array's copy if it needs one.
fn file_arguments<'a, 'b>(
    path: &'a Text,
    layout: &'a Result<Layout>,
    array: &'b Section,
    is_read: bool,
    argument: &mut Option<Argument<'b>>,
) -> Result<(&'a Path, &'a Layout, Memory)> {
    let (path, layout) = (Path::new(path.get("path")?), layout.as_ref().map_err(Error::clone)?);
    let placement = placement(&|| "array".into(), array, layout, true)?;
    let argument = argument.insert(Argument::new(array, placement));
    // A load zeroes the ghosts, and a save borrows them, so an interior is copied too.
    if argument.is_interior() || !array.is_contiguous() {
        argument.make_copy("array", is_read)?;
    }
    Ok((path, layout, argument.contiguous().memory()?))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_save_for_fortran(
    comm: Comm,
    path: Text,
    layout: Handle<Layout>,
    array: &Section,
) -> c_int {
    guard_fortran(|| {
        let (comm, layout, mut argument) = (comm.cloned()?, layout.cloned(), None);
        let given = file_arguments(&path, &layout, array, true, &mut argument);
        // SAFETY: the memory is the caller's array, or the copy that `argument` holds.
        unsafe { untyped::save(&comm, given) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_load_for_fortran(
    comm: Comm,
    path: Text,
    layout: Handle<Layout>,
    array: &Section,
) -> c_int {
    guard_fortran(|| {
        let (comm, layout, mut argument) = (comm.cloned()?, layout.cloned(), None);
        let given = file_arguments(&path, &layout, array, false, &mut argument);
        // SAFETY: the memory is the array that the caller gave to be written, or the copy that `argument` holds.
        unsafe { untyped::load(&comm, given) }?;
        // SAFETY: the caller gave the array to be written.
        argument.iter_mut().for_each(|argument| unsafe { argument.write_back() });
        Ok(())
    })
}

/// Routes the columns of `records`. `allocate` gives `arrived` its columns, and returns their
/// address, or null if there is no memory.
#[unsafe(no_mangle)]
extern "C" fn gridloom_route_for_fortran(
    comm: Comm,
    records: &Section,
    rows: usize,
    ranks: &Section,
    allocate: extern "C" fn(arrived: *mut c_void, rows: usize, columns: usize) -> *mut u8,
    arrived: *mut c_void,
) -> c_int {
    guard_fortran(|| {
        let comm = comm.cloned()?;
        let record_bytes = rows * records.element_bytes();
        let read = || {
            let mut ranks = Argument::list("ranks", ranks)?;
            // SAFETY: the module's interface declares `ranks` as default integers, which are C's `int`.
            let ranks = unsafe { ranks.values::<c_int>() };
            if let Some(place) = ranks.iter().position(|&rank| rank < 0) {
                let (number, rank) = (place + 1, ranks[place]);
                return Err(invalid(format!("ranks({number}) is {rank}, but ranks count from 0")));
            }
            let ranks = collected(ranks.iter().map(|&rank| rank as usize))?;
            Ok((Argument::list("records", records)?, ranks))
        };
        let mut given = read();
        let given = given.as_mut().map_err(|error| error.clone());
        // SAFETY: any element can be read as bytes.
        let given = given.map(|(all, ranks)| (unsafe { all.values() }, record_bytes, &ranks[..]));
        let bytes = untyped::route(&comm, given)?;
        let room = allocate(arrived, rows, bytes.len() / record_bytes);
        // SAFETY: `allocate` has made room for exactly these records.
        let filled =
            (!room.is_null()).then(|| unsafe { room.copy_from(bytes.as_ptr(), bytes.len()) });
        comm.agree(filled.ok_or_else(|| out_of_memory(bytes.len(), "arrived")))
    })
}

/// Makes a plan of pencils from lists in C's order, in which x is the last axis.
#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_pencils_for_fortran(
    comm: Comm,
    shape: List<usize>,
    grid: List<usize>,
    dtype: c_int,
    options: Options,
    made: Out<Handle<Plan>>,
) -> c_int {
    next_call_is_from_fortran();
    create(comm, options, made, || {
        let (shape, grid) = (shape.by_axis("shape", 3)?, grid.by_axis("grid", 2)?);
        Ok(Subject::Pencils { shape, grid, is_reversed: true, element: element(dtype)? })
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_gather_scatter_for_fortran(
    comm: Comm,
    ids: &Section,
    options: Options,
    made: Out<Handle<Plan>>,
) -> c_int {
    let mut ids: Result<_> = Argument::list("ids", ids);
    let ids = ids.as_mut().map_err(|error| error.clone());
    next_call_is_from_fortran();
    // SAFETY: the module's interface declares `ids` as 64-bit integers.
    create(comm, options, made, || ids.map(|ids| Subject::Ids(unsafe { ids.values() })))
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_plan_from_lists_for_fortran(
    comm: Comm,
    entries: c_int,
    send_count: usize,
    sends: List<PeerList<c_int>>,
    receive_count: usize,
    receives: List<PeerList<c_int>>,
    options: Options,
    made: Out<Handle<Plan>>,
) -> c_int {
    next_call_is_from_fortran();
    create(comm, options, made, || {
        let negative = |_| invalid(format!("entries cannot be {entries}"));
        let sends = sends.get("sends", send_count)?;
        let receives = receives.get("receives", receive_count)?;
        let from_zero = |index: c_int| (index as usize).wrapping_sub(1);
        from_lists(usize::try_from(entries).map_err(negative)?, sends, receives, from_zero)
    })
}
