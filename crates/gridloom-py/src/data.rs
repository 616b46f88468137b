//! Element types, workspaces, and the operations on arrays that need no plan.

use gridloom::untyped;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::communicators::Comm;
use crate::errors::{detached, exception};

#[pyclass(frozen)]
pub struct Element(pub untyped::Element);

#[pymethods]
impl Element {
    /// Makes the element with NumPy's `name`. A name that gridloom does not know stands for a
    /// record.
    #[new]
    fn new(name: &str, bytes: usize) -> Element {
        Element(untyped::Element { bytes, dtype: untyped::dtype_named(name) })
    }
}

#[pyclass(frozen)]
pub struct Workspace(pub gridloom::Workspace);

#[pymethods]
impl Workspace {
    #[new]
    fn new(is_borrowing: bool) -> Workspace {
        Workspace(if is_borrowing { gridloom::Workspace::borrowing() } else { Default::default() })
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn lend(&self, address: usize, bytes: usize) -> PyResult<()> {
        // SAFETY: `Workspace.lend` in Python has checked that the array is writable and contiguous,
        // and keeps it until a later call succeeds.
        unsafe { untyped::lend(&self.0, address, bytes) }.map_err(exception)
    }
}

/// Returns the address of an array's data. NumPy's own ways to get it take microseconds.
#[pyfunction]
pub fn address(array: &Bound<PyUntypedArray>) -> usize {
    // SAFETY: `array` is bound, so its pointer leads to a live NumPy array object.
    unsafe { (*array.as_array_ptr()).fields.data }.expose_provenance()
}

#[pyfunction]
pub fn synchronize(py: Python, address: usize) -> PyResult<()> {
    detached(py, || untyped::synchronize(address))
}

#[pyfunction]
pub fn route<'py>(
    py: Python<'py>,
    comm: &Comm,
    records: PyReadonlyArray1<u8>,
    record_bytes: usize,
    ranks: PyReadonlyArray1<usize>,
) -> PyResult<Bound<'py, PyArray1<u8>>> {
    let given = (records.as_slice()?, record_bytes, ranks.as_slice()?);
    Ok(detached(py, || untyped::route(&comm.0, Ok(given)))?.into_pyarray(py))
}
