//! One halo exchange, run in many ways and checked cell by cell against its definition.

use fastrand::Rng;
use gridloom::{Communicator, Device, Halo, Layout, Operator, Options, Result};

use crate::numbers::{Number, scrambled, with_any_number};
use crate::placed::{Ordered, Placed};
use crate::{Failure, layouts, wrong};

/// A halo's arguments for all ranks.
#[derive(Debug, Clone)]
pub struct HaloCase {
    /// Each rank's layout, with its ghosts.
    pub layouts: Vec<Layout>,
    /// For each rank and axis, the low and high layers of ghosts that take part.
    pub widths: Vec<Vec<(usize, usize)>>,
    /// Whether each axis wraps round.
    pub periodic: Vec<bool>,
    /// Whether edges and corners take part.
    pub corners: bool,
    /// How many arrays go together.
    pub fields: usize,
    /// The option `max_message_bytes`, unless it has its default.
    pub cap: Option<usize>,
}

/// What an element of an array is. A point is given by its position in C order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    /// A point that this rank owns.
    Owned(usize),
    /// A ghost copy of a point.
    Ghost(usize),
    /// Padding, or a ghost that takes no part.
    Idle,
}

/// One of the calls that run a halo.
#[derive(Debug, Clone, Copy)]
enum Call {
    Run,
    RunFields,
    /// Only an update on the host lends out its array, so this otherwise stands for `Run`.
    Overlap,
    /// Stands for `RunFields`, except in an update on the host.
    OverlapFields,
    Start,
}

const CALLS: [Call; 5] =
    [Call::Run, Call::RunFields, Call::Overlap, Call::OverlapFields, Call::Start];

impl HaloCase {
    /// One field whose ghosts all take part.
    pub fn of(layouts: Vec<Layout>, periodic: &[bool]) -> HaloCase {
        let widths = layouts.iter().map(|layout| layout.ghosts().to_vec()).collect();
        HaloCase {
            layouts,
            widths,
            periodic: periodic.to_vec(),
            corners: true,
            fields: 1,
            cap: None,
        }
    }

    /// A random case with uneven boxes of about `points` in all, whose ghosts are often wider than they are.
    pub fn random(random: &mut Rng, ranks: usize, points: usize) -> HaloCase {
        let axes = random.choice([1, 2, 2, 3, 3, 3, 4]).expect("there are choices");
        let side = (points as f64).powf(1.0 / axes as f64) as usize;
        let shape: Vec<_> = (0..axes).map(|_| random.usize(1..=2 * side)).collect();
        let (widest, has_spare) = ([9, 5, 3, 1][axes - 1], random.u8(..4) == 0);
        let mut widths = Vec::new();
        let tiling = layouts::tiling(random, &shape, ranks);
        let ghosted = |layout: Layout| {
            let mut pair = |most| (random.usize(..=most), random.usize(..=most));
            let used: Vec<_> = (0..axes).map(|_| pair(widest)).collect();
            let spare = pair(has_spare.into());
            let room: Vec<_> =
                used.iter().map(|(low, high)| (low + spare.0, high + spare.1)).collect();
            widths.push(used);
            layout.with_ghosts(&room).expect("the ghosts are few")
        };
        HaloCase {
            layouts: tiling.into_iter().map(ghosted).collect(),
            widths,
            periodic: (0..axes).map(|_| random.u8(..3) > 0).collect(),
            corners: random.bool(),
            fields: random.choice([1, 1, 2, 3]).expect("there are choices"),
            cap: random.bool().then(|| points / ranks + random.usize(1..100)),
        }
    }

    /// What each element of the array of `rank` is.
    pub fn cells(&self, rank: usize) -> impl Iterator<Item = Cell> {
        let layout = &self.layouts[rank];
        (0..layout.len()).map(move |mut place| {
            let (mut position, mut outside) = (0, 0);
            for &axis in layout.order() {
                let (stride, length) = (layout.strides()[axis], layout.shape()[axis] as isize);
                let local = (place / stride) as isize - layout.ghosts()[axis].0 as isize;
                place %= stride;
                let (count, (low, high)) = (layout.count()[axis], self.widths[rank][axis]);
                let index = layout.start()[axis] as isize + local;
                let is_beyond_wall = !self.periodic[axis] && !(0..length).contains(&index);
                if is_beyond_wall || !(-(low as isize)..(count + high) as isize).contains(&local) {
                    return Cell::Idle;
                }
                outside += usize::from(!(0..count as isize).contains(&local));
                let step: usize = layout.shape()[axis + 1..].iter().product();
                position += index.rem_euclid(length) as usize * step;
            }
            match outside {
                0 => Cell::Owned(position),
                _ if outside == 1 || self.corners => Cell::Ghost(position),
                _ => Cell::Idle,
            }
        })
    }

    /// Checks an update and an accumulation, of a random type and through random calls. Collective.
    pub fn check(
        &self,
        comm: &Communicator,
        options: Options,
        random: &mut Rng,
    ) -> std::result::Result<(), Failure> {
        let options = self.cap.into_iter().fold(options, Options::max_message_bytes);
        with_any_number!(random, check_with(self, comm, options, random))
    }
}

