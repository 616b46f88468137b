//! A mixed-radix complex FFT by decimation in time, in place in a work buffer.
//!
//! The first radix stage has no twiddles; each later stage multiplies by twiddles and then does its
//! butterflies. Points enter in digit-reversed order and leave in natural order. Each point is a
//! whole vector, so a table of offsets does any reordering at no cost. The backward transform is
//! the forward one with input point j taken from n − j.

use std::cmp::Reverse;
use std::ops::Range;

use gridloom_base::Direction;
use num_complex::Complex;

use super::access::LineGroup;
use super::butterfly::butterfly;
use super::prime::{MOST_PRIME, PrimeButterfly};
use super::short_lines::ShortLines;
use super::stage_lines::{Legs, StageLines};
use super::vector::{Point, Vector, simd_loop, unrolled};
use crate::Simd;
use crate::fft::fourier::{root_of_unity, rounded, rounded_complex};
use crate::fft::prefetcher::Prefetcher;

const MOST_RADIX: usize = 16;
/// The largest butterfly that about fits in AVX2's registers.
const SMALL_RADIX: usize = 8;

pub(super) fn is_prime(number: usize) -> bool {
    (2..=number.isqrt()).all(|factor| !number.is_multiple_of(factor))
}

/// Chooses the radices of a length. They depend only on the instruction set, and not on the layout
/// or the width of a vector, so that those do not change a result's bits.
#[derive(Clone, Copy)]
pub(super) struct Radices {
    /// The largest radix of a stage with twiddles.
    later_limit: usize,
}

impl Radices {
    pub fn new(simd: Simd) -> Radices {
        // With twiddles, radix 16 spills so many of 16 registers that one more stage is cheaper.
        Radices { later_limit: if simd == Simd::Avx512 { MOST_RADIX } else { MOST_RADIX - 1 } }
    }

    /// The fewest and most even radices, unless `length` has a prime factor above 13. The largest
    /// comes first, where no twiddles take registers.
    pub fn of(self, length: usize) -> Option<Vec<usize>> {
        radices_within(length, MOST_RADIX, self.later_limit).filter(|radices| !radices.is_empty())
    }

    /// The radices of a length with one prime factor above 13, which comes first, unless that is too
    /// large for a direct DFT.
    pub fn with_large_prime(self, length: usize) -> Option<Vec<usize>> {
        let mut factors = (MOST_RADIX + 1..=MOST_PRIME).filter(|&n| length.is_multiple_of(n));
        let (prime, limit) = (factors.find(|&n| is_prime(n))?, self.later_limit);
        Some([vec![prime], radices_within(length / prime, limit, limit)?].concat())
    }

    /// The radices for a transform whose last stage may store the lines or scale them. The first stage
    /// can do neither, so a short line takes a second loop anyway, which may as well do its share of
    /// the arithmetic.
    pub fn with_last_stage(self, length: usize) -> Option<Vec<usize>> {
        let small =
            (length <= MOST_RADIX).then(|| radices_within(length, SMALL_RADIX, SMALL_RADIX));
        small.flatten().or_else(|| self.of(length))
    }
}

/// The best factors of `length`: the first is at most `limit`, and the others at most
/// `later_limit`.
fn radices_within(length: usize, limit: usize, later_limit: usize) -> Option<Vec<usize>> {
    let rest = |radix: usize| {
        let limit = radix.min(later_limit);
        radices_within(length / radix, limit, limit)
    };
    let begin = |radix| Some([vec![radix], rest(radix)?].concat());
    let best = (2..=limit).filter(|&radix| length.is_multiple_of(radix)).filter_map(begin);
    let best = best.min_by_key(|all| (all.len(), all.iter().sum::<usize>(), Reverse(all[0])));
    best.or((length == 1).then(Vec::new))
}

