//! Values kept on the caller's communicators as MPI attributes. A table keyed by handle would
//! go stale, since MPI reuses the handles of freed communicators.

use std::any::Any;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use crate::abi::{Abi, Handle};
use crate::{Error, Result, Runtime};

type Cached = Arc<dyn Any + Send + Sync>;

/// The attribute key under which `cached` stores its values.
static KEY: OnceLock<Result<c_int>> = OnceLock::new();

impl Runtime {
    /// The value cached on `comm`, made by `create` on first use and released when the
    /// communicator is freed.
    ///
    /// # Safety
    /// `comm` is a live communicator of this MPI, or its null communicator.
    pub unsafe fn cached<T: Any + Send + Sync, E: From<Error>>(
        &self,
        comm: usize,
        create: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<Arc<T>, E> {
        self.refuse_null(comm)?;
        let key = KEY.get_or_init(|| self.new_key()).clone()?;
        let handle = self.library.handle(comm);
        let (mut value, mut found) = (null_mut(), 0);
        // SAFETY: the communicator is not null, so it is live.
        self.call(|mpi| unsafe { mpi.MPI_Comm_get_attr(handle, key, &mut value, &mut found) })?;
        if found != 0 {
            // SAFETY: only `attach` stores under this key, and its box lives as long as the
            // communicator.
            let cached = unsafe { &*value.cast::<Cached>() }.clone();
            return Ok(cached.downcast().expect("one type is cached"));
        }
        let created = Arc::new(create()?);
        if comm == self.world() {
            // The world's attributes are deleted inside MPI_Finalize, too late for the MPI
            // calls that dropping the value would make.
            std::mem::forget(created.clone());
        }
        // SAFETY: the communicator is not null, so it is live.
        unsafe { self.attach(handle, key, created.clone()) }?;
        Ok(created)
    }

    /// Drops `value` at the start of `MPI_Finalize`, whoever calls that. The standard deletes the
    /// attributes of `MPI_COMM_SELF` first, while all of MPI still works.
    pub fn drop_at_finalize(&self, value: impl Any + Send + Sync) -> Result<()> {
        let own = self.library.handle(self.library.constants().comm_self);
        // SAFETY: `MPI_COMM_SELF` lives as long as MPI.
        unsafe { self.attach(own, self.new_key()?, Arc::new(value)) }
    }

    /// Stores `value` on `comm`, until MPI deletes the attribute.
    ///
    /// # Safety
    /// `comm` is a live communicator of this MPI.
    unsafe fn attach(&self, comm: Handle, key: c_int, value: Cached) -> Result<()> {
        let value = Box::into_raw(Box::new(value));
        // SAFETY: the communicator is live, and `release` takes the box back.
        self.call(|mpi| unsafe { mpi.MPI_Comm_set_attr(comm, key, value.cast()) })
    }

    fn new_key(&self) -> Result<c_int> {
        let copy = self.library.constants().comm_null_copy_fn;
        let delete = match self.library.abi() {
            Abi::Mpich => release::<c_int> as *const () as usize,
            Abi::OpenMpi | Abi::Standard => release::<Handle> as *const () as usize,
        };
        let mut key = 0;
        // SAFETY: both callbacks have the signatures of this ABI.
        self.call(|mpi| unsafe { mpi.MPI_Comm_create_keyval(copy, delete, &mut key, null_mut()) })?;
        Ok(key)
    }
}

/// MPI's callback for deleting an attribute. `H` is the ABI's type of communicator handle.
unsafe extern "C" fn release<H>(_: H, _: c_int, value: *mut c_void, _: *mut c_void) -> c_int {
    // SAFETY: MPI hands back, once, the box that `attach` stored.
    drop(unsafe { Box::from_raw(value.cast::<Cached>()) });
    0
}
