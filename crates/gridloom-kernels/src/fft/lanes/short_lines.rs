//! Complex lines that lie side by side on both sides, and are so short that both their radix stages run in
//! one loop, without tiles or work buffers.
//!
//! The arithmetic is that of [`stages`](super::stages), so the results have the same bits. With both radices
//! constant, the points between the stages need no addresses, and some never leave the registers.

use std::mem::MaybeUninit;

use gridloom_base::Direction;
use num_complex::Complex;

use super::butterfly::butterfly;
use super::side_by_side::prefetch_point;
use super::stages::in_direction;
use super::vector::{Point, Vector, lanes, unrolled};
use crate::fft::panel::{Panel, PanelSide};

/// Longer lines would follow too many runs of memory at once.
const MOST_POINTS: usize = 32;
/// How far ahead the loop prefetches.
const VECTORS_AHEAD: usize = 2;

pub(super) struct ShortLines<V: Vector> {
    /// The loop for the transform's radices.
    run: unsafe fn(&ShortLines<V>, &Panel),
    direction: Direction,
    /// Those of the second stage.
    twiddles: Vec<Complex<V::Real>>,
    scale: V::Real,
}

/// One side of a panel.
struct Rows {
    /// The address of each point of the first line.
    points: [usize; MOST_POINTS],
    row_stride: usize,
    prefetches: bool,
}

impl Rows {
    /// `index` gives a point's place in the list of addresses.
    #[inline(always)]
    fn new(side: &PanelSide, index: impl Fn(usize) -> usize) -> Rows {
        let mut points = [0; MOST_POINTS];
        for segment in side.segments {
            for (step, point) in segment.range().enumerate() {
                points[index(point)] = segment.start + step * segment.point_stride;
            }
        }
        Rows { points, row_stride: side.segments[0].strides[1], prefetches: side.exceeds_cache }
    }

    /// The bytes from the first line to the vector at `position`.
    #[inline(always)]
    fn distance(&self, position: Position) -> usize {
        position.row * self.row_stride + position.bytes
    }
}

/// The position of a vector of lines in its panel.
#[derive(Clone, Copy, Default)]
struct Position {
    row: usize,
    /// The bytes from the start of the row.
    bytes: usize,
}

impl Position {
    /// The next vector's. The last of a row lies at `last` bytes, and may overlap the one before.
    #[inline(always)]
    fn next<V>(self, last: usize) -> Position {
        match self.bytes == last {
            true => Position { row: self.row + 1, bytes: 0 },
            false => Position { bytes: last.min(self.bytes + size_of::<Point<V>>()), ..self },
        }
    }
}

impl<V: Vector> ShortLines<V> {
    /// The loop for these radices, if they are those of a length from 6 to 32. The second is 1 if there is
    /// one stage.
    pub fn new(
        radices: [usize; 2],
        direction: Direction,
        twiddles: &[Complex<V::Real>],
        scale: V::Real,
    ) -> Option<Self> {
        macro_rules! loop_for {
            ($($first:literal $second:literal),*) => {
                match radices {
                    $([$first, $second] => Self::run_with::<$first, $second>,)*
                    _ => return None,
                }
            };
        }
        let run = loop_for!(6 1, 7 1, 8 1, 3 3, 5 2, 11 1, 4 3, 13 1, 7 2, 5 3, 4 4, 6 3, 5 4, 7 3, 11 2, 6 4, 5 5, 13 2, 9 3, 7 4, 6 5, 8 4);
        Some(ShortLines { run, direction, twiddles: twiddles.to_vec(), scale })
    }

    /// Whether the loop can take a panel whose sides hold all points. In place, a vector must not be stored
    /// before one that overlaps it is loaded.
    pub fn suits(panel: &Panel) -> bool {
        let is_plain = |side: &PanelSide| side.is_side_by_side() && side.has_uniform_strides();
        (panel.lines.is_multiple_of(lanes::<V>())
            || (panel.lines > lanes::<V>() && !panel.is_in_place()))
            && panel.fields == 1
            && is_plain(&panel.source)
            && is_plain(&panel.target)
    }

    /// Transforms all lines of a panel that [suits](Self::suits) the loop.
    ///
    /// # Safety
    /// The processor has `V`, and the lines are as for
    /// [`LineTransform::apply`](crate::fft::lines::LineTransform::apply).
    pub unsafe fn run(&self, panel: &Panel) {
        // SAFETY: the contract is the caller's, and `new` has chosen the loop for the transform's radices.
        unsafe { (self.run)(self, panel) }
    }

    /// [`Self::run`] for radices `A` and `B`, with its contract.
    unsafe fn run_with<const A: usize, const B: usize>(&self, panel: &Panel) {
        let from = &Rows::new(&panel.source, |point| in_direction(point, A * B, self.direction));
        let to = &Rows::new(&panel.target, |point| point);
        let (twiddles, scale) = (self.twiddles.as_ptr(), self.scale);
        let (rows, last) =
            (panel.rows, (panel.lines - lanes::<V>()) * size_of::<Complex<V::Real>>());
        let at =
            |side: &Rows, point: usize, distance: usize| (side.points[point] + distance) as *mut V;
        // SAFETY: the processor has `V`. A point of a vector of lines is two contiguous vectors. The first
        // stage fills all of `between`, and the second has B − 1 twiddles for each of its A butterflies.
        unsafe {
            V::enabled(
                #[inline(always)]
                move || {
                    let mut position = Position::default();
                    let mut later = (0..VECTORS_AHEAD).fold(position, |it, _| it.next::<V>(last));
                    while position.row < rows {
                        let mut between = [[MaybeUninit::<Point<V>>::uninit(); A]; B];
                        let (distance, ahead) = (from.distance(position), from.distance(later));
                        unrolled!(k < B => {
                            if from.prefetches {
                                unrolled!(leg < A => prefetch_point::<V, true>(at(from, k + B * leg, ahead).cast()));
                            }
                            butterfly::<V, A>(
                                #[inline(always)]
                                |leg: usize| {
                                    let low = at(from, k + B * leg, distance);
                                    let (re, im) = V::unzip(low.read_unaligned(), low.add(1).read_unaligned());
                                    Point { re, im }
                                },
                                #[inline(always)]
                                |leg: usize, point| _ = between[k][leg].write(point),
                            )
                        });
                        let (distance, ahead) = (to.distance(position), to.distance(later));
                        #[expect(clippy::needless_range_loop, reason = "k is the inner index")]
                        for k in 0..A {
                            if to.prefetches {
                                unrolled!(leg < B => prefetch_point::<V, false>(at(to, k + A * leg, ahead).cast()));
                            }
                            butterfly::<V, B>(
                                #[inline(always)]
                                |leg: usize| match between[leg][k].assume_init() {
                                    point if leg == 0 => point.scaled(point.splat(scale)),
                                    point => point.times(*twiddles.add(k * (B - 1) + leg - 1)),
                                },
                                #[inline(always)]
                                |leg: usize, point: Point<V>| {
                                    let ((low, high), to) =
                                        (V::zip(point.re, point.im), at(to, k + A * leg, distance));
                                    low.store::<false>(to);
                                    high.store::<false>(to.add(1));
                                },
                            );
                        }
                        (position, later) = (position.next::<V>(last), later.next::<V>(last));
                    }
                },
            )
        }
    }
}
