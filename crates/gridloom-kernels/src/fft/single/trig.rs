//! The cosine or sine transform of one line: a Fourier transform between two sparse matrices.

use bytemuck::{Pod, cast_slice_mut};
use num_complex::Complex;
use rustfft::FftNum;

use super::SingleLine;
use crate::fft::trig::{Sum, Trig};

/// A cosine or sine transform of a line. The real and imaginary parts are transformed one after the
/// other.
pub(super) struct TrigLine<T> {
    pub core: Box<dyn SingleLine<T>>,
    pub trig: Trig<T>,
    /// The reals in an element: 1, or 2 for complex data.
    pub parts: usize,
}

impl<T> TrigLine<T> {
    /// The complex numbers that hold the core's input, or its output.
    fn room(&self) -> usize {
        self.trig.core.reals().into_iter().fold(0, usize::max).div_ceil(2).next_multiple_of(8)
    }
}

impl<T: FftNum + Pod> SingleLine<T> for TrigLine<T> {
    fn scratch_len(&self) -> usize {
        2 * self.room() + self.core.scratch_len()
    }

    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]) {
        let (both, scratch) = scratch.split_at_mut(2 * self.room());
        let both: &mut [T] = cast_slice_mut(both);
        let ((input, output), reals) = (both.split_at_mut(both.len() / 2), self.trig.core.reals());
        let (input, output) = (&mut input[..reals[0]], &mut output[..reals[1]]);
        for part in 0..self.parts {
            multiply(&self.trig.before, &from[part..], self.parts, input, 1);
            self.core.transform(input, output, scratch);
            multiply(&self.trig.after, output, 1, &mut to[part..], self.parts);
        }
    }
}

/// Multiplies a line by a sparse matrix. Each step is the distance between the reals of its line.
fn multiply<T: FftNum>(
    sums: &[Sum<T>],
    from: &[T],
    from_step: usize,
    to: &mut [T],
    to_step: usize,
) {
    for (value, Sum { indices, weights }) in to.iter_mut().step_by(to_step).zip(sums) {
        let term = |index: usize| from[indices[index] as usize * from_step] * weights[index];
        *value = term(0) + term(1);
    }
}
