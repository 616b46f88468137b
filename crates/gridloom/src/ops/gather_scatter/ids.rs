//! Set-up from an id for each entry.

use super::grouping::{Grouping, require_indexable};
use super::rendezvous::{Holder, Sharing};
use super::tables::{Tables, TablesBuilder, Topology};
use crate::error::require;
use crate::{Communicator, Result, memory};

/// Collective.
pub(super) fn topology(
    comm: &Communicator,
    ids: &[i64],
    unique: bool,
    cap: usize,
) -> Result<Topology> {
    let (groups, flags) = comm.agree(grouped(ids))?;
    let sharing = Sharing::find(comm, ids, &groups, cap)?;
    let mut mesh = Mesh { rank: comm.rank() as u32, groups, sharing, flags };
    if unique {
        mesh.leave_one_unflagged();
    }
    let has_flags = mesh.flags.contains(&true);
    let directions = 1 + comm.largest(has_flags.into())?;
    let tables = (0..directions).map(|direction| mesh.tables(direction == 1, has_flags));
    let tables = comm.agree(tables.collect())?;
    Ok(Topology { tables, shared_sizes: mesh.shared_sizes(), flags: mesh.flags })
}

fn grouped(ids: &[i64]) -> Result<(Grouping, Vec<bool>)> {
    require_indexable(ids.len(), "entries")?;
    let lowest = ids.iter().position(|&id| id == i64::MIN);
    require!(
        lowest.is_none(),
        "id {} of entry {} has no positive counterpart; ids go down to {}",
        i64::MIN,
        lowest.unwrap_or_default(),
        -i64::MAX
    );
    let mut flags = memory::reserved(ids.len())?;
    flags.extend(ids.iter().map(|&id| id < 0));
    Ok((Grouping::of(ids, |id| id.unsigned_abs())?, flags))
}

struct Mesh {
    rank: u32,
    groups: Grouping,
    sharing: Sharing,
    flags: Vec<bool>,
}

impl Mesh {
    /// The first member by rank and index stays, among the unflagged if there are any.
    fn leave_one_unflagged(&mut self) {
        for (group, members) in self.groups.iter().enumerate() {
            let range = self.sharing.of(group);
            let holders = &mut self.sharing.holders[range];
            let first = holders.iter().position(|holder| holder.has_unflagged == 1).unwrap_or(0);
            for (index, holder) in holders.iter_mut().enumerate() {
                holder.has_unflagged = (index == first).into();
            }
            let is_here = holders.get(first).is_none_or(|holder| holder.rank == self.rank);
            let kept = members.iter().find(|&&m| !self.flags[m as usize]).unwrap_or(&members[0]);
            members.iter().for_each(|m| self.flags[*m as usize] = !(is_here && m == kept));
        }
    }

    fn shared_sizes(&self) -> Vec<(u32, usize)> {
        let size = |(group, members): (usize, &[u32])| {
            let holders = self.sharing.holders[self.sharing.of(group)].iter();
            (members[0], holders.map(|holder| holder.members as usize).sum())
        };
        self.groups.iter().enumerate().map(size).filter(|&(_, size)| size > 0).collect()
    }

    fn tables(&self, transposed: bool, has_flags: bool) -> Result<Tables> {
        let all_holders = &self.sharing.holders;
        let gives = |holder: &Holder| transposed || holder.has_unflagged == 1;
        let takes = |holder: &Holder| !transposed || holder.has_unflagged == 1;
        let is_own = |holder: &Holder| holder.rank == self.rank;

        // A message has its sender's groups in their order there.
        let mut arriving = memory::reserved(all_holders.len())?;
        let mut indices = 0..;
        for holders in self.sharing.lists() {
            let is_wanted = holders.iter().any(|holder| is_own(holder) && takes(holder));
            let numbered = holders.iter().zip(&mut indices);
            let senders =
                numbered.filter(|(holder, _)| is_wanted && gives(holder) && !is_own(holder));
            arriving.extend(senders.map(|(holder, index)| (holder.rank, holder.group, index)));
        }
        arriving.sort_unstable_by_key(|&(rank, group, _)| u64::from(rank) << 32 | u64::from(group));
        let mut places = memory::zeros::<u32>(all_holders.len())?;
        let place = |(&(.., index), place): (&(_, _, u32), _)| places[index as usize] = place;
        arriving.iter().zip(0..).for_each(place);
        let senders =
            arriving.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0 as usize, run.len()));
        let mut tables = TablesBuilder::new(senders, 2 * self.groups.members() + places.len())?;

        let (mut unflagged, mut sources) = (Vec::new(), Vec::new());
        for (group, members) in self.groups.iter().enumerate() {
            let mut chosen = members;
            if has_flags {
                unflagged.clear();
                unflagged.extend(members.iter().filter(|&&member| !self.flags[member as usize]));
                chosen = if unflagged.len() < members.len() { &unflagged } else { members };
            }
            let (reads, writes) = if transposed { (members, chosen) } else { (chosen, members) };
            let shared = self.sharing.of(group);
            let holders = all_holders[shared.clone()].iter().zip(&places[shared]);
            let others = holders.clone().map(|(holder, _)| holder).filter(|h| !is_own(h));
            let sends = !reads.is_empty() && others.clone().any(takes);
            if !sends && (writes.is_empty() || !others.clone().any(gives)) {
                let changes_nothing = writes.is_empty() || (members.len(), chosen.len()) == (1, 1);
                if !changes_nothing {
                    tables.local.push(reads, writes);
                }
                continue;
            }
            let own = (!reads.is_empty()).then(|| tables.gather(reads));
            for (taker, own) in others.filter(|holder| takes(holder)).zip(own.iter().cycle()) {
                tables.send(taker.rank as usize, *own);
            }
            if !writes.is_empty() {
                let givers = holders.filter(|(holder, _)| gives(holder));
                sources.clear();
                sources.extend(
                    givers.flat_map(|(h, &place)| if is_own(h) { own } else { Some(place) }),
                );
                tables.scatter.push(&sources, writes);
            }
        }
        tables.finish(self.rank as usize)
    }
}
