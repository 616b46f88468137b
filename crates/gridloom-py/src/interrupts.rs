//! Lets Ctrl-C interrupt gridloom. Python runs a signal's handler only on its main thread and
//! between bytecodes, so gridloom's waits and planning check for signals now and then.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

/// The time between checks. A check takes the GIL, which another thread may hold for milliseconds.
const INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    static LAST_CHECKED: Cell<Instant> = Cell::new(Instant::now());
    /// The exception that has interrupted this thread's present call.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
    /// The flag that interrupts this thread, if it is a thread rank.
    static STOP: RefCell<Option<Stop>> = const { RefCell::new(None) };
}

/// Passes an interrupt of the main thread on to thread ranks.
#[pyclass(frozen)]
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

#[pymethods]
impl Stop {
    #[new]
    fn new() -> Stop {
        Stop::default()
    }

    fn set(&self) {
        self.0.store(true, Relaxed);
    }
}

impl Stop {
    /// Lets the flag interrupt this thread's calls.
    pub fn watch_on_this_thread(&self) {
        STOP.set(Some(self.clone()));
    }
}

/// Tells whether this thread's present call should stop.
pub fn is_requested() -> bool {
    if LAST_CHECKED.get().elapsed() > INTERVAL && RAISED.with_borrow(Option::is_none) {
        LAST_CHECKED.set(Instant::now());
        let raised = match STOP.with_borrow(|stop| stop.as_ref().map(|stop| stop.0.load(Relaxed))) {
            Some(is_set) => is_set.then(|| PyKeyboardInterrupt::new_err(())),
            None => Python::try_attach(|py| py.check_signals().err()).flatten(),
        };
        RAISED.set(raised);
    }
    RAISED.with_borrow(Option::is_some)
}

/// Removes the exception that has interrupted the call that this thread has just made.
pub fn take() -> Option<PyErr> {
    RAISED.take()
}
