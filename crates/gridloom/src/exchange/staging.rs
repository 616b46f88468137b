//! How one plan divides its workspace, and its hold on it during a run.

use std::any::Any;
use std::sync::Arc;

use super::segment::{self, Segments};
use super::state::{BufferKind, ExchangeState, MessageProgress, Space};
use super::workspace::State;
use super::{Context, Exchange, Workspace};
use crate::Result;
use crate::backend::{Backend, StreamRole};
use crate::comm::Communicator;
use crate::error::require;
use crate::memory::{Buffer, CACHE_LINE, Span};

/// Exchanges can alternate between two inboxes, so that a pass reads one while it fills the next.
pub(crate) const INBOX_SLOTS: usize = 2;

/// By space: the bytes of each inbox_slot's inbox, of the outbox, and of the spare part.
type Sizes = [[usize; INBOX_SLOTS + 2]; 2];

pub(crate) struct Staging {
    comm: Communicator,
    workspace: Workspace,
    pub backend: Arc<dyn Backend>,
    sizes: Sizes,
    shared_bytes: usize,
    cannot_be_stopped: bool,
}

/// Where the inboxes that neighbours write to lie.
fn segment_space(manifest: &ExchangeState) -> Space {
    if manifest.mode.method.needs_gpu() { Space::Device } else { Space::Host }
}

impl Staging {
    /// Grows the workspace for these exchanges, which run one at a time, and for `spare` bytes
    /// more. Collective.
    pub fn new(context: &Context, exchanges: &[&Exchange], spare: usize) -> Result<Staging> {
        let Context { comm, workspace, backend, .. } = *context;
        let mut staging = Staging {
            comm: comm.clone(),
            workspace: workspace.clone(),
            backend: backend.clone(),
            sizes: Sizes::default(),
            shared_bytes: 0,
            cannot_be_stopped: exchanges.iter().any(|exchange| exchange.cannot_be_stopped()),
        };
        staging.sizes[staging.space() as usize][INBOX_SLOTS + 1] = spare;
        // No lock is held during a collective: its wait may end a run, which takes the lock.
        comm.agree(staging.require_free())?;
        if backend.is_gpu() {
            segment::free_deserted();
        }
        for space in [Space::Host, Space::Device] {
            for exchange in exchanges {
                let parts = [INBOX_SLOTS, exchange.manifest.inbox_slot].into_iter();
                for (part, bytes) in parts.zip(exchange.staging_bytes(space)) {
                    let size = &mut staging.sizes[space as usize][part];
                    *size = bytes.max(*size);
                }
            }
        }
        let inboxes = (0..INBOX_SLOTS).map(|inbox_slot| {
            let on_host =
                |m: &&ExchangeState| m.inbox_slot == inbox_slot && segment_space(m) == Space::Host;
            let manifests = exchanges.iter().map(|exchange| &exchange.manifest).filter(on_host);
            manifests
                .map(|manifest| manifest.receives.bytes(BufferKind::Segment))
                .max()
                .unwrap_or(0)
        });
        let on_host = workspace.growth(staging.private_bytes(Space::Host), inboxes);
        comm.require_memory("a plan's workspaces", on_host)?;
        let grown = staging.grow(&mut workspace.state.lock());
        comm.agree(grown)?;
        for space in [Space::Host, Space::Device] {
            for inbox_slot in 0..INBOX_SLOTS {
                let sharing = exchanges.iter().filter(|e| e.uses_segments()).map(|e| &e.manifest);
                let sharing =
                    sharing.filter(|m| m.inbox_slot == inbox_slot && segment_space(m) == space);
                let inboxes = sharing.clone().map(|m| m.receives.bytes(BufferKind::Segment));
                // A receiver needs a sender's segment only for its event.
                let is_needed = |stream: &&MessageProgress| match stream.home {
                    BufferKind::Receiver => !stream.is_own,
                    home => home == BufferKind::Segment && space == Space::Device,
                };
                let streams =
                    sharing.flat_map(|m| m.sends.streams.iter().chain(&m.receives.streams));
                let peers = streams.filter(is_needed).map(|stream| stream.peer).collect();
                inboxes
                    .max()
                    .map(|bytes| staging.share((space, inbox_slot), bytes, peers))
                    .transpose()?;
            }
        }
        Ok(staging)
    }

    /// Where the plan's arrays lie.
    fn space(&self) -> Space {
        if self.backend.is_gpu() { Space::Device } else { Space::Host }
    }

