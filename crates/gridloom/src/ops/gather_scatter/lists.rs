//! Set-up from the caller's own lists of the entries to send to and receive from each peer.

use std::collections::BTreeMap;

use super::grouping::require_indexable;
use super::tables::{Tables, TablesBuilder, Topology};
use crate::error::require;
use crate::layout::Index;
use crate::memory::{self, TryGrow, collected};
use crate::{Communicator, Result};
use gridloom_kernels::fold::Row;

/// Each peer's rank, with the indices of the entries that go to it or come from it.
pub(super) type Lists = Vec<(usize, Vec<usize>)>;
/// [`Lists`] that have been checked, by peer and without the empty ones.
type ByPeer = BTreeMap<usize, Vec<u32>>;

/// Copies the caller's lists, or fails if there is no memory for that.
pub(super) fn copied(
    lists: impl IntoIterator<Item = (usize, impl AsRef<[usize]>)>,
) -> Result<Lists> {
    let copy =
        lists.into_iter().map(|(peer, list)| Ok((peer, collected(list.as_ref().iter().copied())?)));
    copy.collect()
}

/// Checks that the ranks' lists match, and builds the tables for arrays of `len` entries. No message
/// of the set-up exceeds `cap` bytes. Collective.
pub(super) fn topology(
    comm: &Communicator,
    len: usize,
    [sends, receives]: &[Lists; 2],
    cap: usize,
) -> Result<Topology> {
    let sends = comm.agree(checked(sends, "send", len, comm.size()))?;
    let receives = comm.agree(checked(receives, "receive", len, comm.size()))?;
    let announced =
        comm.deliver(sends.iter().map(|(&peer, list)| (peer, vec![list.len()])), cap)?;
    let announced = announced.into_iter().map(|(peer, count)| (peer, count[0])).collect();
    comm.agree_quietly(require_matching(comm.rank(), &announced, &receives))?;
    let build = || {
        let rank = comm.rank();
        let tables = vec![tables(rank, &sends, &receives)?, tables(rank, &receives, &sends)?];
        let mut received: Vec<u32> = memory::reserved(receives.values().map(Vec::len).sum())?;
        receives.values().for_each(|list| received.extend(list));
        received.sort_unstable();
        let sizes = received.chunk_by(u32::eq).map(|run| (run[0], 1 + run.len()));
        let flags = memory::filled(false, len)?;
        Ok(Topology { shared_sizes: collected(sizes)?, counted_elsewhere: None, tables, flags })
    };
    comm.agree(build())
}

/// Checks ranks and indices. `kind` is "send" or "receive", for error messages.
fn checked(lists: &Lists, kind: &str, len: usize, ranks: usize) -> Result<ByPeer> {
    require_indexable(len, "entries")?;
    require_indexable(lists.iter().map(|(_, list)| list.len()).sum(), "entries in its lists")?;
    let mut by_peer = ByPeer::new();
    for (peer, list) in lists {
        require!(*peer < ranks, "a {kind} list is for rank {peer}, but there are only {ranks}");
        let last = list.iter().max();
        require!(
            last.is_none_or(|&last| last < len),
            "the {kind} list for rank {peer} has index {:?}, but there are only {len} entries",
            Index(*last.unwrap_or(&0))
        );
        let earlier = by_peer.insert(*peer, collected(list.iter().map(|&index| index as u32))?);
        require!(earlier.is_none(), "there are two {kind} lists for rank {peer}");
    }
    by_peer.retain(|_, list| !list.is_empty());
    Ok(by_peer)
}

/// Fails unless `rank` expects from each peer as many entries as that peer has `sent`.
fn require_matching(rank: usize, sent: &BTreeMap<usize, usize>, receives: &ByPeer) -> Result<()> {
    for peer in sent.keys().chain(receives.keys()) {
        let (sent, expected) =
            (sent.get(peer).unwrap_or(&0), receives.get(peer).map_or(0, Vec::len));
        require!(
            *sent == expected,
            "rank {peer} sends {sent} entries to rank {rank}, which expects {expected}"
        );
    }
    Ok(())
}

/// Builds the tables of one direction. The transposed direction swaps the two lists.
fn tables(rank: usize, sends: &ByPeer, receives: &ByPeer) -> Result<Tables> {
    fn others(lists: &ByPeer, rank: usize) -> impl Iterator<Item = (usize, &[u32])> {
        lists.iter().filter(move |&(&peer, _)| peer != rank).map(|(&peer, list)| (peer, &list[..]))
    }
    let messages = |lists| others(lists, rank).map(|(peer, list)| (peer, 1 + list.len())).collect();
    let room = receives.values().map(Vec::len).sum();
    let mut tables = TablesBuilder::new(messages(sends), messages(receives), room)?;
    for (message, (_, list)) in others(sends, rank).enumerate() {
        for (&entry, record) in list.iter().zip(1..) {
            tables.send(&[entry], (message, record))?;
        }
    }
    let mut arriving = memory::reserved(room)?;
    for (message, (peer, list)) in others(receives, rank).enumerate() {
        arriving
            .extend(list.iter().zip(1..).map(|(&entry, record)| (entry, peer, (message, record))));
    }
    let [from, to] = [sends, receives].map(|lists| lists.get(&rank).into_iter().flatten());
    for (&from, &to) in from.zip(to) {
        arriving.push((to, rank, tables.keep(from)?));
    }
    arriving.sort_unstable();
    let mut arrivals = Vec::new();
    for row in arriving.chunk_by(|a, b| a.0 == b.0) {
        let entry = &[row[0].0];
        arrivals.clear();
        arrivals.try_extend(row.iter().map(|&(.., arrival)| arrival))?;
        // Values are combined by ascending rank, the entry's own among them, so that copies on
        // different ranks get the same bits.
        let arrivals_before = row.partition_point(|&(_, peer, _)| peer < rank);
        tables.receive(
            Row { reads: entry, writes: entry, arrivals_before, ..Row::default() },
            &arrivals,
        )?;
    }
    tables.finish()
}
