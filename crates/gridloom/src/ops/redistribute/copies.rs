//! The caller's arrays during a run, and the copies between them and the pieces of messages.

use crate::backend::timer::Timer;
use crate::backend::{CACHED_BYTES, Copier, Located};
use crate::error::require;
use crate::exchange::{Exchange, Lease, Messages, Packer, Staging};
use crate::layout::{Region, Tiles};
use crate::memory::Span;
use crate::ops::flight::{Fields, Work};
use crate::pattern::Patch;
use crate::{Communicator, Error, Layout, Report, Result};

pub(super) struct Copies {
    pub comm: Communicator,
    pub copier: Copier,
    pub element_bytes: usize,
    pub fields: usize,
    /// The source and the target on the way forward.
    pub layouts: [Layout; 2],
    pub no_reverse: Option<Error>,
    /// The block that stays on this rank.
    pub own: Option<Tiles>,
    pub saving: Timer,
    /// The fields of the array that this run reads, and of the one that it writes.
    pub arrays: [Vec<Span>; 2],
    pub direction: usize,
    pub own_tiles_done: usize,
}

/// The caller's memory for a run. A source is only read.
pub(super) enum Arrays<'a> {
    Apart([Fields<'a>; 2]),
    InPlace(Span),
}

impl Work for Copies {
    type Job<'a> = (usize, Arrays<'a>);
    const DIRECTIONS: [&'static str; 2] = ["forward", "reverse"];

    unsafe fn begin(
        &mut self,
        (direction, arrays): Self::Job<'_>,
        exchanges: &mut [Exchange],
        staging: &mut Staging,
    ) -> Result<(usize, Lease)> {
        (self.direction, self.own_tiles_done) = (direction, 0);
        let in_place = self.enter(arrays, staging)?;
        let mut lease = staging.lease(in_place.map_or(0, Span::len))?;
        if let Some(source) = in_place {
            // SAFETY: as promised, and the lease holds the spare part.
            self.saving.time(|| unsafe { self.save(source, lease.spare()) });
            self.arrays[0].clear();
            self.arrays[0].extend(lease.spare().split(self.fields));
        }
        exchanges[direction].open(&mut lease, [&self.arrays[0], &self.arrays[1]])?;
        Ok((direction, lease))
    }

    fn threads(&self) -> usize {
        self.copier.threads()
    }

    fn bytes(&self) -> usize {
        self.copier.bytes()
    }

    fn fill(&self, report: &mut Report) {
        report.add_times([("in place: save the source".into(), self.saving.total())]);
    }

    fn trial_bytes(&self) -> [usize; 2] {
        self.layouts.each_ref().map(|layout| layout.len() * self.fields * self.element_bytes)
    }

    fn trial<R>(direction: usize, arrays: [Span; 2], run: impl FnOnce(Self::Job<'_>) -> R) -> R {
        let sides = [direction, 1 - direction].map(|side| Fields::Stacked(arrays[side]));
        run((direction, Arrays::Apart(sides)))
    }
}

impl Copies {
    /// Of this run's source, or of its target.
    fn patch(&self, side: usize) -> Patch {
        self.layouts[side ^ self.direction].patch()
    }

    /// Checks the arrays and lists their fields. Returns the source if it is also the target.
    fn enter(&mut self, arrays: Arrays, staging: &Staging) -> Result<Option<Span>> {
        let (sides, in_place) = match arrays {
            Arrays::Apart(sides) => (sides, None),
            Arrays::InPlace(both) => {
                let bytes = [0, 1].map(|side| self.trial_bytes()[side ^ self.direction]);
                let needed = bytes[0].max(bytes[1]);
                require!(
                    both.len() >= needed,
                    "the array has {} elements, but needs {} to hold both source and target",
                    both.len() / self.element_bytes,
                    needed / self.element_bytes
                );
                let sides = bytes.map(|bytes| both.part(0..bytes));
                (sides.map(Fields::Stacked), Some(sides[0]))
            }
        };
        for (side, fields) in sides.into_iter().enumerate() {
            let form = (&self.layouts[side ^ self.direction], self.element_bytes, self.fields);
            let name = ["the source", "the target"][side];
            fields.list(name, form, &mut self.arrays[side])?;
            staging.require_reachable(name, &self.arrays[side])?;
        }
        Ok(in_place)
    }

    /// Copies the source of a run in place to `spare`.
    ///
    /// # Safety
    /// Both are live, apart, and used by nobody else.
    unsafe fn save(&self, source: Span, spare: Span) {
        let line = Patch::line(source.len() / self.element_bytes);
        let [source, saved] =
            [source, spare].map(|memory| Located::new(memory, &line, &line.region));
        self.copy([(source, saved)].into_iter(), spare.len() > CACHED_BYTES);
    }

    fn copy(&self, pairs: impl Iterator<Item = (Located, Located)> + Clone + Sync, far: bool) {
        // SAFETY: `begin` was promised the arrays, and the driver hands out a place only while no
        // peer and no message uses it.
        unsafe { self.copier.copy(pairs, far, self.comm.team()) }
    }

    fn target_is_far(&self) -> bool {
        self.arrays[1][0].len() * self.fields > CACHED_BYTES
    }
}

impl Packer for Copies {
    fn pack(&mut self, _: usize, sends: &Messages, pieces: &[(usize, usize)]) {
        let far = !sends.has_rings() && sends.footprint() > CACHED_BYTES;
        self.copy(sends.beside(pieces, self.patch(0), &self.arrays[0]), far);
    }

    fn unpack(&mut self, receives: &Messages, pieces: &[(usize, usize)]) {
        let pairs = receives.beside(pieces, self.patch(1), &self.arrays[1]);
        self.copy(pairs.map(|(array, place)| (place, array)), self.target_is_far());
    }

    fn has_local_work(&self) -> bool {
        self.own.is_some_and(|tiles| self.own_tiles_done < tiles.len())
    }

    fn do_local_work(&mut self) {
        let tile: Region =
            self.own.and_then(|tiles| tiles.get(self.own_tiles_done)).expect("one is left");
        self.own_tiles_done += 1;
        let ([from, to], [sources, targets]) = ([0, 1].map(|side| self.patch(side)), &self.arrays);
        let pair =
            |(&a, &b): (&Span, &Span)| (Located::new(a, &from, &tile), Located::new(b, &to, &tile));
        self.copy(sources.iter().zip(targets).map(pair), self.target_is_far());
    }
}
