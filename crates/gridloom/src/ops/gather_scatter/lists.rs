//! Set-up from the caller's own lists of the entries to send to and receive from each peer.

use std::collections::BTreeMap;

use super::grouping::require_indexable;
use super::tables::{Tables, TablesBuilder, Topology};
use crate::error::require;
use crate::{Communicator, Result, memory};

/// Each peer with its entries.
pub(super) type Lists = Vec<(usize, Vec<usize>)>;
/// The same, checked, and without the empty lists.
type ByPeer = BTreeMap<usize, Vec<u32>>;

/// `lists` has the sends, and then the receives. Collective.
pub(super) fn topology(
    comm: &Communicator,
    len: usize,
    lists: &[Lists; 2],
    cap: usize,
) -> Result<Topology> {
    let check = |way: usize| checked(&lists[way], ["send", "receive"][way], len, comm.size());
    let (sends, receives) = (comm.agree(check(0))?, comm.agree(check(1))?);
    let announced =
        comm.deliver(sends.iter().map(|(&peer, list)| (peer, vec![list.len()])), cap)?;
    let announced = announced.into_iter().map(|(peer, count)| (peer, count[0])).collect();
    comm.agree_quietly(require_matching(comm.rank(), &announced, &receives))?;
    let build = || {
        let both = [[&sends, &receives], [&receives, &sends]].map(|ways| tables(comm.rank(), ways));
        let tables: Vec<_> = both.into_iter().collect::<Result<_>>()?;
        let sizes = tables[0].scatter.rows().map(|(sources, entry)| (entry[0], sources.len()));
        let mut flags = memory::reserved(len)?;
        flags.resize(len, false);
        Ok(Topology { shared_sizes: sizes.collect(), tables, flags })
    };
    comm.agree(build())
}

fn checked(lists: &Lists, way: &str, len: usize, ranks: usize) -> Result<ByPeer> {
    require_indexable(len, "entries")?;
    require_indexable(lists.iter().map(|(_, list)| list.len()).sum(), "entries in its lists")?;
    let mut by_peer = ByPeer::new();
    for (peer, list) in lists {
        require!(*peer < ranks, "a {way} list is for rank {peer}, but there are only {ranks}");
        let last = list.iter().max();
        require!(
            last.is_none_or(|&last| last < len),
            "the {way} list for rank {peer} has index {}, but there are only {len} entries",
            last.unwrap_or(&0)
        );
        let earlier = by_peer.insert(*peer, list.iter().map(|&index| index as u32).collect());
        require!(earlier.is_none(), "there are two {way} lists for rank {peer}");
    }
    by_peer.retain(|_, list| !list.is_empty());
    Ok(by_peer)
}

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

fn tables(rank: usize, [sends, receives]: [&ByPeer; 2]) -> Result<Tables> {
    let mut entries: Vec<u32> =
        sends.values().chain(receives.values()).flatten().copied().collect();
    let arrivals = receives.iter().filter(|&(&peer, _)| peer != rank);
    let arrivals = arrivals.map(|(&peer, list)| (peer, list.len()));
    let mut tables = TablesBuilder::new(arrivals, 3 * entries.len())?;
    entries.sort_unstable();
    entries.dedup();
    let places: Vec<u32> = entries.iter().map(|&entry| tables.gather(&[entry])).collect();
    let place = |entry: &u32| places[entries.partition_point(|other| other < entry)];
    for (&peer, list) in sends.iter().filter(|&(&peer, _)| peer != rank) {
        list.iter().for_each(|entry| tables.send(peer, place(entry)));
    }

    // An entry's own value takes its rank's turn, so that copies on different ranks agree.
    let mut received: Vec<u32> = receives.values().flatten().copied().collect();
    received.sort_unstable();
    received.dedup();
    let mut sources: Vec<_> = received.iter().map(|entry| (*entry, rank, place(entry))).collect();
    let mut arrived = 0..;
    for (&peer, list) in receives {
        match peer == rank {
            true => sources
                .extend(list.iter().zip(&sends[&rank]).map(|(&to, from)| (to, peer, place(from)))),
            false => sources.extend(list.iter().zip(&mut arrived).map(|(&to, at)| (to, peer, at))),
        }
    }
    // Within a rank, places follow the order of its list, or for this rank that of its entries.
    sources.sort_unstable();
    for row in sources.chunk_by(|a, b| a.0 == b.0) {
        let places: Vec<u32> = row.iter().map(|&(.., place)| place).collect();
        tables.scatter.push(&places, &[row[0].0]);
    }
    tables.finish(rank)
}
