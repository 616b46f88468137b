//! A complex FFT as rounds of butterflies, by decimation in time.
//!
//! The first round gathers its points in digit-reversed order into a work buffer, the middle ones
//! work there in place, and the last writes the result in natural order. A point is a whole
//! vector, so the reordering costs nothing. The inverse transform uses the same butterflies with
//! their outputs reversed.

use num_complex::Complex;

use super::access::{Load, Store, Work};
use super::butterfly::butterfly;
use super::vector::{Point, Vector};
use crate::device::lines::{Direction, root_of_unity, rounded};
use crate::device::lookahead::Lookahead;

/// The radices of a length that has no prime factor above 7. There are at least two, the last of
/// which may be 1.
pub(super) fn radices(mut length: usize) -> Option<Vec<usize>> {
    let mut found = Vec::new();
    // Eight points do not fit in the registers, so that butterfly only saves a round of 2. The
    // first round has no twiddles, which leaves the most registers for the largest butterfly.
    for radix in [8, 7, 5, 4, 3, 2] {
        while length.is_multiple_of(radix) && (radix != 8 || length.trailing_zeros() % 2 == 1) {
            found.push(radix);
            length /= radix;
        }
    }
    found.resize(found.len().max(2), 1);
    (length == 1).then_some(found)
}

/// Calls the instance of a round's function for its radix.
macro_rules! with_radix {
    ($round:expr, $function:ident::<$($parameter:tt),*>($($argument:expr),*)) => {
        match $round.radix {
            1 => $round.$function::<1, $($parameter),*>($($argument),*),
            2 => $round.$function::<2, $($parameter),*>($($argument),*),
            3 => $round.$function::<3, $($parameter),*>($($argument),*),
            4 => $round.$function::<4, $($parameter),*>($($argument),*),
            5 => $round.$function::<5, $($parameter),*>($($argument),*),
            7 => $round.$function::<7, $($parameter),*>($($argument),*),
            8 => $round.$function::<8, $($parameter),*>($($argument),*),
            other => unreachable!("no butterfly of {other} points"),
        }
    };
}

pub(super) struct Rounds<V: Vector> {
    rounds: Vec<Round<V>>,
    /// For each butterfly of the first round, in the order of the input, where it writes.
    targets: Vec<usize>,
    scale: V::Real,
}

/// Joins `radix` neighbouring transforms of `span` points each, all along the line.
struct Round<V: Vector> {
    radix: usize,
    span: usize,
    length: usize,
    /// For each of `span` butterflies, the factors of its inputs after the first.
    twiddles: Vec<Complex<V::Real>>,
    direction: Direction,
}

impl<V: Vector> Rounds<V> {
    pub fn new(radices: &[usize], direction: Direction, scale: f64) -> Self {
        let length: usize = radices.iter().product();
        let round = |(index, &radix): (usize, &usize)| {
            let span: usize = radices[..index].iter().product();
            let scale = if index + 1 == radices.len() { scale } else { 1.0 };
            let twiddle = |turn| {
                let root = root_of_unity(turn, span * radix, direction) * scale;
                Complex::new(rounded(root.re), rounded(root.im))
            };
            let turns = (0..span).flat_map(|k| (1..radix).map(move |leg| k * leg));
            Round { radix, span, length, twiddles: turns.map(twiddle).collect(), direction }
        };
        let reversed = |mut point: usize| {
            radices.iter().rev().fold(0, |reversed, radix| {
                let digit = point % radix;
                point /= radix;
                reversed * radix + digit
            })
        };
        Rounds {
            rounds: radices.iter().enumerate().map(round).collect(),
            targets: (0..length / radices[0]).map(reversed).collect(),
            scale: rounded(scale),
        }
    }

    /// # Safety
    /// The processor has AVX2 and FMA, and the memories are valid. `work` is apart from `from`,
    /// and from `to` unless each point of the one lies on the same point of the other.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        from: impl Load,
        work: Work,
        to: impl Store,
        lookahead: &mut Lookahead,
    ) {
        let [first, middle @ .., last] = &self.rounds[..] else {
            unreachable!("there are at least two rounds")
        };
        // SAFETY: as promised.
        unsafe {
            with_radix!(first, first::<_>(&self.targets, from, work, lookahead));
            for round in middle {
                with_radix!(round, later::<_, false>(work, work, self.scale, lookahead));
            }
            with_radix!(last, later::<_, true>(work, to, self.scale, lookahead));
        }
    }
}

impl<V: Vector> Round<V> {
    #[target_feature(enable = "avx2,fma")]
    unsafe fn first<const R: usize, L: Load>(
        &self,
        targets: &[usize],
        from: L,
        work: Work,
        lookahead: &mut Lookahead,
    ) {
        let steps = self.output_steps(work.0.stride);
        for (k, &target) in targets.iter().enumerate() {
            lookahead.advance();
            // SAFETY: as promised to `Rounds::run`.
            unsafe {
                let mut points = [from.load::<V>(k); R];
                for (leg, point) in points.iter_mut().enumerate().skip(1) {
                    *point = from.load(k + leg * targets.len());
                }
                butterfly(&mut points);
                store(points, work, work.address(target), steps);
            }
        }
    }

    #[target_feature(enable = "avx2,fma")]
    unsafe fn later<const R: usize, S: Store, const IS_LAST: bool>(
        &self,
        work: Work,
        to: S,
        scale: V::Real,
        lookahead: &mut Lookahead,
    ) {
        let (span, steps) = (self.span, self.output_steps(to.rows().stride));
        let all_twiddles = self.twiddles.as_ptr();
        for start in (0..self.length).step_by(span * R) {
            for k in 0..span {
                lookahead.advance();
                // SAFETY: as promised to `Rounds::run`; there are R − 1 twiddles for each k.
                unsafe {
                    let mut points = [work.load::<V>(start + k); R];
                    if IS_LAST {
                        points[0] = points[0].scaled(V::splat(scale));
                    }
                    for (leg, point) in points.iter_mut().enumerate().skip(1) {
                        let twiddle = &*all_twiddles.add(k * (R - 1) + leg - 1);
                        let twiddle = [V::splat(twiddle.re), V::splat(twiddle.im)];
                        *point = work.load(start + k + leg * span).times(twiddle);
                    }
                    butterfly(&mut points);
                    store(points, to, to.address(start + k), steps);
                }
            }
        }
    }

    /// The bytes from output 0 of a butterfly to output 1, and from each further one to the next.
    #[inline(always)]
    fn output_steps(&self, stride: usize) -> (isize, isize) {
        let gap = (self.span * stride) as isize;
        match self.direction {
            Direction::Forward => (gap, gap),
            Direction::Inverse => (gap * (self.radix as isize - 1), -gap),
        }
    }
}

#[inline(always)]
unsafe fn store<const R: usize, V: Vector>(
    points: [Point<V>; R],
    to: impl Store,
    first: *mut u8,
    (second, step): (isize, isize),
) {
    for (leg, &point) in points.iter().enumerate() {
        let offset = if leg == 0 { 0 } else { second + (leg as isize - 1) * step };
        // SAFETY: as promised to `Rounds::run`.
        unsafe { to.store(first.offset(offset), point) };
    }
}
