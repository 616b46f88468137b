//! Set-up from an id for each entry.

use std::collections::BTreeMap;

use super::grouping::{Grouping, require_indexable};
use super::pages::Pages;
use super::rendezvous::{Holder, Sharing};
use super::tables::{Messages, Tables, TablesBuilder, Topology};
use super::walk::walk;
use crate::error::require;
use crate::layout::Index;
use crate::memory::{self, TryGrow};
use crate::{Communicator, Result};
use gridloom_kernels::fold::Row;

/// A message has its sender's groups window by window, and each window in its receiver's order. So
/// the sender writes near where it has just written, and the receiver reads whole faces.
const WINDOW_GROUPS: u32 = 2048;

/// Collective.
pub(super) fn topology(
    comm: &Communicator,
    ids: &[i64],
    unique: bool,
    cap: usize,
) -> Result<Topology> {
    let (mut pages, flags) = comm.agree(checked(ids))?;
    if comm.size() > 1 {
        pages.compare(comm, cap)?;
    }
    let (groups, is_shared, order) =
        comm.agree(pages.labels().and_then(|(labels, is_shared)| {
            let groups = Grouping::of(&labels, is_shared.len())?;
            let order = walk(&groups, &labels, &is_shared)?;
            Ok((groups, is_shared, order))
        }))?;
    let sharing = Sharing::find(comm, ids, (&groups, &is_shared), cap)?;
    let mut mesh = Mesh { rank: comm.rank() as u32, groups, order, sharing, flags };
    if unique {
        mesh.leave_one_unflagged();
    }
    let has_flags = mesh.flags.contains(&true);
    let directions = 1 + comm.largest(has_flags.into())?;
    let tables = [Way::Forward, Way::Transposed][..directions]
        .iter()
        .map(|&way| mesh.tables(way, has_flags));
    let both = tables.collect::<Result<_>>().and_then(|tables| Ok((tables, mesh.shared_sizes()?)));
    let (tables, shared_sizes) = comm.agree(both)?;
    Ok(Topology { tables, shared_sizes, flags: mesh.flags })
}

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

struct Mesh {
    rank: u32,
    groups: Grouping,
    /// In which the groups are added to the tables.
    order: Vec<u32>,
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

    fn shared_sizes(&self) -> Result<Vec<(u32, usize)>> {
        let size = |(group, members): (usize, &[u32])| {
            let holders = self.sharing.holders[self.sharing.of(group)].iter();
            (members[0], holders.map(|holder| holder.members as usize).sum())
        };
        memory::collected(self.groups.iter().enumerate().map(size).filter(|&(_, size)| size > 0))
    }

    /// The messages by ascending peer, and each holder's record there: those that this rank sends,
    /// or else those that it receives.
    fn messages(&self, way: Way, is_sender: bool) -> Result<(Messages, Vec<u32>)> {
        let (mut by_peer, mut indices) = (BTreeMap::<_, Vec<[u32; 3]>>::new(), 0..);
        for holders in self.sharing.lists() {
            let own = holders.iter().find(|h| h.rank == self.rank).expect("it is this rank's list");
            for (other, index) in holders.iter().zip(&mut indices) {
                let (sender, receiver) = if is_sender { (own, other) } else { (other, own) };
                if other.rank != self.rank && way.gives(sender) && way.takes(receiver) {
                    let order = [sender.group / WINDOW_GROUPS, receiver.group, index];
                    by_peer.entry(other.rank).or_default().try_push(order)?;
                }
            }
        }
        let mut records = memory::zeros(self.sharing.holders.len())?;
        let number = |(peer, mut message): (u32, Vec<[u32; 3]>)| {
            // A stable sort allocates up to a copy.
            let _room = memory::set_aside(size_of_val(&message[..]))?;
            // They came in this rank's order, so one of the two sorts has nothing to do.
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

    fn tables(&self, way: Way, has_flags: bool) -> Result<Tables> {
        let [sent, received] = [self.messages(way, true)?, self.messages(way, false)?];
        let place = |(messages, records): &(Messages, Vec<u32>), index: usize| {
            let peer = self.sharing.holders[index].rank as usize;
            let message = || messages.partition_point(|&(other, _)| other < peer);
            (records[index] != 0).then(|| (message(), records[index]))
        };
        let messages = [sent.0.clone(), received.0.clone()];
        let mut tables = TablesBuilder::new(messages, self.groups.members())?;
        let (mut unflagged, mut arrivals, mut takers) = (Vec::new(), Vec::new(), Vec::new());
        for &group in &self.order {
            let (group, members) = (group as usize, self.groups.get(group));
            let mut chosen = members;
            if has_flags {
                unflagged.clear();
                unflagged.try_grow(members.len())?;
                unflagged.extend(members.iter().filter(|&&member| !self.flags[member as usize]));
                chosen = if unflagged.len() < members.len() { &unflagged } else { members };
            }
            let (mut reads, writes) =
                if way == Way::Transposed { (members, chosen) } else { (chosen, members) };
            let mut turn = 0;
            arrivals.clear();
            takers.clear();
            for index in self.sharing.of(group) {
                if self.sharing.holders[index].rank == self.rank {
                    turn = arrivals.len();
                }
                arrivals.extend(place(&received, index));
                takers.extend(place(&sent, index));
            }
            if takers.len() > 1 && reads.len() > 1 && !writes.is_empty() {
                tables.prepare.push(Row { reads, writes: &writes[..1], ..Row::default() })?;
                reads = &writes[..1];
            }
            takers.iter().try_for_each(|&taker| tables.send(reads, taker))?;
            let is_alone = arrivals.is_empty() && (members.len(), chosen.len()) == (1, 1);
            if !writes.is_empty() && !is_alone {
                let row = Row { reads, writes, turn, ..Row::default() };
                match arrivals.is_empty() && takers.is_empty() {
                    true => tables.local.push(row)?,
                    false => tables.receive(row, &arrivals)?,
                }
            }
        }
        tables.finish()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Forward,
    Transposed,
}

impl Way {
    /// Whether a rank has members that are read.
    fn gives(self, holder: &Holder) -> bool {
        self == Way::Transposed || holder.has_unflagged == 1
    }

    /// Whether it has some that are written.
    fn takes(self, holder: &Holder) -> bool {
        self == Way::Forward || holder.has_unflagged == 1
    }
}
