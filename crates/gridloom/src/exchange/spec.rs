//! What an exchange is to move, and how a schedule lays that out in rounds and rings.

use super::Mode;
use super::state::{BufferKind, ExchangeState, Messages, Routing, Space};
use crate::comm::Transfers;
use crate::pattern::{Message, Patch, Pattern};
use crate::{Compression, Dtype, Result, Schedule, memory};

/// Bounds on what the driver, a method and a GPU's relay keep for each piece, and for each field.
const BYTES_PER_PIECE: usize = 768;
const BYTES_PER_FIELD: usize = 128;

pub(crate) struct ExchangeSpec {
    pub pattern: Pattern,
    pub element_bytes: usize,
    pub fields: usize,
    /// This rank's source and target, if the exchange only copies. Otherwise all that arrives
    /// stays in its place until `release`.
    pub arrays: Option<[Patch; 2]>,
    pub compression: Option<(Compression, Dtype)>,
    /// Exchanges in different lanes have different inboxes.
    pub inbox_slot: usize,
}

impl ExchangeSpec {
    /// For a [flat](Pattern::flat) pattern, whose messages stay in their places until `release`.
    pub fn flat(pattern: Pattern, element_bytes: usize) -> ExchangeSpec {
        ExchangeSpec {
            pattern,
            element_bytes,
            fields: 1,
            arrays: None,
            compression: None,
            inbox_slot: 0,
        }
    }

    /// The bytes of staging for `p2p` on `rank`: the inbox, and the outbox.
    pub fn staging_bytes(self, rank: usize, mode: Mode) -> Result<[usize; 2]> {
        let _room = memory::set_aside(self.messages().map(Messages::bytes_for).sum())?;
        let manifest = self.manifest(rank, mode, &[], |_| [BufferKind::Workspace; 2]);
        Ok([manifest.receives, manifest.sends].map(|traffic| traffic.bytes(BufferKind::Workspace)))
    }

    /// A bound on the lists and queues that binding allocates, for messages of at most `cap` bytes.
    pub(super) fn binding_bytes(&self, cap: usize) -> usize {
        let of_piece = |piece: &Patch| {
            let bytes = piece.end().saturating_mul(self.element_bytes * self.fields);
            Transfers::queue_bytes(bytes, cap).saturating_add(BYTES_PER_PIECE)
        };
        let pieces = self.messages().flat_map(|message| &message.pieces).map(of_piece);
        let lists = self.messages().map(Messages::bytes_for).chain(pieces);
        lists.fold(self.fields * BYTES_PER_FIELD, usize::saturating_add)
    }

    fn messages(&self) -> impl Iterator<Item = &Message> {
        self.pattern.sends.iter().chain(&self.pattern.receives)
    }

    /// `group` is only needed for the pairwise schedule.
    pub(super) fn manifest(
        self,
        rank: usize,
        mode: Mode,
        group: &[usize],
        homes: impl Fn(usize) -> [BufferKind; 2],
    ) -> ExchangeState {
        let is_fused = mode.pace() == Schedule::Fused;
        let inbox_has_ring = is_fused && self.arrays.is_some();
        let route = |message: &Message, way: usize| {
            let is_own = message.peer == rank;
            let home = if is_own {
                [BufferKind::Receiver, BufferKind::Workspace]
            } else {
                homes(message.peer)
            }[way];
            let places = [message.peer, rank].map(|rank| group.binary_search(&rank).ok());
            let first_round = match (places[way], places[1 - way]) {
                (Some(to), Some(from)) if !is_own => (to + group.len() - from) % group.len() - 1,
                _ => message.first_chunk,
            };
            let has_ring =
                if way == 1 || home == BufferKind::Receiver { inbox_has_ring } else { is_fused };
            Routing { is_own, home, first_round, has_ring }
        };
        let sizes = (self.element_bytes, self.fields);
        ExchangeState {
            sends: Messages::new(self.pattern.sends, sizes, |_, message| route(message, 0)),
            receives: Messages::new(self.pattern.receives, sizes, |_, message| route(message, 1)),
            mode,
            pace: mode.pace(),
            element_bytes: self.element_bytes,
            inbox_slot: self.inbox_slot,
            space: Space::Host,
            arrays: self.arrays,
            tag: 0,
            rounds: 0,
            offered: 0,
        }
    }
}
