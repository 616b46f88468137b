//! The one error type. It is plain data, so that ranks can send it to each other.

/// The result of a gridloom call.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, as a message that names the cause.
///
/// ```
/// use gridloom::{ErrorKind, Layout};
///
/// let beyond_the_end = Layout::new(&[4], &[3], &[2]).unwrap_err();
/// assert_eq!(beyond_the_end.kind(), ErrorKind::InvalidArgument);
/// ```
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// Whether only one method or candidate has failed, so that planning may try another.
    is_declined: bool,
}

/// The class of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a `GRIDLOOM_*` variable is wrong, or differs between ranks.
    InvalidArgument,
    /// A file cannot be read or written, or does not hold what it should.
    File,
    /// Memory, shared memory or threads have run out.
    Resources,
    /// MPI is missing or has failed.
    Mpi,
    /// A rank failed or left during collective work; the communicator is unusable.
    Poisoned,
    /// The GPU, its driver or one of NVIDIA's libraries is missing or has failed.
    Cuda,
}

impl ErrorKind {
    const ALL: [ErrorKind; 6] = [
        ErrorKind::InvalidArgument,
        ErrorKind::File,
        ErrorKind::Resources,
        ErrorKind::Mpi,
        ErrorKind::Poisoned,
        ErrorKind::Cuda,
    ];

    /// An error of this kind.
    #[doc(hidden)]
    pub fn error(self, message: impl Into<String>) -> Error {
        Error::new(self, message)
    }
}

impl Error {
    /// An error of the program's own, to pass to `Communicator::agree`.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into(), is_declined: false }
    }

    /// Marks the error as the reason why one method declines. The mark stays on this rank.
    #[doc(hidden)]
    pub fn declined(self) -> Error {
        Error { is_declined: true, ..self }
    }

    /// Whether [`declined`](Self::declined) has marked the error.
    #[doc(hidden)]
    pub fn is_marked_declined(&self) -> bool {
        self.is_declined
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Encodes the error for another rank.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Vec<u8> {
        [&[self.kind as u8], self.message.as_bytes()].concat()
    }

    /// Decodes the result of [`to_bytes`](Self::to_bytes).
    #[doc(hidden)]
    pub fn from_bytes(bytes: &[u8]) -> Error {
        ErrorKind::ALL[usize::from(bytes[0])].error(String::from_utf8_lossy(&bytes[1..]))
    }
}

/// Returns an invalid-argument error with this message unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::ErrorKind::InvalidArgument.error(format!($($message)+)));
        }
    };
}
pub use require;
