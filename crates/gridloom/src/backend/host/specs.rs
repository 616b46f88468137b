//! Describes passes of transforms in the terms of the host's kernels.

use gridloom_kernels::fft::{Axis, MapPassSpec, PassSpec};
use gridloom_kernels::{CACHED_BYTES, PassBuffer, STREAMED_BYTES};

use crate::Direction;
use crate::backend::{BlockPass, Lowering, Operand, Overlap};
use crate::geometry::MAX_AXES;

/// Messages lie in the caches of other cores, so prefetching them pays at all but the smallest sizes.
const LEAST_PREFETCHED_MESSAGE_BYTES: usize = 15 << 10;

/// The pass's transforms, up to any map.
pub(super) fn transform_spec(pass: &BlockPass, lowering: &Lowering) -> PassSpec {
    let mut all_axes = [Axis::default(); MAX_AXES];
    pass.transforms().for_each(|transform| all_axes[transform.index] = transform.axis);
    let (first, fields) = (pass.transforms().next(), pass.map().map_or(1, |(map, _)| map.inputs));
    PassSpec {
        axes: pass.leading_transforms().map(|transform| transform.index).collect(),
        all_axes,
        source: buffer(&pass.source, fields, lowering),
        target: buffer(pass.map().map_or(&pass.target, |(_, mapped)| mapped), 1, lowering),
        direction: first.map_or(Direction::Forward, |it| it.direction),
        scale_power: first.map_or(0.0, |it| it.scale_power),
        is_in_place: pass.overlap == Overlap::Always,
    }
}

/// Describes a pass that has a map.
pub(super) fn map_spec(pass: &BlockPass, lowering: &Lowering) -> MapPassSpec {
    let (map, _) = pass.map().expect("the pass has a map");
    MapPassSpec {
        before: transform_spec(pass, lowering),
        target: buffer(&pass.target, map.outputs, lowering),
        scale_power_after: pass.transforms().last().map_or(0.0, |it| it.scale_power),
        map: map.clone(),
    }
}

/// An operand of which a pass goes through so many `fields` at once.
fn buffer(operand: &Operand, fields: usize, lowering: &Lowering) -> PassBuffer {
    let Operand { patch, order, element_bytes, is_in_messages, is_in_rings, .. } = *operand;
    // Ranks may share no cache with their peers, so they stream unless both sides of a pass fit.
    let kept_bytes = lowering.settings.cache_bytes / if lowering.comm.size() > 1 { 2 } else { 1 };
    let cached_bytes = if is_in_messages { LEAST_PREFETCHED_MESSAGE_BYTES } else { CACHED_BYTES };
    let bytes = patch.region.volume() * element_bytes * fields;
    PassBuffer {
        count: patch.region.count,
        order,
        element_bytes,
        exceeds_cache: bytes > cached_bytes,
        is_streamed: bytes > kept_bytes.max(STREAMED_BYTES) && !is_in_rings,
    }
}
