//! The check that a node has the memory that its ranks are about to use.

use super::Communicator;
use crate::{ErrorKind, Result, memory};

impl Communicator {
    /// An error on all ranks unless each node has the memory for its ranks' `bytes`. The kernel would
    /// grant each rank its share, and kill one when the pages are first used. Collective.
    pub(crate) fn require_memory(&self, what: &str, bytes: usize) -> Result<()> {
        let (all, capacity) = (self.all_gather(bytes)?, memory::capacity());
        let needed = self.node().ranks.iter().map(|&rank| all[rank]).fold(0, usize::saturating_add);
        let refusal = || {
            ErrorKind::Resources.error(format!(
                "cannot allocate {needed} bytes for {what} on a node that has {capacity}"
            ))
        };
        self.agree(if needed <= capacity { Ok(()) } else { Err(refusal()) })
    }
}
