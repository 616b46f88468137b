//! Transforms of several lines at once, one in each lane of a vector.
//!
//! A vector of lines takes a few trips through a work buffer: in, one for each round of butterflies,
//! and out. Short lines take them in convoys of several vectors. Memory is prefetched all along.
//! This serves lines whose buffer stays in the cache; RustFFT serves the rest.

mod access;
mod butterfly;
mod convolution;
mod fourier;
mod real;
mod rounds;
#[cfg(test)]
mod tests;
mod transpose;
mod trig;
mod vector;
mod x86;

use fourier::FourierLanes;
use trig::TrigLanes;
use vector::{Vector, lanes};
pub(super) use x86::{F32x8, F32x16, F64x4, F64x8};

use super::lines::{Fourier, Line, LineTransform};
use crate::Simd;

const MOST_WORK_BYTES: usize = 640 << 10;

/// With the `Wide` vector of AVX-512 or the `Narrow` one of AVX2.
pub(super) fn plan<Wide: Vector, Narrow: Vector>(
    line: Line,
    simd: Simd,
) -> Option<Box<dyn LineTransform>> {
    // A wide vector takes about half as long again.
    let vectors = |lanes| line.side_by_side.div_ceil(lanes);
    let pays = 3 * vectors(lanes::<Wide>()) <= 2 * vectors(lanes::<Narrow>());
    let wide = (simd == Simd::Avx512 && pays).then(|| plan_with::<Wide>(line)).flatten();
    wide.or_else(|| simd.has_avx2().then(|| plan_with::<Narrow>(line)).flatten())
}

fn plan_with<V: Vector>(line: Line) -> Option<Box<dyn LineTransform>> {
    if line.axis.points > MOST_WORK_BYTES / size_of::<V>() || 2 * line.side_by_side <= lanes::<V>()
    {
        return None;
    }
    let (fourier @ Fourier { length, is_real, .. }, scale, trig) = line.parts();
    if length < if is_real { 4 } else { 2 } || (is_real && !length.is_multiple_of(2)) {
        return None;
    }
    let core = FourierLanes::<V>::new(fourier, scale);
    (core.scratch_bytes() <= MOST_WORK_BYTES).then(|| match trig {
        Some(trig) => {
            Box::new(TrigLanes::new(core, trig, line.element_bytes / size_of::<V::Real>())) as _
        }
        None => Box::new(core) as _,
    })
}
