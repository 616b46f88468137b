//! The messages that take an array from one set of boxes to another, for a plan that only copies.

use gridloom_kernels::{COMPRESSED_EDGE, COMPRESSED_HEADER_BYTES};

use crate::exchange::{Context, ExchangeSpec, Mode};
use crate::memory::CACHE_LINE;
use crate::pattern::Decomposition;
use crate::pattern::{Chunking, Patch, Slices, Wire, redistribution};
use crate::{Compression, Device, Dtype, Permutation, Result};

/// By device. The pieces of a round should stay in the host's caches together, yet each be worth
/// its latency. On a GPU a round must also be worth its launches.
const ROUND_BYTES: [usize; 2] = [256 << 10, 8 << 20];
const LEAST_PIECE_BYTES: [usize; 2] = [64 << 10, 512 << 10];

/// What lies at each point.
#[derive(Clone, Copy)]
pub(super) struct Reshape {
    pub element_bytes: usize,
    pub fields: usize,
    pub compression: Option<(Compression, Dtype)>,
    /// The most threads of any rank.
    pub threads: usize,
}

impl Reshape {
    /// The points that are worth copying between two looks at the messages.
    pub fn points_per_round(&self, device: Device) -> usize {
        let threads = if device == Device::Cpu { self.threads } else { 1 };
        (ROUND_BYTES[device as usize] * threads / (self.element_bytes * self.fields)).max(1)
    }

    /// What goes between ranks. `arrays` are this rank's source and target. Collective.
    pub fn cargo(
        &self,
        context: &Context,
        [source, target]: [&Decomposition; 2],
        arrays: [Patch; 2],
        mode: Mode,
    ) -> Result<ExchangeSpec> {
        let (Context { comm, settings, .. }, rank) = (*context, context.comm.rank());
        let Reshape { element_bytes, fields, compression, .. } = *self;
        let (device, point_bytes) = (settings.device, element_bytes * fields);
        let (edge, header) = match compression {
            Some(_) => (COMPRESSED_EDGE, COMPRESSED_HEADER_BYTES / element_bytes),
            None => (1, 0),
        };
        let wire = |sender: usize, receiver: usize| {
            let mut orders = [source.orders[sender], target.orders[receiver]];
            if mode.permutation == Permutation::Packing {
                orders.reverse();
            }
            let [order, other_order] = orders;
            let is_padded = order != other_order && device == Device::Cpu;
            let strided_axes = order.into_iter().filter(|_| is_padded).collect();
            let cache_line = CACHE_LINE.div_ceil(element_bytes);
            Wire { order, other_order, strided_axes, cache_line, header }
        };
        let mut chunking = Chunking::Slices(Slices::WHOLE);
        if mode.wants_pieces() {
            let met = target.boxes.iter().enumerate().filter(|&(peer, theirs)| {
                peer != rank && theirs.intersect(&source.boxes[rank]).is_some()
            });
            let peers = comm.largest(met.count())?.max(1);
            let least = LEAST_PIECE_BYTES[device as usize].div_ceil(point_bytes);
            let mut volume = least.max(self.points_per_round(device) / peers);
            // Each compressed piece has a header, so small ones would not keep a rate.
            if device == Device::Cuda && compression.is_none() {
                volume = volume.min(settings.max_message_bytes.div_ceil(point_bytes));
            }
            chunking = Chunking::Tiles { volume, edge };
        }
        let (from, to) = (|r: usize| source.boxes[r], |r: usize| target.boxes[r]);
        let pattern = redistribution((rank, comm.size()), from, to, wire, chunking);
        let pattern = comm.agree(pattern)?.without(rank);
        Ok(ExchangeSpec {
            pattern,
            element_bytes,
            fields,
            arrays: Some(arrays),
            compression,
            inbox_slot: 0,
        })
    }
}