    /// Makes a inbox_slot's segments anew, unless those of all ranks serve already. Collective.
    fn share(
        &mut self,
        (space, inbox_slot): (Space, usize),
        mut bytes: usize,
        mut targets: Vec<usize>,
    ) -> Result<()> {
        self.shared_bytes += bytes;
        let old = self.workspace.state.lock().segments[space as usize][inbox_slot].clone();
        let (mut token, mut is_foreign, mut serves) = (0, false, false);
        if let Some(old) = old {
            (token, is_foreign) = (old.token, !old.comm.is_same(&self.comm));
            let reached: Vec<_> = old.targets().collect();
            serves = bytes <= old.own.inbox().len() && targets.iter().all(|t| reached.contains(t));
            bytes = bytes.max(old.own.inbox().len());
            targets.extend(reached);
        }
        let all = self.comm.all_gather([token, is_foreign.into(), serves.into()])?;
        require!(
            all.iter().all(|&[other, is_foreign, _]| other == token && is_foreign == 0),
            "method {} cannot use a workspace that it uses with another communicator, or that \
             ranks have given to different plans",
            ["shared", "ipc"][space as usize]
        );
        if all.iter().any(|&[_, _, serves]| serves == 0) {
            let segments = Segments::new(
                &self.comm,
                Some(&self.backend).filter(|_| space == Space::Device),
                bytes,
                &targets,
            )?;
            self.workspace.state.lock().segments[space as usize][inbox_slot] =
                Some(Arc::new(segments));
        }
        if self.backend.is_gpu() && space == Space::Host {
            self.workspace.state.lock().segments[0][inbox_slot]
                .iter()
                .for_each(|all| all.pin(&*self.backend));
        }
        Ok(())
    }

    /// A GPU's copies on the host are never in borrowed memory.
    fn borrows(&self, space: Space) -> bool {
        self.workspace.is_borrowing() && space == self.space()
    }

    /// Borrowed memory may begin anywhere in a cache line.
    fn private_bytes(&self, space: Space) -> usize {
        let bytes: usize = self.sizes[space as usize].iter().sum();
        bytes + if self.borrows(space) && bytes > 0 { CACHE_LINE - 1 } else { 0 }
    }

    fn grow(&self, state: &mut State) -> Result<()> {
        require_free(state)?;
        let [on_host, on_device] = [Space::Host, Space::Device]
            .map(|space| if self.borrows(space) { 0 } else { self.private_bytes(space) });
        if on_host > state.on_host.as_ref().map_or(0, Buffer::len) {
            state.on_host = Some(Buffer::for_plan(on_host)?);
        }
        if let Some(gpu) = self.backend.gpu() {
            let (first, _) = match &mut state.last_use {
                Some(known) => known,
                none => none.insert((gpu.context_id, self.backend.new_event()?)),
            };
            require!(*first == gpu.context_id, "the workspace serves plans on another GPU");
            if on_device > state.on_device.as_ref().map_or(0, |memory| memory.span().len()) {
                // There may not be room for both. After a failure, each plan grows it again.
                state.registrations.clear();
                state.on_device = None;
                state.on_device = Some(self.backend.allocate(on_device)?);
            }
            state
                .on_host
                .iter()
                .filter(|_| on_host > 0)
                .for_each(|buffer| self.backend.pin_buffer(buffer));
        }
        state.wanted = state.wanted.max(self.private_bytes(self.space()));
        Ok(())
    }

    /// What this plan needs of its workspace.
    pub fn bytes(&self) -> usize {
        self.private_bytes(Space::Host) + self.private_bytes(Space::Device) + self.shared_bytes
    }

    /// What a plan with this staging uses in all, in words.
    pub fn resources(&self, threads: usize, bytes: usize) -> String {
        let gpu = self.backend.gpu().map(|gpu| format!("GPU {} ({})", gpu.ordinal, gpu.model));
        let workers = gpu.unwrap_or_else(|| format!("threads {threads}"));
        format!("this rank: {workers}, workspace {:.1} MiB", bytes as f64 / f64::from(1 << 20))
    }

    /// Whether the caller's stream may be left to wait for a started run until its finish.
    pub fn joins_late(&self) -> bool {
        self.backend.is_gpu() && !self.workspace.is_borrowing()
    }

    /// Runs what a run begins with, or all of it. Collective.
    pub fn collectively<R>(&mut self, work: impl FnOnce(&mut Staging) -> Result<R>) -> Result<R> {
        let comm = self.comm.clone();
        let result = comm.collectively(|| {
            self.backend.begin_run()?;
            work(self)
        });
        if result.is_err() && self.cannot_be_stopped {
            comm.abandon(true);
        }
        result
    }

    /// An error unless the plan's kernels can use these.
    pub fn require_reachable(&self, name: &str, arrays: &[Span]) -> Result<()> {
        arrays.iter().try_for_each(|&array| self.backend.require_reachable(name, array))
    }

    /// An error if another plan is in flight in the workspace.
    pub fn require_free(&self) -> Result<()> {
        require_free(&self.workspace.state.lock())
    }

    /// Keeps other plans out until the result is dropped.
    pub fn claim(&self) -> Claim {
        self.workspace.state.lock().is_claimed = true;
        Claim(self.workspace.clone())
    }

