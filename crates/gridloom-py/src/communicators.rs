//! Communicators.

use gridloom::{Communicator, untyped};
use pyo3::prelude::*;

use crate::errors::{detached, invalid};

#[pyclass(frozen)]
pub struct Comm(pub Communicator);

#[pymethods]
impl Comm {
    #[staticmethod]
    fn world(py: Python) -> PyResult<Comm> {
        detached(py, Communicator::world).map(Comm)
    }

    #[staticmethod]
    fn solo() -> Comm {
        Comm(Communicator::solo())
    }

    #[staticmethod]
    fn from_fortran(py: Python, handle: i32) -> PyResult<Comm> {
        // SAFETY: mpi4py has just given the handle.
        detached(py, || unsafe { Communicator::from_mpi_fortran(handle) }).map(Comm)
    }

    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn barrier(&self, py: Python) -> PyResult<()> {
        detached(py, || self.0.barrier())
    }

    fn sum(&self, py: Python, mut values: Vec<f64>) -> PyResult<Vec<f64>> {
        detached(py, || self.0.sum(&mut values).map(|()| values))
    }

    /// The class and the message of the lowest rank that has a problem. No class is 0.
    fn agree(&self, py: Python, class: u8, message: String) -> PyResult<Option<(u8, String)>> {
        detached(py, || {
            let first = self.0.all_gather(class)?.into_iter().find(|&class| class != 0);
            let own = if class == 0 { Ok(()) } else { Err(invalid(message)) };
            Ok(first.and_then(|class| Some((class, self.0.agree(own).err()?.to_string()))))
        })
    }

    fn require_same(&self, py: Python, name: &str, value: String) -> PyResult<()> {
        detached(py, || untyped::require_same(&self.0, name, value))
    }
}

/// What `body` returns on each rank. It must not raise.
#[pyfunction]
pub fn threads(py: Python, ranks: usize, body: Py<PyAny>) -> PyResult<Vec<Py<PyAny>>> {
    let rank = |comm: &Communicator| Python::attach(|py| body.call1(py, (Comm(comm.clone()),)));
    detached(py, || Communicator::threads(ranks, rank))?.into_iter().collect()
}
