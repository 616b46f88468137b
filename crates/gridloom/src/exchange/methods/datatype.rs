//! Derived datatypes in an all-to-all. A copy goes from the caller's source to the caller's target
//! with no staging, and MPI permutes on the side whose order is not the wire's. An FFT's passes
//! pack at no extra cost, so for an FFT the types describe the packed pieces.

use super::collective::{Collective, Cutter, bind_packed, most_parts};
use super::{Buffers, MethodInfo};
use crate::comm::{Strided, Style};
use crate::exchange::context::Context;
use crate::exchange::decline::decline_unless;
use crate::exchange::messages::BufferKind;
use crate::exchange::state::{ExchangeState, Flow};
use crate::exchange::transport::Transport;
use crate::layout::{Dims, Region, Tiles, tile_extent};
use crate::pattern::Patch;
use crate::{Result, Schedule};

/// `MPI_Ialltoall` cannot leave out a rank's own block, which MPI copies far more slowly than
/// gridloom does. In smaller groups that block is too large a share.
const LEAST_EVEN_RANKS: usize = 8;

pub(super) const INFO: MethodInfo = MethodInfo {
    // MPI walks a type in the wire's order, so it permutes small pieces twice as fast.
    schedules: &[Schedule::Fused, Schedule::Plain, Schedule::Pipelined],
    buffers: |peer| {
        if peer.copies_host_arrays { Buffers::both(BufferKind::Array) } else { Buffers::WORKSPACE }
    },
    is_collective: true,
    ..MethodInfo::new(bind)
};

fn bind(context: &Context, state: &ExchangeState) -> Result<Box<dyn Transport>> {
    // MPI walks a strided type in device memory far more slowly than a kernel packs it. An FFT's
    // fields lie at another distance in each piece, which one type cannot follow.
    if context.backend.is_gpu() || (state.delivery.arrays().is_none() && state.sends.fields > 1) {
        return bind_packed(context, state, |_| Style::Types);
    }
    let comm = context.comm;
    let point_bytes = state.element_bytes * state.sends.fields;
    decline_unless!(
        point_bytes <= i32::MAX as usize,
        "method datatype cannot split a point, and one has {point_bytes} bytes"
    );
    let boxes = Boxes((context.settings.max_message_bytes / point_bytes).max(1));
    let group = comm.group(&state.peers())?;
    let own = own_blocks_if_even(&boxes, state, comm.rank(), &group);
    let is_even = comm.largest(usize::from(own.is_none()))? == 0;
    let style = if is_even { Style::EvenTypes } else { Style::Types };
    Collective::bind(context, state, style, &group, boxes, own.filter(|_| is_even))
}

/// Cuts pieces into boxes of at most this many points.
struct Boxes(usize);

impl Boxes {
    /// The boxes of a piece, and the order of the axes on the wire.
    fn tiles(&self, piece: &Patch) -> (Tiles, Dims) {
        let order = piece.select(&piece.region).order();
        let extent = tile_extent(&piece.region.count, &[order], 1, self.0);
        (piece.region.tiles(&extent, &order), order)
    }
}

impl Cutter for Boxes {
    fn parts(&self, state: &ExchangeState, flow: Flow, (message, index): (usize, usize)) -> usize {
        self.tiles(&state.messages(flow).messages[message].pieces[index]).0.len()
    }

    fn part(
        &self,
        state: &ExchangeState,
        flow: Flow,
        (message, index): (usize, usize),
        part: usize,
    ) -> Strided {
        let piece = &state.messages(flow).messages[message].pieces[index];
        let (tiles, order) = self.tiles(piece);
        let layout = state.delivery.arrays().map_or(piece, |arrays| &arrays[flow as usize]);
        strided(layout, &tiles.get(part).expect("the part exists"), &order, state.element_bytes)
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

/// The block that this rank sends to itself and the block that it receives, if they complete an evenly
/// spaced row of equal blocks in the source and in the target, as `MPI_Ialltoall` needs. If that holds
/// everywhere, all ranks send blocks of one size, since each pair of ranks agrees on its own.
fn own_blocks_if_even(
    boxes: &Boxes,
    state: &ExchangeState,
    rank: usize,
    group: &[usize],
) -> Option<[Strided; 2]> {
    let [source, target] = *state.delivery.arrays()?;
    let own = source.region.intersect(&target.region)?;
    let (_, order) = boxes.tiles(&state.sends.messages.first()?.pieces[0]);
    let is_even = |flow: Flow, own: Strided| {
        let messages = state.messages(flow).messages.iter().enumerate();
        let blocks = messages.map(|(i, m)| (m.peer, boxes.part(state, flow, (i, 0), 0)));
        let mut blocks: Vec<_> = blocks.chain([(rank, own)]).collect();
        blocks.sort_unstable_by_key(|&(peer, _)| peer);
        let first = blocks[0].1.offset;
        let step = blocks.get(1).map_or(0, |(_, second)| second.offset.saturating_sub(first));
        let expected = (0..group.len()).map(|i| own.at(first + i * step));
        step > 0 && blocks.iter().map(|&(_, block)| block).eq(expected)
    };
    let own = [source, target].map(|array| strided(&array, &own, &order, state.element_bytes));
    let is_one_call = state.rounds == 1 && most_parts(boxes, state) == 1;
    (group.len() >= LEAST_EVEN_RANKS
        && is_one_call
        && is_even(Flow::Outgoing, own[0])
        && is_even(Flow::Incoming, own[1]))
    .then_some(own)
}
