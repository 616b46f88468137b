//! A complex FFT as rounds of butterflies, by decimation in time, in place in a work buffer.
//!
//! Points enter in digit-reversed order and leave in natural order. Each is a whole vector, so a
//! table of places does any reordering for nothing; the inverse transform takes its points backwards.

use std::cmp::Reverse;

use num_complex::Complex;

use super::access::{LineGroup, Load, SideBySide, Store};
use super::butterfly::butterfly;
use super::vector::{Point, Vector, dose, trip};
use crate::fft::lines::{Direction, root_of_unity, rounded, rounded_complex};
use crate::fft::lookahead::Lookahead;

const MOST_RADIX: usize = 16;
/// A butterfly of so many points about fits in AVX2's registers.
const SMALL_RADIX: usize = 8;

/// The radices of the fewest and most even rounds, if the length has no prime factor above 13. The
/// largest comes first, where no twiddles take registers.
pub(super) fn radices<V: Vector>(length: usize) -> Option<Vec<usize>> {
    // With twiddles, the largest butterfly spills so much from AVX2 that one more round is cheaper.
    let later_limit = if size_of::<V>() <= 32 { MOST_RADIX - 1 } else { MOST_RADIX };
    radices_within(length, [MOST_RADIX, later_limit]).filter(|radices| !radices.is_empty())
}

/// The same for lines that the rounds themselves write. That takes a second trip, which may as well
/// do its share of the arithmetic.
pub(super) fn writing_radices<V: Vector>(length: usize) -> Option<Vec<usize>> {
    let small = (length <= MOST_RADIX).then(|| radices_within(length, [SMALL_RADIX; 2]));
    small.flatten().or_else(|| radices::<V>(length))
}

