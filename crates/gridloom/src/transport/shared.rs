//! Shared memory. On a node the producer writes straight into the receiver's inbox, so the data
//! is never copied; between nodes it travels as in `p2p`. Declines if shared memory runs out.
//!
//! Exchanges are counted. A sender writes exchange n only once the receiver has consumed n − 1,
//! and then marks n ready; the counters only grow, so no rank has to reset them.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::p2p::{self, Messenger};
use super::{Exchange, Transport, inbox_bytes, segment};
use crate::comm::Communicator;
use crate::memory::{Buffer, CACHE_LINE, Span, page_bytes};
use crate::options::Settings;
use crate::pattern::Message;
use crate::{ErrorKind, Result};

/// Each maps the segments of all the others, and a process may have only 65,530 mappings.
const MOST_THREAD_RANKS: usize = 64;

/// The ranks, this one among them, that may share memory with this one. Ascending.
pub(super) fn neighbours(comm: &Communicator, settings: &Settings) -> Vec<usize> {
    let group = |rank| rank / settings.ranks_per_node.unwrap_or(usize::MAX);
    let on_node = comm.node().ranks.iter().copied();
    on_node.filter(|&r| group(r) == group(comm.rank())).collect()
}

pub(super) fn bind(
    comm: &Communicator,
    exchanges: &[Exchange],
    settings: &Settings,
) -> Result<Box<dyn Transport>> {
    let near = neighbours(comm, settings);
    // A process alone should not need /dev/shm.
    if comm.size() == 1 {
        return p2p::bind(comm, exchanges, settings);
    } else if comm.ranks_in_process() > MOST_THREAD_RANKS {
        let reason = format!("method shared serves at most {MOST_THREAD_RANKS} thread ranks");
        return Err(ErrorKind::Resources.error(reason));
    }
    let me = near.binary_search(&comm.rank()).expect("a rank is near itself");
    let random = RandomState::new().hash_one(std::process::id());
    let token = comm.broadcast(0, format!("{random:016x}").as_bytes())?;
    let name = |rank| format!("/gridloom-{}-{rank}", String::from_utf8_lossy(&token));
    let header = Header { senders: near.len(), exchanges: exchanges.len() };

    // Only what neighbours write need be shared. A rank's own message comes last in its inbox, and
    // is better off in private memory, which needs no reserving and can have huge pages.
    let is_neighbour = |rank| rank != comm.rank() && near.binary_search(&rank).is_ok();
    let written = exchanges.iter().flat_map(Exchange::receives);
    let written = written.filter(|(message, _)| is_neighbour(message.peer));
    let shared_len =
        written.map(|(_, bytes)| bytes.end).max().unwrap_or(0).next_multiple_of(page_bytes());
    let len = shared_len + header.bytes();
    let too_large = |error| decline(&format!("create {len} bytes of"), error);
    let created = segment::create(&name(comm.rank()), len).map_err(too_large);
    let (own_name, file, buffer) = comm.agree(created)?;

    let is_target = |rank| {
        let mut sends = exchanges.iter().flat_map(|e| &e.pattern.sends);
        rank != comm.rank() && sends.any(|message| message.peer == rank)
    };
    let attach = |&rank: &usize| {
        let buffer = is_target(rank).then(|| segment::attach(&name(rank)));
        let failed = |error| decline(&format!("open rank {rank}'s"), error);
        Ok(buffer.transpose().map_err(failed)?.map(|b| header.on(b)))
    };
    let targets = comm.agree(near.iter().map(attach).collect())?;

    drop(own_name);
    comm.agree(segment::reserve(&file, len).map_err(too_large))?;
    let own = header.on(buffer);
    own.publish_offsets(exchanges, &near);
    let inbox = comm.agree(Buffer::partly_shared(inbox_bytes(exchanges), &file, shared_len))?;
    Ok(Box::new(Shared {
        messenger: Messenger::new(comm, exchanges, settings, Arc::new(inbox), near.clone())?,
        near,
        me,
        own,
        targets,
        begun: 0,
    }))
}

fn decline(action: &str, cause: std::io::Error) -> crate::Error {
    ErrorKind::Resources.error(format!(
        "method shared cannot {action} shared memory: {cause}; enlarge /dev/shm or use p2p"
    ))
}

/// The counters at the end of each segment: a cache line for how many exchanges the owner has
/// consumed, one per sender for the last that it has made ready, and then a table of where each
/// sender's message begins in each exchange.
#[derive(Clone, Copy)]
struct Header {
    senders: usize,
    exchanges: usize,
}

