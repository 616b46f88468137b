//! Getting the bytes of a pattern to their ranks: one driver, and a file per method.

mod driver;
mod p2p;
mod segment;
mod shared;

use std::ops::Range;

pub(crate) use driver::Channel;

use crate::comm::Communicator;
use crate::memory::{CACHE_LINE, Span};
use crate::options::Settings;
use crate::pattern::{Message, Patch, Pattern, extent};
use crate::{Method, Result};

/// A method's resources for some exchanges that take turns in one inbox.
///
/// The driver calls `open`; `reserve` and `send` for each chunk; `arrived`; and `release`. No
/// call blocks: one that returns false is repeated.
trait Transport: Send + Sync {
    /// Starts to receive.
    fn open(&mut self, exchange: &Exchange) -> Result<()>;

    /// Sets, for each message to send, the place where this chunk's piece is to be written.
    fn reserve(&mut self, exchange: &Exchange, chunk: usize, places: &mut [Span]) -> Result<bool>;

    /// Hands over the pieces that were written.
    fn send(&mut self, exchange: &Exchange, chunk: usize) -> Result<()>;

    /// Whether all messages have come, and all sent ones have left.
    fn arrived(&mut self, exchange: &Exchange) -> Result<bool>;

    /// Lets the next exchange overwrite the inbox.
    fn release(&mut self);

    /// The received messages, at the offsets that [`Exchange::receives`] gives.
    fn inbox(&self) -> Span;

    /// The memory that this transport has allocated.
    fn workspace_bytes(&self) -> usize;
}

/// Collective. An error, the same on all ranks, says why the method declines.
type Bind = fn(&Communicator, &[Exchange], &Settings) -> Result<Box<dyn Transport>>;

/// Every method, in the order in which `auto` tries them.
const METHODS: [(Method, Bind); 2] = [(Method::Shared, shared::bind), (Method::P2p, p2p::bind)];

/// Calls `bind` with each method that `wanted` allows, until one serves.
pub(crate) fn first_that_serves<T>(
    wanted: Method,
    mut bind: impl FnMut(Method) -> Result<T>,
) -> Result<T> {
    let allowed = |&method: &Method| wanted == Method::Auto || wanted == method;
    let mut methods = METHODS.iter().map(|(method, _)| *method).filter(allowed);
    let first = bind(methods.next().expect("every method is listed"));
    methods.fold(first, |result, method| result.or_else(|_| bind(method)))
}

/// Whether some data has to travel as messages. The same on all ranks.
pub(crate) fn uses_messages(method: Method, comm: &Communicator, settings: &Settings) -> bool {
    let reached_directly = match method {
        Method::Shared => shared::neighbours(comm, settings).len(),
        _ => 1,
    };
    reached_directly < comm.size()
}

/// A pattern in bytes.
pub(crate) struct Exchange {
    pub pattern: Pattern,
    pub element_bytes: usize,
    /// Its place among the exchanges of its transport.
    index: usize,
}

impl Exchange {
    /// Each message to receive, and its bytes in the inbox.
    fn receives(&self) -> impl Iterator<Item = (&Message, Range<usize>)> {
        self.pattern.receives.iter().scan(0, |next, message| {
            let bytes = *next..*next + message.len() * self.element_bytes;
            *next = bytes.end.next_multiple_of(CACHE_LINE);
            Some((message, bytes))
        })
    }

    /// The bytes of a piece whose message begins at `message_start`.
    fn bytes(&self, piece: &Patch, message_start: usize) -> Range<usize> {
        let byte = |element| message_start + element * self.element_bytes;
        let elements = extent(piece);
        byte(elements.start)..byte(elements.end)
    }

    /// Where in the inbox the message from `peer` begins.
    fn inbox_offset(&self, peer: usize) -> usize {
        let found = self.receives().find(|(message, _)| message.peer == peer);
        found.map_or(0, |(_, bytes)| bytes.start)
    }
}

/// The size of an inbox that fits each of these exchanges.
fn inbox_bytes(exchanges: &[Exchange]) -> usize {
    let ends = exchanges.iter().flat_map(Exchange::receives);
    ends.map(|(_, bytes)| bytes.end).max().unwrap_or(0)
}
