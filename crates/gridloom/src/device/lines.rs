//! One-dimensional transforms of batches of lines, and the choice of a kernel for them.

use std::f64::consts::FRAC_PI_2;

use num_complex::Complex64;
use rustfft::FftNum;

pub(crate) use rustfft::FftDirection as Direction;

use super::axis::Axis;
use super::engine::Planner;
#[cfg(target_arch = "x86_64")]
use super::lanes;
use super::lookahead::Lookahead;
use super::single_lines;
use super::trig::Trig;
use crate::memory::Span;
use crate::options::Simd;
use crate::{Dtype, Engine, Kind, Result};

/// Rows of memory, `stride` bytes apart.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rows {
    pub start: *mut u8,
    pub stride: usize,
}

/// Where the points of some lines are.
#[derive(Debug, Clone, Copy)]
pub(super) struct Points<'a> {
    /// For a transform with lanes, every point of the first line; else only its first, which the
    /// others follow without gaps. Real points lie side by side either along or across lines.
    pub addresses: &'a [usize],
    /// To be added to every address.
    pub distance: usize,
    pub line_stride: usize,
}

/// Some lines to transform.
#[derive(Debug, Clone, Copy)]
pub(super) struct Batch<'a> {
    pub from: Points<'a>,
    /// For a transform with lanes, each row takes one point of every line; else a whole line.
    pub to: Rows,
    /// Whether `to` is a tile: apart from `from`, and as good a place to work as the scratch.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused))]
    pub to_is_near: bool,
    pub lines: usize,
    pub scratch: Span,
}

/// A transform with its element types erased, so that nothing above it is generic.
pub(super) trait LineTransform: Send + Sync {
    /// How many lines are transformed at once, if more than one. A batch has room for a multiple.
    fn lanes(&self) -> Option<usize>;

    /// Whether its lanes can also read lines that do not lie side by side.
    fn can_gather(&self) -> bool {
        true
    }

    fn scratch_bytes(&self) -> usize;

    /// # Safety
    /// The memories are valid and aligned for their elements. They are apart, except that a
    /// transform with lanes may write its lines over themselves.
    unsafe fn apply(&self, batch: Batch, lookahead: &mut Lookahead);
}

/// A Fourier transform of one line.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fourier {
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
            (true, Direction::Inverse) => [self.length / 2 * 2 + 2, self.length],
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
pub(crate) enum LinePlanner {
    Single(Planner<f32>),
    Double(Planner<f64>),
}

impl LinePlanner {
    /// An error if the engine is not installed. With `measures`, it may time its own choices.
    pub fn new(dtype: Dtype, engine: Engine, measures: bool) -> Result<LinePlanner> {
        match dtype.part_size() {
            4 => Planner::new(engine, measures).map(LinePlanner::Single),
            _ => Planner::new(engine, measures).map(LinePlanner::Double),
        }
    }

    pub(super) fn plan(&mut self, line: Line, simd: Simd) -> Result<Box<dyn LineTransform>> {
        #[cfg(target_arch = "x86_64")]
        if let Some(with_lanes) = match (&*self, simd) {
            (Self::Single(Planner::RustFft(_)), Simd::Avx2) => lanes::plan::<lanes::F32x8>(line),
            (Self::Double(Planner::RustFft(_)), Simd::Avx2) => lanes::plan::<lanes::F64x4>(line),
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

/// exp(∓2πi · turn / length), the upper sign forward.
pub(super) fn root_of_unity(turn: usize, length: usize, direction: Direction) -> Complex64 {
    // Whole quarter turns are taken out as integers, since a small angle rounds less.
    let quarters = (4 * turn + length / 2) / length;
    let rest = (4 * turn) as f64 - (quarters * length) as f64;
    let root =
        Complex64::cis(FRAC_PI_2 * rest / length as f64) * Complex64::I.powu(quarters as u32);
    match direction {
        Direction::Forward => root.conj(),
        Direction::Inverse => root,
    }
}
