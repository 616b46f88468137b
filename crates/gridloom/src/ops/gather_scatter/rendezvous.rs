//! Finds which ranks hold each id. All holders of an id report to one rank, the id's rendezvous,
//! which a hash chooses. So each rank sees an even share of all ids, and learns only of the groups
//! that it has members of.

use bytemuck::{Pod, Zeroable};

use super::grouping::{Grouping, Numbering, hashed, require_indexable};
use crate::comm::{Routable, Stage};
use crate::memory::{self, TryGrow};
use crate::ops::records::{concatenated, sorted_by_rank};
use crate::{Communicator, Result};

/// A rank's report to a rendezvous that it holds a key: an id, or a page of ids.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Claim {
    pub key: u64,
    pub rank: u32,
    /// The index of the key's group or page on the claiming rank.
    pub number: u32,
    /// For a page, the mask of its ids. For an id, twice the number of its members, plus one if
    /// any of them is unflagged.
    pub payload: u64,
}

/// Sends each claim to its key's rendezvous, in messages of at most `cap` bytes. Returns the claims
/// that arrive here, by ascending rank, and the numbering of their keys. Collective.
pub(super) fn send_to_rendezvous(
    comm: &Communicator,
    claims: impl Iterator<Item = Claim> + Clone,
    cap: usize,
) -> Result<(Vec<Claim>, Numbering)> {
    // The key is inverted, or the keys of one rendezvous would crowd one part of its hash table.
    let addressed = claims.map(|claim| (hashed(!claim.key, comm.size()).0, claim));
    let by_rank = comm.agree(sorted_by_rank(comm.size(), addressed))?;
    comm.agree(concatenated(comm.deliver(by_rank, cap)?).and_then(|claims| {
        require_indexable(claims.len(), "ids at its rendezvous")?;
        Numbering::of(&claims, |claim| claim.key).map(|numbering| (claims, numbering))
    }))
}

/// One rank's part in a group that spans several ranks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Holder {
    pub rank: u32,
    /// The group's number on that rank.
    pub group: u32,
    /// The number of the group's members on that rank.
    pub members: u32,
    /// 1 if any of those members is unflagged, and else 0.
    pub has_unflagged: u16,
    /// 1 for the last holder in a group's list, and else 0.
    is_last: u16,
}

/// The holders of each group that this rank shares with others.
pub(super) struct Sharing {
    /// The holders, in the order of this rank's groups and by ascending rank within each group.
    pub holders: Vec<Holder>,
    /// Where each of this rank's groups begins in `holders`, and where the last ends.
    starts: Vec<u32>,
}

impl Sharing {
    /// Learns the holders of each group for which `is_shared` is true. Collective.
    pub fn find(
        comm: &Communicator,
        ids: &[i64],
        groups: &Grouping,
        is_shared: &[bool],
        cap: usize,
    ) -> Result<Sharing> {
        let shared = groups.iter().zip(0..).filter(|&(_, number)| is_shared[number as usize]);
        let claims = shared.map(|(members, number)| {
            let id = members.iter().map(|&member| ids[member as usize]).fold(i64::MIN, i64::max);
            let payload = (members.len() as u64) << 1 | u64::from(id > 0);
            Claim { key: id.unsigned_abs(), rank: comm.rank() as u32, number, payload }
        });
        let mut lists = comm.agree(HolderLists::of(send_to_rendezvous(comm, claims, cap)?))?;
        comm.route_in_stages(&mut lists, cap)?;
        comm.agree(lists.sorted(comm.rank(), is_shared.len()))
    }

    /// The holders of each shared group.
    pub fn lists(&self) -> impl Iterator<Item = &[Holder]> {
        lists(&self.holders)
    }

    /// The range of `holders` for one of this rank's groups. It is empty unless the group is shared.
    #[inline]
    pub fn of(&self, group: usize) -> std::ops::Range<usize> {
        self.starts[group] as usize..self.starts[group + 1] as usize
    }
}

/// Splits `holders` into one list for each group.
fn lists(holders: &[Holder]) -> impl Iterator<Item = &[Holder]> {
    holders.split_inclusive(|holder| holder.is_last == 1)
}

/// Lists of holders on their way from the rendezvous to every rank that they name. The crystal router
/// copies a list only where the routes to its ranks part, so an id that all P ranks share costs each
/// of them P holders, and the rendezvous no more.
struct HolderLists(Vec<Holder>);

impl HolderLists {
    /// Makes a list for each id that was claimed at this rendezvous.
    fn of((claims, numbering): (Vec<Claim>, Numbering)) -> Result<HolderLists> {
        let mut holders = memory::reserved(claims.len())?;
        for group in Grouping::of(&numbering.labels, numbering.keys.len())?.iter() {
            for index in group {
                let Claim { rank, number, payload, .. } = claims[*index as usize];
                holders.push(Holder {
                    rank,
                    group: number,
                    members: (payload >> 1) as u32,
                    has_unflagged: (payload & 1) as u16,
                    is_last: (Some(index) == group.last()).into(),
                });
            }
        }
        Ok(HolderLists(holders))
    }

    /// Sorts the lists that have arrived at `rank` by its own numbers of their groups.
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

impl Routable for HolderLists {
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
