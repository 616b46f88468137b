//! Transforms of several lines at once, one in each lane of an AVX2 vector.
//!
//! The first round of butterflies reads the lines wherever they lie, which saves loading a tile,
//! and memory is prefetched between butterflies instead of between lines. This serves lengths
//! made of the primes up to 7 whose work buffer stays in the cache; RustFFT serves the rest.

mod access;
mod butterfly;
mod rounds;
mod trig;
mod vector;

use num_complex::Complex;

use access::{Apart, Load, RealPairs, SideBySide, Store, Work};
use rounds::{Rounds, radices};
use trig::TrigLanes;
pub(super) use vector::{F32x8, F64x4};
use vector::{Point, Vector, lanes};

use super::lines::{Batch, Direction, Fourier, Line, LineTransform, Points, Rows, rounded};
use super::lookahead::Lookahead;
use super::real_lines::untangling;

const LONGEST: usize = 4096;

/// The caller has checked that the processor has AVX2 and FMA.
pub(super) fn plan<V: Vector>(line: Line) -> Option<Box<dyn LineTransform>> {
    if line.axis.points > 2 * LONGEST || line.side_by_side < lanes::<V>() {
        return None;
    }
    let (fourier @ Fourier { length, is_real, direction }, scale, trig) = line.parts();
    let points = length / if is_real { 2 } else { 1 };
    if (is_real && !length.is_multiple_of(2)) || points > LONGEST {
        return None;
    }
    let rounds = Rounds::new(&radices(points)?, direction, if is_real { 1.0 } else { scale });
    let real = is_real.then(|| {
        let (weight, twiddles) = untangling(fourier, scale);
        Real { direction, weight, twiddles, scale: rounded(scale) }
    });
    let core = Lanes::<V> { points, rounds, real };
    Some(match trig {
        Some(trig) => {
            Box::new(TrigLanes::new(core, trig, line.element_bytes / size_of::<V::Real>()))
        }
        None => Box::new(core),
    })
}

struct Lanes<V: Vector> {
    /// Of the complex transform.
    points: usize,
    rounds: Rounds<V>,
    real: Option<Real<V>>,
}

/// What turns the complex transform of a real line's pairs into its half spectrum, and back.
struct Real<V: Vector> {
    direction: Direction,
    weight: V::Real,
    twiddles: Vec<Complex<V::Real>>,
    scale: V::Real,
}

impl<V: Vector> LineTransform for Lanes<V> {
    fn lanes(&self) -> Option<usize> {
        Some(lanes::<V>())
    }

    fn scratch_bytes(&self) -> usize {
        2 * self.points * size_of::<Point<V>>()
    }

    unsafe fn apply(&self, batch: Batch, lookahead: &mut Lookahead) {
        let (real_bytes, complex_bytes) = (size_of::<V::Real>(), size_of::<Complex<V::Real>>());
        let direction = self.real.as_ref().map(|real| real.direction);
        let to_bytes =
            if direction == Some(Direction::Inverse) { real_bytes } else { complex_bytes };
        for line in (0..batch.lines).step_by(lanes::<V>()) {
            let distance = batch.from.distance + line * batch.from.line_stride;
            let from = Points { distance, ..batch.from };
            let to = Rows { start: batch.to.start.wrapping_add(line * to_bytes), ..batch.to };
            let batch = Batch { to, ..batch };
            // SAFETY: as promised, here and to `plan`.
            unsafe {
                match (direction == Some(Direction::Forward), from.line_stride) {
                    (true, stride) if stride == real_bytes => {
                        self.run(RealPairs(from), batch, lookahead)
                    }
                    (true, _) => self.run(Apart::<2>(from), batch, lookahead),
                    (false, stride) if stride == complex_bytes => {
                        self.run(SideBySide(from), batch, lookahead)
                    }
                    (false, _) => self.run(Apart::<1>(from), batch, lookahead),
                }
            }
        }
    }
}

impl<V: Vector> Lanes<V> {
    /// Transforms the first vector of lines of `batch`.
    #[inline(always)]
    unsafe fn run(&self, from: impl Load, batch: Batch, lookahead: &mut Lookahead) {
        let own = Work(Rows { start: batch.scratch.start(), stride: size_of::<Point<V>>() });
        let work = if batch.to_is_near { Work(batch.to) } else { own };
        // SAFETY: as promised to `apply`; the scratch has room for two lines of points.
        unsafe {
            match &self.real {
                None => self.rounds.run(from, work, SideBySide(batch.to), lookahead),
                Some(real) if real.direction == Direction::Forward => {
                    self.rounds.run(from, work, work, lookahead);
                    real.untangle(self.points, work, SideBySide(batch.to), lookahead);
                }
                Some(real) => {
                    let packed = Work(Rows { start: own.address(self.points), ..own.0 });
                    real.untangle(self.points, from, packed, lookahead);
                    self.rounds.run(packed, own, RealPairs(batch.to), lookahead);
                }
            }
        }
    }
}

impl<V: Vector> Real<V> {
    /// The arithmetic of [`untangling`] for a complex transform of `m` points, across lanes. The
    /// side with the half spectrum has one point more. May work in place.
    #[target_feature(enable = "avx2,fma")]
    unsafe fn untangle(
        &self,
        m: usize,
        from: impl Load,
        to: impl Store,
        lookahead: &mut Lookahead,
    ) {
        // SAFETY: as promised to `apply`.
        unsafe {
            let (weight, scale) = (V::splat(self.weight), V::splat(self.scale));
            let first = from.load(0).scaled(scale);
            if self.direction == Direction::Forward {
                let zero = V::splat(rounded(0.0));
                to.store(to.address(0), Point::new(first.re + first.im, zero));
                to.store(to.address(m), Point::new(first.re - first.im, zero));
            } else {
                let last = from.load::<V>(m).re * scale;
                to.store(to.address(0), Point::new(first.re + last, first.re - last));
            }
            for (k, twiddle) in (1..).zip(&self.twiddles) {
                lookahead.advance();
                let (low, high) = (from.load::<V>(k), from.load::<V>(m - k));
                let even = Point::new(low.re + high.re, low.im - high.im).scaled(weight);
                let odd = Point::new(low.re - high.re, low.im + high.im);
                let odd = odd.times([V::splat(twiddle.re), V::splat(twiddle.im)]);
                to.store(to.address(k), even + odd);
                to.store(to.address(m - k), Point::new(even.re - odd.re, odd.im - even.im));
            }
        }
    }
}
