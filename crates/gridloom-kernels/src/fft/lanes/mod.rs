//! SIMD transforms of several lines at once, one line in each lane of a vector.
//!
//! All lanes do the same arithmetic, so a butterfly needs no shuffles. A *vector of lines* is as
//! many lines as a vector has lanes. It is loaded into a work buffer, goes through radix stages
//! there, and is stored again. Where they can, the first and last stages do the loading and storing
//! themselves. The loops also issue the prefetches for the next tiles.
//!
//! These kernels serve lines whose work buffer stays in the cache; `single` serves the rest.

mod access;
mod butterfly;
mod convolution;
mod fourier;
mod real;
mod stages;
#[cfg(test)]
mod tests;
mod transpose;
mod trig;
mod vector;
mod x86;

use self::fourier::FourierLanes;
use self::trig::TrigLanes;
use self::vector::{Vector, lanes};
use super::fourier::Fourier;
use super::lines::{LineSpec, LineTransform};
use crate::simd::{CheckedSimd, Simd};

pub(super) use x86::{F32x8, F32x16, F64x4, F64x8};

/// A larger work buffer would not stay in a core's own caches.
const MOST_WORK_BYTES: usize = 640 << 10;

/// Plans with the `Wide` vector of AVX-512 or the `Narrow` one of AVX2. Returns `None` if these
/// kernels do not suit the processor, the length or the number of lines.
pub(super) fn plan<Wide: Vector, Narrow: Vector>(
    spec: LineSpec,
    side_by_side: usize,
    simd: CheckedSimd,
) -> Option<Box<dyn LineTransform>> {
    // A wide vector takes about 1.5 times as long as a narrow one.
    let vectors = |lanes| side_by_side.div_ceil(lanes);
    let pays = 3 * vectors(lanes::<Wide>()) <= 2 * vectors(lanes::<Narrow>());
    let wide = (simd.get() == Simd::Avx512 && pays)
        .then(|| plan_with::<Wide>(spec, side_by_side))
        .flatten();
    let has_avx2 = matches!(simd.get(), Simd::Avx2 | Simd::Avx512);
    wide.or_else(|| has_avx2.then(|| plan_with::<Narrow>(spec, side_by_side)).flatten())
}

fn plan_with<V: Vector>(spec: LineSpec, side_by_side: usize) -> Option<Box<dyn LineTransform>> {
    if spec.axis.points > MOST_WORK_BYTES / size_of::<V>() || 2 * side_by_side <= lanes::<V>() {
        return None;
    }
    let (fourier @ Fourier { length, is_real, .. }, scale, trig) = spec.decompose();
    if length < if is_real { 4 } else { 2 } || (is_real && !length.is_multiple_of(2)) {
        return None;
    }
    let core = FourierLanes::<V>::new(fourier, scale);
    (core.scratch_bytes() <= MOST_WORK_BYTES).then(|| match trig {
        Some(trig) => {
            Box::new(TrigLanes::new(core, trig, spec.element_bytes / size_of::<V::Real>())) as _
        }
        None => Box::new(core) as _,
    })
}
