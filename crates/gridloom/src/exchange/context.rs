//! The surroundings that every part of a plan needs while it is made.

use std::fmt;
use std::sync::Arc;

use super::workspace::Workspace;
use crate::Result;
use crate::backend::cuda::{CudaBackend, CudaCopier};
use crate::backend::timer::{Activity, Timer};
use crate::backend::{Backend, Copier, HostCopier, KernelOptions, Tiling};
use crate::comm::Communicator;
use crate::options::Settings;

/// The arguments that all operations have, once the ranks have agreed on them.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub name: &'a PlanName,
    pub comm: &'a Communicator,
    pub settings: &'a Settings,
    pub workspace: &'a Workspace,
    pub backend: &'a Arc<dyn Backend>,
}

/// What error messages call a plan.
#[derive(Clone)]
pub(crate) struct PlanName {
    /// The operation in words, such as "an FFT of shape [8, 8]".
    pub operation: String,
    /// The plan's number among those of its communicator, from 1.
    pub number: usize,
}

impl PlanName {
    /// What follows "rank 3" in a message about a rank that is at `step` of a run.
    pub fn activity(&self, step: impl fmt::Display) -> String {
        format!("is in {} (plan {}, {step})", self.operation, self.number)
    }
}

impl Context<'_> {
    pub fn timer(&self, activity: Activity) -> Timer {
        Timer::new(activity, self.settings.time_stages, self.backend)
    }

    /// For moves of about `bytes` in all.
    pub fn copier(&self, tiling: Tiling, element_bytes: usize, bytes: usize) -> Result<Copier> {
        let Settings { simd, threads, .. } = *self.settings;
        let kernels = KernelOptions { simd, tile_bytes: tiling.bytes };
        match CudaBackend::of(self.backend) {
            Some(cuda) => CudaCopier::new(&cuda, element_bytes, tiling.shape).map(Copier::Cuda),
            None => HostCopier::new(kernels, element_bytes, bytes, threads).map(Copier::Host),
        }
    }
}
