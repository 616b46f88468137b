//! A started run that keeps its arrays alive.

use std::fmt;
use std::sync::Arc;

use super::executor::Request;
use crate::{Error, Result};

/// What a plan's `start` returns. Either way, the caller can get the arrays back.
pub type Started<A> = std::result::Result<Pending<A>, Refused<A>>;

/// A run in flight, from a plan's `start`. It owns the run's arrays until it is finished; dropping
/// it finishes it too.
///
/// ```
/// let mut plan = gridloom::Redistribute::<u8>::transpose(&[2, 2], 1, 0).build()?;
/// let pending = plan.start(vec![1, 2, 3, 4], vec![0; 4])?;
/// let (_rows, columns) = pending.finish()?;
/// assert_eq!(columns, [1, 3, 2, 4]);
/// # Ok::<(), gridloom::Error>(())
/// ```
#[must_use]
pub struct Pending<A> {
    request: Request,
    /// An `Arc`, since a `Box` would claim to be the only way to arrays that the run also reaches.
    arrays: Arc<A>,
}

impl<A> Pending<A> {
    /// Keeps `arrays` where `start` has seen them for as long as its request, or leaks both.
    pub(super) fn new(arrays: A, start: impl FnOnce(&mut A) -> Result<Request>) -> Started<A> {
        let mut arrays = Arc::new(arrays);
        match start(Arc::get_mut(&mut arrays).expect("it is new")) {
            Ok(request) => Ok(Pending { request, arrays }),
            Err(error) => {
                Err(Refused { error, arrays: Arc::into_inner(arrays).expect("it is never cloned") })
            }
        }
    }

    /// Moves data on without waiting, and says whether [`finish`](Self::finish) would return at
    /// once.
    pub fn test(&self) -> Result<bool> {
        self.request.test()
    }

    /// Waits until the run is complete or, on a GPU, queued in full, and gives the arrays back.
    pub fn finish(self) -> Result<A> {
        self.request.finish()?;
        Ok(Arc::into_inner(self.arrays).expect("it is never cloned"))
    }
}

impl<A> fmt::Debug for Pending<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

/// A start that failed, with the arrays that it was given. `?` turns it into its [`Error`].
///
/// ```
/// let mut plan = gridloom::Redistribute::<u8>::transpose(&[2, 2], 1, 0).build()?;
/// let too_short = plan.start(vec![1, 2, 3], vec![0; 4]).unwrap_err();
/// assert_eq!(too_short.arrays.0, [1, 2, 3]);
/// # Ok::<(), gridloom::Error>(())
/// ```
#[non_exhaustive]
pub struct Refused<A> {
    /// Why the start failed.
    pub error: Error,
    /// What the start was given.
    pub arrays: A,
}

impl<A> From<Refused<A>> for Error {
    fn from(refused: Refused<A>) -> Error {
        refused.error
    }
}

impl<A> fmt::Debug for Refused<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<A> fmt::Display for Refused<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<A> std::error::Error for Refused<A> {}
