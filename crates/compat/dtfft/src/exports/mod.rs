//! The functions of `dtfft.h`, which documents them, and two that only the Fortran module calls. The
//! header requires each pointer to be null or valid.

mod create;
mod memory;
mod names;
mod query;
mod run;

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::address::Address;
use crate::code::{Code, Result};
use crate::handles;
use crate::plan::Plan;

/// A pointer through which a C function returns a value.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// Runs the body of a C function, with the caller's floating-point traps off and its flags kept.
fn boundary(body: impl FnOnce() -> Result<()>) -> c_int {
    gridloom::internal::masked(|| unmasked_boundary(body))
}

/// Runs the body of a C function in the caller's floating-point environment, for arithmetic on the
/// caller's data. A panic, which has printed its message, becomes an error code.
fn unmasked_boundary(body: impl FnOnce() -> Result<()>) -> c_int {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Code::InvalidUsage));
    result.map_or_else(|code| code as c_int, |()| 0)
}

fn with_plan(handle: Address, body: impl FnOnce(&mut Plan) -> Result<()>) -> c_int {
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
