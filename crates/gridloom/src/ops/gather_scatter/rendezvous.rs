//! Finding which ranks hold each id. The holders of an id meet at a rank that its hash names, so
//! each rank sees an even share of all ids, and learns only of the groups that it has a part in.

use bytemuck::{Pod, Zeroable};

use super::grouping::{Grouping, Numbering, require_indexable, scatter};
use crate::comm::{Routable, Stage};
use crate::memory::{self, TryGrow};
use crate::ops::route::{joined, sorted_into_parcels};
use crate::{Communicator, Result};

/// What a rank tells the rendezvous of one key.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Claim {
    pub key: u64,
    pub rank: u32,
    /// By which that rank knows the key.
    pub number: u32,
    pub detail: u64,
}

/// Takes each claim to its key's rendezvous. Returns those that have come here, by ascending rank.
/// Collective.
pub(super) fn meet(
    comm: &Communicator,
    claims: impl Iterator<Item = Claim> + Clone,
    cap: usize,
) -> Result<(Vec<Claim>, Numbering)> {
    // Not the bits that will place it in the table there.
    let addressed = claims.map(|claim| (scatter(!claim.key, comm.size()).0, claim));
    let parcels = comm.agree(sorted_into_parcels(comm.size(), addressed))?;
    comm.agree(joined(comm.deliver(parcels, cap)?).and_then(|claims| {
        require_indexable(claims.len(), "ids at its rendezvous")?;
        Numbering::of(&claims, |claim| claim.key).map(|numbering| (claims, numbering))
    }))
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
    /// In the order of this rank's groups, and each group's by ascending rank.
    pub holders: Vec<Holder>,
    /// Where those of each local group begin, and where the last end.
    starts: Vec<u32>,
}

impl Sharing {
    /// Collective.
    pub fn find(
        comm: &Communicator,
        ids: &[i64],
        (groups, is_shared): (&Grouping, &[bool]),
        cap: usize,
    ) -> Result<Sharing> {
        let shared = groups.iter().zip(0..).filter(|&(_, number)| is_shared[number as usize]);
        let claims = shared.map(|(members, number)| {
            let id = members.iter().map(|&member| ids[member as usize]).fold(i64::MIN, i64::max);
            let detail = (members.len() as u64) << 1 | u64::from(id > 0);
            Claim { key: id.unsigned_abs(), rank: comm.rank() as u32, number, detail }
        });
        let mut lists = comm.agree(Lists::of(meet(comm, claims, cap)?))?;
        comm.route_in_stages(&mut lists, cap)?;
        comm.agree(lists.sorted(comm.rank(), is_shared.len()))
    }

    /// The holders of each shared group.
    pub fn lists(&self) -> impl Iterator<Item = &[Holder]> {
        lists(&self.holders)
    }

    /// Which holders a local group has: none, unless it is shared.
    #[inline]
    pub fn of(&self, group: usize) -> std::ops::Range<usize> {
        self.starts[group] as usize..self.starts[group + 1] as usize
    }
}

fn lists(holders: &[Holder]) -> impl Iterator<Item = &[Holder]> {
    holders.split_inclusive(|holder| holder.is_last == 1)
}

/// The holders of shared groups. A list is copied where the ways to its ranks part, so an id that
/// all P ranks share costs each of them P words, and the rendezvous no more.
struct Lists(Vec<Holder>);

impl Lists {
    fn of((claims, numbering): (Vec<Claim>, Numbering)) -> Result<Lists> {
        let mut holders = memory::reserved(claims.len())?;
        for group in Grouping::of(&numbering.labels, numbering.keys.len())?.iter() {
            for index in group {
                let Claim { rank, number, detail, .. } = claims[*index as usize];
                holders.push(Holder {
                    rank,
                    group: number,
                    members: (detail >> 1) as u32,
                    has_unflagged: (detail & 1) as u16,
                    is_last: (Some(index) == group.last()).into(),
                });
            }
        }
        Ok(Lists(holders))
    }

    fn sorted(self, rank: usize, groups: usize) -> Result<Sharing> {
        require_indexable(self.0.len(), "copies of shared ids")?;
        let group = |list: &[Holder]| {
            list[list.partition_point(|holder| (holder.rank as usize) < rank)].group as usize
        };
        let mut starts = memory::zeros::<u32>(groups + 1)?;
        lists(&self.0).for_each(|list| starts[group(list) + 1] = list.len() as u32);
        (0..groups).for_each(|group| starts[group + 1] += starts[group]);
        let mut holders = memory::zeros(self.0.len())?;
        for list in lists(&self.0) {
            holders[starts[group(list)] as usize..][..list.len()].copy_from_slice(list);
        }
        Ok(Sharing { holders, starts })
    }
}

impl Routable for Lists {
    type Word = Holder;

    fn take_outgoing(&mut self, stage: &Stage) -> Result<Vec<Holder>> {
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

    fn add_incoming(&mut self, _: usize, holders: Vec<Holder>) -> Result<()> {
        self.0.try_extend(holders)
    }
}
