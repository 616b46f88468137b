//! The objects that C holds. A handle is a number that is never given out twice, so a stale handle
//! is refused instead of followed.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gridloom::untyped::{Arguments, Plan};
use gridloom::{Communicator, Layout, Result, Workspace};
use parking_lot::Mutex;

use crate::boundary::{Out, guard, invalid};

/// The live objects, by the numbers of their handles.
static OBJECTS: Mutex<BTreeMap<usize, Entry>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct Entry {
    /// The object's [`Object::NAME`].
    name: &'static str,
    /// A `Mutex` around the object.
    object: Arc<dyn Any + Send + Sync>,
}

/// A type that C can hold by a handle.
pub trait Object: Send + 'static {
    /// What error messages call the type.
    const NAME: &str;
}

macro_rules! objects {
    ($($type:ty: $name:literal),*) => {$(
        impl Object for $type {
            const NAME: &str = $name;
        }
    )*};
}
objects!(Communicator: "communicator", Layout: "layout", Arguments: "set of options");
objects!(Plan: "plan", Workspace: "workspace");

/// One of the header's handle types, such as `gridloom_plan`.
#[repr(transparent)]
pub struct Handle<T>(usize, PhantomData<T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T: Object> Handle<T> {
    pub fn new(object: T) -> Handle<T> {
        // Multiples of 16 look like aligned pointers, which is how C declares handles.
        static NEXT: AtomicUsize = AtomicUsize::new(16);
        let number = NEXT.fetch_add(16, Ordering::Relaxed);
        let entry = Entry { name: T::NAME, object: Arc::new(Mutex::new(object)) };
        OBJECTS.lock().insert(number, entry);
        Handle(number, PhantomData)
    }

    pub fn is_null(&self) -> bool {
        self.0 == 0
    }

    /// Runs `work` on the object, which is locked meanwhile.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let found = OBJECTS.lock().get(&self.0).cloned();
        let Entry { name, object } = found.ok_or_else(|| {
            let fault = if self.is_null() { "is null" } else { "has been destroyed, or is none" };
            invalid(format!("the {} {fault}", T::NAME))
        })?;
        let other = |_| invalid(format!("a {name} was given for a {}", T::NAME));
        work(&mut object.downcast::<Mutex<T>>().map_err(other)?.lock())
    }

    pub fn cloned(&self) -> Result<T>
    where
        T: Clone,
    {
        self.with(|object| Ok(object.clone()))
    }

    pub fn destroy(&self) -> Result<()> {
        destroy(self.0)
    }
}

impl<T: Object> Out<Handle<T>> {
    /// Makes an object, and leaves a null handle if that fails. `make` is given the error for a
    /// null result pointer, so that a collective call can tell the other ranks.
    pub fn make(&self, make: impl FnOnce(Result<()>) -> Result<T>) -> Result<()> {
        let result_check = self.put(Handle(0, PhantomData));
        let object = make(result_check.clone())?;
        result_check.and_then(|()| self.put(Handle::new(object)))
    }
}

fn destroy(handle: usize) -> Result<()> {
    let removed = OBJECTS.lock().remove(&handle);
    let stale = || invalid("the handle has been destroyed already, or is none");
    (handle == 0 || removed.is_some()).then_some(()).ok_or_else(stale)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_destroy(handle: *mut c_void) -> c_int {
    guard(|| destroy(handle.addr()))
}
