//! Finding which ranks hold each id. The holders of an id meet at a rank that its hash names, so
//! each rank sees an even share of all ids, and learns only of the groups that it has a part in.

use bytemuck::{Pod, Zeroable};

use super::grouping::{Grouping, require_indexable, scatter};
use crate::comm::{Freight, Stage};
use crate::ops::route::{joined, sorted_into_parcels};
use crate::{Communicator, Result, memory};

/// One rank's part in a group, on its way to the rendezvous.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Claim {
    /// Negative if all its members there are flagged.
    id: i64,
    group: u32,
    members: u32,
}

/// One rank's part in a group that has several.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Holder {
    pub rank: u32,
    /// The group's number on that rank.
    pub group: u32,
    pub members: u32,
    /// Both are 0 or 1.
    pub has_unflagged: u16,
    is_last: u16,
}

/// The holders of each group that this rank shares with others.
pub(super) struct Sharing {
    /// Group after group, each by ascending rank.
    pub holders: Vec<Holder>,
    /// For each local group: where its holders begin, counted from 1, or else 0.
    firsts: Vec<u32>,
}

impl Sharing {
    /// Collective.
    pub fn find(
        comm: &Communicator,
        ids: &[i64],
        groups: &Grouping,
        cap: usize,
    ) -> Result<Sharing> {
        let (mut lists, mut firsts) = (Lists(Vec::new()), Vec::new());
        if comm.size() > 1 {
            let claims = groups.iter().zip(0..).map(|(members, group)| {
                let id =
                    members.iter().map(|&member| ids[member as usize]).fold(i64::MIN, i64::max);
                // Not the bits that will place it in the table there.
                let (rank, _) = scatter(!id.unsigned_abs(), comm.size());
                (rank, Claim { id, group, members: members.len() as u32 })
            });
            let parcels = comm.agree(sorted_into_parcels(comm.size(), claims))?;
            lists = comm.agree(Lists::of(comm.deliver(parcels, cap)?))?;
            comm.carry(&mut lists, cap)?;
            firsts = comm.agree(lists.firsts(comm.rank(), groups.iter().len()))?;
        }
        Ok(Sharing { holders: lists.0, firsts })
    }

    /// The holders of each shared group.
    pub fn lists(&self) -> impl Iterator<Item = &[Holder]> {
        lists(&self.holders)
    }

    /// Which holders a local group has: none, unless it is shared.
    #[inline]
    pub fn of(&self, group: usize) -> std::ops::Range<usize> {
        let Some(start) = self.firsts.get(group).and_then(|&first| first.checked_sub(1)) else {
            return 0..0;
        };
        let others = self.holders[start as usize..].iter().take_while(|holder| holder.is_last == 0);
        start as usize..start as usize + others.count() + 1
    }
}

fn lists(holders: &[Holder]) -> impl Iterator<Item = &[Holder]> {
    holders.split_inclusive(|holder| holder.is_last == 1)
}

/// The holders of shared groups. A list is copied where the ways to its ranks part, so an id that
/// all P ranks share costs each of them P words, and the rendezvous no more.
struct Lists(Vec<Holder>);

impl Lists {
    fn of(parcels: Vec<(usize, Vec<Claim>)>) -> Result<Lists> {
        let count = |end: &mut usize, (rank, claims): &(usize, Vec<_>)| {
            *end += claims.len();
            Some((*end, *rank as u32))
        };
        let ends: Vec<_> = parcels.iter().scan(0, count).collect();
        let claims = joined(parcels)?;
        require_indexable(claims.len(), "ids at its rendezvous")?;
        let groups = Grouping::of(&claims, |claim| claim.id.unsigned_abs())?;
        let shared = groups.iter().filter(|group| group.len() > 1);
        let mut holders = memory::reserved(shared.clone().map(<[_]>::len).sum())?;
        for group in shared {
            holders.extend(group.iter().map(|&index| {
                let Claim { id, group: number, members } = claims[index as usize];
                Holder {
                    rank: ends[ends.partition_point(|&(end, _)| end <= index as usize)].1,
                    group: number,
                    members,
                    has_unflagged: (id > 0).into(),
                    is_last: (Some(&index) == group.last()).into(),
                }
            }));
        }
        Ok(Lists(holders))
    }

    fn firsts(&self, rank: usize, groups: usize) -> Result<Vec<u32>> {
        require_indexable(self.0.len(), "copies of shared ids")?;
        let (mut firsts, mut first) = (memory::zeros(groups)?, 1);
        for list in lists(&self.0) {
            let own = list[list.partition_point(|holder| (holder.rank as usize) < rank)];
            firsts[own.group as usize] = first;
            first += list.len() as u32;
        }
        Ok(firsts)
    }
}

impl Freight for Lists {
    type Word = Holder;

    fn unload(&mut self, stage: &Stage) -> Result<Vec<Holder>> {
        let [near, far] = [&stage.near, &stage.far].map(|half| {
            let concerns =
                |list: &&[Holder]| list.iter().any(|h| half.contains(&(h.rank as usize)));
            let mut holders = memory::reserved(self.0.len())?;
            lists(&self.0).filter(concerns).for_each(|list| holders.extend_from_slice(list));
            Result::Ok(holders)
        });
        self.0 = near?;
        far
    }

    fn load(&mut self, _: usize, holders: Vec<Holder>) -> Result<()> {
        self.0.extend(holders);
        Ok(())
    }
}
