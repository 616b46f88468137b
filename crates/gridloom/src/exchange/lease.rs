//! A plan's hold on its workspace during a run.

use std::any::Any;
use std::sync::Arc;

use super::segments::Segments;
use super::space::{BySpace, Space};
use super::state::ExchangeState;
use super::workspace::{INBOX_SLOTS, Workspace, WorkspaceState};
use crate::Result;
use crate::backend::{Backend, StreamRole};
use crate::comm::Communicator;
use crate::memory::Span;

/// The bytes of each part of a workspace's private memory in one space. The parts lie in this order.
#[derive(Clone, Copy, Default)]
pub(super) struct PartSizes {
    pub inboxes: [usize; INBOX_SLOTS],
    pub outbox: usize,
    /// Memory for the operation's own use.
    pub spare: usize,
}

impl PartSizes {
    pub fn total(&self) -> usize {
        self.inboxes.iter().sum::<usize>() + self.outbox + self.spare
    }
}

/// Keeps other plans out of a workspace from a start until its finish, when it is dropped.
pub(crate) struct Claim(Workspace);

impl Claim {
    pub(super) fn new(workspace: &Workspace) -> Claim {
        workspace.state.lock().is_claimed = true;
        Claim(workspace.clone())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.state.lock().is_claimed = false;
    }
}

/// The workspace during a run. Dropping the lease without [`end`](Self::end) abandons the run.
pub(crate) struct Lease {
    pub(super) comm: Communicator,
    pub(super) workspace: Workspace,
    pub(super) backend: Arc<dyn Backend>,
    pub(super) memories: BySpace<Span>,
    pub(super) sizes: BySpace<PartSizes>,
    pub(super) exposure: Exposure,
}

/// What messages may still be using, which decides what abandoning a run costs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exposure {
    /// No message is under way.
    Nothing,
    /// Messages use only the workspace's own memory, which can be leaked.
    Workspace,
    /// Messages use the caller's memory, or other ranks cannot be stopped, so the job must end.
    Job,
}

impl Lease {
    pub(super) fn inbox(&self, space: Space, slot: usize) -> Span {
        let sizes = &self.sizes[space].inboxes;
        let start: usize = sizes[..slot].iter().sum();
        self.memories[space].part(start..start + sizes[slot])
    }

    pub(super) fn outbox(&self, space: Space) -> Span {
        let start: usize = self.sizes[space].inboxes.iter().sum();
        self.memories[space].part(start..start + self.sizes[space].outbox)
    }

    /// The operation's own part of the workspace, on the plan's device.
    pub fn spare(&self) -> Span {
        let space = Space::of(&*self.backend);
        let end = self.sizes[space].total();
        self.memories[space].part(end - self.sizes[space].spare..end)
    }

    /// The shared inboxes that an exchange uses.
    pub(super) fn segments(&self, exchange: &ExchangeState) -> Arc<Segments> {
        let slots = &self.workspace.state.lock().segments[exchange.segment_space()];
        slots[exchange.inbox_slot].clone().expect("segments are made with the plan")
    }

    /// Makes the workspace's own device memory known to a library, unless a registration that
    /// `is_known` accepts exists already. The workspace drops the registration before the memory.
    pub(super) fn register<T: Any + Send + Sync>(
        &self,
        is_known: impl Fn(&T) -> bool,
        register: impl FnOnce(Span) -> Result<T>,
    ) -> Result<()> {
        let WorkspaceState { on_device, registrations, .. } = &mut *self.workspace.state.lock();
        let is_new = !registrations.iter().filter_map(|any| any.downcast_ref()).any(is_known);
        if let Some(memory) = on_device.as_ref().filter(|_| is_new) {
            registrations.push(Box::new(register(memory.span())?));
        }
        Ok(())
    }

    /// Notes that messages are about to use the workspace. `ends_job` says that leaking the workspace
    /// would not be enough to abandon them.
    pub(super) fn expose(&mut self, ends_job: bool) {
        let is_used = Space::BOTH.iter().any(|&space| self.memories[space].len() > 0);
        let is_lent = self.workspace.is_borrowing() && is_used;
        self.exposure = if ends_job || is_lent { Exposure::Job } else { Exposure::Workspace };
    }

    /// Gives the workspace back after a complete run.
    pub fn end(mut self) -> Result<()> {
        self.backend.check()?;
        self.exposure = Exposure::Nothing;
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.exposure != Exposure::Nothing && self.comm.size() > 1 {
            self.comm.abandon(self.exposure == Exposure::Job);
            self.backend.drain();
            // MPI cannot cancel its messages, and may still write to the workspace.
            let state = &mut *self.workspace.state.lock();
            let registrations = std::mem::take(&mut state.registrations);
            std::mem::forget((registrations, state.on_host.take(), state.on_device.take()));
        }
        let mut state = self.workspace.state.lock();
        if let Some(gpu) = &state.gpu
            && self.backend.record(&*gpu.last_run, StreamRole::Caller).is_err()
        {
            // Without the event, only waiting keeps the next user behind this run.
            let _ = self.backend.wait_until_idle();
        }
        state.user = None;
    }
}
