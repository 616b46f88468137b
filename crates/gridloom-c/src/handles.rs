//! The objects that C holds. A handle is a number that is never used again, so a stale one is known.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::Arc;

use gridloom::untyped::{Arguments, Plan};
use gridloom::{Communicator, Layout, Result, Workspace};
use parking_lot::Mutex;

use crate::boundary::{Out, guard, invalid};

/// The last number that was given out, and the objects by theirs.
static OBJECTS: Mutex<(usize, BTreeMap<usize, Named>)> = Mutex::new((0, BTreeMap::new()));

type Named = (&'static str, Arc<dyn Any + Send + Sync>);

pub trait Object: Send + 'static {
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

#[repr(transparent)]
pub struct Handle<T>(usize, PhantomData<T>);

impl<T: Object> Handle<T> {
    pub fn new(object: T) -> Handle<T> {
        let (last, objects) = &mut *OBJECTS.lock();
        // It looks like an aligned pointer.
        *last += 16;
        objects.insert(*last, (T::NAME, Arc::new(Mutex::new(object))));
        Handle(*last, PhantomData)
    }

    pub fn number(&self) -> usize {
        self.0
    }

    pub fn is_null(&self) -> bool {
        self.0 == 0
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        let found = OBJECTS.lock().1.get(&self.0).cloned();
        let (name, any) = found.ok_or_else(|| {
            let fault = if self.is_null() { "is null" } else { "has been destroyed, or is none" };
            invalid(format!("the {} {fault}", T::NAME))
        })?;
        let other = |_| invalid(format!("a {name} was given for a {}", T::NAME));
        work(&mut any.downcast::<Mutex<T>>().map_err(other)?.lock())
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
    /// Makes an object, and leaves a null handle if that fails. `make` is told whether there is a
    /// place for it, so that it can tell the other ranks.
    pub fn make(&self, make: impl FnOnce(Result<()>) -> Result<T>) -> Result<()> {
        let has_place = self.put(Handle(0, PhantomData));
        let object = make(has_place.clone())?;
        has_place.and_then(|()| self.put(Handle::new(object)))
    }
}

fn destroy(handle: usize) -> Result<()> {
    let removed = OBJECTS.lock().1.remove(&handle);
    let stale = || invalid("the handle has been destroyed already, or is none");
    (handle == 0 || removed.is_some()).then_some(()).ok_or_else(stale)
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_destroy(handle: usize) -> c_int {
    guard(|| destroy(handle))
}
