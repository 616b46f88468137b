//! A mixed-radix complex FFT by decimation in time, in place in a work buffer.
//!
//! The first radix stage has no twiddles; each later stage multiplies by twiddles and then does its
//! butterflies. Points enter in digit-reversed order and leave in natural order. Each point is a
//! whole vector, so a table of offsets does any reordering at no cost. The backward transform is
//! the forward one with input point j taken from n − j.

use std::cmp::Reverse;

use gridloom_base::Direction;
use num_complex::Complex;

use super::access::{LineGroup, Load, SideBySide, Store};
use super::butterfly::butterfly;
use super::vector::{Point, Vector, prefetch_count, simd_loop};
use crate::fft::fourier::{root_of_unity, rounded, rounded_complex};
use crate::fft::prefetcher::Prefetcher;

const MOST_RADIX: usize = 16;
/// The largest butterfly that about fits in AVX2's registers.
const SMALL_RADIX: usize = 8;

/// Factors `length` into the fewest and most even radices, unless it has a prime factor above 13.
/// The largest comes first, where no twiddles take registers.
pub(super) fn radices<V: Vector>(length: usize) -> Option<Vec<usize>> {
    // With twiddles, radix 16 spills so many of AVX2's registers that one more stage is cheaper.
    let later_limit = if size_of::<V>() <= 32 { MOST_RADIX - 1 } else { MOST_RADIX };
    radices_within(length, MOST_RADIX, later_limit).filter(|radices| !radices.is_empty())
}

