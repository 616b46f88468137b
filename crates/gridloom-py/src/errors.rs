//! Converts gridloom's errors to the package's exceptions.

use gridloom::ErrorKind;
use pyo3::prelude::*;

mod exceptions {
    pyo3::import_exception!(gridloom._errors, Error);
    pyo3::import_exception!(gridloom._errors, ArgumentError);
    pyo3::import_exception!(gridloom._errors, PoisonedError);
}

pub fn exception(error: gridloom::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::InvalidArgument => exceptions::ArgumentError::new_err(message),
        ErrorKind::Poisoned => exceptions::PoisonedError::new_err(message),
        _ => exceptions::Error::new_err(message),
    }
}

pub fn invalid(message: impl Into<String>) -> gridloom::Error {
    gridloom::Error::new(ErrorKind::InvalidArgument, message)
}

/// Runs `work` without the GIL. An exception from a signal's handler takes the place of its result.
pub fn detached<T: Send>(
    py: Python,
    work: impl FnOnce() -> gridloom::Result<T> + Send,
) -> PyResult<T> {
    let result = py.detach(work);
    crate::interrupts::take().map_or_else(|| result.map_err(exception), Err)
}