fn check_with<T: Number>(
    case: &HaloCase,
    comm: &Communicator,
    options: Options,
    random: &mut Rng,
) -> std::result::Result<(), Failure> {
    let (rank, fields) = (comm.rank(), case.fields);
    let layout = &case.layouts[rank];
    let builder = Halo::<T>::builder(layout).comm(comm).options(options).fields(fields);
    let builder = builder.periodic(&case.periodic).corners(case.corners);
    let mut plan = builder.widths(&case.widths[rank]).build().map_err(Failure::Declined)?;
    for accumulates in [false, true] {
        let (call, salt) = (CALLS[usize::from(random.u8(..5))], random.usize(..));
        // A point has one value everywhere, and every other element one of its own.
        let value = |field, rank, (place, cell)| {
            let bits = match cell {
                Cell::Owned(point) => scrambled([salt, field, point]),
                _ => scrambled([salt, field, rank, place]),
            };
            T::small(bits as i16 >> 4)
        };
        let (mut actual, mut expected) = (vec![T::small(1)], vec![T::small(1)]);
        for field in 0..fields {
            let mut sums = vec![T::small(0); layout.shape().iter().product()];
            for other in (0..comm.size()).filter(|_| accumulates) {
                for (place, cell) in case.cells(other).enumerate() {
                    if let Cell::Owned(point) | Cell::Ghost(point) = cell {
                        let share = value(field, other, (place, cell));
                        sums[point] = sums[point].combine(share, Operator::Add);
                    }
                }
            }
            for (place, cell) in case.cells(rank).enumerate() {
                actual.push(value(field, rank, (place, cell)));
                expected.push(match (cell, accumulates) {
                    (Cell::Owned(point), true) => sums[point],
                    (Cell::Ghost(_), true) => T::small(0),
                    (Cell::Ghost(point), false) => value(field, rank, (0, Cell::Owned(point))),
                    _ => value(field, rank, (place, cell)),
                });
            }
        }
        let checked = run(&mut plan, &mut actual, fields, accumulates, call).and_then(|()| {
            let differing = actual.iter().zip(&expected).position(|(a, b)| a != b);
            differing.map_or(Ok(()), |place| {
                Err(wrong(format!("element {} is wrong", place as isize - 1)))
            })
        });
        let run = if accumulates { "accumulation" } else { "update" };
        comm.agree(
            checked.map_err(|e| wrong(format!("{e}, in call {call:?} of the {run} of {plan}"))),
        )?;
    }
    Ok(())
}

/// Updates or accumulates `array`. Its first element is a guard, and the fields follow.
fn run<T: Number>(
    plan: &mut Halo<T>,
    array: &mut [T],
    fields: usize,
    accumulates: bool,
    call: Call,
) -> Result<()> {
    /// Splits `array` into its fields, last first, so that they do not lie as one array would.
    fn separate<T>(array: &mut [T], fields: usize) -> Vec<&mut [T]> {
        let mut separate: Vec<_> = array.rchunks_mut((array.len() / fields).max(1)).collect();
        separate.resize_with(fields, Default::default);
        separate
    }
    // What the caller reads while the data travels must not change.
    let watch = |plan: &Halo<T>, read: &dyn Fn() -> Vec<T>| {
        let before = read();
        while !plan.test()? {
            std::thread::yield_now();
        }
        (before == read()).then_some(()).ok_or(wrong("the array changed while it was lent".into()))
    };
    match (call, accumulates, plan.device()) {
        (Call::Overlap, false, Device::Cpu) => {
            return plan.overlap(&mut array[1..], |plan, array| watch(plan, &|| array.to_vec()));
        }
        (Call::OverlapFields, false, Device::Cpu) => {
            let work = |plan: &_, all: &[&[T]]| watch(plan, &|| all.concat());
            return plan.overlap_fields(&mut separate(&mut array[1..], fields), work);
        }
        _ => {}
    }
    let (len, plan) = (array.len(), plan.ordered()?);
    let mut placed = Placed::new(plan.device(), array)?;
    let mut all = placed.part(1..len);
    match (call, accumulates) {
        (Call::Run | Call::Overlap, false) => plan.update(&mut all),
        (Call::RunFields | Call::OverlapFields, false) => {
            plan.update_fields(&mut Vec::from_iter(&mut all.fields(fields)))
        }
        (Call::Run | Call::Overlap, true) => plan.accumulate(&mut all),
        (Call::RunFields | Call::OverlapFields, true) => {
            plan.accumulate_fields(&mut Vec::from_iter(&mut all.fields(fields)))
        }
        _ => {
            let start = if accumulates { Halo::start_accumulate } else { Halo::start };
            // SAFETY: the run is finished and the slice dropped before `placed` is used again.
            start(plan, unsafe { all.detached() })?.finish().map(drop)
        }
    }?;
    placed.fetch().map(drop)
}
