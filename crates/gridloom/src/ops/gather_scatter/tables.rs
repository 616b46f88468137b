//! All that one rank does in one direction, as tables of indices. They know no method or type.
//!
//! Between the caller's arrays and the messages lies a pool of records: first those that arrive,
//! and then this rank's own result for each shared group.

use std::collections::BTreeMap;
use std::ops::Range;

use super::grouping::require_indexable;
use crate::Result;
use crate::pattern::{Folds, FoldsBuilder, Pattern};

pub(super) struct Tables {
    /// From the arrays to the pool.
    pub gather: Folds,
    /// From the pool to each peer's message, whose first record says what the others are.
    pub packs: Vec<(usize, Folds)>,
    /// The groups that need no other rank, from the arrays to themselves.
    pub local: Folds,
    /// Each sender's part of the pool.
    pub arrivals: Vec<(usize, Range<usize>)>,
    /// From the pool to the arrays.
    pub scatter: Folds,
    pub pool_len: usize,
}

impl Tables {
    pub fn pattern(&self) -> Pattern {
        let sends = self.packs.iter().map(|(peer, pack)| (*peer, pack.reach[1]));
        let receives = self.arrivals.iter().map(|(peer, records)| (*peer, 1 + records.len()));
        Pattern::flat([Vec::from_iter(sends), receives.collect()].map(Vec::into_iter))
    }

    pub fn all(&self) -> impl Iterator<Item = &Folds> {
        let packs = self.packs.iter().map(|(_, pack)| pack);
        [&self.gather, &self.local, &self.scatter].into_iter().chain(packs)
    }
}

pub(super) struct TablesBuilder {
    gather: FoldsBuilder,
    /// The places in the pool of what each peer gets, in order.
    sends: BTreeMap<usize, Vec<u32>>,
    pub local: FoldsBuilder,
    arrivals: Vec<(usize, Range<usize>)>,
    pub scatter: FoldsBuilder,
    pool_len: usize,
}

impl TablesBuilder {
    /// `arrivals` has each sender and how many records it sends. No table will have more than
    /// `most_indices`.
    pub fn new(
        arrivals: impl Iterator<Item = (usize, usize)>,
        most_indices: usize,
    ) -> Result<TablesBuilder> {
        let mut pool_len = 0;
        let place = |(peer, count)| {
            pool_len += count;
            (peer, pool_len - count..pool_len)
        };
        Ok(TablesBuilder {
            arrivals: arrivals.map(place).collect(),
            pool_len,
            gather: FoldsBuilder::new(most_indices)?,
            sends: BTreeMap::new(),
            local: FoldsBuilder::new(most_indices)?,
            scatter: FoldsBuilder::new(most_indices)?,
        })
    }

    /// Returns the place in the pool where these entries are combined.
    pub fn gather(&mut self, entries: &[u32]) -> u32 {
        let place = self.pool_len as u32;
        self.pool_len += 1;
        self.gather.push(entries, &[place]);
        place
    }

    pub fn send(&mut self, peer: usize, place: u32) {
        self.sends.entry(peer).or_default().push(place);
    }

    pub fn finish(self, rank: usize) -> Result<Tables> {
        require_indexable(self.pool_len, "copies of shared entries")?;
        // Starting with the next rank, so that the ranks do not all address one peer at once.
        let sends = self.sends.range(rank..).chain(self.sends.range(..rank));
        let pack = |(&peer, places): (&usize, &Vec<u32>)| {
            let mut pack = FoldsBuilder::new(2 * places.len())?;
            places.iter().zip(1..).for_each(|(&place, record)| pack.push(&[place], &[record]));
            Ok((peer, pack.finish()))
        };
        Ok(Tables {
            packs: sends.map(pack).collect::<Result<_>>()?,
            gather: self.gather.finish(),
            local: self.local.finish(),
            arrivals: self.arrivals,
            scatter: self.scatter.finish(),
            pool_len: self.pool_len,
        })
    }
}

/// What set-up leaves.
pub(super) struct Topology {
    /// Forward and, unless that is the same, transposed.
    pub tables: Vec<Tables>,
    /// One for each entry.
    pub flags: Vec<bool>,
    /// An entry of each group that has members elsewhere, and how many it has in all.
    pub shared_sizes: Vec<(u32, usize)>,
}

impl Topology {
    pub fn multiplicity(&self) -> Result<Vec<usize>> {
        let mut sizes = crate::memory::reserved(self.flags.len())?;
        sizes.resize(self.flags.len(), 1);
        self.shared_sizes.iter().for_each(|&(entry, size)| sizes[entry as usize] = size);
        let Tables { local, scatter, .. } = &self.tables[0];
        for (_, members) in local.rows().chain(scatter.rows()) {
            let size = members.len().max(sizes[members[0] as usize]);
            members.iter().for_each(|&member| sizes[member as usize] = size);
        }
        Ok(sizes)
    }
}
