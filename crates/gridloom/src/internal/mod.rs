//! What the command, the bindings and the tests need beyond the public interface. It changes with them.

mod machine;

pub use crate::comm::{
    Thresholds, change_wait_thresholds, exit_in_failure, omitted_communicator, set_interrupt_hook,
    threads_with_delays,
};
pub use crate::floats::masked;
pub use crate::memory::{bytes_set_aside, collected, zeros};
pub use crate::ops::fft::{Preview, PreviewStage};
pub use crate::pattern::Load;
use crate::{Communicator, Result};
pub use machine::Machine;

/// An error on all ranks unless each node has the memory for its ranks' `bytes`, besides their plans.
/// Collective.
pub fn require_memory(comm: &Communicator, what: &str, bytes: usize) -> Result<()> {
    comm.require_memory(what, bytes)
}

/// Refuses a forgotten communicator, for an `operation` that would give a wrong result without one.
pub fn require_given(comm: &Communicator, operation: &str) -> Result<()> {
    comm.require_given(operation)
}

/// Runs `work`. Meanwhile, reports of a deadlock describe this rank by `activity`, such as "is in a sum".
pub fn while_doing<T>(comm: &Communicator, activity: &str, work: impl FnOnce() -> T) -> T {
    comm.while_doing(activity, work)
}

/// Every rank's `value`, one after another. Collective, with equal lengths.
pub fn all_gather_bytes(comm: &Communicator, value: &[u8]) -> Result<Vec<u8>> {
    comm.all_gather_bytes(value)
}