/// The radices for a transform whose last stage may store the lines. The first stage cannot store
/// them, so a short line takes a second loop anyway, which may as well do its share of the
/// arithmetic.
pub(super) fn storing_radices<V: Vector>(length: usize) -> Option<Vec<usize>> {
    let small = (length <= MOST_RADIX).then(|| radices_within(length, SMALL_RADIX, SMALL_RADIX));
    small.flatten().or_else(|| radices::<V>(length))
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
    direction: Direction,
    first_radix: usize,
    later: Vec<TwiddleStage<V>>,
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
        RadixStages {
            input_offsets: (0..output_offsets.len()).map(input_offset).collect(),
            bytes: room * size_of::<Point<V>>(),
            direction,
            first_radix: radices[0],
            later: (1..radices.len()).map(stage).collect(),
            output_offsets,
        }
    }

    pub fn count(&self) -> usize {
        1 + self.later.len()
    }

    /// Transforms a group of vectors. It reads `from`, or else the input points of the work
    /// buffers, and writes `to`, or else their output points. `to` needs two stages or more.
    ///
    /// # Safety
    /// The processor has `V`. Each work buffer is aligned for `V` and has `self.bytes` that nobody
    /// else uses. `from` and `to` are valid for whole vectors of lines, and lie outside the stages'
    /// bytes.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        from: Option<impl Load>,
        to: Option<SideBySide<false>>,
        work: LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the caller vouches for the processor, the work buffers and the lines.
        // `with_radix` gives each stage its own radix.
        unsafe {
            match from {
                Some(from) => {
                    with_radix!(
                        R = self.first_radix,
                        self.first_from_lines::<R>(from, work, prefetcher)
                    )
                }
                None => {
                    with_radix!(R = self.first_radix, self.first_in_place::<R>(work, prefetcher))
                }
            }
            for (index, stage) in self.later.iter().enumerate() {
                let offsets = &self.output_offsets[..];
                match to.filter(|_| index + 1 == self.later.len()) {
                    Some(to) => with_radix!(
                        R = stage.radix,
                        stage.last_into_lines::<R>(work, offsets, to, prefetcher)
                    ),
                    None => {
                        with_radix!(R = stage.radix, stage.in_place::<R>(work, offsets, prefetcher))
                    }
                }
            }
        }
    }

    /// Transforms from the input points of the work buffers to their output points.
    ///
    /// # Safety
    /// The processor has `V`. Each work buffer is aligned for `V` and has `self.bytes` that nobody
    /// else uses.
    pub unsafe fn run_in_place(&self, work: LineGroup, prefetcher: &mut Prefetcher) {
        // SAFETY: the caller vouches for the processor and the work buffers, and no other memory is
        // used.
        unsafe { self.run(None::<SideBySide<false>>, None, work, prefetcher) }
    }

    /// Runs the first stage within the work buffers, under the contract of [`Self::run`].
    unsafe fn first_in_place<const R: usize>(&self, group: LineGroup, prefetcher: &mut Prefetcher) {
        let offsets = &self.output_offsets[..];
        // SAFETY: the processor has `V`. The offsets lie in the work buffers, and the legs of a
        // first-stage butterfly are consecutive points there.
        unsafe {
            simd_loop!(V, prefetcher, vector < group.vectors => {
                let work = group.buffer(vector);
                for legs in offsets.chunks_exact(R) {
                    prefetcher.issue(prefetch_count::<V>(R));
                    let legs = work.add(legs[0] as usize).cast::<Point<V>>();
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

    /// Runs the first stage from the lines into the work buffers, under the contract of
    /// [`Self::run`].
    #[inline(always)]
    unsafe fn first_from_lines<const R: usize>(
        &self,
        from: impl Load,
        group: LineGroup,
        prefetcher: &mut Prefetcher,
    ) {
        let (input_offsets, direction) = (&self.input_offsets[..], self.direction);
        let (length, span) = (input_offsets.len(), input_offsets.len() / R);
        // SAFETY: the processor has `V`. Every index is below `length`, the points of a line, and
        // the legs of a first-stage butterfly are consecutive points of a work buffer.
        unsafe {
            simd_loop!(V, prefetcher, vector < group.vectors => {
                let (from, work) = (from.vector::<V>(vector), group.buffer(vector));
                let step = if direction == Direction::Forward { span } else { span.wrapping_neg() };
                for k in 0..span {
                    prefetcher.issue(prefetch_count::<V>(R));
                    let first = in_direction(k, length, direction);
                    let second = in_direction(k + span, length, direction);
                    let offset = *input_offsets.get_unchecked(first);
                    let legs = work.add(offset as usize).cast::<Point<V>>();
                    butterfly::<V, R>(
                        #[inline(always)]
                        |leg: usize| match leg {
                            0 => from.load(first),
                            _ => from.load(second.wrapping_add((leg - 1).wrapping_mul(step))),
                        },
                        #[inline(always)]
                        |leg, point| legs.add(leg).write(point),
                    );
                }
            })
        }
    }
}

/// The input point that takes the place of `point`: the backward transform reverses its input.
#[inline(always)]
fn in_direction(point: usize, length: usize, direction: Direction) -> usize {
    if direction == Direction::Forward || point == 0 { point } else { length - point }
}

impl<V: Vector> TwiddleStage<V> {
    /// Runs the stage within the work buffers, under the contract of [`Self::run`].
    unsafe fn in_place<const R: usize>(
        &self,
        group: LineGroup,
        offsets: &[u32],
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the arguments are the caller's, and each result goes to the address of a leg just
        // read.
        unsafe {
            self.run::<R>(
                group,
                offsets,
                prefetcher,
                #[inline(always)]
                |point, _, _, address| address.write(point),
            )
        }
    }

    /// Runs the last stage from the work buffers into the lines, under the contract of
    /// [`Self::run`]. `to` must be writable for the group's vectors.
    #[inline(always)]
    unsafe fn last_into_lines<const R: usize>(
        &self,
        group: LineGroup,
        offsets: &[u32],
        to: impl Store,
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the arguments are the caller's, and the last stage's results are the points of
        // `to`.
        unsafe {
            self.run::<R>(
                group,
                offsets,
                prefetcher,
                #[inline(always)]
                move |point, vector, number, _| to.vector::<V>(vector).store(number, point),
            )
        }
    }

    /// Runs the stage's butterflies. `store` gets each result, the index of its vector, its index
    /// among the points of the joined transform, and its address in the work buffer.
    ///
    /// # Safety
    /// The processor has `V`, `R` is the stage's radix, and `offsets` are the transform's output
    /// offsets, which lie in each of the group's work buffers.
    #[inline(always)]
    unsafe fn run<const R: usize>(
        &self,
        group: LineGroup,
        offsets: &[u32],
        prefetcher: &mut Prefetcher,
        store: impl Fn(Point<V>, usize, usize, *mut Point<V>),
    ) {
        let (span, scale, twiddles) = (self.span, self.scale, self.twiddles.as_ptr());
        let gap = offsets.get(span).map_or(0, |&offset| offset as usize);
        // SAFETY: the processor has `V`. A butterfly's legs lie `gap` bytes apart in the work
        // buffer, and there are R − 1 twiddles for each k.
        unsafe {
            let transforms = offsets.chunks_exact(span * R);
            simd_loop!(V, prefetcher, vector < group.vectors => {
                let work = group.buffer(vector);
                for transform in transforms.clone() {
                    let mut twiddles = twiddles;
                    for (k, &offset) in transform[..span].iter().enumerate() {
                        prefetcher.issue(prefetch_count::<V>(R));
                        let legs = work.add(offset as usize).cast::<Point<V>>();
                        butterfly::<V, R>(
                            #[inline(always)]
                            |leg: usize| {
                                let point = legs.byte_add(leg * gap).read();
                                match leg {
                                    0 => point.scaled(V::splat(scale)),
                                    _ => point.times(*twiddles.add(leg - 1)),
                                }
                            },
                            #[inline(always)]
                            |leg, point| {
                                store(point, vector, k + leg * span, legs.byte_add(leg * gap))
                            },
                        );
                        twiddles = twiddles.add(R - 1);
                    }
                }
            })
        }
    }
}
