//! Lets a binding stop waits and planning, as Python does for Ctrl-C.

use std::sync::OnceLock;

static HOOK: OnceLock<fn() -> bool> = OnceLock::new();

/// Sets the process's one hook. A wait, or a step of planning, fails when `hook` returns true on
/// its thread. Waits call it often, so it should be cheap.
pub fn set_interrupt_hook(hook: fn() -> bool) {
    HOOK.get_or_init(|| hook);
}

pub(crate) fn is_requested() -> bool {
    HOOK.get().is_some_and(|hook| hook())
}
