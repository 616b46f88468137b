//! Point-to-point messages. Chunks are written into a small ring and sent from there while the
//! next is computed, so the send side needs no copy of the array. Serves every pattern.

use std::ops::Range;
use std::sync::Arc;

use super::{Exchange, Transport, inbox_bytes};
use crate::Result;
use crate::comm::{Communicator, Transfers};
use crate::memory::{Buffer, CACHE_LINE, Span};
use crate::options::Settings;
use crate::pattern::Patch;

/// One chunk being written, one travelling, and one to absorb a late receiver.
const RING_SLOTS: usize = 3;

pub(super) fn bind(
    comm: &Communicator,
    exchanges: &[Exchange],
    settings: &Settings,
) -> Result<Box<dyn Transport>> {
    let inbox = Arc::new(comm.agree(Buffer::private(inbox_bytes(exchanges)))?);
    let messenger = Messenger::new(comm, exchanges, settings, inbox, vec![comm.rank()])?;
    Ok(Box::new(messenger))
}

/// Carries every message but those of the `near` ranks.
pub(super) struct Messenger {
    rank: usize,
    /// Ascending. This rank's own pieces go straight into its inbox; the others are left out.
    near: Vec<usize>,
    inbox: Arc<Buffer>,
    incoming: Transfers,
    /// For each exchange, where this rank's message to itself begins.
    own_offsets: Vec<usize>,
    ring: Arc<Buffer>,
    slots: [Transfers; RING_SLOTS],
    slot_bytes: usize,
}

impl Messenger {
    /// Collective.
    pub fn new(
        comm: &Communicator,
        exchanges: &[Exchange],
        settings: &Settings,
        inbox: Arc<Buffer>,
        near: Vec<usize>,
    ) -> Result<Messenger> {
        let chunks = || {
            let each = exchanges.iter();
            each.flat_map(|e| (0..e.pattern.chunks.len()).map(move |chunk| (e, chunk)))
        };
        let packed = chunks().flat_map(|(exchange, chunk)| outgoing(exchange, chunk, &near));
        let slot_bytes = packed.map(|(_, bytes)| bytes.end).max().unwrap_or(0);
        let slot_bytes = slot_bytes.next_multiple_of(CACHE_LINE);
        let slots_used = chunks().map(|(_, chunk)| chunk % RING_SLOTS + 1).max();
        let ring = Buffer::private(slot_bytes * slots_used.unwrap_or(0));
        let ring = Arc::new(comm.agree(ring)?);

        let tag = comm.take_tag();
        let transfers = |buffer| Transfers::new(comm, buffer, tag, settings.max_message_bytes);
        let mut incoming = transfers(&inbox);
        let mut slots = [(); RING_SLOTS].map(|()| transfers(&ring));
        for exchange in exchanges {
            incoming.reserve(expected(exchange, &near).map(|(_, bytes)| bytes.len()));
        }
        for (exchange, chunk) in chunks() {
            let lengths = outgoing(exchange, chunk, &near).map(|(_, bytes)| bytes.len());
            slots[chunk % RING_SLOTS].reserve(lengths);
        }
        let own_offset = |exchange: &Exchange| exchange.inbox_offset(comm.rank());
        Ok(Messenger {
            rank: comm.rank(),
            own_offsets: exchanges.iter().map(own_offset).collect(),
            near,
            inbox,
            incoming,
            ring,
            slots,
            slot_bytes,
        })
    }

    fn in_ring(&self, chunk: usize, bytes: Range<usize>) -> Range<usize> {
        let slot_start = chunk % RING_SLOTS * self.slot_bytes;
        slot_start + bytes.start..slot_start + bytes.end
    }
}

/// The pieces that come as messages: the sender, and the bytes of the inbox.
fn expected(exchange: &Exchange, near: &[usize]) -> impl Iterator<Item = (usize, Range<usize>)> {
    let receives = exchange.receives();
    let far = receives.filter(|(message, _)| near.binary_search(&message.peer).is_err());
    far.flat_map(move |(message, bytes)| {
        let place = move |piece: &Patch| (message.peer, exchange.bytes(piece, bytes.start));
        message.pieces.iter().map(place)
    })
}

/// The pieces of a chunk that leave as messages: the message's index, and the bytes of the slot.
fn outgoing(
    exchange: &Exchange,
    chunk: usize,
    near: &[usize],
) -> impl Iterator<Item = (usize, Range<usize>)> {
    let mut next = 0;
    let sends = exchange.pattern.sends.iter().enumerate();
    let far = sends.filter(|(_, message)| near.binary_search(&message.peer).is_err());
    far.filter_map(move |(index, message)| {
        let bytes = next..next + exchange.bytes(message.piece_of_chunk(chunk)?, 0).len();
        next = bytes.end.next_multiple_of(CACHE_LINE);
        Some((index, bytes))
    })
}

impl Transport for Messenger {
    fn open(&mut self, exchange: &Exchange) -> Result<()> {
        expected(exchange, &self.near)
            .try_for_each(|(peer, bytes)| self.incoming.receive(bytes, peer))
    }

    fn reserve(&mut self, exchange: &Exchange, chunk: usize, places: &mut [Span]) -> Result<bool> {
        if !self.slots[chunk % RING_SLOTS].test()? {
            return Ok(false);
        }
        for (index, bytes) in outgoing(exchange, chunk, &self.near) {
            places[index] = self.ring.span().part(self.in_ring(chunk, bytes));
        }
        let sends = exchange.pattern.sends.iter().zip(places);
        for (message, place) in sends.filter(|(message, _)| message.peer == self.rank) {
            if let Some(piece) = message.piece_of_chunk(chunk) {
                let bytes = exchange.bytes(piece, self.own_offsets[exchange.index]);
                *place = self.inbox.span().part(bytes);
            }
        }
        Ok(true)
    }

    fn send(&mut self, exchange: &Exchange, chunk: usize) -> Result<()> {
        for (index, bytes) in outgoing(exchange, chunk, &self.near) {
            let (bytes, peer) = (self.in_ring(chunk, bytes), exchange.pattern.sends[index].peer);
            self.slots[chunk % RING_SLOTS].send(bytes, peer)?;
        }
        // Most MPIs move data only while they are being called.
        self.arrived(exchange).map(drop)
    }

    fn arrived(&mut self, _: &Exchange) -> Result<bool> {
        let mut done = self.incoming.test()?;
        for slot in &mut self.slots {
            done &= slot.test()?;
        }
        Ok(done)
    }

    fn release(&mut self) {}

    fn inbox(&self) -> Span {
        self.inbox.span()
    }

    fn workspace_bytes(&self) -> usize {
        self.inbox.len() + self.ring.len()
    }
}
