//! MPI objects that only all ranks together can free. Ranks drop plans at different moments, so
//! the communicator keeps these objects until a later plan finds that all have.

use std::sync::Arc;

use super::Communicator;
use crate::Result;

#[derive(Clone)]
pub(super) enum Kept {
    Comm(Arc<gridloom_mpi::Comm>),
    Window(Arc<gridloom_mpi::Window>),
}

impl Kept {
    fn is_in_use(&self) -> bool {
        match self {
            Kept::Comm(comm) => Arc::strong_count(comm) > 1,
            Kept::Window(window) => Arc::strong_count(window) > 1,
        }
    }
}

impl Communicator {
    /// Collective. `create` may block in MPI, so all ranks first show that they are here.
    pub(super) fn create_kept<T>(
        &self,
        create: impl FnOnce() -> gridloom_mpi::Result<T>,
        kind: fn(Arc<T>) -> Kept,
    ) -> Result<Arc<T>> {
        self.barrier()?;
        let created = Arc::new(self.agree(create().map_err(Into::into))?);
        self.0.kept.lock().push(kind(created.clone()));
        Ok(created)
    }

    /// Frees what the plans of all ranks have dropped. Collective.
    pub(crate) fn free_dropped(&self) -> Result<()> {
        let in_use: Vec<bool> = self.0.kept.lock().iter().map(Kept::is_in_use).collect();
        if in_use.is_empty() {
            return Ok(());
        }
        let mut in_use = self.any(&in_use)?.into_iter();
        let mut kept = self.0.kept.lock();
        for unused in kept.extract_if(.., |_| in_use.next() == Some(false)) {
            if let Kept::Window(window) = unused {
                let window = Arc::into_inner(window).expect("no plan holds it");
                window.free().map_err(|error| self.poison(error.into()))?;
            }
        }
        Ok(())
    }
}