fn radices_within(length: usize, [limit, later_limit]: [usize; 2]) -> Option<Vec<usize>> {
    let rest = |radix: usize| radices_within(length / radix, [radix.min(later_limit); 2]);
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

pub(super) struct Rounds<V: Vector> {
    /// The place of each point before, and after.
    pub entries: Vec<u32>,
    pub exits: Vec<u32>,
    pub bytes: usize,
    direction: Direction,
    first_radix: usize,
    later: Vec<Round<V>>,
}

/// Joins `radix` neighbouring transforms of `span` points each, all along the line.
struct Round<V: Vector> {
    radix: usize,
    span: usize,
    /// For each of `span` butterflies, the factors of its inputs after the first.
    twiddles: Vec<Complex<V::Real>>,
    /// The factor of the first.
    scale: V::Real,
}

impl<V: Vector> Rounds<V> {
    pub fn new(mut radices: Vec<usize>, direction: Direction, scale: f64) -> Self {
        if radices.len() == 1 && scale != 1.0 {
            radices.push(1);
        }
        let round = |index: usize| {
            let (radix, span) = (radices[index], radices[..index].iter().product());
            let scale = if index + 1 == radices.len() { scale } else { 1.0 };
            let twiddle = |turn| root_of_unity(turn, span * radix, Direction::Forward) * scale;
            let turns = (0..span).flat_map(|k| (1..radix).map(move |leg| k * leg));
            let twiddles = turns.map(twiddle).map(rounded_complex).collect();
            Round { radix, span, twiddles, scale: rounded(scale) }
        };
        // An odd number of points between a butterfly's legs spreads them over the cache sets.
        let (mut places, mut room) = (vec![0], 1);
        for &radix in &radices {
            let legs = (0..radix).map(|leg| leg * (room | 1));
            places = legs.flat_map(|leg| places.iter().map(move |place| leg + place)).collect();
            room = places[places.len() - 1] + 1;
        }
        let exits: Vec<_> = places.iter().map(|at| (at * size_of::<Point<V>>()) as u32).collect();
        let entry = |point: usize| {
            let mut point = in_direction(point, exits.len(), direction);
            exits[radices.iter().rev().fold(0, |reversed, radix| {
                let digit = point % radix;
                point /= radix;
                reversed * radix + digit
            })]
        };
        Rounds {
            entries: (0..exits.len()).map(entry).collect(),
            bytes: room * size_of::<Point<V>>(),
            direction,
            first_radix: radices[0],
            later: (1..radices.len()).map(round).collect(),
            exits,
        }
    }

    pub fn count(&self) -> usize {
        1 + self.later.len()
    }

    /// Reads the points `from` there, or else from their entries. Writes them `to` there, which takes
    /// two rounds or more, or else to their exits.
    ///
    /// # Safety
    /// The processor has `V`, and the memories are valid. `work` is apart from the others.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        (from, to): (Option<impl Load>, Option<SideBySide<false>>),
        work: LineGroup,
        ahead: &mut Lookahead,
    ) {
        // SAFETY: as promised.
        unsafe {
            match from {
                Some(from) => {
                    with_radix!(R = self.first_radix, self.gather::<R>(from, work, ahead))
                }
                None => with_radix!(R = self.first_radix, self.first::<R>(work, ahead)),
            }
            for (index, round) in self.later.iter().enumerate() {
                let buffer = (work, &self.exits[..]);
                match to.filter(|_| index + 1 == self.later.len()) {
                    Some(to) => with_radix!(R = round.radix, round.scatter::<R>(buffer, to, ahead)),
                    None => with_radix!(R = round.radix, round.in_place::<R>(buffer, ahead)),
                }
            }
        }
    }

    /// # Safety
    /// As for `run`.
    pub unsafe fn run_in_place(&self, work: LineGroup, ahead: &mut Lookahead) {
        // SAFETY: as promised.
        unsafe { self.run((None::<SideBySide<false>>, None), work, ahead) }
    }

    unsafe fn first<const R: usize>(&self, convoy: LineGroup, lookahead: &mut Lookahead) {
        let places = &self.exits[..];
        // SAFETY: as promised to `run`; the first round's legs are neighbours.
        unsafe {
            trip!(V, lookahead, vector < convoy.vectors => {
                let work = convoy.buffer(vector);
                for legs in places.chunks_exact(R) {
                    lookahead.advance(dose::<V>(R));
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

    #[inline(always)]
    unsafe fn gather<const R: usize>(
        &self,
        from: impl Load,
        convoy: LineGroup,
        lookahead: &mut Lookahead,
    ) {
        let (entries, direction) = (&self.entries[..], self.direction);
        let (length, span) = (entries.len(), entries.len() / R);
        // SAFETY: as promised to `run`.
        unsafe {
            trip!(V, lookahead, vector < convoy.vectors => {
                let (from, work) = (from.vector::<V>(vector), convoy.buffer(vector));
                let step = if direction == Direction::Forward { span } else { span.wrapping_neg() };
                for k in 0..span {
                    lookahead.advance(dose::<V>(R));
                    let first = in_direction(k, length, direction);
                    let second = in_direction(k + span, length, direction);
                    let legs = work.add(*entries.get_unchecked(first) as usize).cast::<Point<V>>();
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

/// The point that the forward transform takes in its stead.
#[inline(always)]
fn in_direction(point: usize, length: usize, direction: Direction) -> usize {
    if direction == Direction::Forward || point == 0 { point } else { length - point }
}

/// Work buffers, and the places of their points.
type Buffer<'a> = (LineGroup, &'a [u32]);

impl<V: Vector> Round<V> {
    unsafe fn in_place<const R: usize>(&self, buffer: Buffer, lookahead: &mut Lookahead) {
        // SAFETY: as promised to `Rounds::run`.
        unsafe {
            self.run::<R>(
                buffer,
                lookahead,
                #[inline(always)]
                |point, _, origin| origin.write(point),
            )
        }
    }

    #[inline(always)]
    unsafe fn scatter<const R: usize>(
        &self,
        buffer: Buffer,
        to: impl Store,
        lookahead: &mut Lookahead,
    ) {
        // SAFETY: as promised to `Rounds::run`.
        unsafe {
            self.run::<R>(
                buffer,
                lookahead,
                #[inline(always)]
                move |point, (vector, number), _| to.vector::<V>(vector).store(number, point),
            )
        }
    }

    /// `put` gets each result, with its vector and its number in that transform, and its place in the buffer.
    #[inline(always)]
    unsafe fn run<const R: usize>(
        &self,
        (convoy, places): Buffer,
        lookahead: &mut Lookahead,
        put: impl Fn(Point<V>, (usize, usize), *mut Point<V>),
    ) {
        let (span, scale, twiddles) = (self.span, self.scale, self.twiddles.as_ptr());
        let gap = places.get(span).map_or(0, |&place| place as usize);
        // SAFETY: as promised to `Rounds::run`; there are R − 1 twiddles for each k.
        unsafe {
            let groups = places.chunks_exact(span * R);
            trip!(V, lookahead, vector < convoy.vectors => {
                let work = convoy.buffer(vector);
                for group in groups.clone() {
                    let mut twiddles = twiddles;
                    for (k, &place) in group[..span].iter().enumerate() {
                        lookahead.advance(dose::<V>(R));
                        let legs = work.add(place as usize).cast::<Point<V>>();
                        butterfly::<V, R>(
                            #[inline(always)]
                            |leg: usize| {
                                let point = legs.byte_add(leg * gap).read();
                                match leg {
                                    0 => point.scaled(V::splat(scale)),
                                    _ => point.times_number(*twiddles.add(leg - 1)),
                                }
                            },
                            #[inline(always)]
                            |leg, point| put(point, (vector, k + leg * span), legs.byte_add(leg * gap)),
                        );
                        twiddles = twiddles.add(R - 1);
                    }
                }
            })
        }
    }
}
