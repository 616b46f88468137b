//! Lengths with a large prime factor, as cyclic convolutions of a length with none above 13. A prime
//! p takes Rader's algorithm if p − 1 is such a length, and all others take Bluestein's.

use gridloom_base::Direction;
use num_complex::{Complex, Complex64};
use rustfft::FftPlanner;

use super::access::{LineGroup, WorkPoints};
use super::stages::{Radices, RadixStages, is_prime};
use super::vector::{Point, Vector, simd_loop};
use crate::fft::fourier::{root_of_unity, rounded, rounded_complex};
use crate::fft::prefetcher::Prefetcher;

/// A DFT by convolution. Its work buffer holds two work buffers of its stages, and then one point.
pub(super) struct Convolution<V: Vector> {
    /// The byte offset of each input point in the work buffer.
    pub input_offsets: Vec<u32>,
    /// The byte offset of each output point in the work buffer.
    pub output_offsets: Vec<u32>,
    /// The forward FFT of the convolution's length.
    stages: RadixStages<V>,
    /// The spectrum of the convolution's kernel, with all scaling.
    factors: Vec<Complex<V::Real>>,
    /// Bluestein's chirp. Rader's algorithm has none, and keeps point 0 outside the convolution.
    chirp: Option<Vec<Complex<V::Real>>>,
    scale: V::Real,
}

/// Rader's algorithm beats a direct DFT from this prime on.
const LEAST_RADER_PRIME: usize = 47;

impl<V: Vector> Convolution<V> {
    /// Whether `length` is a prime for which a convolution is faster than a direct DFT.
    pub fn beats_direct_dft(length: usize, radices: Radices) -> bool {
        length >= LEAST_RADER_PRIME && is_prime(length) && radices.of(length - 1).is_some()
    }

    pub fn new(length: usize, direction: Direction, scale: f64, radices: Radices) -> Self {
        let powers = radices.of(length - 1).and_then(|_| powers_of_a_generator(length));
        let size = powers.as_ref().map_or_else(|| cheapest_from(2 * length - 1, radices), Vec::len);
        let radices = radices.of(size).expect("the size has only small factors");
        let stages = RadixStages::<V>::new(radices, Direction::Forward, 1.0);
        // The second FFT is a forward one too, which leaves its result reversed.
        let output_offset =
            |index: usize| stages.bytes as u32 + stages.output_offsets[(size - index) % size];
        let mut input_offsets = vec![2 * stages.bytes as u32; length];
        let (mut output_offsets, mut kernel) = (input_offsets.clone(), vec![Complex64::ZERO; size]);
        let chirp = |k: usize| root_of_unity(k * k % (2 * length), 2 * length, direction);
        if let Some(powers) = &powers {
            for (q, &power) in powers.iter().enumerate() {
                input_offsets[power] = stages.input_offsets[(size - q) % size];
                (output_offsets[power], kernel[q]) =
                    (output_offset(q), root_of_unity(power, length, direction));
            }
        } else {
            for k in 0..length {
                (input_offsets[k], output_offsets[k]) = (stages.input_offsets[k], output_offset(k));
                (kernel[k], kernel[(size - k) % size]) = (chirp(k).conj(), chirp(k).conj());
            }
        }
        FftPlanner::new().plan_fft_forward(size).process(&mut kernel);
        let factor = |mode: &Complex64| rounded_complex(mode * (scale / size as f64));
        Convolution {
            input_offsets,
            output_offsets,
            stages,
            factors: kernel.iter().map(factor).collect(),
            chirp: powers.is_none().then(|| (0..length).map(chirp).map(rounded_complex).collect()),
            scale: rounded(scale),
        }
    }

    pub fn bytes(&self) -> usize {
        2 * self.stages.bytes + size_of::<Point<V>>()
    }

    /// Transforms one vector of lines, from the input points of its work buffer to the output
    /// points.
    ///
    /// # Safety
    /// The processor has `V`. `start` is aligned for `V`, and has [`Self::bytes`] that nobody else
    /// uses.
    pub unsafe fn run(&self, start: *mut u8, prefetcher: &mut Prefetcher) {
        let (stages, scale) = (&self.stages, self.scale);
        let [first, second] = [start, start.wrapping_add(stages.bytes)].map(LineGroup::of_one);
        let (first, second) = (&first, &second);
        let (inputs, outputs) =
            (first.points(0, &self.input_offsets), first.points(0, &self.output_offsets));
        let (spectrum, product) =
            (first.points(0, &stages.output_offsets), second.points(0, &stages.input_offsets));
        // SAFETY: the processor has `V`, and every table of offsets lies within `self.bytes()` of
        // `start`.
        unsafe {
            if let Some(chirp) = &self.chirp {
                multiply::<V>(chirp, inputs, inputs, prefetcher);
                let rest = first.points(0, &stages.input_offsets[chirp.len()..]);
                (0..rest.offsets.len()).for_each(|point| rest.at::<V>(point).write_bytes(0, 1));
            }
            stages.run(first, 0..stages.count(), prefetcher);
            multiply::<V>(&self.factors, spectrum, product, prefetcher);
            if self.chirp.is_none() {
                simd_loop!(V, prefetcher => {
                    let (scale, first) = (V::splat(scale), inputs.load::<V>(0));
                    outputs.store(0, (first + spectrum.load(0)).scaled(scale));
                    product.store(0, product.load::<V>(0).plus_scaled(first, scale));
                });
            }
            stages.run(second, 0..stages.count(), prefetcher);
            if let Some(chirp) = &self.chirp {
                multiply::<V>(chirp, outputs, outputs, prefetcher);
            }
        }
    }
}

/// Multiplies each point by its factor.
///
/// # Safety
/// The processor has `V`, and `from` and `to` have a valid point for each factor.
unsafe fn multiply<V: Vector>(
    factors: &[Complex<V::Real>],
    from: WorkPoints,
    to: WorkPoints,
    prefetcher: &mut Prefetcher,
) {
    // SAFETY: the processor has `V`, and both sides have a point for each factor.
    unsafe {
        simd_loop!(V, prefetcher => {
            for (point, &factor) in factors.iter().enumerate() {
                to.store(point, from.load::<V>(point).times(factor));
            }
        })
    }
}

/// The numbers from 1 to `modulus − 1` as the powers of a primitive root, if `modulus` is prime.
fn powers_of_a_generator(modulus: usize) -> Option<Vec<usize>> {
    if !is_prime(modulus) {
        return None;
    }
    let powers = |base: usize| -> Vec<usize> {
        let next = |power: &usize| Some(power * base % modulus).filter(|&next| next != 1);
        std::iter::successors(Some(1), next).collect()
    };
    (2..modulus).map(powers).find(|powers| powers.len() == modulus - 1)
}

/// The length of at least `least` whose FFT is fastest. A stage costs each point about 12 units,
/// and r more for radix r, or r/2 for a power of two.
fn cheapest_from(least: usize, radices: Radices) -> usize {
    let cost = |length| {
        let each = |radix: &usize| 12 + if radix.is_power_of_two() { radix / 2 } else { *radix };
        Some((length * radices.of(length)?.iter().map(each).sum::<usize>(), length))
    };
    (least..=least.next_power_of_two()).filter_map(cost).min().expect("one is a power of two").1
}
