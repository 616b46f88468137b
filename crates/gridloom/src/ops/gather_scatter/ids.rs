//! Set-up of a gather-scatter from an id for each entry. Entries whose ids have the same absolute
//! value are the members of a group. A negative id flags its entry: a plain (forward) run does not
//! read it, and a transposed (backward) run does not write it.

use std::collections::BTreeMap;

use super::grouping::{Grouping, require_indexable};
use super::pages::Pages;
use super::rendezvous::{Holder, Sharing};
use super::tables::{Messages, Tables, TablesBuilder, Topology, first_unflagged};
use super::walk::cache_friendly_order;
use crate::error::require;
use crate::layout::Index;
use crate::memory::{self, TryGrow};
use crate::{Communicator, Result};
use gridloom_base::Direction;
use gridloom_kernels::fold::Row;

/// The records of a message are sorted by windows of this many consecutive groups of the sender, and
/// within a window by the receiver's groups. So the sender writes near where it has just written, and
/// the receiver reads whole faces of elements.
const WINDOW_GROUPS: u32 = 2048;

/// Finds the groups and builds their tables. With `unique`, one member of each group stays unflagged.
/// No message of the set-up exceeds `cap` bytes. Collective.
pub(super) fn topology(
    comm: &Communicator,
    ids: &[i64],
    unique: bool,
    cap: usize,
) -> Result<Topology> {
    let (mut pages, flags) = comm.agree(checked(ids))?;
    if comm.size() > 1 {
        pages.find_shared(comm, cap)?;
    }
    let (groups, is_shared, order) =
        comm.agree(pages.labels().and_then(|(labels, is_shared)| {
            let groups = Grouping::of(&labels, is_shared.len())?;
            let order = cache_friendly_order(&groups, &labels, &is_shared)?;
            Ok((groups, is_shared, order))
        }))?;
    let sharing = Sharing::find(comm, ids, &groups, &is_shared, cap)?;
    let mut local = LocalGroups { rank: comm.rank() as u32, groups, order, sharing, flags };
    if unique {
        local.leave_one_unflagged();
    }
    let has_flags = local.flags.contains(&true);
    // Without flags on any rank, both directions have the same tables.
    let directions = 1 + comm.largest(has_flags.into())?;
    let tables = [Direction::Forward, Direction::Backward][..directions]
        .iter()
        .map(|&direction| local.tables(direction, has_flags));
    let with_lists = |tables| Ok((tables, local.shared_sizes()?, Some(local.counted_elsewhere()?)));
    let (tables, shared_sizes, counted_elsewhere) =
        comm.agree(tables.collect::<Result<_>>().and_then(with_lists))?;
    Ok(Topology { tables, shared_sizes, counted_elsewhere, flags: local.flags })
}

/// Checks the ids, and returns their pages and whether each entry is flagged.
fn checked(ids: &[i64]) -> Result<(Pages<'_>, Vec<bool>)> {
    require_indexable(ids.len(), "entries")?;
    let lowest = ids.iter().position(|&id| id == i64::MIN);
    require!(
        lowest.is_none(),
        "id {} of entry {:?} has no positive counterpart; ids go down to {}",
        i64::MIN,
        Index(lowest.unwrap_or_default()),
        -i64::MAX
    );
    let flags = memory::collected(ids.iter().map(|&id| id < 0))?;
    Ok((Pages::of(ids)?, flags))
}

/// The groups that have members on this rank.
struct LocalGroups {
    rank: u32,
    groups: Grouping,
    /// The order in which the groups are added to the tables.
    order: Vec<u32>,
    sharing: Sharing,
    flags: Vec<bool>,
}

impl LocalGroups {
    /// Flags all members of each group but one: the first by rank and index, among the unflagged if
    /// there are any.
    fn leave_one_unflagged(&mut self) {
        for (group, members) in self.groups.iter().enumerate() {
            let range = self.sharing.of(group);
            let holders = &mut self.sharing.holders[range];
            let first = first_holder(holders);
            for (index, holder) in holders.iter_mut().enumerate() {
                holder.has_unflagged = (index == first).into();
            }
            let is_here = holders.get(first).is_none_or(|holder| holder.rank == self.rank);
            let kept = first_unflagged(members, &self.flags);
            members.iter().for_each(|&m| self.flags[m as usize] = !(is_here && m == kept));
        }
    }

    /// For each group that spans ranks: its first member here, and its size over all ranks.
    fn shared_sizes(&self) -> Result<Vec<(u32, usize)>> {
        let size = |(group, members): (usize, &[u32])| {
            let holders = self.sharing.holders[self.sharing.of(group)].iter();
            (members[0], holders.map(|holder| holder.members as usize).sum())
        };
        memory::collected(self.groups.iter().enumerate().map(size).filter(|&(_, size)| size > 0))
    }

    /// The first member here of each group whose first holder is another rank.
    fn counted_elsewhere(&self) -> Result<Vec<u32>> {
        let is_elsewhere = |&(group, _): &(usize, &[u32])| {
            let holders = &self.sharing.holders[self.sharing.of(group)];
            holders.get(first_holder(holders)).is_some_and(|holder| holder.rank != self.rank)
        };
        memory::collected(self.groups.iter().enumerate().filter(is_elsewhere).map(|(_, it)| it[0]))
    }

