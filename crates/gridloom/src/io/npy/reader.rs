//! Each rank reads its own box of a file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use gridloom_kernels::copy::copy_between;

use super::blocks::blocks;
use super::convert::{can_convert, convert};
use super::descr::Descr;
use super::header::Header;
use super::same_file::require_same_bytes;
use super::{absolute_text, file_error, require_regular};
use crate::error::require;
use crate::layout::{ByAxis, comparable};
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
    raw: RawReader,
    dtype: Dtype,
}

impl Reader {
    /// Opens the file and checks that it holds all that its header claims. Collective.
    pub fn open(path: impl AsRef<Path>, comm: &Communicator) -> Result<Reader> {
        let raw = RawReader::open(path.as_ref(), comm)?;
        let dtype = raw.descr().require_number().map_err(io::Error::other);
        let dtype = comm.agree(dtype.map_err(file_error("read", &raw.path)))?;
        Ok(Reader { raw, dtype })
    }

    /// The shape of the whole array.
    pub fn shape(&self) -> &[usize] {
        self.raw.shape()
    }

    /// The element type in the file.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// Reads this rank's box, as [`load`](super::load) does. Collective.
    pub fn read<T: Element>(&self, layout: &Layout) -> Result<Vec<T>> {
        self.read_with_progress(layout, drop)
    }

    /// Reads this rank's box, and tells `progress` from time to time what fraction has been read.
    #[doc(hidden)]
    pub fn read_with_progress<T: Element>(
        &self,
        layout: &Layout,
        mut progress: impl FnMut(f64),
    ) -> Result<Vec<T>> {
        let (raw, from, to) = (&self.raw, self.dtype, T::DTYPE);
        let allocate = || {
            raw.require_shape(layout)?;
            let path = raw.path.display();
            require!(can_convert(from, to), "{path} holds {from}, which is not converted to {to}");
            layout.zeros()
        };
        let mut data: Vec<T> = raw.comm.agree(allocate())?;
        let cast = (from != to).then_some(Cast { from, to });
        raw.fill(bytemuck::cast_slice_mut(&mut data), layout, cast, &mut progress)?;
        Ok(data)
    }
}

/// A conversion from the file's dtype to a different one of the array.
#[derive(Clone, Copy)]
struct Cast {
    from: Dtype,
    to: Dtype,
}

/// A [`Reader`] for any plain dtype, whose elements are only bytes.
#[derive(Debug)]
pub struct RawReader {
    comm: Communicator,
    path: PathBuf,
    file: File,
    header: Header,
}

impl RawReader {
    /// Opens the file and checks that it holds all that its header claims. Collective.
    pub fn open(path: &Path, comm: &Communicator) -> Result<RawReader> {
        let open = || -> io::Result<_> {
            require_regular(&fs::metadata(path)?)?;
            let file = File::open(path)?;
            Ok((Header::read(&file)?, file))
        };
        let opened = open().map_err(file_error("read", path));
        let (header, file) = comm.while_doing("is reading a file", || comm.agree(opened))?;
        let name = absolute_text(path);
        let [(_, shape)] = comparable(|| [("shape", format!("{:?}", ByAxis(&header.shape)))]);
        comm.require_same(&[
            ("the operation", "reading a file".into()),
            (&format!("the shape of {name}"), shape),
            (&format!("the dtype of {name}"), header.descr.to_string()),
        ])?;
        Ok(RawReader { comm: comm.clone(), path: path.into(), file, header })
    }

    /// The shape of the whole array.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The element type in the file.
    pub fn descr(&self) -> &Descr {
        &self.header.descr
    }

    /// Whether [`read_into`](Self::read_into) can convert the file's elements to `dtype`.
    pub fn converts_to(&self, dtype: Dtype) -> bool {
        self.cast_to(dtype).is_some()
    }

    fn cast_to(&self, to: Dtype) -> Option<Cast> {
        let from = self.descr().require_number().ok()?;
        (from != to && can_convert(from, to)).then_some(Cast { from, to })
    }

    /// Reads this rank's box into an array of the layout, whose ghosts stay as they are. The array
    /// has `dtype` if the file converts to that, and else the file's. Collective.
    pub fn read_into(&self, data: &mut [u8], layout: &Layout, dtype: Option<Dtype>) -> Result<()> {
        let cast = dtype.and_then(|dtype| self.cast_to(dtype));
        let element_bytes = cast.map_or(self.descr().bytes, |cast| cast.to.size());
        let fits = layout.check_len("the array", data.len() / element_bytes);
        self.comm.agree(self.require_shape(layout).and(fits))?;
        self.fill(data, layout, cast, &mut drop)
    }

    fn require_shape(&self, layout: &Layout) -> Result<()> {
        require!(
            self.shape() == layout.shape(),
            "{} has shape {:?}, but the layout has {:?}",
            self.path.display(),
            ByAxis(self.shape()),
            ByAxis(layout.shape())
        );
        Ok(())
    }

    /// Checks that all ranks have the same file, and reads this rank's box into `data`. Collective.
    fn fill(
        &self,
        data: &mut [u8],
        layout: &Layout,
        cast: Option<Cast>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        require_same_bytes(&self.path, &self.file, self.header.data_end, &self.comm)?;
        self.comm.agree(self.read_box(data, layout, cast, progress))
    }

    fn read_box(
        &self,
        data: &mut [u8],
        layout: &Layout,
        cast: Option<Cast>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        let (simd, descr) = (crate::options::chosen_simd()?, self.descr());
        let element_bytes = cast.map_or(descr.bytes, |cast| cast.to.size());
        let (blocks, largest) = blocks(&self.header, layout.region());
        let mut stored = memory::zeros(largest * descr.bytes)?;
        let mut converted = memory::zeros(cast.map_or(0, |_| largest * element_bytes))?;
        let mut done = 0;
        for block in blocks {
            let mut bytes = &mut stored[..block.len() * descr.bytes];
            let read = block.for_each_run(|run, at| self.file.read_exact_at(&mut bytes[run], at));
            read.map_err(file_error("read", &self.path))?;
            descr.make_native(bytes);
            if let Some(Cast { from, to }) = cast {
                let values = &mut converted[..block.len() * element_bytes];
                convert(from, bytes, to, values);
                bytes = values;
            }
            copy_between(&block.patch, bytes, &layout.patch(), data, element_bytes, simd);
            done += block.len();
            progress(done as f64 / layout.region().volume() as f64);
        }
        Ok(())
    }
}
