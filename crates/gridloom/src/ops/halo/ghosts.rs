//! The caller's fields during a run, and the copies and sums between them and the messages.

use std::sync::Arc;

use super::problem::{Links, Problem};
use crate::backend::{Copier, Located};
use crate::exchange::{Exchange, Lease, Messages, Packer, Staging};
use crate::memory::{self, Span};
use crate::ops::flight::{Fields, Work};
use crate::pattern::Selection;
use crate::{Communicator, Dtype, Layout, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Update,
    /// Once started, it writes nothing before its finish.
    UpdateWhileRead,
    /// The tuner knows no type, and copies instead of adding.
    Accumulate(Option<Dtype>),
}

pub(super) struct Ghosts {
    comm: Communicator,
    links: Arc<Links>,
    copier: Copier,
    layout: Layout,
    element_bytes: usize,
    fields: usize,
    /// These three are the present run's.
    arrays: Vec<Span>,
    way: Way,
    has_own_left: bool,
}

/// A box of one field, on both sides of a move.
type Pair = (Located, Located);

/// A list that every thread can walk.
trait Each: Iterator + Clone + Sync {}
impl<T: Iterator + Clone + Sync> Each for T {}

impl Ghosts {
    pub fn new(comm: &Communicator, problem: &Problem, copier: Copier) -> Result<Ghosts> {
        Ok(Ghosts {
            comm: comm.clone(),
            links: problem.links.clone(),
            copier,
            layout: problem.layout.clone(),
            element_bytes: problem.element_bytes,
            fields: problem.fields,
            arrays: memory::reserved(problem.fields)?,
            way: Way::Update,
            has_own_left: false,
        })
    }

    fn direction(&self) -> usize {
        usize::from(matches!(self.way, Way::Accumulate(_)))
    }

    /// Each box of one side's links: its fields in the array, and in their message.
    fn in_messages(&self, side: usize, traffic: &Messages) -> impl Each<Item: Each<Item = Pair>> {
        let (arrays, element_bytes) = (&self.arrays, self.element_bytes);
        self.links.sides[side].iter().zip(&traffic.places).flat_map(move |(link, place)| {
            let places = place.part(0..arrays.len() * link.volume * element_bytes);
            let fields = arrays.iter().copied().zip(places.split(arrays.len()));
            link.boxes.iter().map(move |both| pairs(both, fields.clone()))
        })
    }

    /// The same for this rank's own points, and their ghosts.
    fn own(&self) -> impl Each<Item: Each<Item = Pair>> {
        self.links.own.iter().map(|both| pairs(both, self.arrays.iter().map(|&one| (one, one))))
    }

    fn copy(&self, pairs: impl Each<Item = Pair>) {
        // SAFETY: `begin` was promised the arrays, and the driver hands out a place only while no
        // peer and no message uses it. No two boxes share a ghost.
        unsafe { self.copier.copy(pairs, false, self.comm.team()) }
    }

    /// Adds the second of each pair to the first: one box after another, since several may stand
    /// for the same point.
    fn add(&self, dtype: Option<Dtype>, boxes: impl Each<Item: Each<Item = Pair>>) {
        boxes.map(|fields| fields.map(swapped)).for_each(|fields| match dtype {
            // SAFETY: as in `copy`; arrays and places are aligned for their elements.
            Some(dtype) => unsafe { self.copier.add(dtype, fields, self.comm.team()) },
            None => self.copy(fields),
        });
    }

    fn zero_ghosts(&self) {
        let (links, arrays) = (&self.links, &self.arrays);
        let of_others =
            links.sides[1].iter().flat_map(|link| &link.boxes).map(|[ghosts, _]| ghosts);
        let boxes = of_others.chain(links.own.iter().map(|[_, ghosts]| ghosts));
        let of_all = |&selection| arrays.iter().map(move |&memory| Located { memory, selection });
        // SAFETY: as in `copy`.
        unsafe { self.copier.zero(boxes.flat_map(of_all), self.comm.team()) }
    }
}

fn pairs(both: &[Selection; 2], fields: impl Each<Item = (Span, Span)>) -> impl Each<Item = Pair> {
    fields.map(move |(a, b)| {
        (Located { memory: a, selection: both[0] }, Located { memory: b, selection: both[1] })
    })
}

fn swapped((a, b): Pair) -> Pair {
    (b, a)
}

impl Work for Ghosts {
    type Job<'a> = (Way, Fields<'a>);
    const DIRECTIONS: [&'static str; 2] = ["update", "accumulate"];

    unsafe fn begin(
        &mut self,
        (way, fields): Self::Job<'_>,
        exchanges: &mut [Exchange],
        staging: &mut Staging,
    ) -> Result<(usize, Lease)> {
        let form = (&self.layout, self.element_bytes, self.fields);
        fields.list("the array", form, &mut self.arrays)?;
        staging.require_reachable("the array", &self.arrays)?;
        (self.way, self.has_own_left) = (way, !self.links.own.is_empty());
        let mut lease = staging.lease(0)?;
        exchanges[self.direction()].open(&mut lease, [&[], &[]])?;
        Ok((self.direction(), lease))
    }

    fn conclude(&mut self, [receives, _]: [&Messages; 2]) -> Result<()> {
        let arrived = self.in_messages(1 - self.direction(), receives);
        match self.way {
            Way::Accumulate(dtype) => {
                self.add(dtype, arrived);
                dtype.into_iter().for_each(|_| self.zero_ghosts());
            }
            Way::Update | Way::UpdateWhileRead => self.copy(arrived.flatten().map(swapped)),
        }
        Ok(())
    }

    fn concludes_late(&self) -> bool {
        self.way == Way::UpdateWhileRead && !self.links.sides[1].is_empty()
    }

    fn threads(&self) -> usize {
        self.copier.threads()
    }

    fn bytes(&self) -> usize {
        self.copier.bytes()
    }

    fn trial_bytes(&self) -> [usize; 2] {
        [self.layout.len() * self.fields * self.element_bytes, 0]
    }

    fn trial<R>(direction: usize, arrays: [Span; 2], run: impl FnOnce(Self::Job<'_>) -> R) -> R {
        run(([Way::Update, Way::Accumulate(None)][direction], Fields::Stacked(arrays[0])))
    }
}

impl Packer for Ghosts {
    fn pack(&mut self, _: usize, sends: &Messages, _: &[(usize, usize)]) {
        self.copy(self.in_messages(self.direction(), sends).flatten());
    }

    fn has_local_work(&self) -> bool {
        self.has_own_left
    }

    /// All at once, so that it is done when a start returns.
    fn do_local_work(&mut self) {
        self.has_own_left = false;
        match self.way {
            Way::Accumulate(dtype) => self.add(dtype, self.own()),
            Way::Update | Way::UpdateWhileRead => self.copy(self.own().flatten()),
        }
    }
}
