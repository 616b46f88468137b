//! Each rank reads its own box of a file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::convert::{can_convert, convert};
use super::copies::require_same_bytes;
use super::descr::Descr;
use super::header::Header;
use super::portions::portions;
use super::{file_error, in_full, require_regular};
use crate::error::require;
use crate::layout::{ByAxis, comparable};
use crate::{Communicator, Dtype, Element, Layout, Result, memory};
use gridloom_kernels::copy::copy_between;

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

    /// `progress` is told from time to time what fraction of the box has been read.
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
        let cast = (from != to).then_some([from, to]);
        raw.fill(bytemuck::cast_slice_mut(&mut data), layout, cast, &mut progress)?;
        Ok(data)
    }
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
    /// As [`Reader::open`].
    pub fn open(path: &Path, comm: &Communicator) -> Result<RawReader> {
        let open = || -> io::Result<_> {
            require_regular(&fs::metadata(path)?)?;
            let file = File::open(path)?;
            Ok((Header::read(&file)?, file))
        };
        let opened = open().map_err(file_error("read", path));
        let (header, file) = comm.while_doing("is reading a file", || comm.agree(opened))?;
        let name = in_full(path);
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

    fn cast_to(&self, to: Dtype) -> Option<[Dtype; 2]> {
        let from = self.descr().require_number().ok()?;
        (from != to && can_convert(from, to)).then_some([from, to])
    }

    /// Reads this rank's box into an array of the layout, whose ghosts stay as they are. The array has
    /// `dtype` if the file converts to that, and else the file's. Collective.
    pub fn read_into(&self, data: &mut [u8], layout: &Layout, dtype: Option<Dtype>) -> Result<()> {
        let cast = dtype.and_then(|dtype| self.cast_to(dtype));
        let element_bytes = cast.map_or(self.descr().bytes, |[_, to]| to.size());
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

    /// `cast` is the file's dtype and the array's, if they differ. Collective.
    fn fill(
        &self,
        data: &mut [u8],
        layout: &Layout,
        cast: Option<[Dtype; 2]>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        require_same_bytes((&self.path, &self.file), self.header.data_end, &self.comm)?;
        self.comm.agree(self.read_box(data, layout, cast, progress))
    }

    fn read_box(
        &self,
        data: &mut [u8],
        layout: &Layout,
        cast: Option<[Dtype; 2]>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        let (simd, descr) = (crate::options::chosen_simd()?, self.descr());
        let element_bytes = cast.map_or(descr.bytes, |[_, to]| to.size());
        let (portions, largest) = portions(&self.header, layout.region());
        let mut stored = memory::zeros(largest * descr.bytes)?;
        let mut converted = memory::zeros(cast.map_or(0, |_| largest * element_bytes))?;
        let mut done = 0;
        for portion in portions {
            let mut bytes = &mut stored[..portion.len() * descr.bytes];
            let read = portion.for_each_run(|run, at| self.file.read_exact_at(&mut bytes[run], at));
            read.map_err(file_error("read", &self.path))?;
            descr.make_native(bytes);
            if let Some([from, to]) = cast {
                let values = &mut converted[..portion.len() * element_bytes];
                convert((from, bytes), (to, values));
                bytes = values;
            }
            copy_between((&portion.patch, bytes), (&layout.patch(), data), element_bytes, simd);
            done += portion.len();
            progress(done as f64 / layout.region().volume() as f64);
        }
        Ok(())
    }
}
