//! Each rank reads its own box of a file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::convert::{can_convert, convert};
use super::header::Header;
use super::portions::portions;
use super::{file_error, require_regular};
use crate::device::copy_between;
use crate::error::require;
use crate::layout::{ByAxis, comparable};
use crate::options::Simd;
use crate::pattern::Patch;
use crate::{Communicator, Dtype, Element, Layout, Result, memory};

/// A `.npy` file that all ranks have opened, for when its shape or dtype is not known beforehand.
///
/// ```
/// use gridloom::{Communicator, Layout, npy};
///
/// let comm = Communicator::solo();
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("field.npy");
/// # npy::save(&path, &[1f32, 2.0], &Layout::new(&[2], &[0], &[2])?, &comm)?;
/// let file = npy::Reader::open(&path, &comm)?;
/// let slabs = Layout::split(file.shape(), &[comm.size()], &comm)?;
/// assert_eq!(file.read::<f64>(&slabs)?, [1.0, 2.0]);
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Debug)]
pub struct Reader {
    comm: Communicator,
    path: PathBuf,
    file: File,
    header: Header,
}

impl Reader {
    /// Opens the file and checks that it holds all that its header claims. Collective.
    pub fn open(path: impl AsRef<Path>, comm: &Communicator) -> Result<Reader> {
        let path = path.as_ref();
        let open = || -> io::Result<_> {
            require_regular(&fs::metadata(path)?)?;
            let file = File::open(path)?;
            Ok((Header::read(&file)?, file))
        };
        let (header, file) = comm.agree(open().map_err(file_error("read", path)))?;
        comm.require_same(&comparable(|| {
            [
                ("the operation", "reading a file".into()),
                ("the path", path.display().to_string()),
                ("the file's shape", format!("{:?}", ByAxis(&header.shape))),
                ("the file's dtype", header.dtype.to_string()),
            ]
        }))?;
        Ok(Reader { comm: comm.clone(), path: path.into(), file, header })
    }

    /// The shape of the whole array.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The element type in the file.
    pub fn dtype(&self) -> Dtype {
        self.header.dtype
    }

    /// Reads this rank's box, as [`load`](super::load) does. Collective.
    pub fn read<T: Element>(&self, layout: &Layout) -> Result<Vec<T>> {
        self.read_with_progress(layout, drop)
    }

    /// `progress` is told from time to time what fraction of the box has been read.
    #[doc(hidden)]
    pub fn read_with_progress<T: Element>(
        &self,
        layout: &Layout,
        progress: impl FnMut(f64),
    ) -> Result<Vec<T>> {
        self.comm.agree(self.read_box(layout, progress))
    }

    fn read_box<T: Element>(
        &self,
        layout: &Layout,
        mut progress: impl FnMut(f64),
    ) -> Result<Vec<T>> {
        let (path, dtype) = (self.path.display(), self.dtype());
        require!(
            self.shape() == layout.shape(),
            "{path} has shape {:?}, but the layout has {:?}",
            ByAxis(self.shape()),
            ByAxis(layout.shape())
        );
        require!(
            can_convert(dtype, T::DTYPE),
            "{path} holds {dtype}, which is not converted to {}",
            T::DTYPE
        );
        let simd = Simd::chosen()?;
        let (portions, largest) = portions(&self.header, layout.region());
        let mut data = layout.zeros()?;
        let mut bytes = memory::zeros(largest * dtype.size())?;
        let mut values = memory::zeros(largest)?;
        let mut done = 0;
        for portion in portions {
            let (bytes, values) =
                (&mut bytes[..portion.len() * dtype.size()], &mut values[..portion.len()]);
            let read = portion.for_each_run(|run, at| self.file.read_exact_at(&mut bytes[run], at));
            read.map_err(file_error("read", &self.path))?;
            convert(&self.header, bytes, values);
            copy_between((&portion.patch, values), (&Patch::of(layout), &mut data), simd);
            done += portion.len();
            progress(done as f64 / layout.region().volume() as f64);
        }
        Ok(data)
    }
}
