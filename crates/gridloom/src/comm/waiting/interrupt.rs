//! Lets a binding stop waits and planning, as Python does for Ctrl-C.

use std::sync::OnceLock;

static HOOK: OnceLock<fn() -> bool> = OnceLock::new();

/// Has the calling thread's wait or planning fail when `hook` returns true. Waits call it often, and so
/// does each step of planning. A process has one hook.
pub fn set_interrupt_hook(hook: fn() -> bool) {
    HOOK.get_or_init(|| hook);
}

pub(crate) fn is_requested() -> bool {
    HOOK.get().is_some_and(|hook| hook())
}
