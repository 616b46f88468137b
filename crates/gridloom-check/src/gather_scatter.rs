//! One gather-scatter, run in many ways and checked bit for bit against a serial reference.

use std::collections::HashMap;

use fastrand::Rng;
use gridloom::{Communicator, ElementsMut, GatherScatter, Operator, Options, Reduction, Result};

use crate::numbers::{Number, scrambled, with_any_number};
use crate::placed::{Ordered, Placed, PlacedSlice};
use crate::{Failure, wrong};

/// A gather-scatter's arguments for all ranks.
#[derive(Debug, Clone)]
pub struct GatherScatterCase {
    /// The id of each entry of each rank.
    pub ids: Vec<Vec<i64>>,
    /// Whether the plan leaves one member of each group unflagged.
    pub unique: bool,
    /// The option `max_message_bytes`, unless it has its default.
    pub cap: Option<usize>,
}

/// An entry's rank, its index there, and whether it is flagged.
type Member = (usize, usize, bool);

/// One of the calls that run a gather-scatter. With several arrays, the first two stand for
/// `apply_fields`.
#[derive(Debug, Clone, Copy)]
enum Call {
    Apply,
    StartAndPoll,
    Overlap,
    StartRaw,
}

const CALLS: [Call; 4] = [Call::Apply, Call::StartAndPoll, Call::Overlap, Call::StartRaw];

impl GatherScatterCase {
    /// Sparse ids for about `entries` on each rank. Some ranks have none, and often one id is on
    /// all the others.
    pub fn random(random: &mut Rng, ranks: usize, entries: usize) -> GatherScatterCase {
        let distinct = 1 + entries * ranks / random.usize(1..=6);
        let spread =
            random.choice([1, 1 << 32, i64::MAX / distinct as i64]).expect("there are some");
        let (flagged, is_local) =
            (random.choice([0.0, 0.0, 0.3, 0.9]).unwrap_or(0.0), random.bool());
        let (common, cap) = (random.bool(), entries + random.usize(1..100));
        let of_rank = |rank: usize| {
            let count = if random.u8(..6) == 0 { 0 } else { random.usize(1..=2 * entries) };
            let id = |index| {
                // As in a real partition, ranks then share ids only with those near them.
                let near = (rank * distinct + random.usize(..2 * distinct)) / ranks % distinct;
                let number = match random.u8(..10) {
                    _ if common && index == 0 => distinct,
                    0 => 0,
                    _ if is_local => 1 + near,
                    _ => random.usize(1..=distinct),
                };
                number as i64 * if random.f64() < flagged { -spread } else { spread }
            };
            (0..count).map(id).collect()
        };
        let ids = (0..ranks).map(of_rank).collect();
        GatherScatterCase { ids, unique: random.u8(..4) == 0, cap: random.bool().then_some(cap) }
    }

    /// Checks the flags, the multiplicity and `runs` random runs. Collective.
    pub fn check(
        &self,
        comm: &Communicator,
        options: Options,
        random: &mut Rng,
        runs: usize,
    ) -> std::result::Result<(), Failure> {
        let (rank, groups) = (comm.rank(), self.groups(comm.rank()));
        let options = self.cap.into_iter().fold(options, Options::max_message_bytes);
        let builder = GatherScatter::builder(&self.ids[rank]).comm(comm).options(options);
        let builder = if self.unique { builder.unique() } else { builder };
        let mut plan = builder.build().map_err(Failure::Declined)?;
        let (mut flags, mut sizes) = (vec![false; plan.flags().len()], vec![1; plan.flags().len()]);
        for (group, &(_, index, flag)) in members_on(rank, &groups) {
            (flags[index], sizes[index]) = (flag, group.len());
        }
        let is_right = plan.flags() == flags && plan.multiplicity()? == sizes;
        comm.agree(is_right.then_some(()).ok_or(wrong("wrong flags or multiplicity".into())))?;
        for _ in 0..runs {
            let checked = with_any_number!(random, run_once(&mut plan, rank, &groups, random));
            comm.agree(checked.map_err(|error| wrong(format!("{error} of {plan}"))))?;
        }
        Ok(())
    }

    /// The groups with a member on `rank`, each sorted by rank and index.
    fn groups(&self, rank: usize) -> Vec<Vec<Member>> {
        let own = self.ids[rank].iter().filter(|&&id| id != 0);
        let mut groups: HashMap<_, _> = own.map(|id| (id.abs(), Vec::new())).collect();
        for (rank, ids) in self.ids.iter().enumerate() {
            for (index, id) in ids.iter().enumerate() {
                groups.entry(id.abs()).and_modify(|group| group.push((rank, index, *id < 0)));
            }
        }
        for group in groups.values_mut().filter(|_| self.unique) {
            let kept = group.iter().position(|&(.., flag)| !flag).unwrap_or(0);
            group.iter_mut().enumerate().for_each(|(index, member)| member.2 = index != kept);
        }
        groups.into_values().collect()
    }
}

