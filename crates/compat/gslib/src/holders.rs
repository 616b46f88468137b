//! What gslib tells about the ranks that hold an id. The holders of each id meet at one rank to find it out.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};

use gridloom::internal::collected;
use gridloom::{Communicator, Result};

/// An id's magnitude, a rank that holds it, and there its first unflagged entry or else [`FLAGGED`].
type Holder = [u64; 3];
const FLAGGED: u64 = u64::MAX;

/// Sends each record to the rank that `rank_of` names. Collective.
fn route<const N: usize>(
    comm: &Communicator,
    records: Result<Vec<[u64; N]>>,
    rank_of: impl Fn(&[u64; N]) -> usize,
) -> Result<Vec<[u64; N]>> {
    let with_ranks = |records: Vec<_>| Ok((collected(records.iter().map(rank_of))?, records));
    let (ranks, records) = comm.agree(records.and_then(with_ranks))?;
    comm.route(&records, &ranks)
}

/// The holders that meet at this rank, by id and then by rank, from the entries that are `wanted`. Collective.
fn meet(comm: &Communicator, ids: &[i64], wanted: impl Fn(usize) -> bool) -> Result<Vec<Holder>> {
    let entries = (0..ids.len()).filter(|&entry| ids[entry] != 0 && wanted(entry));
    let holder = |entry: usize| {
        let unflagged = if ids[entry] > 0 { entry as u64 } else { FLAGGED };
        [ids[entry].unsigned_abs(), comm.rank() as u64, unflagged]
    };
    let own = collected(entries.map(holder)).map(|mut own| {
        own.sort_unstable();
        own.dedup_by_key(|&mut [id, ..]| id);
        own
    });
    let mut met = route(comm, own, |[id, ..]| {
        let mut hasher = DefaultHasher::new();
        id.hash(&mut hasher);
        hasher.finish() as usize % comm.size()
    })?;
    met.sort_unstable();
    Ok(met)
}

fn by_id(met: &[Holder]) -> impl Iterator<Item = &[Holder]> {
    met.chunk_by(|[one, ..], [other, ..]| one == other)
}

fn unflagged(holders: &[Holder]) -> impl Iterator<Item = &Holder> {
    holders.iter().filter(|&&[.., entry]| entry != FLAGGED)
}

/// Flags all members of each group but the one that gslib would leave. Collective.
///
/// gridloom's own `unique` leaves the first rank's. Programs give the work for an id to the rank that keeps it, so
/// gslib spreads the ids: of the k ranks with an unflagged member, number id mod k keeps its first one.
pub fn leave_one_unflagged(comm: &Communicator, ids: &mut [i64]) -> Result<()> {
    let met = meet(comm, ids, |_| true)?;
    let keeper = |holders: &[Holder]| {
        let position = holders[0][0].checked_rem(unflagged(holders).count() as u64)?;
        unflagged(holders).nth(position as usize).map(|&[_, rank, entry]| [rank, entry])
    };
    let kept = route(comm, collected(by_id(&met).filter_map(keeper)), |&[rank, _]| rank as usize)?;
    ids.iter_mut().for_each(|id| *id = -id.abs());
    kept.iter().for_each(|&[_, entry]| ids[entry as usize] *= -1);
    Ok(())
}

/// The number of values that each peer sends to this rank in an ordinary run, by ascending peer. Collective.
pub fn message_sizes(
    comm: &Communicator,
    ids: &[i64],
    may_be_shared: impl Fn(usize) -> bool,
) -> Result<Vec<c_int>> {
    let mut counts = BTreeMap::<[u64; 2], u64>::new();
    for holders in by_id(&meet(comm, ids, may_be_shared)?) {
        for &[_, sender, _] in unflagged(holders) {
            for &[_, receiver, _] in holders.iter().filter(|&&[_, rank, _]| rank != sender) {
                *counts.entry([receiver, sender]).or_default() += 1;
            }
        }
    }
    let counts =
        collected(counts.into_iter().map(|([receiver, sender], count)| [receiver, sender, count]));
    let mut sizes = BTreeMap::<u64, u64>::new();
    for [_, sender, count] in route(comm, counts, |&[receiver, ..]| receiver as usize)? {
        *sizes.entry(sender).or_default() += count;
    }
    Ok(sizes.into_values().map(|size| size as c_int).collect())
}