/// Evaluates `$call` with the constant `$R` for a radix.
macro_rules! with_radix {
    ($R:ident = $radix:expr, $call:expr) => {
        with_radix!($R = $radix, $call, 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
    };
    ($R:ident = $radix:expr, $call:expr, $($each:literal)*) => {
        match $radix {
            $($each => {
                const $R: usize = $each;
                $call
            })*
            other => unreachable!("no butterfly of {other} points"),
        }
    };
}

/// All radix stages of one transform.
pub(super) struct RadixStages<V: Vector> {
    /// The byte offset of each input point in the work buffer.
    pub input_offsets: Vec<u32>,
    /// The byte offset of each output point in the work buffer.
    pub output_offsets: Vec<u32>,
    /// The size of the work buffer.
    pub bytes: usize,
    /// The index of each input point among the legs of all first-stage butterflies.
    pub input_legs: Vec<u32>,
    /// The index of each output point among the legs of all last-stage butterflies.
    pub output_legs: Vec<u32>,
    first_radix: usize,
    /// The byte offset of each first-stage butterfly in the work buffer, in the order of the
    /// input points.
    first_offsets: Vec<u32>,
    /// The first stage's butterfly, if its radix is too large for the registers.
    large_prime: Option<PrimeButterfly<V>>,
    later: Vec<TwiddleStage<V>>,
    /// All stages in one loop, if the lines are short enough.
    pub short_lines: Option<ShortLines<V>>,
}

/// A stage after the first, which joins transforms of `span` points, `radix` at a time.
struct TwiddleStage<V: Vector> {
    radix: usize,
    span: usize,
    /// For each of `span` butterflies, the twiddles of its legs (inputs) after the first, times
    /// `scale`.
    twiddles: Vec<Complex<V::Real>>,
    /// The factor of each butterfly's first leg. Only the last stage scales.
    scale: V::Real,
}

impl<V: Vector> RadixStages<V> {
    pub fn new(mut radices: Vec<usize>, direction: Direction, scale: f64) -> Self {
        // Only a stage with twiddles can scale.
        if radices.len() == 1 && scale != 1.0 {
            radices.push(1);
        }
        let stage = |index: usize| {
            let (radix, span) = (radices[index], radices[..index].iter().product());
            let scale = if index + 1 == radices.len() { scale } else { 1.0 };
            let twiddle = |power| root_of_unity(power, span * radix, Direction::Forward) * scale;
            let powers = (0..span).flat_map(|k| (1..radix).map(move |leg| k * leg));
            let twiddles = powers.map(twiddle).map(rounded_complex).collect();
            TwiddleStage { radix, span, twiddles, scale: rounded(scale) }
        };
        // An odd number of points between a butterfly's legs spreads them over the cache sets.
        let (mut offsets, mut room) = (vec![0], 1);
        for &radix in &radices {
            let legs = (0..radix).map(|leg| leg * (room | 1));
            offsets = legs.flat_map(|leg| offsets.iter().map(move |offset| leg + offset)).collect();
            room = offsets[offsets.len() - 1] + 1;
        }
        let output_offsets: Vec<_> =
            offsets.iter().map(|at| (at * size_of::<Point<V>>()) as u32).collect();
        let input_offset = |point: usize| {
            let mut point = in_direction(point, output_offsets.len(), direction);
            output_offsets[radices.iter().rev().fold(0, |reversed, radix| {
                let digit = point % radix;
                point /= radix;
                reversed * radix + digit
            })]
        };
        let (length, first_radix, last_radix) =
            (output_offsets.len(), radices[0], radices[radices.len() - 1]);
        let (first_span, last_span) = (length / first_radix, length / last_radix);
        let input_leg = |point: usize| {
            let leg = in_direction(point, length, direction) / first_span;
            (point % first_span * first_radix + leg) as u32
        };
        let first_offset = |point: usize| {
            let first_leg = in_direction(point, length, direction) % first_span;
            input_offset(in_direction(first_leg, length, direction))
        };
        let output_leg = |point| (point % last_span * last_radix + point / last_span) as u32;
        let later: Vec<_> = (1..radices.len()).map(stage).collect();
        let both = [first_radix, length / first_radix];
        let twiddles = later.first().map_or(&[][..], |stage| &stage.twiddles);
        let short_lines =
            ShortLines::new(both, direction, twiddles, rounded(scale)).filter(|_| later.len() <= 1);
        RadixStages {
            input_offsets: (0..length).map(input_offset).collect(),
            bytes: room * size_of::<Point<V>>(),
            input_legs: (0..length).map(input_leg).collect(),
            output_legs: (0..length).map(output_leg).collect(),
            first_radix,
            first_offsets: (0..first_span).map(first_offset).collect(),
            large_prime: (first_radix > MOST_RADIX).then(|| PrimeButterfly::new(first_radix)),
            later,
            short_lines,
            output_offsets,
        }
    }

    pub fn count(&self) -> usize {
        1 + self.later.len()
    }

    /// Whether [`Self::load_first`] can run the first stage.
    pub fn can_load(&self) -> bool {
        self.large_prime.is_none()
    }

    /// Whether [`Self::store_last`] can run the last stage.
    pub fn can_store(&self) -> bool {
        !self.later.is_empty()
    }

    /// Runs these stages within the work buffers. All of them take the input points to the output
    /// points.
    ///
    /// # Safety
    /// The processor has `V`. Each work buffer is aligned for `V` and has `self.bytes` that nobody
    /// else uses.
    pub unsafe fn run(&self, work: &LineGroup, stages: Range<usize>, prefetcher: &mut Prefetcher) {
        for index in stages {
            // SAFETY: the caller vouches for the processor and the work buffers. `with_radix` gives
            // each stage its own radix.
            unsafe {
                match (index.checked_sub(1).map(|index| &self.later[index]), &self.large_prime) {
                    (None, Some(prime)) => prime.run(work, &self.first_offsets, prefetcher),
                    (None, None) => {
                        with_radix!(R = self.first_radix, self.first::<R>(work, prefetcher))
                    }
                    (Some(stage), _) => with_radix!(
                        R = stage.radix,
                        stage.in_place::<R>(work, &self.output_offsets, prefetcher)
                    ),
                }
            }
        }
    }

    /// Runs the first stage from the lines into the work buffers.
    ///
    /// # Safety
    /// As for [`Self::run`], and [`Self::can_load`]. `from` has a readable vector of lines for each
    /// work buffer, with its points in the order of `input_legs`.
    pub unsafe fn load_first(
        &self,
        from: &impl StageLines,
        work: &LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the contract is the caller's, and `with_radix` gives the stage its own radix.
        unsafe { with_radix!(R = self.first_radix, self.first_from::<R>(from, work, prefetcher)) }
    }

    /// Runs the last stage from the work buffers into the lines.
    ///
    /// # Safety
    /// As for [`Self::run`], and [`Self::can_store`]. `to` has a writable vector of lines for each
    /// work buffer, with its points in the order of `output_legs`.
    pub unsafe fn store_last(
        &self,
        work: &LineGroup,
        to: &impl StageLines,
        prefetcher: &mut Prefetcher,
    ) {
        let (stage, offsets) = (&self.later[self.later.len() - 1], &self.output_offsets[..]);
        // SAFETY: the contract is the caller's, and `with_radix` gives the stage its own radix.
        unsafe {
            with_radix!(R = stage.radix, stage.last_into::<R, _>(work, offsets, to, prefetcher))
        }
    }

    /// Runs the first stage within the work buffers, under the contract of [`Self::run`].
    unsafe fn first<const R: usize>(&self, group: &LineGroup, prefetcher: &mut Prefetcher) {
        let offsets = &self.first_offsets[..];
        // SAFETY: the processor has `V`. The offsets lie in the work buffers, and the legs of a
        // first-stage butterfly are consecutive points there.
        unsafe {
            simd_loop!(V, prefetcher, vector < group.vectors => {
                let work = group.buffer(vector);
                for &offset in offsets {
                    prefetcher.issue(R);
                    let legs = work.add(offset as usize).cast::<Point<V>>();
                    butterfly::<V, R>(
                        #[inline(always)]
                        |leg| legs.add(leg).read(),
                        #[inline(always)]
                        |leg, point| legs.add(leg).write(point),
                    );
                }
            })
        }
    }

    /// [`Self::load_first`] for one radix, with its contract.
    unsafe fn first_from<const R: usize>(
        &self,
        from: &impl StageLines,
        group: &LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        let offsets = &self.first_offsets[..];
        // SAFETY: the processor has `V`. The lines have R points for each offset, and the legs of a
        // first-stage butterfly are consecutive points of a work buffer.
        unsafe {
            simd_loop!(V, prefetcher => {
                from.for_each::<V, R, true, _>(
                    offsets.len(),
                    group,
                    #[inline(always)]
                    |k| *offsets.get_unchecked(k) as usize,
                    #[inline(always)]
                    |&offset, buffer, inputs| {
                        prefetcher.issue(R);
                        let legs = buffer.add(offset).cast::<Point<V>>();
                        butterfly::<V, R>(
                            #[inline(always)]
                            |leg| inputs.load(leg),
                            #[inline(always)]
                            |leg, point| legs.add(leg).write(point),
                        );
                    },
                );
            })
        }
    }
}

/// The input point that takes the place of `point`: the backward transform reverses its input.
#[inline(always)]
pub(super) fn in_direction(point: usize, length: usize, direction: Direction) -> usize {
    if direction == Direction::Forward || point == 0 { point } else { length - point }
}

impl<V: Vector> TwiddleStage<V> {
    /// Runs the stage within the work buffers, under the contract of [`RadixStages::run`]. `offsets`
    /// are the transform's output offsets.
    unsafe fn in_place<const R: usize>(
        &self,
        group: &LineGroup,
        offsets: &[u32],
        prefetcher: &mut Prefetcher,
    ) {
        let (span, inputs) = (self.span, self.inputs::<R>(offsets));
        // SAFETY: the processor has `V`. Each offset is that of a butterfly's first leg, and each
        // result goes to the address of a leg just read.
        unsafe {
            simd_loop!(V, prefetcher, vector < group.vectors => {
                let mut rest = offsets;
                while let Some((transform, later)) = rest.split_at_checked(span * R) {
                    rest = later;
                    for (k, &offset) in transform[..span].iter().enumerate() {
                        prefetcher.issue(R);
                        let first = group.buffer(vector).add(offset as usize).cast::<Point<V>>();
                        butterfly::<V, R>(
                            #[inline(always)]
                            |leg| inputs.load(first, k, leg),
                            #[inline(always)]
                            |leg, point| first.byte_add(leg * inputs.gap).write(point),
                        );
                    }
                }
            })
        }
    }

    /// [`RadixStages::store_last`] for one radix, with its contract.
    unsafe fn last_into<const R: usize, L: StageLines>(
        &self,
        group: &LineGroup,
        offsets: &[u32],
        to: &L,
        prefetcher: &mut Prefetcher,
    ) {
        let (span, inputs) = (self.span, self.inputs::<R>(offsets));
        // SAFETY: the processor has `V`. The last stage has `span` butterflies, whose first legs are
        // the first output points.
        unsafe {
            simd_loop!(V, prefetcher => {
                to.for_each::<V, R, false, _>(
                    span,
                    group,
                    #[inline(always)]
                    |k| {
                        let twiddles = L::REPEATS_BUTTERFLIES.then(#[inline(always)] || inputs.twiddles(k));
                        (k, *offsets.get_unchecked(k) as usize, twiddles)
                    },
                    #[inline(always)]
                    |&(k, offset, ref twiddles), buffer, outputs| {
                        prefetcher.issue(R);
                        let first = buffer.add(offset).cast::<Point<V>>();
                        butterfly::<V, R>(
                            #[inline(always)]
                            |leg| match twiddles {
                                Some(all) if leg > 0 => {
                                    first.byte_add(leg * inputs.gap).read().times_point(all[leg])
                                }
                                _ => inputs.load(first, k, leg),
                            },
                            #[inline(always)]
                            |leg, point| outputs.store(leg, point),
                        );
                    },
                );
            })
        }
    }

    fn inputs<const R: usize>(&self, offsets: &[u32]) -> TwiddledLegs<V, R> {
        let gap = offsets.get(self.span).map_or(0, |&offset| offset as usize);
        TwiddledLegs { gap, scale: self.scale, twiddles: self.twiddles.as_ptr() }
    }
}

/// What the butterflies of a [`TwiddleStage`] of radix `R` need to load their legs.
#[derive(Clone, Copy)]
struct TwiddledLegs<V: Vector, const R: usize> {
    /// The bytes between a butterfly's legs in the work buffer.
    gap: usize,
    scale: V::Real,
    twiddles: *const Complex<V::Real>,
}

impl<V: Vector, const R: usize> TwiddledLegs<V, R> {
    /// The twiddle of each leg of butterfly `k` but the first, in every lane.
    ///
    /// # Safety
    /// The processor has `V`, and the stage has this butterfly.
    #[inline(always)]
    unsafe fn twiddles(self, k: usize) -> [Point<V>; R] {
        // SAFETY: the processor has `V`, and there are R − 1 twiddles for each k.
        unsafe {
            let mut all = [Point::new(V::splat(self.scale), V::splat(self.scale)); R];
            unrolled!(leg < R - 1 => {
                let Complex { re, im } = *self.twiddles.add(k * (R - 1) + leg);
                all[leg + 1] = Point::new(V::splat(re), V::splat(im));
            });
            all
        }
    }

    /// # Safety
    /// `first` is the first leg of butterfly `k` of the stage, in a work buffer, and `leg` is below R.
    #[inline(always)]
    unsafe fn load(self, first: *const Point<V>, k: usize, leg: usize) -> Point<V> {
        // SAFETY: the legs lie `gap` bytes apart, and there are R − 1 twiddles for each k.
        unsafe {
            let point = first.byte_add(leg * self.gap).read();
            match leg {
                0 => point.scaled(point.splat(self.scale)),
                _ => point.times(*self.twiddles.add(k * (R - 1) + leg - 1)),
            }
        }
    }
}
