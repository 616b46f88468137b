//! The twiddles of a long line, computed from small tables.
//!
//! A twiddle is the product of a coarse root of unity and a fine one. The fine one is close to 1
//! and is stored as its difference from 1, so the product is about as accurate as a stored twiddle.

use std::ops::Range;

use gridloom_base::memory::{self, PlanBytes};
use gridloom_base::{Direction, Result};
use num_complex::{Complex, Complex64};
use rustfft::FftNum;

use crate::fft::fourier::{root_of_unity, rounded_complex};

/// The points that share one coarse twiddle.
const RUN: usize = 16;

/// The root of unity minus 1, without the cancellation in its real part.
fn difference_from_one(power: usize, order: usize, direction: Direction) -> Complex64 {
    let Complex64 { re, im } = root_of_unity(power, order, direction);
    Complex64::new(if re > 0.0 { -im * im / (1.0 + re) } else { re - 1.0 }, im)
}

/// All roots of unity of one order, from two tables of about its square root.
pub(super) struct Roots {
    coarse: Vec<Complex64>,
    /// The differences from 1 of the first 2^`fine_bits` roots.
    fine: Vec<Complex64>,
    fine_bits: u32,
    _tables: PlanBytes,
}

impl Roots {
    /// The roots are multiplied by `scale`.
    pub fn new(order: usize, direction: Direction, scale: f64) -> Result<Roots> {
        let fine_bits = order.ilog2().div_ceil(2);
        let root = |power| root_of_unity(power, order, direction) * scale;
        let coarse = memory::collected((0..order).step_by(1 << fine_bits).map(root))?;
        let difference = |power| difference_from_one(power, order, direction);
        let fine = memory::collected((0..1 << fine_bits).map(difference))?;
        let _tables = PlanBytes::new(size_of_val(&coarse[..]) + size_of_val(&fine[..]));
        Ok(Roots { coarse, fine, fine_bits, _tables })
    }

    /// The root with this power, which is less than the order.
    #[inline(always)]
    pub fn get<T: FftNum>(&self, power: usize) -> Complex<T> {
        let coarse = self.coarse[power >> self.fine_bits];
        rounded_complex(coarse + coarse * self.fine[power & (self.fine.len() - 1)])
    }
}

/// Sequences of twiddles, in each of which the power grows by a fixed step from point to point.
pub(super) struct Twiddles<T> {
    roots: Roots,
    least_step: usize,
    /// For each step, the differences from 1 of its first twiddles.
    differences: Vec<[Complex<T>; RUN]>,
    _table: PlanBytes,
}

impl<T: FftNum> Twiddles<T> {
    /// The twiddles are roots of unity of this `order`, multiplied by `scale`.
    pub fn new(
        order: usize,
        steps: Range<usize>,
        direction: Direction,
        scale: f64,
    ) -> Result<Twiddles<T>> {
        let run = |step: usize| {
            std::array::from_fn(|i| {
                rounded_complex(difference_from_one(i * step, order, direction))
            })
        };
        let (least_step, differences) = (steps.start, memory::collected(steps.map(run))?);
        let _table = PlanBytes::new(size_of_val(&differences[..]));
        Ok(Twiddles {
            roots: Roots::new(order, direction, scale)?,
            least_step,
            differences,
            _table,
        })
    }

    /// Multiplies the values by the twiddles with the powers `first`, `first + step` and so on,
    /// which are less than the order.
    #[inline(always)]
    pub fn apply(&self, first: usize, step: usize, values: &mut [Complex<T>]) {
        let differences = &self.differences[step - self.least_step];
        for (index, run) in values.chunks_mut(RUN).enumerate() {
            let coarse = self.roots.get::<T>(first + index * RUN * step);
            for (value, &difference) in run.iter_mut().zip(differences) {
                *value = *value * (coarse + coarse * difference);
            }
        }
    }
}