    /// Lays out the messages that this rank sends or, unless `is_sender`, receives. Returns them by
    /// ascending peer, and for each of `sharing.holders` its record in that peer's message, or 0.
    fn messages(&self, direction: Direction, is_sender: bool) -> Result<(Messages, Vec<u32>)> {
        let (mut by_peer, mut indices) = (BTreeMap::<_, Vec<[u32; 3]>>::new(), 0..);
        for holders in self.sharing.lists() {
            let own = holders.iter().find(|h| h.rank == self.rank).expect("it is this rank's list");
            for (other, index) in holders.iter().zip(&mut indices) {
                let (sender, receiver) = if is_sender { (own, other) } else { (other, own) };
                if other.rank != self.rank
                    && is_read(sender, direction)
                    && is_written(receiver, direction)
                {
                    let order = [sender.group / WINDOW_GROUPS, receiver.group, index];
                    by_peer.entry(other.rank).or_default().try_push(order)?;
                }
            }
        }
        let mut records = memory::zeros(self.sharing.holders.len())?;
        let number = |(peer, mut message): (u32, Vec<[u32; 3]>)| {
            // A stable sort allocates up to a copy.
            let _room = memory::set_aside(size_of_val(&message[..]))?;
            // The records came in this rank's order, so one of the two sorts has nothing to do.
            message.sort_by_key(|&[window, ..]| window);
            for window in message.chunk_by_mut(|a, b| a[0] == b[0]) {
                window.sort_unstable_by_key(|&[_, receiver, _]| receiver);
            }
            message
                .iter()
                .zip(1..)
                .for_each(|(&[.., index], record)| records[index as usize] = record);
            Ok((peer as usize, 1 + message.len()))
        };
        Ok((by_peer.into_iter().map(number).collect::<Result<_>>()?, records))
    }

    /// Builds the tables of one direction. `has_flags` says whether any entry here is flagged.
    fn tables(&self, direction: Direction, has_flags: bool) -> Result<Tables> {
        let [sent, received] = [self.messages(direction, true)?, self.messages(direction, false)?];
        let record_of = |(messages, records): &(Messages, Vec<u32>), index: usize| {
            let peer = self.sharing.holders[index].rank as usize;
            let message = || messages.partition_point(|&(other, _)| other < peer);
            (records[index] != 0).then(|| (message(), records[index]))
        };
        let mut tables =
            TablesBuilder::new(sent.0.clone(), received.0.clone(), self.groups.member_count())?;
        let (mut unflagged, mut arrivals, mut departures) = (Vec::new(), Vec::new(), Vec::new());
        for &group in &self.order {
            let (group, members) = (group as usize, self.groups.get(group));
            let mut unflagged_members = members;
            if has_flags {
                unflagged.clear();
                unflagged.try_grow(members.len())?;
                unflagged.extend(members.iter().filter(|&&member| !self.flags[member as usize]));
                unflagged_members =
                    if unflagged.len() < members.len() { &unflagged } else { members };
            }
            let (mut reads, writes) = if direction == Direction::Backward {
                (members, unflagged_members)
            } else {
                (unflagged_members, members)
            };
            // Values are combined by ascending rank, so this many arrivals precede this rank's own.
            let mut arrivals_before = 0;
            arrivals.clear();
            departures.clear();
            for index in self.sharing.of(group) {
                if self.sharing.holders[index].rank == self.rank {
                    arrivals_before = arrivals.len();
                }
                arrivals.extend(record_of(&received, index));
                departures.extend(record_of(&sent, index));
            }
            if departures.len() > 1 && reads.len() > 1 && !writes.is_empty() {
                tables.prepare.push(Row { reads, writes: &writes[..1], ..Row::default() })?;
                reads = &writes[..1];
            }
            departures.iter().try_for_each(|&departure| tables.send(reads, departure))?;
            let is_alone =
                arrivals.is_empty() && (members.len(), unflagged_members.len()) == (1, 1);
            if !writes.is_empty() && !is_alone {
                let row = Row { reads, writes, arrivals_before, ..Row::default() };
                match arrivals.is_empty() && departures.is_empty() {
                    true => tables.local.push(row)?,
                    false => tables.receive(row, &arrivals)?,
                }
            }
        }
        tables.finish()
    }
}

/// The index of the first holder that has an unflagged member, or else 0.
fn first_holder(holders: &[Holder]) -> usize {
    holders.iter().position(|holder| holder.has_unflagged == 1).unwrap_or(0)
}

/// Whether a run reads any of the holder's members.
fn is_read(holder: &Holder, direction: Direction) -> bool {
    direction == Direction::Backward || holder.has_unflagged == 1
}

/// Whether a run writes any of the holder's members.
fn is_written(holder: &Holder, direction: Direction) -> bool {
    direction == Direction::Forward || holder.has_unflagged == 1
}
