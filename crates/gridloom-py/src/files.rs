//! Reads and writes `.npy` files of any plain dtype. A dtype is passed as the Python literal that a
//! file's header has.

use std::path::PathBuf;
use std::{ptr, slice};

use gridloom::internal::while_doing;
use gridloom::npy::{Descr, RawReader, Writer};
use numpy::PyReadwriteArray1;
use pyo3::prelude::*;

use crate::communicators::Comm;
use crate::data::Element;
use crate::errors::detached;
use crate::layouts::Layout;

#[pyclass(frozen)]
pub struct Reader(RawReader);

#[pymethods]
impl Reader {
    #[new]
    fn new(py: Python, comm: &Comm, path: PathBuf) -> PyResult<Reader> {
        detached(py, || RawReader::open(&path, &comm.0)).map(Reader)
    }

    /// Returns the file's shape, and the dtype that `read_into` gives without conversion.
    fn header(&self) -> (Vec<usize>, String) {
        (self.0.shape().to_vec(), self.0.descr().literal_when_read())
    }

    fn converts_to(&self, element: &Element) -> bool {
        element.0.dtype.is_some_and(|dtype| self.0.converts_to(dtype))
    }

    fn read_into(
        &self,
        py: Python,
        mut raw: PyReadwriteArray1<u8>,
        layout: &Layout,
        element: &Element,
    ) -> PyResult<()> {
        let raw = raw.as_slice_mut()?;
        detached(py, || self.0.read_into(raw, &layout.0, element.0.dtype))
    }
}

#[pyfunction]
pub fn save(
    py: Python,
    comm: &Comm,
    path: PathBuf,
    layout: &Layout,
    descr: String,
    address: usize,
) -> PyResult<()> {
    detached(py, || {
        let descr =
            while_doing(&comm.0, "is writing a file", || comm.0.agree(Descr::parse(&descr)))?;
        let data = match layout.0.len() * descr.bytes() {
            0 => &[],
            // SAFETY: the package has checked the array against the layout and the dtype, and
            // keeps it during the call.
            len => unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), len) },
        };
        Writer::new(path, &comm.0)?.write_raw((&descr, data), &layout.0, &mut drop)
    })
}
