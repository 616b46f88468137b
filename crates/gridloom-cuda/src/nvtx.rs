//! Named ranges for NVIDIA's profilers. Without NVTX's library there are none.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use crate::binding::binding;
use crate::{Gpu, Interface};

const FILES: &[&str] = &["libnvtx3interop.so.1", "libnvToolsExt.so.1"];

binding! {
    fn nvtxRangePushA(*const c_char) -> c_int;
    fn nvtxRangePop() -> c_int;
}

pub(crate) fn interface() -> Interface {
    Interface { headers: &["nvtx3/nvToolsExt.h"], files: FILES, facts: Api::facts() }
}

/// The library.
#[derive(Clone, Copy)]
pub struct Ranges(&'static Api);

impl Ranges {
    /// If it can be found.
    pub fn find(gpu: &Gpu) -> Option<Ranges> {
        static API: OnceLock<Option<Api>> = OnceLock::new();
        let load = || Api::find(gpu.places.open(FILES, ("NVTX", "")).ok()?.0, "NVTX").ok();
        API.get_or_init(load).as_ref().map(Ranges)
    }

    /// Begins a range on this thread.
    pub fn enter(self, name: &CStr) -> Range {
        // SAFETY: NVTX copies the name.
        unsafe { (self.0.nvtxRangePushA)(name.as_ptr()) };
        Range(self.0)
    }
}

/// It ends when it is dropped.
pub struct Range(&'static Api);

impl Drop for Range {
    fn drop(&mut self) {
        // SAFETY: it takes no arguments.
        unsafe { (self.0.nvtxRangePop)() };
    }
}
