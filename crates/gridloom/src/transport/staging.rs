//! How one plan divides its workspace, and its hold on it during a run.

use std::sync::Arc;

use super::manifest::Home;
use super::segment::Segments;
use super::workspace::State;
use super::{Context, Exchange, Workspace};
use crate::Result;
use crate::comm::Communicator;
use crate::error::require;
use crate::memory::{Buffer, CACHE_LINE, Span};

/// Exchanges can alternate between two inboxes, so that a pass reads one while it fills the next.
pub(crate) const LANES: usize = 2;

pub(crate) struct Staging {
    comm: Communicator,
    workspace: Workspace,
    /// The bytes of each lane's inbox, of the outbox, and of the spare part.
    sizes: [usize; LANES + 2],
    shared_bytes: usize,
}

impl Staging {
    /// Grows the workspace for these exchanges, which run one at a time, and for `spare` bytes
    /// more. Collective.
    pub fn new(context: &Context, exchanges: &[&Exchange], spare: usize) -> Result<Staging> {
        let Context { comm, workspace, .. } = *context;
        let in_lane = |lane| exchanges.iter().copied().filter(move |e| e.manifest.lane == lane);
        let inbox =
            |lane, home| in_lane(lane).map(|e| e.manifest.receives.bytes(home)).fold(0, usize::max);
        let outbox = exchanges.iter().map(|exchange| exchange.outbox_bytes());
        let sizes = [
            inbox(0, Home::Workspace),
            inbox(1, Home::Workspace),
            outbox.fold(0, usize::max),
            spare,
        ];
        let mut staging =
            Staging { comm: comm.clone(), workspace: workspace.clone(), sizes, shared_bytes: 0 };
        // No lock is held during a collective: its wait may end a run, which takes the lock.
        comm.agree(staging.require_free())?;
        for lane in (0..LANES).filter(|&lane| in_lane(lane).any(Exchange::uses_segments)) {
            let streams = in_lane(lane).flat_map(|exchange| &exchange.manifest.sends.streams);
            let targets = streams.filter(|stream| stream.home == Home::Receiver && !stream.is_own);
            staging.share(lane, inbox(lane, Home::Segment), targets.map(|s| s.peer).collect())?;
        }
        let grown = staging.grow(&mut workspace.state.lock());
        comm.agree(grown)?;
        Ok(staging)
    }

    /// Makes a lane's segments anew, unless those of all ranks serve already. Collective.
    fn share(&mut self, lane: usize, mut bytes: usize, mut targets: Vec<usize>) -> Result<()> {
        self.shared_bytes += bytes;
        let old = self.workspace.state.lock().segments[lane].clone();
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
            "method shared cannot use a workspace that it uses with another communicator, or that \
             ranks have given to different plans"
        );
        if all.iter().any(|&[_, _, serves]| serves == 0) {
            let segments = Segments::new(&self.comm, bytes, &targets)?;
            self.workspace.state.lock().segments[lane] = Some(Arc::new(segments));
        }
        Ok(())
    }

    /// Borrowed memory may begin anywhere in a cache line.
    fn private_bytes(&self) -> usize {
        let bytes: usize = self.sizes.iter().sum();
        bytes + if self.workspace.is_borrowing() && bytes > 0 { CACHE_LINE - 1 } else { 0 }
    }

    fn grow(&self, state: &mut State) -> Result<()> {
        require_free(state)?;
        let bytes = self.private_bytes();
        if !self.workspace.is_borrowing() && bytes > state.owned.as_ref().map_or(0, Buffer::len) {
            state.owned = Some(Buffer::private(bytes)?);
        }
        state.wanted = state.wanted.max(bytes);
        Ok(())
    }

    /// What this plan needs of its workspace.
    pub fn bytes(&self) -> usize {
        self.private_bytes() + self.shared_bytes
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
        let mut sizes = self.sizes;
        sizes[LANES + 1] = spare;
        let before = self.sizes;
        self.sizes[LANES + 1] = before[LANES + 1].max(spare);
        self.grow(&mut state).inspect_err(|_| self.sizes = before)?;
        let memory = state.owned.as_ref().map(Buffer::span).or(state.lent).unwrap_or(Span::EMPTY);
        require!(
            memory.aligned().len() >= sizes.iter().sum(),
            "the plan needs {} bytes of workspace, but {} are lent to it",
            self.private_bytes(),
            memory.len()
        );
        state.user = Some(self.comm.clone());
        let (comm, workspace) = (self.comm.clone(), self.workspace.clone());
        Ok(Lease { comm, workspace, memory: memory.aligned(), sizes, exposure: None })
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
    memory: Span,
    sizes: [usize; LANES + 2],
    /// Once messages may be under way: whether some of them use the caller's memory.
    exposure: Option<bool>,
}

impl Lease {
    fn part(&self, index: usize) -> Span {
        let start: usize = self.sizes[..index].iter().sum();
        self.memory.part(start..start + self.sizes[index])
    }

    pub(super) fn inbox(&self, lane: usize) -> Span {
        self.part(lane)
    }

    pub(super) fn outbox(&self) -> Span {
        self.part(LANES)
    }

    pub fn spare(&self) -> Span {
        self.part(LANES + 1)
    }

    pub(super) fn segments(&self, lane: usize) -> Arc<Segments> {
        let segments = self.workspace.state.lock().segments[lane].clone();
        segments.expect("segments are made with the plan")
    }

    /// Notes that messages are about to use the workspace, and perhaps the caller's arrays.
    pub(super) fn expose(&mut self, arrays_too: bool) {
        let is_lent = self.workspace.is_borrowing() && self.memory.len() > 0;
        self.exposure = Some(arrays_too || is_lent);
    }

    /// Gives the workspace back after a complete run.
    pub fn end(mut self) {
        self.exposure = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(is_borrowed) = self.exposure {
            self.comm.abandon(is_borrowed);
            // MPI may still write there.
            std::mem::forget(self.workspace.state.lock().owned.take());
        }
        self.workspace.state.lock().user = None;
    }
}
