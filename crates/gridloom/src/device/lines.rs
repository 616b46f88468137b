//! One-dimensional transforms of batches of lines, and the choice of a kernel for them.

use std::f64::consts::FRAC_PI_2;

use num_complex::Complex64;
use rustfft::{FftNum, FftPlanner};

pub(crate) use rustfft::FftDirection as Direction;

use super::lookahead::Lookahead;
use super::single_lines;
use crate::Dtype;
use crate::memory::Span;
use crate::options::Simd;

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

    fn scratch_bytes(&self) -> usize;

    /// # Safety
    /// The memories are valid and aligned for their elements. They are apart, except that a
    /// complex transform with lanes may write its lines over themselves.
    unsafe fn apply(&self, batch: Batch, lookahead: &mut Lookahead);
}

/// What to do to each line.
#[derive(Debug, Clone, Copy)]
pub(super) struct Line {
    /// The points in physical space.
    pub length: usize,
    pub is_real: bool,
    pub direction: Direction,
    pub scale: f64,
    /// How many lines there are to take together.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused))]
    pub side_by_side: usize,
}

/// Makes line transforms of one precision that share their tables.
pub(crate) enum LinePlanner {
    Single(FftPlanner<f32>),
    Double(FftPlanner<f64>),
}

impl LinePlanner {
    pub fn new(dtype: Dtype) -> LinePlanner {
        match dtype.part_size() {
            4 => LinePlanner::Single(FftPlanner::new()),
            _ => LinePlanner::Double(FftPlanner::new()),
        }
    }

    pub(super) fn plan(&mut self, line: Line, simd: Simd) -> Box<dyn LineTransform> {
        let with_lanes = match (&*self, simd) {
            #[cfg(target_arch = "x86_64")]
            (LinePlanner::Single(_), Simd::Avx2) => super::lanes::plan::<super::lanes::F32x8>(line),
            #[cfg(target_arch = "x86_64")]
            (LinePlanner::Double(_), Simd::Avx2) => super::lanes::plan::<super::lanes::F64x4>(line),
            _ => None,
        };
        with_lanes.unwrap_or_else(|| match self {
            LinePlanner::Single(planner) => single_lines::plan(planner, line, simd),
            LinePlanner::Double(planner) => single_lines::plan(planner, line, simd),
        })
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