/// Each member on `rank`, with its group.
fn members_on(rank: usize, groups: &[Vec<Member>]) -> impl Iterator<Item = (&[Member], &Member)> {
    let members = groups.iter().flat_map(|group| group.iter().map(move |m| (&group[..], m)));
    members.filter(move |(_, member)| member.0 == rank)
}

/// Checks one run with a random operator, direction, call and number of arrays and components. The
/// reference combines each rank's members first, and then the ranks in order, as the plan promises.
fn run_once<T: Number>(
    plan: &mut GatherScatter,
    rank: usize,
    groups: &[Vec<Member>],
    random: &mut Rng,
) -> Result<()> {
    let operator = T::OPERATORS[random.usize(..T::OPERATORS.len())];
    let [arrays, components] = [(); 2].map(|()| random.choice([1, 1, 2, 3]).unwrap_or(1));
    let (transposed, call, salt) =
        (random.bool(), CALLS[usize::from(random.u8(..4))], random.usize(..));
    let value = |array, rank, place| T::awkward(scrambled([salt, array, rank, place]));
    let len = plan.flags().len() * components;
    // Each array has a guard cell at each end.
    let filled = |array| (0..len + 2).map(|i| value(array, rank, i.wrapping_sub(1))).collect();
    let mut actual: Vec<Vec<T>> = (0..arrays).map(filled).collect();
    let mut expected = actual.clone();
    for (array, component) in (0..arrays).flat_map(|a| (0..components).map(move |c| (a, c))) {
        let place = |index: usize| index * components + component;
        let combine = |a: T, b| a.combine(b, operator);
        for group in groups {
            let of_rank = |members: &[Member]| {
                let read = members.iter().filter(|&&(.., flag)| transposed || !flag);
                read.map(|&(rank, index, _)| value(array, rank, place(index))).reduce(combine)
            };
            let result = group.chunk_by(|a, b| a.0 == b.0).filter_map(of_rank).reduce(combine);
            for &(_, index, _) in group.iter().filter(|m| m.0 == rank && !(transposed && m.2)) {
                expected[array][1 + place(index)] = result.unwrap_or(T::identity(operator));
            }
        }
    }
    let how = Operator::interleaved(operator, components);
    let how = if transposed { how.transposed() } else { how };
    let placed = actual.iter_mut().map(|array| Placed::new(plan.device(), array));
    let mut placed = placed.collect::<Result<Vec<_>>>()?;
    run(plan.ordered()?, placed.iter_mut().map(|array| array.within(1)).collect(), how, call)?;
    placed.into_iter().try_for_each(|mut array| array.fetch().map(drop))?;
    let mut pairs = actual.iter().flatten().zip(expected.iter().flatten());
    pairs.find(|(actual, expected)| actual != expected).map_or(Ok(()), |(actual, expected)| {
        Err(wrong(format!("{actual:?} should be {expected:?}, by {how:?} in call {call:?}")))
    })
}

fn run<T: Number>(
    plan: &mut GatherScatter,
    mut fields: Vec<PlacedSlice<T>>,
    how: Reduction,
    call: Call,
) -> Result<()> {
    match (call, fields.len()) {
        (Call::Apply, 1) => plan.apply(&mut fields[0], how),
        (Call::StartAndPoll, 1) => {
            // SAFETY: `pending` owns the slice, and is gone when this function returns.
            let pending = plan.start(unsafe { fields.remove(0).detached() }, how)?;
            while !pending.test()? {
                std::thread::yield_now();
            }
            pending.finish().map(drop)
        }
        (Call::Overlap, _) => {
            plan.overlap_fields(&mut Vec::from_iter(&mut fields), how, |plan| plan.test().map(drop))
        }
        (Call::StartRaw, _) => {
            let pointers: Vec<_> = fields.iter_mut().map(|field| field.locate_mut().0).collect();
            // SAFETY: `fields` keeps the arrays borrowed, and nothing uses it before the finish.
            unsafe { plan.start_raw_fields(&pointers, how) }.and_then(|()| plan.finish())
        }
        _ => plan.apply_fields(&mut Vec::from_iter(&mut fields), how),
    }
}
