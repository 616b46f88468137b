//! The pattern that takes an array from one set of boxes to another.

use super::{Message, Patch, Pattern};
use crate::Result;
use crate::geometry::spread_stride;
use crate::layout::{Dims, Region, adjusted_strides, tile_extent};
use crate::memory::{TryGrow, collected};

/// Strides of fewer cache lines than this are not padded, which keeps padding under 4%.
const LEAST_PADDED_LINES: usize = 64;
/// Rows of fewer cache lines than this are not aligned, which keeps their padding under 11%.
const LEAST_ALIGNED_LINES: usize = 8;
/// About the most tiles in one message, which keeps the pattern of a huge array small.
const MOST_TILES: usize = 1024;

/// How a box is laid out in a message.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Wire {
    /// The axes from slowest to fastest.
    pub order: Dims,
    /// The array's memory order on the side that permutes. Tiles are shaped to suit both orders.
    pub other_order: Dims,
    /// The axes that a pass will gather or scatter lines along. Their strides are padded, so that a
    /// line does not fall into one cache set.
    pub strided_axes: Dims,
    /// Whether long rows are padded to whole cache lines, for a pass that writes them with
    /// non-temporal stores.
    pub aligns_rows: bool,
    /// The elements in a cache line.
    pub cache_line: usize,
    /// The elements left free before each piece.
    pub header: usize,
}

impl Wire {
    /// The strides of a piece with these extents.
    pub fn strides(&self, count: &[usize]) -> Dims {
        adjusted_strides(count, &self.order, |axis, stride| match stride / self.cache_line {
            LEAST_PADDED_LINES.. if self.strided_axes.contains(&axis) => {
                spread_stride(stride, self.cache_line)
            }
            LEAST_ALIGNED_LINES.. if self.aligns_rows => stride.next_multiple_of(self.cache_line),
            _ => stride,
        })
    }
}

/// How messages are cut into pieces.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Chunking {
    /// ChunkCuts of the sender's box, for a pass that produces whole regions of it.
    ChunkCuts(ChunkCuts),
    /// Each message is cut on its own, into tiles of at most `volume` elements and at least `edge`
    /// points along each axis. A chunk then has a piece for every peer.
    Tiles { volume: usize, edge: usize },
}

/// Each sender cuts its box into chunks of `step` points along `axis`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ChunkCuts {
    pub axis: usize,
    pub step: usize,
}

impl ChunkCuts {
    /// One chunk, which is the whole box.
    pub const WHOLE: ChunkCuts = ChunkCuts { axis: 0, step: usize::MAX };

    /// Chunk number `index` of the box `source`.
    pub fn chunk(self, source: &Region, index: usize) -> Region {
        let range = source.range(self.axis);
        let start = range.start + index * self.step;
        source.with_range(self.axis, start..range.end.min(start.saturating_add(self.step)))
    }
}

/// The messages of `rank`, one of `ranks`, that move an array from each rank's `source` box into
/// each rank's `target` box. `wire` gives the layout of the message from a sender to a receiver.
pub(crate) fn redistribution(
    (rank, ranks): (usize, usize),
    source: impl Fn(usize) -> Region,
    target: impl Fn(usize) -> Region,
    wire: impl Fn(usize, usize) -> Wire,
    chunking: Chunking,
) -> Result<Pattern> {
    let (own_source, own_target) = (source(rank), target(rank));
    let peers = (1..=ranks).map(|distance| (rank + distance) % ranks);
    let send = |peer| {
        let common = own_source.intersect(&target(peer))?;
        Some(message(peer, &own_source, &common, &wire(rank, peer), chunking))
    };
    let receive = |peer| {
        let source = source(peer);
        let common = source.intersect(&own_target)?;
        Some(message(peer, &source, &common, &wire(peer, rank), chunking))
    };
    Ok(Pattern {
        sends: numbered(peers.clone().filter_map(send))?,
        receives: numbered(peers.filter_map(receive))?,
    })
}

