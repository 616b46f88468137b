//! What the command, the bindings and the tests need beyond the public interface. It changes with them.

pub use crate::comm::threads_with_delays;
pub use crate::floats::masked;
pub use crate::machine::Machine;
pub use crate::memory::{bytes_set_aside, collected};
pub use crate::ops::fft::{Preview, PreviewStage};
pub use crate::pattern::Load;
use crate::{Communicator, Result};

/// An error on all ranks unless each node has the memory for its ranks' `bytes`, besides their plans.
/// Collective.
pub fn require_memory(comm: &Communicator, what: &str, bytes: usize) -> Result<()> {
    comm.require_memory(what, bytes)
}
