//! A Fourier transform of a vector of lines, from wherever they lie to wherever they go.

use super::access::{Apart, LineGroup, Load, SideBySide, copy};
use super::convolution::Convolution;
use super::real::Untangling;
use super::rounds::{Rounds, radices, writing_radices};
use super::transpose::transpose;
use super::vector::{Point, Vector, lanes};
use crate::fft::lines::{Batch, Direction, Fourier, LineTransform, Lines};
use crate::fft::lookahead::Lookahead;

/// The work buffers of a convoy leave most of the first cache to the lines.
const CONVOY_BYTES: usize = 10 << 10;

enum Core<V: Vector> {
    Rounds(Rounds<V>),
    Convolution(Convolution<V>),
}

pub(super) struct FourierLanes<V: Vector> {
    core: Core<V>,
    /// For real lines: the one before the core, or the one after it.
    untanglings: [Option<Untangling<V>>; 2],
    /// The places of the points before and after, with the last mode of a half spectrum.
    pub places: [Vec<u32>; 2],
    /// Of one vector's work buffer.
    bytes: usize,
    /// In a convoy. A power of two, like the lines of a tile.
    most_vectors: usize,
}

impl<V: Vector> FourierLanes<V> {
    /// A real line has an even length. The complex transform has at least two points.
    pub fn new(line: Fourier, scale: f64) -> Self {
        let Fourier { length, is_real, direction } = line;
        let (points, own_scale) = if is_real { (length / 2, 1.0) } else { (length, scale) };
        let radices = if is_real { radices::<V>(points) } else { writing_radices::<V>(points) };
        let core = match radices {
            Some(radices) => Core::Rounds(Rounds::new(radices, direction, own_scale)),
            None => Core::Convolution(Convolution::new(points, direction, own_scale)),
        };
        let (places, bytes) = match &core {
            Core::Rounds(it) => ([&it.entries, &it.exits], it.bytes),
            Core::Convolution(it) => ([&it.entries, &it.exits], it.bytes()),
        };
        let (mut places, mut untanglings) = (places.map(Vec::clone), [None, None]);
        if is_real {
            let side = usize::from(direction == Direction::Forward);
            places[side].push(bytes as u32);
            untanglings[side] = Some(Untangling::new(line, scale));
        }
        let bytes = bytes + size_of::<Point<V>>();
        let most_vectors = 1 << (CONVOY_BYTES / bytes).max(1).ilog2();
        FourierLanes { core, untanglings, places, bytes, most_vectors }
    }

    /// Transforms lines that lie at their places, or else `from` and `to` there, which must be among
    /// the ends that it [`can_reach`](Self::can_reach).
    ///
    /// # Safety
    /// The processor has `V`, and the memories are valid.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        convoy: LineGroup,
        (from, to): (Option<impl Load>, Option<SideBySide<false>>),
        lookahead: &mut Lookahead,
    ) {
        let (entries, exits) = (convoy.at(&self.places[0]), convoy.at(&self.places[1]));
        let vectors = convoy.vectors;
        let [before, after] = &self.untanglings;
        // SAFETY: as promised.
        unsafe {
            match (before, from) {
                (Some(before), Some(from)) => before.run(vectors, (from, entries), lookahead),
                (Some(before), None) => before.run(vectors, (entries, entries), lookahead),
                (None, _) => {}
            }
            let ends = (from.filter(|_| before.is_none()), to.filter(|_| after.is_none()));
            match &self.core {
                Core::Rounds(rounds) => rounds.run(ends, convoy, lookahead),
                Core::Convolution(convolution) => (0..vectors)
                    .for_each(|vector| convolution.run(convoy.buffer(vector), lookahead)),
            }
            match (after, to) {
                (Some(after), Some(to)) => after.run(vectors, (exits, to), lookahead),
                (Some(after), None) => after.run(vectors, (exits, exits), lookahead),
                (None, _) => {}
            }
        }
    }

    /// Whether its lines are real before if `side` is 0, or else after.
    fn is_real(&self, side: usize) -> bool {
        self.untanglings[1 - side].is_some()
    }

    /// Whether the arithmetic itself can read or write lines that lie side by side.
    fn can_reach(&self, side: usize) -> bool {
        let has_round = matches!(&self.core, Core::Rounds(rounds) if rounds.count() > side);
        self.untanglings[side].is_some() || (has_round && !self.is_real(side))
    }

    /// Moves `count` lines from the `first` on to their places, or from them.
    #[inline(always)]
    unsafe fn carry<const INWARD: bool>(
        &self,
        (lines, first, count): (&Lines, usize, usize),
        convoy: LineGroup,
        lookahead: &mut Lookahead,
    ) {
        let side = usize::from(!INWARD);
        let (work, size) =
            (convoy.at(&self.places[side]), (convoy.vectors, self.places[side].len()));
        let (real, complex) =
            (SideBySide::<true>::new(lines, first), SideBySide::<false>::new(lines, first));
        let element_bytes = size_of::<V::Real>() * if self.is_real(side) { 1 } else { 2 };
        // SAFETY: as promised to `apply`.
        unsafe {
            match (self.is_real(side), INWARD) {
                _ if lines.are_apart => {
                    transpose::<V, INWARD>((lines, first, count), element_bytes, work, lookahead)
                }
                (true, true) => copy::<V>(size, (real, work), lookahead),
                (true, false) => copy::<V>(size, (work, real), lookahead),
                (false, true) => copy::<V>(size, (complex, work), lookahead),
                (false, false) => copy::<V>(size, (work, complex), lookahead),
            }
        }
    }
}

impl<V: Vector> LineTransform for FourierLanes<V> {
    fn lanes(&self) -> Option<usize> {
        Some(lanes::<V>())
    }

    fn scratch_bytes(&self) -> usize {
        self.most_vectors * self.bytes
    }

    unsafe fn apply(&self, Batch { from, to, lines, scratch }: &Batch, lookahead: &mut Lookahead) {
        let reaches = [!from.are_apart && self.can_reach(0), !to.are_apart && self.can_reach(1)];
        let has_round = matches!(self.core, Core::Rounds(_));
        let gathers = from.are_apart && from.parts.len() == 1 && has_round;
        let mut line = 0;
        while line < *lines {
            // A vector that is not full goes alone.
            let vectors = ((lines - line) / lanes::<V>()).min(self.most_vectors).max(1);
            let count = (vectors * lanes::<V>()).min(lines - line);
            let work = LineGroup { start: scratch.start(), stride: self.bytes, vectors };
            let written = reaches[1].then_some(SideBySide::new(to, line));
            // SAFETY: as promised, here and to `plan`.
            unsafe {
                if const { lanes::<V>() == 4 } && gathers && count >= 4 {
                    let read = Apart { start: from.start(line), stride: from.parts[0].across };
                    self.run(work, (Some(read), written), lookahead);
                } else {
                    if !reaches[0] {
                        self.carry::<true>((from, line, count), work, lookahead);
                    }
                    let read = reaches[0].then_some(SideBySide::<false>::new(from, line));
                    self.run(work, (read, written), lookahead);
                }
                if !reaches[1] {
                    self.carry::<false>((to, line, count), work, lookahead);
                }
            }
            line += count;
        }
    }
}