/// Collects the messages, and numbers their pieces consecutively.
fn numbered(messages: impl Iterator<Item = Result<Message>>) -> Result<Vec<Message>> {
    let (mut all, mut pieces) = (Vec::new(), 0);
    for message in messages {
        let message = Message { first_piece: pieces, ..message? };
        pieces += message.pieces.len();
        all.try_push(message)?;
    }
    Ok(all)
}

/// The message that carries `common`, a part of the sender's box `source`.
fn message(
    peer: usize,
    source: &Region,
    common: &Region,
    wire: &Wire,
    chunking: Chunking,
) -> Result<Message> {
    let piece = |region: Region| Patch {
        region,
        offset: wire.header,
        strides: wire.strides(&region.count),
    };
    let (axis, first_chunk, pieces) = match chunking {
        Chunking::ChunkCuts(slices) => {
            let range = common.range(slices.axis);
            let chunk_of = |point: usize| (point - source.start[slices.axis]) / slices.step;
            let chunks = chunk_of(range.start)..=chunk_of(range.end - 1);
            let regions = chunks.filter_map(|chunk| slices.chunk(source, chunk).intersect(common));
            (Some(slices.axis), chunk_of(range.start), collected(regions.map(piece))?)
        }
        Chunking::Tiles { volume, edge } => {
            let volume = volume.max(common.volume() / MOST_TILES);
            let extent = tile_extent(&common.count, &[wire.order, wire.other_order], edge, volume);
            (None, 0, collected(common.tiles(&extent, &wire.order).iter().map(piece))?)
        }
    };
    Ok(Message { peer, axis, first_chunk, first_piece: 0, pieces })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::layout::{Distribution, filled};

    /// Each point of a message, by its piece and its position there.
    fn points(message: &Message, order: &Dims) -> HashMap<(usize, usize), Dims> {
        let mut points = HashMap::new();
        for (index, piece) in message.pieces.iter().enumerate() {
            for point in piece.region.tiles(&filled(1, order.len()), order).iter() {
                let position = piece.select(&point).offset;
                assert!(position < piece.end());
                assert_eq!(points.insert((index, position), point.start), None);
            }
        }
        points
    }

    #[test]
    fn every_point_travels_once_from_its_old_owner_to_its_new_one() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let axes = random.usize(1..=3);
            let shape: Dims = (0..axes).map(|_| random.usize(1..=14)).collect();
            let mut grid: Dims = (0..axes).map(|_| random.usize(1..=3)).collect();
            let old = Distribution::new(&grid);
            random.shuffle(&mut grid);
            let new = Distribution::new(&grid);
            let mut order: Dims = (0..axes).collect();
            random.shuffle(&mut order);
            let (other_order, cache_line) = ((0..axes).collect(), random.usize(1..=2));
            let wire = Wire {
                order,
                other_order,
                strided_axes: order,
                aligns_rows: true,
                cache_line,
                header: 1,
            };
            let (axis, size) = (random.usize(..axes), random.usize(1..=9));
            let chunking = match random.bool() {
                true => Chunking::ChunkCuts(ChunkCuts { axis, step: size }),
                false => Chunking::Tiles { volume: size * size, edge: 1 + axis },
            };
            let of_rank = |rank| {
                let (source, target) = (|r| old.region(&shape, r), |r| new.region(&shape, r));
                redistribution((rank, old.ranks()), source, target, |_, _| wire, chunking).unwrap()
            };
            let patterns: Vec<_> = (0..old.ranks()).map(of_rank).collect();
            let mut moved = Vec::new();
            for (rank, pattern) in patterns.iter().enumerate() {
                for sent in &pattern.sends {
                    let mut inbox = patterns[sent.peer].receives.iter();
                    let received = inbox.find(|message| message.peer == rank).unwrap();
                    assert_eq!(points(sent, &order), points(received, &order));
                    for point in points(sent, &order).into_values() {
                        assert_eq!(old.owner(&shape, &point), rank);
                        assert_eq!(new.owner(&shape, &point), sent.peer);
                        moved.push(point);
                    }
                }
            }
            let volume: usize = shape.iter().product();
            assert_eq!(moved.len(), volume);
            moved.sort();
            moved.dedup();
            assert_eq!(moved.len(), volume);
        }
    }
}
