//! The C functions for `.npy` files.

use std::ffi::c_int;
use std::path::Path;

use gridloom::npy::Reader;
use gridloom::{Communicator, Error, Layout, Result, untyped};

use crate::boundary::{Array, List, Out, Text, code_of, guard, require_axes};
use crate::communicators::Comm;
use crate::handles::Handle;

type FileCall = unsafe fn(&Communicator, Result<(&Path, &Layout, untyped::Memory)>) -> Result<()>;

/// Reads the arguments of a save or a load, and makes that `call`.
fn with_file(
    call: FileCall,
    comm: Comm,
    path: Text,
    layout: Handle<Layout>,
    array: List<Array>,
) -> c_int {
    guard(|| {
        let layout = layout.cloned();
        let given = || {
            let (path, layout) =
                (Path::new(path.get("the path")?), layout.as_ref().map_err(Error::clone)?);
            Ok((path, layout, array.get("the array", 1)?[0].memory()?))
        };
        // SAFETY: the header requires the array to be valid on the host, and to be writable for a load.
        unsafe { call(&comm.cloned()?, given()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_save(
    comm: Comm,
    path: Text,
    layout: Handle<Layout>,
    array: List<Array>,
) -> c_int {
    with_file(untyped::save, comm, path, layout, array)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_load(
    comm: Comm,
    path: Text,
    layout: Handle<Layout>,
    array: List<Array>,
) -> c_int {
    with_file(untyped::load, comm, path, layout, array)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_file_header(
    comm: Comm,
    path: Text,
    axes: Out<usize>,
    shape: Out<usize>,
    dtype: Out<c_int>,
) -> c_int {
    guard(|| {
        let comm = comm.cloned()?;
        let result_check = axes.check().and(shape.check()).and(dtype.check());
        let file = Reader::open(comm.agree(result_check.and(path.get("the path")))?, &comm)?;
        let lengths = file.shape();
        require_axes(lengths.len())?;
        shape.fill(lengths.len(), lengths.iter().copied())?;
        axes.put(lengths.len()).and(dtype.put(code_of(file.dtype().into())))
    })
}
