//! One halo exchange, run in many ways and checked cell by cell against its definition.

use fastrand::Rng;
use gridloom::{Communicator, Device, Halo, Layout, Operator, Options, Result};

use crate::numbers::{Number, scrambled, with_any_number};
use crate::placed::{Ordered, Placed};
use crate::{Failure, layouts, wrong};

/// A plan's arguments for all ranks.
#[derive(Debug, Clone)]
pub struct Frames {
    /// For each rank.
    pub layouts: Vec<Layout>,
    /// For each rank, the layers that take part.
    pub widths: Vec<Vec<(usize, usize)>>,
    /// For each axis.
    pub periodic: Vec<bool>,
    /// Whether edges and corners take part.
    pub corners: bool,
    /// How many arrays go together.
    pub fields: usize,
    /// The message cap, if not the default.
    pub cap: Option<usize>,
}

/// What an element of an array is. A point is given by its position in C order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    /// This point.
    Owned(usize),
    /// A ghost of this point.
    Ghost(usize),
    /// Padding, or a ghost that takes no part.
    Idle,
}

impl Frames {
    /// One field whose ghosts all take part.
    pub fn of(layouts: Vec<Layout>, periodic: &[bool]) -> Frames {
        let widths = layouts.iter().map(|layout| layout.ghosts().to_vec()).collect();
        Frames { layouts, widths, periodic: periodic.to_vec(), corners: true, fields: 1, cap: None }
    }

    /// Awkward boxes of about `points` in all, whose ghosts are often wider than they are.
    pub fn random(random: &mut Rng, ranks: usize, points: usize) -> Frames {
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
        Frames {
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

    /// Checks an update and an accumulation, of a random type and in random ways. Collective.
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
    frames: &Frames,
    comm: &Communicator,
    options: Options,
    random: &mut Rng,
) -> std::result::Result<(), Failure> {
    let (rank, fields) = (comm.rank(), frames.fields);
    let layout = &frames.layouts[rank];
    let builder = Halo::<T>::builder(layout).comm(comm).options(options).fields(fields);
    let builder = builder.periodic(&frames.periodic).corners(frames.corners);
    let mut plan = builder.widths(&frames.widths[rank]).build().map_err(Failure::Declined)?;
    for accumulates in [false, true] {
        let (way, salt) = (random.u8(..5), random.usize(..));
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
                for (place, cell) in frames.cells(other).enumerate() {
                    if let Cell::Owned(point) | Cell::Ghost(point) = cell {
                        let share = value(field, other, (place, cell));
                        sums[point] = sums[point].combine(share, Operator::Add);
                    }
                }
            }
            for (place, cell) in frames.cells(rank).enumerate() {
                actual.push(value(field, rank, (place, cell)));
                expected.push(match (cell, accumulates) {
                    (Cell::Owned(point), true) => sums[point],
                    (Cell::Ghost(_), true) => T::small(0),
                    (Cell::Ghost(point), false) => value(field, rank, (0, Cell::Owned(point))),
                    _ => value(field, rank, (place, cell)),
                });
            }
        }
        let checked = run(&mut plan, &mut actual, fields, accumulates, way).and_then(|()| {
            let differing = actual.iter().zip(&expected).position(|(a, b)| a != b);
            differing.map_or(Ok(()), |place| {
                Err(wrong(format!("element {} is wrong", place as isize - 1)))
            })
        });
        let run = if accumulates { "accumulation" } else { "update" };
        comm.agree(
            checked.map_err(|e| wrong(format!("{e}, in way {way} of the {run} of {plan}"))),
        )?;
    }
    Ok(())
}

/// The first element of `array` is a guard.
fn run<T: Number>(
    plan: &mut Halo<T>,
    array: &mut [T],
    fields: usize,
    accumulates: bool,
    way: u8,
) -> Result<()> {
    /// Backwards, so that they do not lie as one array would.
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
    match (way, accumulates, plan.device()) {
        (2, false, Device::Cpu) => {
            return plan.overlap(&mut array[1..], |plan, array| watch(plan, &|| array.to_vec()));
        }
        (3, false, Device::Cpu) => {
            let work = |plan: &_, all: &[&[T]]| watch(plan, &|| all.concat());
            return plan.overlap_fields(&mut separate(&mut array[1..], fields), work);
        }
        _ => {}
    }
    let (len, plan) = (array.len(), plan.ordered()?);
    let mut placed = Placed::new(plan.device(), array)?;
    let mut all = placed.part(1..len);
    match (way, accumulates) {
        (0 | 2, false) => plan.update(&mut all),
        (1 | 3, false) => plan.update_fields(&mut Vec::from_iter(&mut all.fields(fields))),
        (0 | 2, true) => plan.accumulate(&mut all),
        (1 | 3, true) => plan.accumulate_fields(&mut Vec::from_iter(&mut all.fields(fields))),
        _ => {
            let start = if accumulates { Halo::start_accumulate } else { Halo::start };
            // SAFETY: the pending value ends here.
            start(plan, unsafe { all.detached() })?.finish().map(drop)
        }
    }?;
    placed.fetch().map(drop)
}
