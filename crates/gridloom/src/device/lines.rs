//! One-dimensional transforms of contiguous lines, by RustFFT.

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;

use num_complex::Complex;
use rustfft::{Fft, FftNum, FftPlanner};

pub(crate) use rustfft::FftDirection as Direction;

use super::real_lines::{EvenReal, OddReal};
use super::simd::{self, InstructionSet, Kernel};
use crate::Dtype;
use crate::memory::Span;
use crate::options::Simd;

/// A transform with its element types erased, so that nothing above it is generic.
pub(super) trait LineTransform: Send + Sync {
    fn scratch_bytes(&self) -> usize;

    /// Transforms `lines` lines that follow each other without gaps.
    ///
    /// # Safety
    /// The three memories are valid, aligned for their elements, and apart.
    unsafe fn apply(&self, from: *const u8, to: *mut u8, lines: usize, scratch: Span);
}

/// What to do to each line.
#[derive(Debug, Clone, Copy)]
pub(super) struct Line {
    /// The points in physical space.
    pub length: usize,
    pub is_real: bool,
    pub direction: Direction,
    pub scale: f64,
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
        match self {
            LinePlanner::Single(planner) => plan(planner, line, simd),
            LinePlanner::Double(planner) => plan(planner, line, simd),
        }
    }
}

fn plan<T: FftNum>(planner: &mut FftPlanner<T>, line: Line, simd: Simd) -> Box<dyn LineTransform> {
    if !line.is_real {
        Box::new(ComplexLine {
            fft: planner.plan_fft(line.length, line.direction),
            scale: (line.scale != 1.0).then(|| rounded(line.scale)),
            simd,
        })
    } else if line.length.is_multiple_of(2) {
        Box::new(EvenReal::new(planner, line, simd))
    } else {
        Box::new(OddReal::new(planner, line))
    }
}

pub(super) fn rounded<T: FftNum>(value: f64) -> T {
    T::from_f64(value).expect("floats convert")
}

/// # Safety
/// The memory is valid, aligned and not otherwise in use.
pub(super) unsafe fn as_complex<'a, T>(memory: Span) -> &'a mut [Complex<T>] {
    let len = memory.len() / size_of::<Complex<T>>();
    // SAFETY: as promised.
    unsafe { from_raw_parts_mut(memory.start().cast(), len) }
}

struct ComplexLine<T> {
    fft: Arc<dyn Fft<T>>,
    scale: Option<T>,
    simd: Simd,
}

impl<T: FftNum> LineTransform for ComplexLine<T> {
    fn scratch_bytes(&self) -> usize {
        self.fft.get_immutable_scratch_len() * size_of::<Complex<T>>()
    }

    unsafe fn apply(&self, from: *const u8, to: *mut u8, lines: usize, scratch: Span) {
        let len = lines * self.fft.len();
        // SAFETY: as promised; `simd` was checked when the options were resolved.
        unsafe {
            let input = from_raw_parts(from.cast(), len);
            let output = from_raw_parts_mut(to.cast(), len);
            (self.fft).process_immutable_with_scratch(input, output, as_complex(scratch));
            if let Some(scale) = self.scale {
                simd::dispatch(
                    self.simd,
                    Scale(from_raw_parts_mut(to.cast(), 2 * len), scale),
                );
            }
        }
    }
}

struct Scale<'a, T>(&'a mut [T], T);

impl<T: FftNum> Kernel for Scale<'_, T> {
    #[inline(always)]
    unsafe fn run<I: InstructionSet>(self) {
        for value in self.0 {
            *value = *value * self.1;
        }
    }
}
