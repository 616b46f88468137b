//! NumPy's `.npy` files, read and written by layout.
//!
//! Each rank touches only its own box, and a file does not record how it was divided, so a
//! checkpoint restarts on any number of ranks.
//!
//! ```
//! use gridloom::{Communicator, Layout, npy};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("ranks.npy");
//! Communicator::threads(3, |comm| {
//!     let rows = Layout::split(&[3, 2], &[3], comm)?;
//!     npy::save(&path, &[comm.rank() as f64; 2], &rows, comm)
//! })?;
//! let column = Layout::new(&[3, 2], &[0, 1], &[3, 1])?;
//! assert_eq!(npy::load::<f64>(&path, &column, &Communicator::solo())?, [0.0, 1.0, 2.0]);
//! # Ok::<(), gridloom::Error>(())
//! ```

mod abandoned;
mod blocks;
mod convert;
mod descr;
mod draft;
mod header;
mod literal;
mod mount;
mod reader;
mod same_file;
mod target;
mod writer;

use std::fs::Metadata;
use std::io;
use std::path::Path;

pub use reader::Reader;
#[doc(hidden)]
pub use {descr::Descr, reader::RawReader, writer::Writer};

use crate::{Communicator, Element, Error, ErrorKind, Layout, Result};

/// Reads this rank's box of the file into a new array with this layout; ghosts are zero.
/// Collective.
///
/// The file may have C or Fortran order and either byte order. It holds `T`, or something that
/// NumPy casts safely to a floating-point or complex `T`. Boxes may overlap or leave gaps.
///
/// The ranks' paths lead to one file, or to copies with the same bytes. Anything else is an error.
pub fn load<T: Element>(
    path: impl AsRef<Path>,
    layout: &Layout,
    comm: &Communicator,
) -> Result<Vec<T>> {
    Reader::open(path, comm)?.read(layout)
}

/// Writes the boxes of all ranks, which must tile the array, as one file in C order. Collective.
///
/// The file appears whole or not at all: after an error, one that existed is unchanged. It is an
/// error if the ranks' paths lead to different places, or the name says another format, as `u.h5`.
pub fn save<T: Element>(
    path: impl AsRef<Path>,
    data: &[T],
    layout: &Layout,
    comm: &Communicator,
) -> Result<()> {
    Writer::new(path, comm)?.write(data, layout, |_| {})
}

/// Wraps an I/O error as in "cannot read u.npy: ...".
fn file_error(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| ErrorKind::File.error(format!("cannot {action} {}: {cause}", path.display()))
}

/// The absolute form of a path, for a message about ranks whose working folders may differ.
fn absolute_text(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}

/// Refuses anything but a regular file. Ranks work at different positions at once, which a pipe or
/// a device does not allow.
fn require_regular(metadata: &Metadata) -> io::Result<()> {
    match metadata {
        found if found.is_file() => Ok(()),
        found if found.is_dir() => Err(io::Error::other("it is a folder")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}
