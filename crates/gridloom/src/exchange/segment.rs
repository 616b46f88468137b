//! The inboxes that the ranks of a node share, each with the counters that guard it.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;

use super::handshake::{self, Channel};
use super::ipc::{self, DeviceInbox};
use super::shm;
use crate::backend::Backend;
use crate::comm::Communicator;
use crate::memory::{Buffer, CACHE_LINE, Span};
use crate::{Error, ErrorKind, Result};

/// This process's inboxes on GPUs, each with the number of processes that have opened it. Freeing
/// one before they have all closed it is undefined, whatever has become of their communicator.
static EXPORTED: Mutex<Vec<(Arc<Segment>, u64)>> = Mutex::new(Vec::new());

/// Frees the inboxes on GPUs that no rank has any longer.
pub(super) fn free_deserted() {
    let is_in_use = |(own, visitors): &(Arc<Segment>, u64)| {
        Arc::strong_count(own) > 1 || own.departures().load(Acquire) < *visitors
    };
    EXPORTED.lock().retain(is_in_use);
}

/// This rank's inbox, and those of the ranks that it writes to.
pub(super) struct Segments {
    pub comm: Communicator,
    /// The same on all ranks that made these together.
    pub token: u64,
    /// By place on the node.
    targets: Vec<Option<Segment>>,
    pub own: Arc<Segment>,
    turns: AtomicU64,
}

impl Segments {
    /// An inbox of `bytes` here, and access to those of `peers`. With a GPU they lie there, and only
    /// the counters on the host. Collective.
    pub fn new(
        comm: &Communicator,
        gpu: Option<&Arc<dyn Backend>>,
        bytes: usize,
        peers: &[usize],
    ) -> Result<Segments> {
        let token = comm.all_gather(RandomState::new().hash_one(std::process::id()))?[0];
        let name = |rank| format!("/gridloom-{token:016x}-{rank}");
        let senders = comm.node().ranks.len();
        let on_host = if gpu.is_some() { 0 } else { bytes };
        let len = on_host.next_multiple_of(CACHE_LINE) + Segment::counter_bytes(senders);
        let too_large = |error| decline(&format!("create {len} bytes of"), error);
        let created = shm::create(&name(comm.rank()), len).map_err(too_large);
        let (own_name, file, buffer) = comm.agree(created)?;

        let attach = |rank: &usize| {
            let buffer = peers.contains(rank).then(|| shm::attach(&name(*rank))).transpose();
            let failed = |error| decline(&format!("open rank {rank}'s"), error);
            Ok(buffer.map_err(failed)?.map(|buffer| Segment { buffer, senders, on_device: None }))
        };
        let mut targets: Vec<Option<Segment>> =
            comm.agree(comm.node().ranks.iter().map(attach).collect())?;
        drop(own_name);
        comm.agree(shm::reserve(&file, len).map_err(too_large))?;
        let mut own = Segment { buffer, senders, on_device: None };
        let near: Vec<_> =
            comm.node().ranks.iter().copied().filter(|r| peers.contains(r)).collect();
        if let Some(gpu) = gpu {
            let (inbox, others) = ipc::inboxes(comm, gpu, token, bytes, &near)?;
            own.on_device = Some(inbox);
            let opened = targets.iter_mut().flatten().zip(others);
            opened.for_each(|(segment, inbox)| segment.on_device = Some(inbox));
        }
        let own = Arc::new(own);
        if gpu.is_some() && comm.ranks_in_process() == 1 {
            EXPORTED.lock().push((own.clone(), near.len() as u64));
        }
        Ok(Segments { comm: comm.clone(), token, own, targets, turns: AtomicU64::new(0) })
    }

    /// Readies inboxes on the host for copies from and to a GPU.
    pub fn pin(&self, gpu: &dyn Backend) {
        self.targets
            .iter()
            .flatten()
            .chain([&*self.own])
            .for_each(|one| gpu.pin_buffer(&one.buffer));
    }

    /// The ranks whose inboxes this one can reach.
    pub fn targets(&self) -> impl Iterator<Item = usize> {
        let ranks = self.comm.node().ranks.iter().zip(&self.targets);
        ranks.filter(|(_, segment)| segment.is_some()).map(|(&rank, _)| rank)
    }

    pub fn target(&self, place: usize) -> &Segment {
        self.targets[place].as_ref().expect("targets are attached when a plan is made")
    }

    /// The number of the next turn, from 1.
    pub fn next_turn(&self) -> u64 {
        self.turns.fetch_add(1, Relaxed) + 1
    }
}

impl Drop for Segments {
    fn drop(&mut self) {
        for target in self.targets.iter_mut().flatten() {
            if target.on_device.take().is_some() {
                target.departures().fetch_add(1, Release);
            }
        }
    }
}

fn decline(action: &str, cause: std::io::Error) -> Error {
    let is_full = cause.kind() == std::io::ErrorKind::StorageFull;
    let advice = if is_full { "; enlarge /dev/shm or use p2p" } else { "" };
    let message = format!("method shared cannot {action} shared memory: {cause}{advice}");
    ErrorKind::Resources.error(message)
}

/// One rank's inbox, followed by a cache line for each counter.
pub(super) struct Segment {
    buffer: Buffer,
    senders: usize,
    pub on_device: Option<Arc<DeviceInbox>>,
}

impl Segment {
    fn counter_bytes(senders: usize) -> usize {
        (1 + 2 * senders) * CACHE_LINE
    }

    fn counters_start(&self) -> usize {
        self.buffer.len() - Self::counter_bytes(self.senders)
    }

    pub fn inbox(&self) -> Span {
        let on_host = || self.buffer.span().part(0..self.counters_start());
        self.on_device.as_ref().map_or_else(on_host, |inbox| inbox.span)
    }

    fn line(&self, index: usize) -> &[AtomicU64; CACHE_LINE / size_of::<u64>()] {
        let start = self.counters_start() + index * CACHE_LINE;
        let line = self.buffer.span().part(start..start + CACHE_LINE);
        // SAFETY: the words are aligned, live as long as `self`, and are only used atomically.
        unsafe { &*line.start().cast() }
    }

    /// Ends the owner's turn.
    pub fn release(&self, turn: u64) {
        handshake::release(&self.line(0)[0], turn);
    }

    /// How many peers have closed the inbox on the GPU.
    fn departures(&self) -> &AtomicU64 {
        &self.line(0)[1]
    }

    /// The way in for the rank at this place on the node.
    pub fn channel(&self, sender: usize, turn: u64) -> Channel<'_> {
        let [ready, purpose, ..] = self.line(1 + 2 * sender);
        let (released, consumed) = (&self.line(0)[0], &self.line(2 + 2 * sender)[0]);
        Channel { turn, released, ready, purpose, consumed }
    }
}
