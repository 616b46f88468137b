//! The functions that need no plan: the version, and the names and properties of constants.

use std::ffi::{c_char, c_int};

use super::{Out, boundary, required};
use crate::backend::Backend;
use crate::choices::{Executor, Precision};
use crate::code::Code;

/// The header's `DTFFT_VERSION_CODE`.
const VERSION: i32 = 302_000;

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_version() -> i32 {
    VERSION
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_error_string(code: c_int) -> *const c_char {
    Code::describe(code).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_precision_string(precision: c_int) -> *const c_char {
    Precision::from_c(precision).map_or(c"Unknown precision", Precision::text).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_executor_string(executor: c_int) -> *const c_char {
    Executor::from_c(executor).map_or(c"Unknown executor", Executor::text).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_backend_string(backend: c_int) -> *const c_char {
    Backend::from_c(backend).map_or(c"Unknown backend", Backend::text).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn dtfft_get_backend_pipelined(backend: c_int, is_pipelined: Out<bool>) -> c_int {
    boundary(|| {
        required(is_pipelined)?.write(Backend::from_c(backend).is_some_and(Backend::is_pipelined));
        Ok(())
    })
}
