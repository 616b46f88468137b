//! Runs between host arrays for plans on any device, so that one case serves the host and a GPU.

use bytemuck::Pod;
use gridloom::{Fft, Redistribute, Sample};
use gridloom_check::placed::{Ordered, between};

/// Runs a redistribution from host array to host array, on its device.
pub fn run_placed<T: Pod>(plan: &mut Redistribute<T>, source: &[T], target: &mut [T]) {
    between(plan.device(), (source, target), |from, to| plan.ordered()?.run(from, to)).unwrap();
}

/// Runs a forward FFT from host array to host array, on its device.
pub fn forward_placed<T: Sample, S: Sample>(fft: &mut Fft<T, S>, field: &[T], spectrum: &mut [S]) {
    between(fft.device(), (field, spectrum), |from, to| fft.ordered()?.forward(from, to)).unwrap();
}
