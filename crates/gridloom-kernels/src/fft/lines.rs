//! One-dimensional transforms of batches of lines, and the choice of a kernel for them.

use std::f64::consts::FRAC_PI_2;
use std::path::PathBuf;

use num_complex::{Complex, Complex64};
use rustfft::FftNum;

pub(super) use gridloom_base::Direction;

use super::axis::Axis;
use super::engine::Planner;
#[cfg(target_arch = "x86_64")]
use super::lanes::{self, F32x8, F32x16, F64x4, F64x8};
use super::lookahead::Lookahead;
use super::single_lines;
use super::tiling::{Origin, Part};
use super::trig::Trig;
use crate::Simd;
use crate::memory::{self, Span};
use crate::{Dtype, Engine, Kind, Result};

/// Where some lines are: at `origin` in the parts of a sheet.
#[derive(Debug)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused))]
pub(super) struct Lines<'a> {
    pub parts: &'a [Part],
    pub origin: Origin,
    /// Whether each is contiguous in each part. Otherwise they lie side by side, with room for a
    /// whole number of vectors, and the parts have the same strides.
    pub are_apart: bool,
    /// For lines side by side, every point of the sheet's first line.
    pub addresses: &'a [usize],
    /// Whether to write past the caches. They are then apart, and consist of whole cache lines.
    pub streams: bool,
}

impl Lines<'_> {
    /// The bytes from the sheet's first line in `part` to this one of these.
    #[inline(always)]
    pub fn distance(&self, part: &Part, line: usize) -> usize {
        part.distance(self.origin) + line * part.across
    }

    /// Where this one begins in the first part.
    #[inline(always)]
    pub fn start(&self, line: usize) -> *mut u8 {
        (self.parts[0].start + self.distance(&self.parts[0], line)) as *mut u8
    }
}

/// Some lines to transform. It is lent, since copying what has just been written stalls a processor
/// until all its earlier stores are done.
#[derive(Debug)]
pub(super) struct Batch<'a> {
    pub from: Lines<'a>,
    pub to: Lines<'a>,
    pub lines: usize,
    pub scratch: Span,
}

/// A transform with its element types erased, so that nothing above it is generic.
pub(super) trait LineTransform: Send + Sync {
    /// How many lines are transformed at once. With none, lines must be apart and in one part.
    fn lanes(&self) -> Option<usize>;

    /// Whether its lanes also take lines that are apart, in parts of at least a cache line. Real
    /// lines must be in one part.
    fn can_transpose(&self) -> bool {
        true
    }

    fn scratch_bytes(&self) -> usize;

    /// # Safety
    /// The memories are valid and aligned for their elements. They are apart, except that a
    /// transform with lanes may write its lines over themselves.
    unsafe fn apply(&self, batch: &Batch, lookahead: &mut Lookahead);
}

/// A Fourier transform of one line.
#[derive(Debug, Clone, Copy)]
pub struct Fourier {
    /// The points in physical space.
    pub length: usize,
    pub is_real: bool,
    pub direction: Direction,
}

impl Fourier {
    /// The reals in a line before, and after.
    pub fn reals(&self) -> [usize; 2] {
        match (self.is_real, self.direction) {
            (false, _) => [2 * self.length; 2],
            (true, Direction::Forward) => [self.length, self.length / 2 * 2 + 2],
            (true, Direction::Backward) => [self.length / 2 * 2 + 2, self.length],
        }
    }
}

/// What to do to each line.
#[derive(Debug, Clone, Copy)]
pub(super) struct Line {
    pub axis: Axis,
    /// The bytes of the elements that it reads.
    pub element_bytes: usize,
    pub direction: Direction,
    /// It is divided by this power of its period.
    pub scale_power: f64,
    /// How many lines there are to take together.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused))]
    pub side_by_side: usize,
}

impl Line {
    /// Its Fourier transform, with the scale of that, and the tables around it.
    pub fn parts<T: FftNum>(&self) -> (Fourier, f64, Option<Trig<T>>) {
        let Line { axis, direction, scale_power, .. } = *self;
        if axis.kind != Kind::Fft {
            let trig = Trig::new(&axis, direction, scale_power);
            return (trig.core, 1.0, Some(trig.rounded()));
        }
        let fourier = Fourier { length: axis.points, is_real: axis.is_halved, direction };
        (fourier, (axis.points as f64).powf(-scale_power), None)
    }
}

/// Makes line transforms of one precision that share their tables.
pub enum LinePlanner {
    Single(Planner<f32>),
    Double(Planner<f64>),
}

impl LinePlanner {
    /// An error if the engine is not installed. With `measures`, it may time its own choices.
    pub fn new(
        dtype: Dtype,
        engine: Engine,
        measures: bool,
        folders: &[PathBuf],
    ) -> Result<LinePlanner> {
        match dtype.part_size() {
            4 => Planner::new(engine, measures, folders).map(LinePlanner::Single),
            _ => Planner::new(engine, measures, folders).map(LinePlanner::Double),
        }
    }

    /// A bound on what `plan` allocates.
    fn planning_bytes(&self, axis: &Axis) -> usize {
        let is_extended = matches!(axis.kind, Kind::Dct1 | Kind::Dst1);
        let length = if is_extended { axis.period() } else { axis.points };
        let fourier = match self {
            LinePlanner::Single(planner) => planner.planning_bytes(length),
            LinePlanner::Double(planner) => planner.planning_bytes(length),
        };
        fourier.saturating_add(if axis.kind == Kind::Fft { 0 } else { Trig::planning_bytes(axis) })
    }

    pub(super) fn plan(&mut self, line: Line, simd: Simd) -> Result<Box<dyn LineTransform>> {
        let _room = memory::set_aside(self.planning_bytes(&line.axis))?;
        #[cfg(target_arch = "x86_64")]
        if let Some(with_lanes) = match self {
            Self::Single(Planner::RustFft(_)) => lanes::plan::<F32x16, F32x8>(line, simd),
            Self::Double(Planner::RustFft(_)) => lanes::plan::<F64x8, F64x4>(line, simd),
            _ => None,
        } {
            return Ok(with_lanes);
        }
        match self {
            LinePlanner::Single(planner) => single_lines::plan(planner, line, simd),
            LinePlanner::Double(planner) => single_lines::plan(planner, line, simd),
        }
    }
}

#[inline(always)]
pub(super) fn rounded<T: FftNum>(value: f64) -> T {
    T::from_f64(value).expect("floats convert")
}

pub(super) fn rounded_complex<T: FftNum>(value: Complex64) -> Complex<T> {
    Complex::new(rounded(value.re), rounded(value.im))
}

/// exp(∓2πi · turn / length), the upper sign forward.
pub(super) fn root_of_unity(turn: usize, length: usize, direction: Direction) -> Complex64 {
    // Whole quarter turns are taken out as integers, since a small angle rounds less.
    let quarters = (4 * turn + length / 2) / length;
    let rest = (4 * turn) as f64 - (quarters * length) as f64;
    let root =
        Complex64::cis(FRAC_PI_2 * rest / length as f64) * Complex64::I.powu(quarters as u32);
    match direction {
        Direction::Forward => root.conj(),
        Direction::Backward => root,
    }
}
