//! Derived datatypes in an all-to-all. A copy goes from the caller's source to the caller's target
//! with no staging, and MPI permutes on the side whose order is not the wire's. An FFT's passes
//! pack for free, so there the types select from their pieces.

use super::collective::{Collective, Cutter, bind_packed, most_parts, traffic};
use super::state::{BufferKind, ExchangeState};
use super::{Context, MethodInfo, Transport};
use crate::comm::{Strided, Style};
use crate::error::require;
use crate::layout::{Dims, Region, Tiles, tile_extent};
use crate::pattern::Patch;
use crate::{Method, Result, Schedule};

/// `MPI_Ialltoall` cannot leave out a rank's own block, which MPI copies far more slowly than
/// gridloom does. In smaller groups that block is too large a share.
const LEAST_EVEN_RANKS: usize = 8;

pub(super) const INFO: MethodInfo = MethodInfo {
    method: Method::Datatype,
    // MPI walks a type in the wire's order, so it permutes small pieces twice as fast.
    schedules: &[Schedule::Fused, Schedule::Plain, Schedule::Pipelined],
    homes: |peer| [if peer.joins_arrays { BufferKind::Array } else { BufferKind::Workspace }; 2],
    space: None,
    is_collective: true,
    has_own_memory: false,
    takes_short_pieces: false,
    can_be_persistent: false,
    bind,
};

fn bind(context: &Context, manifest: &ExchangeState) -> Result<Box<dyn Transport>> {
    // MPI walks a strided type in device memory far more slowly than a kernel packs it. An FFT's
    // fields lie at another distance in each piece, which one type cannot follow.
    if context.backend.is_gpu() || (manifest.arrays.is_none() && manifest.sends.fields > 1) {
        return bind_packed(context, manifest, |_| Style::Types);
    }
    let comm = context.comm;
    let point_bytes = manifest.element_bytes * manifest.sends.fields;
    require!(
        point_bytes <= i32::MAX as usize,
        "method datatype cannot split a point, and one has {point_bytes} bytes"
    );
    let boxes = Boxes((context.settings.max_message_bytes / point_bytes).max(1));
    let group = comm.group(&manifest.peers())?;
    let own = own_blocks_if_even(&boxes, manifest, comm.rank(), &group);
    let is_even = comm.largest(usize::from(own.is_none()))? == 0;
    let style = if is_even { Style::EvenTypes } else { Style::Types };
    Collective::bind(context, manifest, (style, &group), boxes, own.filter(|_| is_even))
}

/// Pieces as boxes of at most this many points.
struct Boxes(usize);

impl Boxes {
    fn tiles(&self, piece: &Patch) -> (Tiles, Dims) {
        let order = piece.select(&piece.region).order();
        let extent = tile_extent(&piece.region.count, &[order], 1, self.0);
        (piece.region.tiles(&extent, &order), order)
    }
}

impl Cutter for Boxes {
    fn parts(
        &self,
        manifest: &ExchangeState,
        way: usize,
        (message, index): (usize, usize),
    ) -> usize {
        self.tiles(&traffic(manifest, way).messages[message].pieces[index]).0.len()
    }

    fn part(
        &self,
        manifest: &ExchangeState,
        way: usize,
        (message, index): (usize, usize),
        part: usize,
    ) -> Strided {
        let piece = &traffic(manifest, way).messages[message].pieces[index];
        let (tiles, order) = self.tiles(piece);
        let holder = manifest.arrays.as_ref().map_or(piece, |arrays| &arrays[way]);
        strided(holder, &tiles.get(part).expect("the part exists"), &order, manifest.element_bytes)
    }
}

/// The points of `region` in `patch`, visited in `order`.
fn strided(patch: &Patch, region: &Region, order: &Dims, element_bytes: usize) -> Strided {
    let first = Strided::contiguous(patch.select(region).offset * element_bytes, element_bytes);
    let repeat = |inner: Strided, &axis: &usize| {
        inner.repeated(region.count[axis], patch.strides[axis] * element_bytes)
    };
    order.iter().rev().fold(first, repeat)
}

/// This rank's blocks for itself, if they complete an evenly spaced row of equal blocks on both
/// sides. All ranks then send blocks of one size, since each pair agrees on theirs.
fn own_blocks_if_even(
    boxes: &Boxes,
    manifest: &ExchangeState,
    rank: usize,
    group: &[usize],
) -> Option<[Strided; 2]> {
    let [source, target] = manifest.arrays?;
    let own = source.region.intersect(&target.region)?;
    let (_, order) = boxes.tiles(&manifest.sends.messages.first()?.pieces[0]);
    let is_even = |way: usize, own: Strided| {
        let messages = traffic(manifest, way).messages.iter().enumerate();
        let blocks = messages.map(|(i, m)| (m.peer, boxes.part(manifest, way, (i, 0), 0)));
        let mut blocks: Vec<_> = blocks.chain([(rank, own)]).collect();
        blocks.sort_unstable_by_key(|&(peer, _)| peer);
        let first = blocks[0].1.offset;
        let step = blocks.get(1).map_or(0, |(_, second)| second.offset.saturating_sub(first));
        let expected = (0..group.len()).map(|i| own.at(first + i * step));
        step > 0 && blocks.iter().map(|&(_, block)| block).eq(expected)
    };
    let own = [source, target].map(|array| strided(&array, &own, &order, manifest.element_bytes));
    let is_one_call = manifest.rounds == 1 && most_parts(boxes, manifest) == 1;
    (group.len() >= LEAST_EVEN_RANKS && is_one_call && is_even(0, own[0]) && is_even(1, own[1]))
        .then_some(own)
}
