//! Each rank writes its own box into a draft beside the target, which replaces the target only
//! once all have succeeded.
//!
//! The order of the steps serves NFS, where ranks on different clients write to the same pages. A
//! Linux client sends only the bytes that were written, unless it believes that it knows their
//! whole page. Then it sends the page, and wipes out what other clients have put there. It believes
//! so of a page that it has read, that lay past the end of the file, or that it wrote in part
//! through a descriptor that can also read. So:
//!
//! 1. Rank 0 gives the draft its length, and writes nothing.
//! 2. Each rank opens the draft for writing only, writes its box, syncs and closes.
//! 3. Rank 0 opens it again, which makes its client check its cache, writes the header and syncs.
//! 4. Rank 0 renames the draft.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use gridloom_kernels::copy::copy_between;

use super::abandoned::remove_abandoned;
use super::blocks::blocks;
use super::descr::Descr;
use super::draft::{Draft, identity};
use super::file_error;
use super::header::Header;
use super::target::Target;
use crate::layout::{ByAxis, comparable};
use crate::pattern::Decomposition;
use crate::{Communicator, Element, Layout, Result, memory};

/// A `.npy` file to be written. Making one before long work shows early whether the save can
/// succeed.
#[derive(Debug)]
pub struct Writer {
    comm: Communicator,
    /// The path as the caller wrote it, for messages.
    path: PathBuf,
    target: Target,
}

impl Writer {
    /// Checks that the file can be created or replaced, and changes nothing yet. Collective.
    pub fn new(path: impl AsRef<Path>, comm: &Communicator) -> Result<Writer> {
        let path = path.as_ref();
        let operation = [("the operation", "writing a file".into())];
        comm.while_doing("is writing a file", || comm.require_same(&operation))?;
        let target = comm.agree(Target::of(path).map_err(file_error("write", path)))?;
        let name = target.path.file_name().unwrap_or_default();
        comm.require_same(&[("the file's name", name.display().to_string())])?;
        let writer = Writer { comm: comm.clone(), path: path.into(), target };
        writer.path_to_draft(&mut writer.on_first_rank(|| Draft::beside(&writer.target))?)?;
        Ok(writer)
    }

    /// Writes the array, as [`save`](super::save) does. Collective.
    ///
    /// `progress` is told from time to time what fraction of this rank's box has been written.
    pub fn write<T: Element>(
        self,
        data: &[T],
        layout: &Layout,
        mut progress: impl FnMut(f64),
    ) -> Result<()> {
        self.write_raw((&Descr::of(T::DTYPE), bytemuck::cast_slice(data)), layout, &mut progress)
    }

    /// Writes an array of any plain dtype, given as bytes. Collective.
    pub fn write_raw(
        self,
        (descr, data): (&Descr, &[u8]),
        layout: &Layout,
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        let comm = &self.comm;
        comm.require_same(&comparable(|| {
            [("shape", format!("{:?}", ByAxis(layout.shape()))), ("dtype", descr.to_string())]
        }))?;
        let header = Header::for_writing(descr, layout.shape());
        let fits = layout.check_len("the array", data.len() / descr.bytes);
        let (header, header_bytes) =
            comm.agree(fits.and(header.map_err(file_error("write", &self.path))))?;
        Decomposition::gather(layout, comm)?.require_tiling(comm, "the array")?;

        let mut draft = self.on_first_rank(|| {
            remove_abandoned(&self.target.folder);
            let draft = Draft::beside(&self.target)?;
            draft.file.set_len(header.data_end)?;
            Ok(draft)
        })?;
        let path = self.path_to_draft(&mut draft)?;
        comm.agree(self.write_box(&path, &header, layout, data, progress))?;
        self.on_first_rank(|| {
            write_and_sync(&path, |file| file.write_all_at(&header_bytes, 0))?;
            draft.map_or(Ok(()), Draft::publish)
        })?;
        // An NFS client that opens the folder forgets what the name led to before.
        drop(fs::read_dir(&self.target.folder));
        Ok(())
    }

    /// This rank's path to the draft of rank 0, which names the draft if it must. It is an error
    /// unless every rank's target lies in the draft's folder. Collective.
    fn path_to_draft(&self, draft: &mut Option<Draft>) -> Result<PathBuf> {
        let (comm, folder) = (&self.comm, &self.target.folder);
        let path_on_rank_0 = |draft: &Option<Draft>| {
            let path = draft.as_ref().map(Draft::path).unwrap_or_default();
            let bytes = comm.broadcast_bytes(0, path.as_os_str().as_bytes());
            bytes.map(|bytes| PathBuf::from(OsStr::from_bytes(&bytes)))
        };
        let path = path_on_rank_0(draft)?;
        let own = comm.node().place(0).and_then(|_| Some([identity(&path)?, identity(folder)?]));
        let all = comm.all_gather(own.unwrap_or_default())?;
        if all.iter().all(|other| *other == all[0]) {
            return Ok(path);
        }
        self.on_first_rank(|| draft.iter_mut().try_for_each(Draft::give_name))?;
        let first = path_on_rank_0(draft)?;
        let path = folder.join(first.file_name().unwrap_or_default());
        let found = fs::metadata(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other(format!(
                "the folder {} is not the folder {} of rank 0; all ranks must save to one folder, \
                 on a file system that they share",
                folder.display(),
                first.parent().unwrap_or(&first).display()
            )),
            _ => error,
        });
        comm.agree(found.map_err(file_error("write", &self.path)))?;
        Ok(path)
    }

    fn write_box(
        &self,
        draft: &Path,
        header: &Header,
        layout: &Layout,
        data: &[u8],
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        let (simd, element_bytes) = (crate::options::chosen_simd()?, header.descr.bytes);
        let (blocks, largest) = blocks(header, layout.region());
        let mut bytes = memory::zeros(largest * element_bytes)?;
        let written = write_and_sync(draft, |file| {
            let (patch, mut done) = (layout.patch(), 0);
            for block in blocks {
                copy_between(&patch, data, &block.patch, &mut bytes, element_bytes, simd);
                block.for_each_run(|run, at| file.write_all_at(&bytes[run], at))?;
                done += block.len();
                progress(done as f64 / layout.region().volume() as f64);
            }
            Ok(())
        });
        written.map_err(file_error("write", &self.path))
    }

    /// Does `work` on rank 0, and fails on all ranks if it fails.
    fn on_first_rank<R>(&self, work: impl FnOnce() -> io::Result<R>) -> Result<Option<R>> {
        let result = (self.comm.rank() == 0).then(work).transpose();
        let result = result.map_err(file_error("write", &self.path));
        self.comm.agree_quietly(result)
    }
}

/// Opens the draft for writing only, lets `write` write, and syncs. A checkpoint must not replace
/// the last one while it is still only in a cache.
fn write_and_sync(draft: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let file = File::options().write(true).open(draft)?;
    write(&file)?;
    file.sync_data()
}
