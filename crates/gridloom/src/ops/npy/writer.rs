//! Each rank writes its own box into a draft beside the target, which replaces the target only
//! once all have succeeded.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::draft::{Draft, identity};
use super::file_error;
use super::header::Header;
use super::portions::portions;
use crate::device::copy_between;
use crate::layout::{ByAxis, comparable};
use crate::ops::holdings::Holdings;
use crate::options::Simd;
use crate::pattern::Patch;
use crate::{Communicator, Element, Layout, Result, memory};

/// A `.npy` file to be written, for learning before long work that it can be.
#[derive(Debug)]
pub struct Writer {
    comm: Communicator,
    path: PathBuf,
}

impl Writer {
    /// Checks that the file can be created or replaced, and changes nothing yet. Collective.
    pub fn new(path: impl AsRef<Path>, comm: &Communicator) -> Result<Writer> {
        let writer = Writer { comm: comm.clone(), path: path.as_ref().into() };
        comm.require_same(&[
            ("the operation", "writing a file".into()),
            ("the path", writer.path.display().to_string()),
        ])?;
        writer.on_first_rank(|| Draft::beside(&writer.path).map(drop))?;
        Ok(writer)
    }

    /// Writes the array, as [`save`](super::save) does. Collective.
    ///
    /// `progress` is told from time to time what fraction of this rank's box has been written.
    pub fn write<T: Element>(
        self,
        data: &[T],
        layout: &Layout,
        progress: impl FnMut(f64),
    ) -> Result<()> {
        let comm = &self.comm;
        comm.require_same(&comparable(|| {
            [("shape", format!("{:?}", ByAxis(layout.shape()))), ("dtype", T::DTYPE.to_string())]
        }))?;
        comm.agree(layout.check_len("the array", data.len()))?;
        Holdings::gather(layout, comm)?.require_tiling(comm, "the array")?;

        let (header, header_bytes) = Header::for_writing(T::DTYPE, layout.shape());
        let mut draft = self.on_first_rank(|| {
            let mut draft = Draft::beside(&self.path)?;
            draft.file.write_all(&header_bytes)?;
            draft.file.set_len(header.data_start + header.data_bytes())?;
            Ok(draft)
        })?;
        let path = self.path_for_all(&mut draft)?;
        comm.agree(self.write_box(&path, &header, (layout, data), progress))?;
        self.on_first_rank(|| draft.map_or(Ok(()), Draft::publish))?;
        Ok(())
    }

    /// Rank 0 has the draft, and names it if any other rank cannot reach it otherwise. Collective.
    fn path_for_all(&self, draft: &mut Option<Draft>) -> Result<PathBuf> {
        let comm = &self.comm;
        let told = |draft: &Option<Draft>| {
            let path = draft.as_ref().map(Draft::path).unwrap_or_default();
            let bytes = comm.broadcast(0, path.as_os_str().as_bytes());
            bytes.map(|bytes| PathBuf::from(OsStr::from_bytes(&bytes)))
        };
        let path = told(draft)?;
        let own = comm.node().place(0).and_then(|_| identity(&path));
        let all = comm.all_gather(own.unwrap_or_default())?;
        if all.iter().all(|other| *other == all[0]) {
            return Ok(path);
        }
        self.on_first_rank(|| draft.iter_mut().try_for_each(Draft::give_name))?;
        told(draft)
    }

    fn write_box<T: Element>(
        &self,
        draft: &Path,
        header: &Header,
        (layout, data): (&Layout, &[T]),
        mut progress: impl FnMut(f64),
    ) -> Result<()> {
        let simd = Simd::chosen()?;
        let (portions, largest) = portions(header, layout.region());
        let mut values = memory::zeros::<T>(largest)?;
        let write = || {
            let file = File::options().write(true).open(draft)?;
            let mut done = 0;
            for portion in portions {
                copy_between((&Patch::of(layout), data), (&portion.patch, &mut values), simd);
                let bytes: &[u8] = bytemuck::cast_slice(&values);
                portion.for_each_run(|run, at| file.write_all_at(&bytes[run], at))?;
                done += portion.len();
                progress(done as f64 / layout.region().volume() as f64);
            }
            // A checkpoint must not replace the last one while it is still only in a cache.
            file.sync_data()
        };
        write().map_err(file_error("write", &self.path))
    }

    /// Does `work` on rank 0, and fails on all ranks if it fails.
    fn on_first_rank<R>(&self, work: impl FnOnce() -> io::Result<R>) -> Result<Option<R>> {
        let result = (self.comm.rank() == 0).then(work).transpose();
        let result = result.map_err(file_error("write", &self.path));
        self.comm.agree_quietly(result)
    }
}
