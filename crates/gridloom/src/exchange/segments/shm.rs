//! Named shared memory. A segment has no pages while it has a name, so a job that dies leaves no
//! memory behind.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

use crate::memory::Buffer;

/// Removes a segment's name when dropped; its memory lasts as long as someone maps it.
pub(super) struct Name(CString);

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: the name is a C string that outlives the call.
        unsafe { libc::shm_unlink(self.0.as_ptr()) };
    }
}

/// Makes a segment that must not be touched before [`reserve`].
pub(super) fn create(name: &str, len: usize) -> io::Result<(Name, File, Buffer)> {
    let name = CString::new(name)?;
    let file = open(&name, libc::O_CREAT | libc::O_EXCL)?;
    let name = Name(name);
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
    Buffer::map(&open(&CString::new(name)?, 0)?)
}

fn open(name: &CString, flags: libc::c_int) -> io::Result<File> {
    // SAFETY: the name is a C string, and a descriptor that comes back has no other owner.
    unsafe {
        match libc::shm_open(name.as_ptr(), libc::O_RDWR | flags, 0o600) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}
