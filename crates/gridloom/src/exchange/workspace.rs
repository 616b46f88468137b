//! The staging memory of plans: their own, shared among several, or lent by the caller.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use super::INBOX_SLOTS;
use super::segment::Segments;
use super::state::Space;
use crate::arrays::written;
use crate::backend::{Allocation, Event, Registration};
use crate::comm::Communicator;
use crate::error::require;
use crate::memory::{Buffer, Span};
use crate::{ElementsMut, Result};

/// Staging memory that several plans of one rank can share. Cloning gives the same workspace.
///
/// It grows to what the largest of its plans needs. Those plans cannot be in flight together, and
/// all ranks must give the same plans the same workspace.
///
/// ```
/// use gridloom::{Communicator, Redistribute, Workspace};
///
/// let comm = Communicator::world()?;
/// let workspace = Workspace::borrowing();
/// let builder = Redistribute::<f64>::transpose(&[64, 48], 1, 0).comm(&comm);
/// let mut plan = builder.workspace(&workspace).build()?;
/// let (rows, mut columns) = (plan.allocate_source()?, plan.allocate_target()?);
///
/// let mut spare = vec![0u8; workspace.bytes()];
/// workspace.lend(&mut spare, || plan.run(&rows, &mut columns))?;
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Workspace {
    is_borrowing: bool,
    pub(super) state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    /// What the largest plan needs to be lent.
    pub wanted: usize,
    pub on_host: Option<Buffer>,
    /// Of `on_device`, and dropped before it.
    pub registrations: Vec<Registration>,
    pub on_device: Option<Box<dyn Allocation>>,
    /// The GPU of its plans, and a point behind the last run there.
    pub last_use: Option<(usize, Box<dyn Event>)>,
    pub lent: Option<Span>,
    /// By inbox_slot: those on the host, and those on the GPU.
    pub segments: [[Option<Arc<Segments>>; INBOX_SLOTS]; 2],
    /// The communicator of the plan that is running in it.
    pub user: Option<Communicator>,
    /// Whether a plan has been started and not finished. Unlike `user`, this does not depend on
    /// how fast a rank is.
    pub is_claimed: bool,
}

impl Workspace {
    /// A workspace that allocates its own memory, and serves every method.
    pub fn new() -> Workspace {
        Workspace::default()
    }

    /// A workspace with no memory of its own: its plans run within [`lend`](Self::lend). The
    /// methods `shared`, `rma`, `ipc` and `nvshmem` need memory of a special kind, and decline it.
    pub fn borrowing() -> Workspace {
        Workspace { is_borrowing: true, ..Workspace::default() }
    }

    /// The bytes that its plans need on this rank: what it holds, or what must be lent to it.
    pub fn bytes(&self) -> usize {
        let state = self.state.lock();
        let shared = state.segments.iter().flatten().flatten().map(|one| one.own.inbox().len());
        let private = state
            .on_host
            .iter()
            .map(Buffer::len)
            .chain(state.on_device.iter().map(|memory| memory.span().len()));
        if self.is_borrowing { state.wanted } else { private.chain(shared).sum() }
    }

    /// Lets the plans of a [`borrowing`](Self::borrowing) workspace use and overwrite `memory`
    /// during `work`. An exchange that `work` leaves in flight is waited for. Plans on a GPU need
    /// device memory, and use it in the order of their stream.
    pub fn lend<T: Pod, R>(
        &self,
        memory: &mut (impl ElementsMut<T> + ?Sized),
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        // SAFETY: it is borrowed for the call.
        unsafe { self.lend_span(written(memory), work) }
    }

    /// # Safety
    /// Nothing else uses the memory during the call.
    pub(crate) unsafe fn lend_span<R>(
        &self,
        memory: Span,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        require!(self.state.lock().lent.is_none(), "the workspace has been lent memory already");
        self.replace_loan(Some(memory))?;
        let _loan = Loan(self);
        work()
    }

    /// Whoever lends the memory answers for it.
    pub(crate) fn replace_loan(&self, memory: Option<Span>) -> Result<()> {
        require!(
            self.is_borrowing,
            "only a workspace from Workspace::borrowing can be lent memory"
        );
        let mut state = self.state.lock();
        require!(state.user.is_none(), "a plan is in flight in this workspace; finish it first");
        state.lent = memory;
        Ok(())
    }

    /// The bytes by which it must grow on the host, to hold `private` bytes and each inbox_slot's inbox.
    pub(super) fn growth(&self, private: usize, inboxes: impl Iterator<Item = usize>) -> usize {
        let state = self.state.lock();
        let held = |inbox_slot: &Option<Arc<Segments>>| {
            inbox_slot.as_ref().map_or(0, |s| s.own.inbox().len())
        };
        let lanes = inboxes.zip(&state.segments[Space::Host as usize]);
        let shared: usize =
            lanes.map(|(bytes, inbox_slot)| bytes.saturating_sub(held(inbox_slot))).sum();
        shared + private.saturating_sub(state.on_host.as_ref().map_or(0, Buffer::len))
    }

    pub(crate) fn is_borrowing(&self) -> bool {
        self.is_borrowing
    }

    /// An error on all ranks if thread ranks have given the same one. Collective.
    pub(crate) fn require_one_each(&self, comm: &Communicator) -> Result<()> {
        if comm.ranks_in_process() > 1 {
            let all = comm.all_gather(Arc::as_ptr(&self.state).addr())?;
            let distinct = all.into_iter().collect::<HashSet<_>>().len();
            require!(distinct == comm.size(), "each thread rank needs a workspace of its own");
        }
        Ok(())
    }

    /// Which kind it is, for comparing between ranks.
    pub(crate) fn kind(given: Option<&Workspace>) -> String {
        let kind = |given: &Workspace| if given.is_borrowing { "borrowing" } else { "given" };
        given.map_or("unset", kind).into()
    }
}

/// Ends a loan, also when unwinding.
struct Loan<'a>(&'a Workspace);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.state.lock().lent = None;
        let user = || self.0.state.lock().user.clone();
        // A plan leaves the workspace when its exchange completes or fails.
        while let Some(comm) = user() {
            comm.await_in_flight();
            std::thread::yield_now();
        }
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}
