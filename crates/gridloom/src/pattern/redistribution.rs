//! The pattern that takes an array from one set of boxes to another.

use super::{Message, Patch, Pattern, extent};
use crate::layout::{Dims, Region, adjusted_strides};

/// Strides of fewer cache lines are left alone, which keeps padding under 4%.
const LEAST_PADDED_LINES: usize = 64;

/// How a box is laid out in a message.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Wire {
    /// The axes from slowest to fastest.
    pub order: Dims,
    /// The axes that a pass will gather or scatter lines along.
    pub strided_axes: Dims,
    /// The elements in a cache line.
    pub cache_line: usize,
}

/// Each sender cuts its box into chunks of `step` points along `axis`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Chunking {
    pub axis: usize,
    pub step: usize,
}

impl Chunking {
    pub const WHOLE: Chunking = Chunking { axis: 0, step: usize::MAX };

    fn chunk(self, source: &Region, index: usize) -> Region {
        let range = source.range(self.axis);
        let start = range.start + index * self.step;
        source.with_range(self.axis, start..range.end.min(start.saturating_add(self.step)))
    }
}

/// A stride of an odd number of whole cache lines. With a multiple of 4 KiB, all the points of a
/// line would compete for one cache set.
pub(crate) fn spread_stride(stride: usize, cache_line: usize) -> usize {
    (stride.div_ceil(cache_line) | 1) * cache_line
}

/// The part of `rank` in moving each rank's `source` box into the `target` boxes.
pub(crate) fn redistribution(
    (rank, ranks): (usize, usize),
    source: impl Fn(usize) -> Region,
    target: impl Fn(usize) -> Region,
    wire: &Wire,
    chunking: Chunking,
) -> Pattern {
    let (own_source, own_target) = (source(rank), target(rank));
    let peers = (1..=ranks).map(|distance| (rank + distance) % ranks);
    let send = |peer| message(peer, &own_source, &target(peer), wire, chunking);
    let receive = |peer| message(peer, &source(peer), &own_target, wire, chunking);
    let chunks = match own_source.volume() {
        0 => 0,
        _ => own_source.count[chunking.axis].div_ceil(chunking.step),
    };
    Pattern {
        sends: peers.clone().filter_map(send).collect(),
        receives: peers.filter_map(receive).collect(),
        chunks: (0..chunks).map(|i| chunking.chunk(&own_source, i)).collect(),
    }
}

fn message(
    peer: usize,
    source: &Region,
    target: &Region,
    wire: &Wire,
    chunking: Chunking,
) -> Option<Message> {
    let common = source.intersect(target)?;
    let range = common.range(chunking.axis);
    let chunk_of = |point: usize| (point - source.start[chunking.axis]) / chunking.step;
    let widen = |axis, stride| {
        let padded = stride >= LEAST_PADDED_LINES * wire.cache_line;
        if padded && wire.strided_axes.contains(&axis) {
            spread_stride(stride, wire.cache_line)
        } else {
            stride
        }
    };
    let mut offset = 0;
    let piece = |chunk| {
        let region = chunking.chunk(source, chunk).intersect(&common)?;
        let strides = adjusted_strides(&region.count, &wire.order, widen);
        let piece = Patch { region, offset, strides };
        offset = extent(&piece).end.next_multiple_of(wire.cache_line);
        Some(piece)
    };
    let chunks = chunk_of(range.start)..=chunk_of(range.end - 1);
    Some(Message {
        peer,
        axis: chunking.axis,
        first_chunk: *chunks.start(),
        pieces: chunks.filter_map(piece).collect(),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::layout::{Distribution, filled};

    /// Each point of a message's pieces, by its position on the wire.
    fn points(message: &Message, order: &Dims) -> HashMap<usize, Dims> {
        let mut points = HashMap::new();
        for piece in &message.pieces {
            for point in piece.region.tiles(&filled(1, order.len()), order).iter() {
                let position = piece.select(&point).offset;
                assert!(position < message.len());
                assert_eq!(points.insert(position, point.start), None);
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
            let wire = Wire { order, strided_axes: order, cache_line: random.usize(1..=2) };
            let chunking = Chunking { axis: random.usize(..axes), step: random.usize(1..=9) };
            let of_rank = |rank| {
                let (source, target) = (|r| old.region(&shape, r), |r| new.region(&shape, r));
                redistribution((rank, old.ranks()), source, target, &wire, chunking)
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
            let volume = shape.iter().product();
            assert_eq!(moved.len(), volume);
            moved.sort();
            moved.dedup();
            assert_eq!(moved.len(), volume);
        }
    }
}
