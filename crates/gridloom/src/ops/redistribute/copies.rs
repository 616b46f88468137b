//! The caller's arrays during a run, and the copies between them and the pieces of messages.

use crate::device::{CACHED_BYTES, Copier, Located};
use crate::error::require;
use crate::layout::{Region, Tiles};
use crate::memory::Span;
use crate::pattern::Patch;
use crate::transport::{Ends, Traffic};
use crate::{Communicator, Layout, Result};

/// What the copies of a run need.
pub(super) struct Work {
    pub comm: Communicator,
    pub copier: Copier,
    pub element_bytes: usize,
    pub fields: usize,
    /// The fields of the array that this run reads, and of the one that it writes.
    pub arrays: [Vec<Span>; 2],
}

/// The caller's memory for a run. A source is only read.
pub(super) enum Arrays<'a> {
    /// Each holds its fields one after another.
    Stacked([Span; 2]),
    Separate([&'a mut dyn ExactSizeIterator<Item = Span>; 2]),
    InPlace(Span),
}

impl Work {
    /// Checks the arrays and lists their fields. Returns the source if it is also the target.
    pub fn enter(&mut self, layouts: [&Layout; 2], arrays: Arrays) -> Result<Option<Span>> {
        let Work { element_bytes, fields, arrays: lists, .. } = self;
        let (element_bytes, fields) = (*element_bytes, *fields);
        let stacked_bytes = layouts.map(|layout| fields * layout.len() * element_bytes);
        let names = ["the source", "the target"];
        lists.iter_mut().for_each(Vec::clear);
        let (stacked, in_place) = match arrays {
            Arrays::Stacked(stacked) => (stacked, false),
            Arrays::InPlace(both) => {
                let needed = stacked_bytes[0].max(stacked_bytes[1]);
                require!(
                    both.len() >= needed,
                    "the array has {} elements, but needs {} to hold both source and target",
                    both.len() / element_bytes,
                    needed / element_bytes
                );
                (stacked_bytes.map(|bytes| both.part(0..bytes)), true)
            }
            Arrays::Separate(separate) => {
                for (side, given) in separate.into_iter().enumerate() {
                    let (name, count) = (names[side], given.len());
                    require!(
                        count == fields,
                        "{name} has {count} fields, but the plan has {fields}"
                    );
                    lists[side].extend(given);
                    let check =
                        |field: &Span| layouts[side].check_len(name, field.len() / element_bytes);
                    lists[side].iter().try_for_each(check)?;
                }
                return Ok(None);
            }
        };
        for (side, all) in stacked.into_iter().enumerate() {
            let (name, len) = (names[side], all.len() / element_bytes);
            require!(
                fields == 1 || all.len() == stacked_bytes[side],
                "{name} has {len} elements, but the plan has {fields} fields of {}",
                layouts[side].len()
            );
            layouts[side].check_len(name, len / fields)?;
            lists[side].extend(all.split(fields));
        }
        Ok(in_place.then_some(stacked[0]))
    }

    /// Copies the source of a run in place to `spare`, and makes that the source.
    ///
    /// # Safety
    /// Both are live, apart, and used by nobody else.
    pub unsafe fn save(&mut self, source: Span, spare: Span) {
        let all = Region::whole(&[source.len() / self.element_bytes]);
        let line = Patch::new(all, [1].into_iter().collect());
        let pair = (Located::new(source, &line, &all), Located::new(spare, &line, &all));
        // SAFETY: as promised.
        unsafe {
            self.copier.copy([pair].into_iter(), spare.len() > CACHED_BYTES, self.comm.team())
        };
        self.arrays[0].clear();
        self.arrays[0].extend(spare.split(self.fields));
    }
}

/// The ends of a run's exchange.
pub(super) struct Copies<'a> {
    pub work: &'a Work,
    /// Of the source, and of the target.
    pub patches: [Patch; 2],
    pub own: &'a Option<Tiles>,
    pub own_tiles_done: &'a mut usize,
}

impl Copies<'_> {
    /// Each field of each piece: in the array on this `side`, and in its place.
    fn located(
        &self,
        side: usize,
        traffic: &Traffic,
        pieces: &[(usize, usize)],
    ) -> impl Iterator<Item = (Located, Located)> + Clone + Sync {
        let (patch, arrays) = (&self.patches[side], &self.work.arrays[side]);
        let fields = pieces.iter().flat_map(move |&piece| traffic.fields(piece).zip(arrays));
        fields.map(move |((piece, place), &array)| {
            (Located::new(array, patch, &piece.region), Located::new(place, piece, &piece.region))
        })
    }

    fn copy(&self, pairs: impl Iterator<Item = (Located, Located)> + Clone + Sync, far: bool) {
        // SAFETY: `begin` was promised the arrays, and the driver hands out a place only while no
        // peer and no message uses it.
        unsafe { self.work.copier.copy(pairs, far, self.work.comm.team()) }
    }

    fn target_is_far(&self) -> bool {
        self.work.arrays[1][0].len() * self.work.fields > CACHED_BYTES
    }
}

impl Ends for Copies<'_> {
    fn produce(&mut self, _: usize, sends: &Traffic, pieces: &[(usize, usize)]) {
        let far = !sends.has_rings() && sends.footprint() > CACHED_BYTES;
        self.copy(self.located(0, sends, pieces), far);
    }

    fn consume(&mut self, receives: &Traffic, pieces: &[(usize, usize)]) {
        let pairs = self.located(1, receives, pieces).map(|(array, place)| (place, array));
        self.copy(pairs, self.target_is_far());
    }

    fn has_work_alone(&self) -> bool {
        self.own.is_some_and(|tiles| *self.own_tiles_done < tiles.len())
    }

    fn work_alone(&mut self) {
        let tile = self.own.and_then(|tiles| tiles.get(*self.own_tiles_done)).expect("one is left");
        *self.own_tiles_done += 1;
        let ([from, to], [sources, targets]) = (&self.patches, &self.work.arrays);
        let pair =
            |(&a, &b): (&Span, &Span)| (Located::new(a, from, &tile), Located::new(b, to, &tile));
        self.copy(sources.iter().zip(targets).map(pair), self.target_is_far());
    }
}
