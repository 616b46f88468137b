//! What only all ranks together can free. Ranks drop plans at different moments, so the
//! communicator keeps these objects until a later plan finds that all have.

use std::sync::Arc;

use crate::Result;
use crate::comm::Communicator;

/// Something of a GPU that must outlast every rank's use.
pub(crate) trait GpuResource: Send + Sync {
    /// Collective. It is not called if the communicator is dropped first.
    fn free(&self);
}

#[derive(Clone)]
pub(crate) enum DeferredFree {
    Comm(Arc<gridloom_mpi::Comm>),
    Window(Arc<gridloom_mpi::Window>),
    GpuResource(Arc<dyn GpuResource>),
}

impl DeferredFree {
    fn is_in_use(&self) -> bool {
        match self {
            DeferredFree::Comm(comm) => Arc::strong_count(comm) > 1,
            DeferredFree::Window(window) => Arc::strong_count(window) > 1,
            DeferredFree::GpuResource(joint) => Arc::strong_count(joint) > 1,
        }
    }
}

impl Communicator {
    /// Collective. `create` may block in MPI, so all ranks first show that they are here.
    pub(in crate::comm) fn create_with_deferred_free<T>(
        &self,
        create: impl FnOnce() -> gridloom_mpi::Result<T>,
        kind: fn(Arc<T>) -> DeferredFree,
    ) -> Result<Arc<T>> {
        self.barrier()?;
        let created = Arc::new(self.agree(create().map_err(Into::into))?);
        self.0.deferred_frees.lock().push(kind(created.clone()));
        Ok(created)
    }

    /// All ranks must keep one.
    pub(crate) fn keep(&self, joint: Arc<dyn GpuResource>) {
        self.0.deferred_frees.lock().push(DeferredFree::GpuResource(joint));
    }

    /// Frees what the plans of all ranks have dropped. Collective.
    pub(crate) fn free_dropped(&self) -> Result<()> {
        let in_use: Vec<bool> =
            self.0.deferred_frees.lock().iter().map(DeferredFree::is_in_use).collect();
        if in_use.is_empty() {
            return Ok(());
        }
        let mut in_use = self.any(&in_use)?.into_iter();
        let mut kept = self.0.deferred_frees.lock();
        for unused in kept.extract_if(.., |_| in_use.next() == Some(false)) {
            match unused {
                DeferredFree::Window(window) => {
                    let window = Arc::into_inner(window).expect("no plan holds it");
                    window.free().map_err(|error| self.poison(error.into()))?;
                }
                DeferredFree::GpuResource(joint) => joint.free(),
                DeferredFree::Comm(_) => {}
            }
        }
        Ok(())
    }
}
