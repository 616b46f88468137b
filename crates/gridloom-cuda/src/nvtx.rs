//! Named ranges for NVIDIA's profilers. Without NVTX's library there are none.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use crate::binding::binding;
use crate::{Gpu, Interface};

const FILES: &[&str] = &["libnvtx3interop.so.1", "libnvToolsExt.so.1"];

binding! {
    fn nvtxRangePushA(*const c_char) -> c_int;
    #[safe] fn nvtxRangePop() -> c_int;
}

pub(crate) fn interface() -> Interface {
    Interface { headers: &["nvtx3/nvToolsExt.h"], files: FILES, facts: Api::facts() }
}

/// The loaded NVTX library.
#[derive(Clone, Copy)]
pub struct Ranges(&'static Api);

impl Ranges {
    /// Loads NVTX, if it is installed.
    pub fn find(gpu: &Gpu) -> Option<Ranges> {
        static API: OnceLock<Option<Api>> = OnceLock::new();
        let load = || Api::find(gpu.places.open(FILES, "NVTX", "").ok()?.0, "NVTX").ok();
        API.get_or_init(load).as_ref().map(Ranges)
    }

    /// Begins a range on this thread.
    pub fn push(self, name: &CStr) {
        // SAFETY: the name is a C string, which NVTX copies.
        unsafe { (self.0.nvtxRangePushA)(name.as_ptr()) };
    }

    /// Ends this thread's innermost range, if it has one.
    pub fn pop(self) {
        (self.0.nvtxRangePop)();
    }
}
