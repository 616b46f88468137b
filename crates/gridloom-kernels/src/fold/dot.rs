//! A dot product over the entries that a mask counts.

use gridloom_base::Dtype;
use gridloom_base::memory::Span;

use crate::simd::{CheckedSimd, Simd, vectorized};

/// The sums that are kept apart, so that additions need not wait for each other. Their number is the same
/// for every instruction set, and so are the bits.
const LANES: usize = 16;

/// Sums products in double precision.
#[derive(Clone, Copy)]
pub struct MaskedDot(CheckedSimd);

impl MaskedDot {
    /// Panics if the processor lacks `simd`.
    pub fn new(simd: Simd) -> MaskedDot {
        MaskedDot(simd.checked())
    }

    /// The real and the imaginary part of the sum of conj(a) b over the `counted` entries. The others
    /// may hold anything. Panics unless `dtype` is real or complex.
    ///
    /// # Safety
    /// Both arrays are live and aligned for `dtype`, and nobody writes them. Each has equally many values
    /// for every entry, of which there is at least one.
    pub unsafe fn sum(self, dtype: Dtype, arrays: [Span; 2], counted: &[bool]) -> [f64; 2] {
        unsafe fn reals<'a, T>(array: Span) -> &'a [T] {
            // SAFETY: the caller of `sum` lends the array, which is aligned for its parts.
            unsafe {
                std::slice::from_raw_parts(array.start().cast(), array.len() / size_of::<T>())
            }
        }
        // SAFETY: each arm names the type of the dtype's parts.
        unsafe {
            match dtype {
                Dtype::Float32 => [self.real::<f32>(arrays.map(|it| reals(it)), counted), 0.0],
                Dtype::Float64 => [self.real::<f64>(arrays.map(|it| reals(it)), counted), 0.0],
                Dtype::Complex64 => complex::<f32>(arrays.map(|it| reals(it)), counted),
                Dtype::Complex128 => complex::<f64>(arrays.map(|it| reals(it)), counted),
                other => unreachable!("{other} has no dot product"),
            }
        }
    }

    fn real<T: Copy + Into<f64>>(self, [a, b]: [&[T]; 2], counted: &[bool]) -> f64 {
        let mut sum = 0.0;
        let whole = if a.len() == counted.len() { a.len() / LANES * LANES } else { 0 };
        // The flags are read as bytes because the compiler turns masks made of bools into branches.
        // SAFETY: a bool is one initialized byte.
        let flags: &[u8] = unsafe { std::slice::from_raw_parts(counted.as_ptr().cast(), whole) };
        vectorized(
            self.0,
            #[inline(always)]
            || {
                let [a, b] = [a, b].map(|values| values.as_chunks::<LANES>().0);
                let mut lanes = [0.0; LANES];
                for ((a, b), flags) in a.iter().zip(b).zip(flags.as_chunks::<LANES>().0) {
                    for lane in 0..LANES {
                        let mask = u64::from(flags[lane]).wrapping_neg();
                        let kept = |value: T| f64::from_bits(value.into().to_bits() & mask);
                        lanes[lane] += kept(a[lane]) * kept(b[lane]);
                    }
                }
                sum = lanes.iter().sum();
            },
        );
        if whole == counted.len() {
            return sum;
        }
        let products = |(a, b): (&[T], &[T])| -> f64 {
            a.iter().zip(b).map(|(&a, &b)| a.into() * b.into()).sum()
        };
        sum + counted_entries([a, b], counted, whole).map(products).sum::<f64>()
    }
}

fn complex<T: Copy + Into<f64>>(arrays: [&[T]; 2], counted: &[bool]) -> [f64; 2] {
    let mut sum = [0.0; 2];
    for (a, b) in counted_entries(arrays, counted, 0) {
        for (a, b) in a.as_chunks::<2>().0.iter().zip(b.as_chunks::<2>().0) {
            let (a, b): ([f64; 2], [f64; 2]) = (a.map(T::into), b.map(T::into));
            sum[0] += a[0] * b[0] + a[1] * b[1];
            sum[1] += a[0] * b[1] - a[1] * b[0];
        }
    }
    sum
}

/// The values of each counted entry in both arrays, from the entry `first` on.
fn counted_entries<'a, T>(
    arrays: [&'a [T]; 2],
    counted: &'a [bool],
    first: usize,
) -> impl Iterator<Item = (&'a [T], &'a [T])> {
    let each = arrays[0].len() / counted.len();
    let [a, b] = arrays.map(|values| values[first * each..].chunks_exact(each));
    a.zip(b).zip(&counted[first..]).filter(|&(_, &is_counted)| is_counted).map(|(pair, _)| pair)
}
