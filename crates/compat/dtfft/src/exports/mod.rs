//! The functions of `dtfft.h`, which documents them. A pointer that is not null is valid as the
//! header says; handles, requests and arrays arrive as addresses.

mod create;
mod memory;
mod names;
mod query;
mod run;

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::code::{Code, Result};
use crate::handles;
use crate::plan::Plan;

/// Where C wants a result.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// The body of a C function, with the caller's floating-point traps off and its flags kept.
fn boundary(body: impl FnOnce() -> Result<()>) -> c_int {
    gridloom::internal::masked(|| unmasked_boundary(body))
}

/// The same for work on the caller's own data. A panic has printed its message, and goes no further.
fn unmasked_boundary(body: impl FnOnce() -> Result<()>) -> c_int {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Code::InvalidUsage));
    result.map_or_else(|code| code as c_int, |()| 0)
}

fn with_plan(handle: usize, body: impl FnOnce(&mut Plan) -> Result<()>) -> c_int {
    boundary(|| body(&mut handles::find(handle)?.lock()))
}

fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or(Code::InvalidUsage)
}

/// The header's `dtfft_pencil_t`.
#[repr(C)]
struct Pencil {
    dim: u8,
    ndims: u8,
    starts: [i32; 3],
    counts: [i32; 3],
    size: usize,
}
