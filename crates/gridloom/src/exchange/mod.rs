//! Getting the bytes of a pattern to their ranks: one driver, and a file per method.

mod alltoall;
mod collective;
mod context;
mod crystal;
mod datatype;
mod driver;
mod gpu_pipeline;
mod handshake;
mod host_check;
mod ipc;
mod nccl;
mod neighbor;
mod nvshmem;
mod p2p;
mod rma;
mod segment;
mod shared;
mod shm;
mod spec;
mod staging;
mod state;
mod stats;
mod workspace;

use std::fmt;

pub(crate) use context::{Context, PlanName};
pub(crate) use driver::{Exchange, Packer};
pub(crate) use spec::ExchangeSpec;
pub(crate) use staging::{Claim, INBOX_SLOTS, Lease, Staging};
pub(crate) use state::Messages;
use state::{BufferKind, ExchangeState, Space};
pub use workspace::Workspace;

use crate::comm::Communicator;
use crate::memory::Span;
use crate::options::Settings;
use crate::{Method, Permutation, Result, Schedule};

/// A method's resources for one exchange. No call waits for another rank.
trait Transport: Send + Sync {
    /// Begins a run, and sets the places of the pieces that it houses itself.
    fn open(&mut self, manifest: &mut ExchangeState, lease: &Lease, arrays: Arrays) -> Result<()>;

    /// Sends what the manifest offers, receives where it has room, and enters what has left and
    /// arrived. Returns whether none of its calls is still pending.
    ///
    /// # Safety
    /// The manifest's places and the arrays stay valid, and are used only as the manifest allows,
    /// until this returns true with everything arrived. Otherwise the transport is leaked.
    unsafe fn advance(&mut self, manifest: &mut ExchangeState) -> Result<bool>;

    /// Lets the next exchange overwrite what has arrived.
    fn release(&mut self) -> Result<()> {
        Ok(())
    }

    /// The present run's turn in resources that plans take turns in, if any. The same on all ranks.
    fn turn(&self) -> u64 {
        0
    }

    /// The ranks that the present run waits for.
    fn awaited(&self, manifest: &ExchangeState) -> Vec<usize> {
        // What is to be sent may only be held up behind what has not arrived.
        let unfinished = [&manifest.receives, &manifest.sends].map(Messages::unfinished_peers);
        unfinished.into_iter().find(|peers| !peers.is_empty()).unwrap_or_default()
    }

    /// Whether it needs the workspace's shared segments. The same on all ranks.
    fn uses_segments(&self) -> bool {
        false
    }

    /// Whether it moves the rank's own block too.
    fn moves_own_block(&self) -> bool {
        false
    }

    /// What it needs of the outbox, after the pieces.
    fn outbox_bytes(&self) -> usize {
        0
    }

    fn sent(&self, manifest: &ExchangeState) -> Sent {
        let others = manifest.sends.streams.iter().filter(|stream| !stream.is_own);
        Sent { messages: others.map(|stream| stream.pieces.len()).sum(), forwarded_bytes: 0 }
    }
}

/// What leaves a rank in a run.
struct Sent {
    messages: usize,
    forwarded_bytes: usize,
}

/// The fields of the caller's source, and those of the target.
pub(crate) type Arrays<'a> = [&'a [Span]; 2];

/// Collective. An error, the same on all ranks, says why the method declines.
type Bind = fn(&Context, &ExchangeState) -> Result<Box<dyn Transport>>;

/// What the driver and the tuner know of a method.
pub(crate) struct MethodInfo {
    method: Method,
    /// The schedules worth timing, the usual one first. It serves the others too: if this is
    /// the only one, by running it.
    pub schedules: &'static [Schedule],
    /// Where it wants the pieces that it sends to a peer, and those that it receives.
    homes: fn(Peer) -> [BufferKind; 2],
    /// On a GPU, where its part of the workspace lies, unless that is for MPI to say.
    space: Option<Space>,
    /// Whether it uses MPI's collectives, which may not take device memory even if its sends do.
    is_collective: bool,
    /// Whether it needs memory of a special kind, and so cannot borrow the caller's.
    has_own_memory: bool,
    /// Whether a piece may be shorter than its receiver expects, as a compressed one is.
    takes_short_pieces: bool,
    pub can_be_persistent: bool,
    bind: Bind,
}

/// What a method may ask of a message to choose its homes.
#[derive(Clone, Copy)]
struct Peer {
    is_neighbour: bool,
    /// Whether the message goes from an array to an array, with nothing computed on the way.
    joins_arrays: bool,
}

const METHODS: [MethodInfo; 10] = [
    shared::INFO,
    p2p::INFO,
    alltoall::INFO,
    neighbor::INFO,
    rma::INFO,
    datatype::INFO,
    crystal::INFO,
    ipc::INFO,
    nccl::INFO,
    nvshmem::INFO,
];

const ALL_SCHEDULES: &[Schedule] =
    &[Schedule::Fused, Schedule::Pipelined, Schedule::Plain, Schedule::Pairwise];

pub(crate) fn carrier(method: Method) -> &'static MethodInfo {
    METHODS.iter().find(|carrier| carrier.method == method).expect("every method is listed")
}

/// How one exchange runs. Nothing in it is `auto`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mode {
    pub method: Method,
    pub schedule: Schedule,
    pub permutation: Permutation,
    pub persistent: bool,
}

impl Mode {
    /// The schedule that the driver follows.
    fn pace(&self) -> Schedule {
        match (carrier(self.method).schedules, self.schedule) {
            (&[only], _) => only,
            // In a ring, packing would have to wait for the transfers.
            (_, Schedule::Fused) if self.runs_in_streams() => Schedule::Pipelined,
            (_, schedule) => schedule,
        }
    }

    /// Whether a GPU does all of it. Nothing can then stop a rank that waits for another.
    fn runs_in_streams(&self) -> bool {
        carrier(self.method).space == Some(Space::Device)
    }

    /// Whether messages should be cut into pieces.
    pub fn wants_pieces(&self) -> bool {
        matches!(self.pace(), Schedule::Pipelined | Schedule::Fused)
    }

    /// Whether all data goes straight into its receiver's memory. The same on all ranks.
    pub fn needs_no_messages(&self, comm: &Communicator, settings: &Settings) -> bool {
        matches!(self.method, Method::Shared | Method::Ipc)
            && (0..comm.size()).all(|r| is_near(comm, settings, r))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let persistent = if self.persistent { ", persistent" } else { "" };
        write!(
            f,
            "{}, {}, permuted while {}{persistent}",
            self.method, self.schedule, self.permutation
        )
    }
}

/// Whether `rank` may share memory with this one.
fn is_near(comm: &Communicator, settings: &Settings, rank: usize) -> bool {
    let group = |rank| rank / settings.ranks_per_node.unwrap_or(usize::MAX);
    comm.node().place(rank).is_some() && group(rank) == group(comm.rank())
}
