//! SIMD transforms of several lines at once, one line in each lane of a vector.
//!
//! All lanes do the same arithmetic, so a butterfly needs no shuffles. A *vector of lines* is as
//! many lines as a vector has lanes. A tile of such vectors (`tile`) is loaded into work buffers, goes
//! through radix stages there (`transform`), and is stored again. `panel_run` chooses how: where they
//! can, the first and last stages reach the lines themselves (`stage_lines`). Otherwise lines that
//! lie side by side are copied (`side_by_side`), and contiguous lines are transposed, also where
//! those of several fields are interleaved (`transpose`). `short_lines` need no work buffers.
//!
//! These kernels serve lines whose work buffer stays in the cache; `single` serves the rest.

mod access;
mod butterfly;
mod convolution;
mod fourier;
#[cfg(target_arch = "aarch64")]
mod neon;
mod panel_run;
mod prime;
mod real;
mod short_lines;
mod side_by_side;
mod stage_lines;
mod stages;
#[cfg(test)]
mod tests;
mod tile;
mod transform;
mod transpose;
mod trig;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
use self::neon::{F32x8, F64x4};
use self::tile::{MOST_FIELDS, tail_lines};
use self::transform::LaneTransform;
use self::vector::{Vector, lanes};
#[cfg(target_arch = "x86_64")]
use self::x86::{F32x8, F32x16, F64x4, F64x8};
use super::lines::{LineSpec, LineTransform};
use super::panel::PanelAxes;
use crate::pass_buffer::PassBuffer;
use crate::{KernelOptions, Simd};

/// Larger work buffers would not stay in a core's own caches.
const MOST_WORK_BYTES: usize = 640 << 10;

/// The time that the arithmetic takes for one point of a vector of lines, in arbitrary units.
const ARITHMETIC: usize = 16;
/// The time to load or store that point, if the lines lie side by side.
const SIDE_BY_SIDE: usize = 1;
/// The same for lines that are transposed.
const TRANSPOSED: usize = 4;
/// The time to copy the point of a single line.
const SINGLY: usize = 2;

type Planned = Option<(PanelAxes, Box<dyn LineTransform>)>;

/// Plans a sweep in single precision, unless these kernels do not suit the processor, the length or
/// the number of lines.
pub(super) fn plan_f32(spec: &LineSpec, options: KernelOptions) -> Planned {
    #[cfg(target_arch = "x86_64")]
    if let Some(wide) = plan_wide::<F32x16, F32x8>(spec, options) {
        return Some(wide);
    }
    plan::<F32x8>(spec, options)
}

/// [`plan_f32`] for double precision.
pub(super) fn plan_f64(spec: &LineSpec, options: KernelOptions) -> Planned {
    #[cfg(target_arch = "x86_64")]
    if let Some(wide) = plan_wide::<F64x8, F64x4>(spec, options) {
        return Some(wide);
    }
    plan::<F64x4>(spec, options)
}

/// Plans with the `Wide` vector of AVX-512, if that is faster than the `Narrow` one of AVX2.
#[cfg(target_arch = "x86_64")]
fn plan_wide<Wide: Vector, Narrow: Vector>(spec: &LineSpec, options: KernelOptions) -> Planned {
    // A wide vector takes about 1.4 times as long as a narrow one.
    let pays = || 14 * arrange::<Wide>(spec).1 <= 10 * arrange::<Narrow>(spec).1;
    (options.simd == Simd::Avx512 && pays()).then(|| plan::<Wide>(spec, options)).flatten()
}

fn plan<V: Vector>(spec: &LineSpec, options: KernelOptions) -> Planned {
    let is_suited = options.simd.checked().get() != Simd::Portable
        && (2..=MOST_WORK_BYTES / size_of::<V>()).contains(&spec.axis.points)
        && 2 * spec.lines() > lanes::<V>();
    let axes = is_suited.then(|| arrange::<V>(spec).0)?;
    let fields = axes.fields.map_or(1, |axis| spec.source.count[axis]);
    let transform = LaneTransform::<V>::new(spec, fields, options);
    (transform.bytes <= MOST_WORK_BYTES).then(|| (axes, Box::new(transform) as _))
}

/// Chooses which lines of a block share a vector. Also returns the time of a point of all lines.
fn arrange<V: Vector>(spec: &LineSpec) -> (PanelAxes, usize) {
    let sides = [&spec.source, &spec.target];
    let interleaved = sides.map(|side| match side.faster_than(spec.along)[..] {
        [axis] => Some(axis).filter(|&axis| {
            let bytes = side.count[axis] * spec.axis.points * side.element_bytes * lanes::<V>();
            side.count[axis] <= MOST_FIELDS && bytes <= MOST_WORK_BYTES
        }),
        _ => None,
    });
    let fields = [None].into_iter().chain(interleaved.into_iter().flatten().map(Some));
    let choices =
        fields.flat_map(|axis| sides.map(|it| PanelAxes::in_order_of(it, spec.along, axis)));
    let timed = choices.map(|axes| (axes, time(&axes, sides, lanes::<V>())));
    timed.min_by_key(|&(_, time)| time).expect("there are choices")
}

/// An estimate of the time that a point of all lines of a block takes, if its arrays have no gaps.
fn time(axes: &PanelAxes, sides: [&PassBuffer; 2], lanes: usize) -> usize {
    let lines_along = |axes: &[usize]| axes.iter().map(|&axis| sides[0].count[axis]).product();
    let lines: usize = lines_along(&axes.across);
    let (mut run, mut each) = (lines, ARITHMETIC);
    for side in sides {
        let faster = side.faster_than(axes.along);
        let common = faster.iter().zip(axes.across).take_while(|&(&a, b)| a == b).count();
        let side_by_side = lines_along(&faster[..common]);
        each += if faster.is_empty() || faster[..] == *axes.fields.as_slice() {
            TRANSPOSED
        } else if common > 0 && (2 * side_by_side >= lanes || side_by_side == lines) {
            run = run.min(side_by_side);
            if side_by_side < lanes { TRANSPOSED } else { SIDE_BY_SIDE }
        } else {
            SINGLY * lanes
        };
    }
    let all = sides[0].count.iter().product::<usize>() / sides[0].count[axes.along];
    let (rows, tail) = (lines / run, tail_lines(run, lines / run, lanes));
    let across_rows = tail * rows.div_ceil(lanes) * (1 + lanes / 4);
    all / lines * (rows * (run - tail).div_ceil(lanes) + across_rows) * each
}
