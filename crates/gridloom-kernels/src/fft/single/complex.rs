//! The Fourier transform of one complex line: the engine's FFT, and then the scaling.

use num_complex::Complex;
use rustfft::FftNum;

use super::{SingleLine, pairs, pairs_mut};
use crate::fft::engine::ComplexFft;
use crate::simd::{self, InstructionSet, Kernel, Simd};

pub(super) struct ComplexLine<T> {
    pub fft: Box<dyn ComplexFft<T>>,
    pub scale: Option<T>,
    pub simd: Simd,
}

impl<T: FftNum> SingleLine<T> for ComplexLine<T> {
    fn scratch_len(&self) -> usize {
        self.fft.scratch_len()
    }

    fn transform(&self, from: &[T], to: &mut [T], scratch: &mut [Complex<T>]) {
        self.fft.run(pairs(from), pairs_mut(to), scratch);
        if let Some(scale) = self.scale {
            // SAFETY: the kernel holds only a slice, and `Pass::new` has checked that the processor
            // has `simd`.
            unsafe { simd::dispatch(self.simd, Scale(to, scale)) };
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
