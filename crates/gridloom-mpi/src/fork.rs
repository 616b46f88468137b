//! Telling a forked child from its parent, whose threads and MPI it does not have.

use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// A number that is greater in a forked child than in its parent. Unlike `getpid`, it takes no
/// system call.
#[inline]
pub fn generation() -> usize {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static HANDLER: Once = Once::new();
    // SAFETY: the handler only changes an atomic, which is allowed right after a fork.
    HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    FORKS.load(Relaxed)
}