    /// Takes the workspace for a run that needs `spare` bytes of the spare part.
    pub fn lease(&mut self, spare: usize) -> Result<Lease> {
        let mut state = self.workspace.state.lock();
        let (before, space) = (self.sizes, self.space() as usize);
        let mut sizes = before;
        sizes[space][INBOX_SLOTS + 1] = spare;
        self.sizes[space][INBOX_SLOTS + 1] = before[space][INBOX_SLOTS + 1].max(spare);
        self.grow(&mut state).inspect_err(|_| self.sizes = before)?;
        let owned = [
            state.on_host.as_ref().map(Buffer::span),
            state.on_device.as_ref().map(|memory| memory.span()),
        ];
        let mut memories = owned.map(|memory| memory.unwrap_or(Span::EMPTY));
        if self.workspace.is_borrowing() {
            let lent = state.lent.unwrap_or(Span::EMPTY);
            self.require_reachable("the lent memory", &[lent])?;
            memories[space] = lent.aligned();
            require!(
                memories[space].len() >= sizes[space].iter().sum(),
                "the plan needs {} bytes of workspace, but {} are lent to it",
                self.private_bytes(self.space()),
                lent.len()
            );
        }
        if let Some((_, last_use)) = &state.last_use {
            self.backend.wait(StreamRole::Caller, &**last_use)?;
        }
        state.user = Some(self.comm.clone());
        let (comm, workspace, backend) =
            (self.comm.clone(), self.workspace.clone(), self.backend.clone());
        Ok(Lease { comm, workspace, backend, memories, sizes, exposure: None })
    }
}

fn require_free(state: &State) -> Result<()> {
    require!(
        state.user.is_none() && !state.is_claimed,
        "another plan is in flight in this workspace; finish it first"
    );
    Ok(())
}

pub(crate) struct Claim(Workspace);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.state.lock().is_claimed = false;
    }
}

/// The workspace during a run. Dropping it without [`end`](Self::end) abandons the run.
pub(crate) struct Lease {
    comm: Communicator,
    workspace: Workspace,
    backend: Arc<dyn Backend>,
    /// By space.
    memories: [Span; 2],
    sizes: Sizes,
    /// Once messages may be under way: whether the job must end if they are abandoned.
    exposure: Option<bool>,
}

impl Lease {
    fn part(&self, space: Space, index: usize) -> Span {
        let sizes = &self.sizes[space as usize];
        let start: usize = sizes[..index].iter().sum();
        self.memories[space as usize].part(start..start + sizes[index])
    }

    pub(super) fn inbox(&self, space: Space, inbox_slot: usize) -> Span {
        self.part(space, inbox_slot)
    }

    pub(super) fn outbox(&self, space: Space) -> Span {
        self.part(space, INBOX_SLOTS)
    }

    /// It lies where the plan's arrays do.
    pub fn spare(&self) -> Span {
        self.part(if self.backend.is_gpu() { Space::Device } else { Space::Host }, INBOX_SLOTS + 1)
    }

    pub(super) fn segments(&self, manifest: &ExchangeState) -> Arc<Segments> {
        let all = &self.workspace.state.lock().segments[segment_space(manifest) as usize];
        all[manifest.inbox_slot].clone().expect("segments are made with the plan")
    }

    /// Makes the workspace's own device memory known to a library, unless a registration that
    /// `is_known` accepts exists already. The workspace drops the registration before the memory.
    pub(super) fn register<T: Any + Send + Sync>(
        &self,
        is_known: impl Fn(&T) -> bool,
        register: impl FnOnce(Span) -> Result<T>,
    ) -> Result<()> {
        let State { on_device, registrations, .. } = &mut *self.workspace.state.lock();
        let is_new = !registrations.iter().filter_map(|any| any.downcast_ref()).any(is_known);
        if let Some(memory) = on_device.as_ref().filter(|_| is_new) {
            registrations.push(Box::new(register(memory.span())?));
        }
        Ok(())
    }

    /// Notes that messages are about to use the workspace, and perhaps the caller's arrays.
    pub(super) fn expose(&mut self, arrays_too: bool) {
        let is_lent = self.workspace.is_borrowing() && self.memories.iter().any(|m| m.len() > 0);
        self.exposure = Some(arrays_too || is_lent);
    }

    /// Gives the workspace back after a complete run.
    pub fn end(mut self) -> Result<()> {
        self.backend.check()?;
        self.exposure = None;
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(is_borrowed) = self.exposure.filter(|_| self.comm.size() > 1) {
            self.comm.abandon(is_borrowed);
            self.backend.drain();
            // MPI may still write there.
            let state = &mut *self.workspace.state.lock();
            let registrations = std::mem::take(&mut state.registrations);
            std::mem::forget((registrations, state.on_host.take(), state.on_device.take()));
        }
        let mut state = self.workspace.state.lock();
        if let Some((_, last_use)) = &state.last_use
            && self.backend.record(&**last_use, StreamRole::Caller).is_err()
        {
            // Without the event, only waiting keeps the next user behind this run.
            let _ = self.backend.wait_until_idle();
        }
        state.user = None;
    }
}
