//! The two ends of the Fourier transform at the core of a long line's transform: how its input
//! comes from the source, and how its output goes to the target.

use bytemuck::{Pod, cast_slice_mut};
use gridloom_base::{Direction, Kind, Result};
use num_complex::Complex;
use rustfft::FftNum;

use super::line::Line;
use super::trig::TrigEnds;
use crate::fft::{Axis, Fourier};

/// Both ends work on runs of consecutive points of the core, in which a complex point counts as two
/// reals. A run has at most [`RUN_BYTES`](super::short::RUN_BYTES).
pub(super) struct Ends<T> {
    pub core: Fourier,
    /// `None` if the line's transform is the core itself.
    trig: Option<TrigEnds<T>>,
}

impl<T: FftNum + Pod> Ends<T> {
    pub fn new(axis: &Axis, direction: Direction, is_orthogonal: bool) -> Result<Ends<T>> {
        if axis.kind == Kind::Fft {
            let core = Fourier { length: axis.points, is_real: axis.is_halved, direction };
            return Ok(Ends { core, trig: None });
        }
        let (trig, core) = TrigEnds::new(axis, direction, is_orthogonal)?;
        Ok(Ends { core, trig: Some(trig) })
    }

    /// Whether the points of the core are those of the source and the target.
    pub fn are_plain(&self) -> bool {
        self.trig.is_none()
    }

    /// Whether the core's input is real, and so its output half a spectrum.
    pub fn has_real_input(&self) -> bool {
        self.core.is_real && self.core.direction == Direction::Forward
    }

    /// Whether the core's output is real, and so its input half a spectrum.
    pub fn has_real_output(&self) -> bool {
        self.core.is_real && self.core.direction == Direction::Backward
    }

    /// Fills `run` with the core's input from point `first` on.
    ///
    /// # Safety
    /// The source is valid, and nobody writes it.
    #[inline(always)]
    pub unsafe fn load(&self, source: Line, first: usize, run: &mut [T]) {
        // SAFETY: the caller lends the source, whose elements have the type that each arm reads.
        unsafe {
            match &self.trig {
                Some(trig) => trig.load(source, first, run),
                None if self.has_real_input() => source.read(first, 1, run),
                None => source.read::<Complex<T>>(first, 1, cast_slice_mut(run)),
            }
        }
        if self.has_real_output() {
            self.clear_forbidden_parts(first, run);
        }
    }

    /// Takes the core's output from point `first` on to the target. It may change `run`.
    ///
    /// # Safety
    /// The target is valid, and nobody else uses it but to store other points of the core.
    #[inline(always)]
    pub unsafe fn store(&self, target: Line, first: usize, run: &mut [T]) {
        if self.has_real_input() {
            self.clear_forbidden_parts(first, run);
        }
        // SAFETY: the caller lends the target, whose elements have the type that each arm writes.
        // No two points of the core reach the same element.
        unsafe {
            match &self.trig {
                Some(trig) => trig.store(target, first, run),
                None if self.has_real_output() => target.write(first, 1, run),
                None => target.write::<Complex<T>>(first, 1, cast_slice_mut(run)),
            }
        }
    }

    /// Zeroes the imaginary parts that symmetry forbids in a run of a half spectrum.
    #[inline(always)]
    fn clear_forbidden_parts(&self, first: usize, run: &mut [T]) {
        let modes: &mut [Complex<T>] = cast_slice_mut(run);
        let ends_with_nyquist = 2 * (first + modes.len()) == self.core.length + 2;
        modes.first_mut().filter(|_| first == 0).into_iter().for_each(|mode| mode.im = T::zero());
        let nyquist = modes.last_mut().filter(|_| ends_with_nyquist);
        nyquist.into_iter().for_each(|mode| mode.im = T::zero());
    }
}
