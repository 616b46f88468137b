//! The host as a backend. It does its work at once, so it has nothing to order or to wait for.

mod boxes;
mod copier;
mod dot;
mod kernels;
mod long;
mod specs;

use std::sync::Arc;

use dot::HostDot;
use kernels::HostKernels;

use super::{Allocation, Backend, DotKernel, Event, Kernels, Lowering, Pass, StreamRole, Tiling};
use crate::error::require;
use crate::memory::{Buffer, Span};
use crate::options::Settings;
use crate::{Communicator, CudaEvent, CudaStream, Device, ErrorKind, Result};

pub(crate) struct HostBackend;

impl Backend for HostBackend {
    fn device(&self) -> Device {
        Device::Cpu
    }

    fn lower(self: Arc<Self>, lowering: &Lowering, passes: &[&Pass]) -> Result<Box<dyn Kernels>> {
        Ok(Box::new(HostKernels::new(lowering, passes)?))
    }

    fn dot_kernel(
        self: Arc<Self>,
        comm: &Communicator,
        settings: &Settings,
        counted: Vec<bool>,
    ) -> Result<Box<dyn DotKernel>> {
        Ok(Box::new(HostDot::new(comm, settings, counted)?))
    }

    fn tilings(&self, _: &Communicator, sizes: &[usize], _: Option<usize>) -> Result<Vec<Tiling>> {
        Ok(sizes.iter().map(|&bytes| Tiling { bytes, shape: None }).collect())
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(Buffer::for_plan(bytes)?))
    }

    fn require_reachable(&self, name: &str, array: Span) -> Result<()> {
        require!(!array.is_on_device(), "{name} is in device memory, but the plan runs on the CPU");
        Ok(())
    }

    fn set_next_stream(&self, _: CudaStream) -> Result<()> {
        Err(ErrorKind::InvalidArgument.error("a plan on the CPU cannot take a stream"))
    }

    fn add_next_event(&self, _: CudaEvent) -> Result<()> {
        Err(ErrorKind::InvalidArgument.error("a plan on the CPU cannot take an event"))
    }

    fn new_event(&self) -> Result<Box<dyn Event>> {
        Ok(Box::new(AlwaysComplete))
    }

    unsafe fn copy(&self, _: StreamRole, from: Span, to: Span) -> Result<()> {
        // SAFETY: the trait's contract makes both spans valid, disjoint and free of other writers.
        unsafe { to.copy_from(from) };
        Ok(())
    }

    unsafe fn copy_all(
        &self,
        role: StreamRole,
        pairs: &mut dyn Iterator<Item = [Span; 2]>,
    ) -> Result<()> {
        for [from, to] in pairs {
            // SAFETY: the trait's contract has each pair meet the conditions of `copy`.
            unsafe { self.copy(role, from, to) }?;
        }
        Ok(())
    }
}

struct AlwaysComplete;

impl Event for AlwaysComplete {
    fn is_complete(&self) -> Result<bool> {
        Ok(true)
    }
}

impl Allocation for Buffer {
    fn span(&self) -> Span {
        Buffer::span(self)
    }
}
