//! The check that MPI's world is the job that the launcher started.

use crate::{Error, Launcher, Result, Runtime};

impl Runtime {
    /// One MPI's launcher with another's library starts many one-rank jobs and says nothing.
    pub(crate) fn check_launcher(&self) -> Result<()> {
        let size = self.world_size()?;
        match Launcher::detect() {
            Some(Launcher { name, ranks: Some(ranks), .. }) if ranks != size => {
                Err(Error(format!(
                    "{name} started {ranks} ranks but {} ({}) sees {size}: the launcher belongs to \
                 another MPI; use this library's launcher, or set GRIDLOOM_LIBMPI to the \
                 launcher's library",
                    self.library.version(),
                    self.library.path(),
                )))
            }
            _ => Ok(()),
        }
    }
}
