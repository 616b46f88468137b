//! Deferred freeing of objects that only all ranks together can free. Ranks drop their plans at
//! different moments, so the communicator holds these objects until a later plan finds that every
//! rank has dropped them.

use std::sync::Arc;

use crate::Result;
use crate::comm::Communicator;

/// An object from outside MPI that all ranks must free together, such as NVSHMEM's memory.
pub(crate) trait CollectiveFree: Send + Sync {
    /// Frees the object. Collective. It is never called if the communicator is dropped first.
    fn free(&self);
}

/// An object that waits to be freed. A plan that still uses it holds a clone of the `Arc`.
#[derive(Clone)]
pub(crate) enum DeferredFree {
    Comm(Arc<gridloom_mpi::Comm>),
    Window(Arc<gridloom_mpi::Window>),
    Other(Arc<dyn CollectiveFree>),
}

impl DeferredFree {
    fn is_in_use(&self) -> bool {
        match self {
            DeferredFree::Comm(comm) => Arc::strong_count(comm) > 1,
            DeferredFree::Window(window) => Arc::strong_count(window) > 1,
            DeferredFree::Other(object) => Arc::strong_count(object) > 1,
        }
    }
}

impl Communicator {
    /// Creates an MPI object and defers its freeing. Collective. `create` may block in MPI, where
    /// no failure is noticed, so a barrier first shows that all ranks are here.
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

    /// Defers the freeing of `object` until no rank's plan uses it. All ranks must make this call.
    pub(crate) fn defer_free(&self, object: Arc<dyn CollectiveFree>) {
        self.0.deferred_frees.lock().push(DeferredFree::Other(object));
    }

    /// Frees what the plans of all ranks have dropped. Collective.
    pub(crate) fn free_dropped(&self) -> Result<()> {
        let in_use: Vec<bool> =
            self.0.deferred_frees.lock().iter().map(DeferredFree::is_in_use).collect();
        if in_use.is_empty() {
            return Ok(());
        }
        let mut in_use = self.any(&in_use)?.into_iter();
        let mut deferred = self.0.deferred_frees.lock();
        for unused in deferred.extract_if(.., |_| in_use.next() == Some(false)) {
            match unused {
                DeferredFree::Window(window) => {
                    let window = Arc::into_inner(window).expect("no plan holds it");
                    window.free().map_err(|error| self.poison(error.into()))?;
                }
                DeferredFree::Other(object) => object.free(),
                // Dropping a communicator frees it.
                DeferredFree::Comm(_) => {}
            }
        }
        Ok(())
    }
}
