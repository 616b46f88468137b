//! gridloom's table of constants against each real `mpi.h`.

use std::env;
use std::ffi::{CStr, c_void};
use std::path::Path;
use std::process::Command;

use gridloom_mpi::{Abi, Constants, Library};
use gridloom_testkit::{Missing, Mpi, run, test};

/// A process holds one MPI, so each library is loaded in a child that this variable names.
const CHILD_LIBRARY: &str = "GRIDLOOM_TEST_LIBRARY";

fn main() {
    if let Some(path) = env::var_os(CHILD_LIBRARY) {
        return print_constants(Library::load(Some(Path::new(&path))).unwrap());
    }
    let tests = Mpi::ABIS
        .into_iter()
        .chain([Mpi::Mpich5])
        .map(|mpi| test(format!("constants_match_{mpi:?}"), move || compare(mpi)));
    gridloom_testkit::main(tests.collect())
}

fn compare(mpi: Mpi) -> Result<(), Missing> {
    let folder = tempfile::tempdir().unwrap();
    let probe = folder.path().join("probe");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/probe.c");
    mpi.compile(&[source, "-ldl"], &probe)?;
    let expected = run(&mut Command::new(probe)).success();
    let mut child = Command::new(env::current_exe().unwrap());
    let actual = run(child.env(CHILD_LIBRARY, mpi.library())).success();
    assert_eq!(actual, expected);
    Ok(())
}

fn print_constants(library: &Library) {
    // No `..`, so that a new constant cannot go unchecked.
    let Constants {
        comm_world,
        comm_self,
        comm_null,
        byte,
        info_null,
        errors_return,
        comm_null_copy_fn,
        status_ignore,
        any_source,
        comm_type_shared,
        mode_nocheck,
        thread_serialized,
        thread_multiple,
    } = *library.constants();
    let handle_width = if library.abi() == Abi::Mpich { 4 } else { 8 };
    show("sizeof(MPI_Comm)", handle_width);
    show("MPI_COMM_WORLD", comm_world as isize);
    show("MPI_COMM_SELF", comm_self as isize);
    show("MPI_COMM_NULL", comm_null as isize);
    show("MPI_BYTE", byte as isize);
    show("MPI_INFO_NULL", info_null as isize);
    show("MPI_ERRORS_RETURN", errors_return as isize);
    show("MPI_COMM_NULL_COPY_FN", comm_null_copy_fn as isize);
    show("MPI_STATUS_IGNORE", status_ignore as isize);
    show("MPI_ANY_SOURCE", any_source as isize);
    show("MPI_COMM_TYPE_SHARED", comm_type_shared as isize);
    show("MPI_MODE_NOCHECK", mode_nocheck as isize);
    show("MPI_THREAD_SERIALIZED", thread_serialized as isize);
    show("MPI_THREAD_MULTIPLE", thread_multiple as isize);
}

fn show(name: &str, value: isize) {
    // SAFETY: `dladdr` takes any address, and the name that it gives is the loader's string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(value as *const c_void, &mut found) != 0 && !found.dli_sname.is_null() {
            println!("{name} {}", CStr::from_ptr(found.dli_sname).to_string_lossy());
        } else {
            println!("{name} {value}");
        }
    }
}
