//! Each rank writes its own box into a draft beside the target, which replaces the target only
//! once all have succeeded.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::header::Header;
use super::portions::portions;
use super::{file_error, require_regular};
use crate::device::copy_between;
use crate::ops::holdings::Holdings;
use crate::options::Simd;
use crate::pattern::Patch;
use crate::{Communicator, Element, Layout, Result, memory};

/// Symbolic links followed before giving up, as in the kernel.
const MOST_LINKS: usize = 40;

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
        comm.require_same(&[
            ("shape", format!("{:?}", layout.shape())),
            ("dtype", T::DTYPE.to_string()),
        ])?;
        comm.agree(layout.check_len("the array", data.len()))?;
        Holdings::gather(layout, comm)?.require_tiling(comm, "the array")?;

        let (header, header_bytes) = Header::for_writing(T::DTYPE, layout.shape());
        let draft = self.on_first_rank(|| {
            let mut draft = Draft::beside(&self.path)?;
            draft.file.write_all(&header_bytes)?;
            (draft.file.as_file()).set_len(header.data_start + header.data_bytes())?;
            Ok(draft)
        })?;
        let name = draft.as_ref().map(|draft| draft.file.path().as_os_str());
        let name = comm.broadcast(0, name.unwrap_or_default().as_bytes())?;
        let name = Path::new(OsStr::from_bytes(&name));
        comm.agree(self.write_box(name, &header, (layout, data), progress))?;
        self.on_first_rank(|| draft.map_or(Ok(()), Draft::publish))?;
        Ok(())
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

/// The file in the making, which is removed if dropped.
struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    fn beside(path: &Path) -> io::Result<Draft> {
        // Renaming onto a link would replace the link, not the file that it names.
        let mut target = std::path::absolute(path)?;
        for _ in 0..MOST_LINKS {
            let Ok(link) = fs::read_link(&target) else {
                break;
            };
            target.pop();
            target.push(link);
        }
        let existing = match fs::metadata(&target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        if let Some(existing) = &existing {
            require_regular(existing)?;
            // Renaming would succeed even on a file that is write-protected.
            File::options().write(true).open(&target)?;
        }
        let folder = match target.as_os_str().as_bytes().ends_with(b"/") {
            true => &target,
            false => target.parent().unwrap_or(&target),
        };
        if !folder.exists() {
            let folder = folder.display();
            return Err(io::Error::other(format!("the folder {folder} does not exist")));
        }
        let file = tempfile::Builder::new()
            .prefix(".gridloom-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        if let Some(existing) = existing {
            file.as_file().set_permissions(existing.permissions())?;
        }
        Ok(Draft { file, target })
    }

    fn publish(self) -> io::Result<()> {
        self.file.persist(self.target)?;
        Ok(())
    }
}
