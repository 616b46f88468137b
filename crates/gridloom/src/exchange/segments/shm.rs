//! Named shared memory. A segment has no pages while it has a name, so a job that dies leaves no
//! memory behind.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use rustix::shm::{self, Mode, OFlags};

use crate::memory::Buffer;

/// Removes a segment's name when dropped; its memory lasts as long as someone maps it.
pub(super) struct Name(String);

impl Drop for Name {
    fn drop(&mut self) {
        let _ = shm::unlink(&self.0);
    }
}

/// Makes a segment that must not be touched before [`reserve`].
pub(super) fn create(name: &str, len: usize) -> io::Result<(Name, File, Buffer)> {
    let file = open(name, OFlags::CREATE | OFlags::EXCL)?;
    let name = Name(name.into());
    file.set_len(len as u64)?;
    let buffer = Buffer::map(&file)?.counted();
    Ok((name, file, buffer))
}

/// Takes all of a segment's pages, zeroed. A full file system would otherwise show itself as
/// SIGBUS in the middle of a run.
pub(super) fn reserve(file: &File, len: usize) -> io::Result<()> {
    loop {
        // SAFETY: `file` keeps the descriptor open, and the call takes no pointers.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, len as libc::off_t) } {
            0 => return Ok(()),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}

/// Maps a segment that another rank has created.
pub(super) fn attach(name: &str) -> io::Result<Buffer> {
    Buffer::map(&open(name, OFlags::empty())?)
}

fn open(name: &str, flags: OFlags) -> io::Result<File> {
    Ok(shm::open(name, OFlags::RDWR | flags, Mode::RUSR | Mode::WUSR)?.into())
}
