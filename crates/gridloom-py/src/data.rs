//! Arrays, and the operations on them that need no plan.

use gridloom::untyped;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::communicators::Comm;
use crate::errors::{detached, exception};

#[pyclass(frozen)]
pub struct Element(pub untyped::Element);

#[pymethods]
impl Element {
    /// A name that gridloom does not know stands for a record.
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
        // SAFETY: the package keeps the array until a later call succeeds.
        unsafe { untyped::lend(&self.0, address, bytes) }.map_err(exception)
    }
}

/// NumPy's own ways to this take microseconds.
#[pyfunction]
pub fn address(array: &Bound<PyUntypedArray>) -> usize {
    // SAFETY: it is a live array.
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