const WORDS_PER_LINE: usize = CACHE_LINE / size_of::<usize>();

impl Header {
    fn bytes(self) -> usize {
        (1 + self.senders) * CACHE_LINE + self.senders * self.exchanges * size_of::<usize>()
    }

    fn on(self, buffer: Buffer) -> Segment {
        Segment { header: self, buffer }
    }
}

/// The shared part of one rank's inbox, and its counters.
struct Segment {
    header: Header,
    buffer: Buffer,
}

impl Segment {
    fn inbox(&self) -> Span {
        let len = self.buffer.len() - self.header.bytes();
        self.buffer.span().part(0..len)
    }

    fn word(&self, index: usize) -> &AtomicUsize {
        let start = self.inbox().len() + index * size_of::<usize>();
        let word = self.buffer.span().part(start..start + size_of::<usize>());
        // SAFETY: the word is aligned, lives as long as `self`, and is only used atomically.
        unsafe { AtomicUsize::from_ptr(word.start().cast()) }
    }

    fn consumed(&self) -> &AtomicUsize {
        self.word(0)
    }

    fn ready(&self, sender: usize) -> &AtomicUsize {
        self.word((1 + sender) * WORDS_PER_LINE)
    }

    fn offset(&self, exchange: &Exchange, sender: usize) -> &AtomicUsize {
        let senders = self.header.senders;
        self.word((1 + senders) * WORDS_PER_LINE + exchange.index * senders + sender)
    }

    fn publish_offsets(&self, exchanges: &[Exchange], near: &[usize]) {
        for exchange in exchanges {
            for (message, bytes) in exchange.receives() {
                if let Ok(sender) = near.binary_search(&message.peer) {
                    self.offset(exchange, sender).store(bytes.start, Relaxed);
                }
            }
        }
        self.consumed().store(0, Release);
    }
}

struct Shared {
    /// Carries this rank's own pieces and those between nodes.
    messenger: Messenger,
    near: Vec<usize>,
    /// This rank's place in `near`, which also numbers senders and `targets`.
    me: usize,
    own: Segment,
    targets: Vec<Option<Segment>>,
    begun: usize,
}

impl Shared {
    /// The place in `near` of a message's peer, if that is another rank of this node.
    fn neighbour(&self, message: &Message) -> Option<usize> {
        let place = self.near.binary_search(&message.peer).ok();
        place.filter(|&place| place != self.me)
    }

    fn target(&self, message: &Message) -> Option<&Segment> {
        self.targets[self.neighbour(message)?].as_ref()
    }
}

impl Transport for Shared {
    fn open(&mut self, exchange: &Exchange) -> Result<()> {
        self.begun += 1;
        self.messenger.open(exchange)
    }

    fn reserve(&mut self, exchange: &Exchange, chunk: usize, places: &mut [Span]) -> Result<bool> {
        for (message, place) in exchange.pattern.sends.iter().zip(&mut *places) {
            if let Some((target, piece)) = self.target(message).zip(message.piece_of_chunk(chunk)) {
                if target.consumed().load(Acquire) + 1 < self.begun {
                    return Ok(false);
                }
                let start = target.offset(exchange, self.me).load(Relaxed);
                *place = target.inbox().part(exchange.bytes(piece, start));
            }
        }
        self.messenger.reserve(exchange, chunk, places)
    }

    fn send(&mut self, exchange: &Exchange, chunk: usize) -> Result<()> {
        if chunk + 1 == exchange.pattern.chunks.len() {
            for target in exchange.pattern.sends.iter().filter_map(|m| self.target(m)) {
                target.ready(self.me).store(self.begun, Release);
            }
        }
        self.messenger.send(exchange, chunk)
    }

    fn arrived(&mut self, exchange: &Exchange) -> Result<bool> {
        let messages_arrived = self.messenger.arrived(exchange)?;
        let receives = exchange.pattern.receives.iter();
        let mut senders = receives.filter_map(|message| self.neighbour(message));
        Ok(messages_arrived && senders.all(|s| self.own.ready(s).load(Acquire) >= self.begun))
    }

    fn release(&mut self) {
        self.own.consumed().store(self.begun, Release);
    }

    fn inbox(&self) -> Span {
        self.messenger.inbox()
    }

    fn workspace_bytes(&self) -> usize {
        self.messenger.workspace_bytes()
    }
}
