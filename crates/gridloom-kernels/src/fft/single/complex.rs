//! The Fourier transform of one complex line: the engine's FFT, and then the scaling.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use rustfft::FftNum;

use super::SingleLine;
use crate::fft::engine::ComplexFft;
use crate::simd::{CheckedSimd, vectorized};

pub(super) struct ComplexLine<T> {
    pub fft: Box<dyn ComplexFft<T>>,
    pub scale: Option<T>,
    pub simd: CheckedSimd,
}

impl<T: FftNum + Pod> SingleLine<T> for ComplexLine<T> {
    fn scratch_len(&self) -> usize {
        self.fft.scratch_len()
    }

    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]) {
        self.fft.run(cast_slice(from), cast_slice_mut(to), scratch);
        if let Some(scale) = self.scale {
            vectorized(
                self.simd,
                #[inline(always)]
                move || {
                    for value in to {
                        *value = *value * scale;
                    }
                },
            );
        }
    }
}
