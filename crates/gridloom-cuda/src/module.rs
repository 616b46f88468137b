//! The kernels that are loaded into a context, and launching them.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr::null_mut;

use bytemuck::Pod;
use parking_lot::Mutex;

use crate::binding::call;
use crate::driver::get;
use crate::nvrtc::c_string;
use crate::{Compiler, Gpu, Handle, ModuleCache, Result, Stream, Unit};

/// The first architecture that has `__grid_constant__`.
const LEAST_ARCHITECTURE: u32 = 70;

/// The loaded kernels, by name. They stay loaded as long as their context lasts.
pub(crate) type Modules = Mutex<HashMap<String, Kernel>>;

#[derive(Clone, Copy)]
pub(crate) struct Kernel(Handle);

impl Gpu {
    /// The kernel for each of the unit's names. Unless all are loaded already, this compiles the unit
    /// or reads it from the cache.
    pub(crate) fn kernels(&self, unit: &Unit) -> Result<Vec<Kernel>> {
        let mut loaded = self.modules.lock();
        if !unit.names.iter().all(|name| loaded.contains_key(name)) {
            if self.architecture < LEAST_ARCHITECTURE {
                let Gpu { name, architecture, .. } = self;
                return Err(crate::Error::Failed(format!(
                    "{name} is sm_{architecture}, but the kernels need sm_{LEAST_ARCHITECTURE}"
                )));
            }
            let (compiler, sm) = (Compiler::of(self)?, self.architecture);
            let compiled = match &self.places.kernel_cache {
                Some(folder) => ModuleCache(folder).get(compiler, unit, sm)?.0,
                None => compiler.compile(unit, sm)?.0,
            };
            // SAFETY: the image is NVRTC's, and the names are C strings.
            self.within(|| unsafe {
                let module = get!(self.api, cuModuleLoadData(compiled.cubin.as_ptr().cast()))?;
                for (name, symbol) in unit.names.iter().zip(&compiled.symbols) {
                    let symbol = c_string(symbol);
                    let function = get!(self.api, cuModuleGetFunction(module, symbol.as_ptr()))?;
                    loaded.insert(name.clone(), Kernel(function));
                }
                Ok(())
            })?;
        }
        Ok(unit.names.iter().map(|name| loaded[name]).collect())
    }
}

impl Kernel {
    /// Queues the kernel with one thread block of shape `block` for each task. If a grid cannot have so
    /// many, the blocks loop over the tasks.
    ///
    /// # Safety
    /// `arguments` is the kernel's one parameter, and what that names stays valid until it has run.
    pub unsafe fn launch<A: Pod>(
        self,
        stream: Stream,
        tasks: usize,
        block: [usize; 2],
        arguments: &A,
    ) -> Result<()> {
        let Stream { gpu, handle, .. } = stream;
        let (blocks, [x, y]) = (tasks.min(gpu.limits.blocks) as u32, block.map(|n| n as u32));
        let mut list = [(&raw const *arguments).cast_mut().cast::<c_void>()];
        let list = list.as_mut_ptr();
        // SAFETY: the caller vouches for the type of the argument and the memory that it names, and
        // the driver copies the argument before it returns.
        let launch = || unsafe {
            call!(
                gpu.api,
                cuLaunchKernel(self.0, blocks, 1, 1, x, y, 1, 0, handle, list, null_mut())
            )
        };
        if tasks == 0 { Ok(()) } else { gpu.within(launch) }
    }
}
