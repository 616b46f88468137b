//! One rank's work in one direction of a gather-scatter, as tables of indices. Each row of a table
//! combines some values and writes the result. The tables depend on no method and no element type.
//!
//! A message is a list of records, each with the values of one group.

use std::sync::Arc;

use crate::Result;
use crate::error::require;
use crate::memory::{self, TryGrow};
use crate::pattern::Pattern;
use gridloom_kernels::fold::{Folds, FoldsBuilder, Row};

/// The index of a message, and of a record in it. Record 0 is a header with the run's type and
/// operator, so values begin at record 1.
pub(super) type RecordIndex = (usize, u32);

/// Each peer's rank, and the number of records in its message.
pub(super) type Messages = Vec<(usize, usize)>;

/// The tables of one direction. They run in the order of these fields, except that `local` may run
/// at any time, since no other table touches its entries.
pub(super) struct Tables {
    /// Combines each group that several peers need into one of its members, so that `pack` reads
    /// one value for each peer.
    pub prepare: Arc<Folds>,
    /// Combines members of the caller's arrays into the records of outgoing messages.
    pub pack: Arc<Folds>,
    /// Combines the groups that need no other rank.
    pub local: Arc<Folds>,
    /// Copies the records of each group that has several senders into a scratch array, the pool,
    /// because a row can read only one message. The pool counts as the last received message.
    pub collect: Arc<Folds>,
    /// Combines received records with the local members, and writes the totals.
    pub unpack: Arc<Folds>,
    pub sends: Messages,
    pub receives: Messages,
    /// The number of records in the pool.
    pub pool_len: usize,
}

impl Tables {
    /// The messages that these tables pack and unpack, counted in records.
    pub fn pattern(&self) -> Pattern {
        Pattern::flat([&self.sends, &self.receives].map(|messages| messages.iter().copied()))
    }

    pub fn all(&self) -> [&Folds; 5] {
        [&self.prepare, &self.pack, &self.local, &self.collect, &self.unpack]
    }
}

/// Collects the rows of [`Tables`], group by group.
#[derive(Default)]
pub(super) struct TablesBuilder {
    pub prepare: FoldsBuilder,
    pack: FoldsBuilder,
    pub local: FoldsBuilder,
    collect: FoldsBuilder,
    unpack: FoldsBuilder,
    sends: Messages,
    receives: Messages,
    pool_len: usize,
    /// The pool's records for the row that is being added, kept here to reuse the allocation.
    pool_records: Vec<u32>,
}

impl TablesBuilder {
    /// Reserves room for about `entries` entries that take part.
    pub fn new(sends: Messages, receives: Messages, entries: usize) -> Result<TablesBuilder> {
        let [pack, local, unpack] = [entries; 3].map(FoldsBuilder::with_room);
        Ok(TablesBuilder {
            pack: pack?,
            local: local?,
            unpack: unpack?,
            sends,
            receives,
            ..Self::default()
        })
    }

    /// Adds a row that combines the entries `reads` into a record of an outgoing message.
    pub fn send(&mut self, reads: &[u32], (message, record): RecordIndex) -> Result<()> {
        self.pack.push(Row { reads, writes: &[record], messages: [0, message], ..Row::default() })
    }

    /// Saves an entry's value from before the run in the pool, for a rank that is its own peer.
    pub fn keep(&mut self, entry: u32) -> Result<RecordIndex> {
        Ok((self.receives.len(), self.pooled(Row { reads: &[entry], ..Row::default() })?))
    }

    /// Adds a row that writes the pool's next record, and returns that record's index.
    fn pooled(&mut self, row: Row) -> Result<u32> {
        let place = self.pool_len as u32;
        self.pool_len += 1;
        self.collect.push(Row { writes: &[place], ..row })?;
        Ok(place)
    }

    /// Adds `row` with these arrivals, to run once all messages have left and arrived.
    pub fn receive(&mut self, row: Row, arrivals: &[RecordIndex]) -> Result<()> {
        if let &[(message, record)] = arrivals {
            return self.unpack.push(Row { arrivals: &[record], messages: [message, 0], ..row });
        }
        let pool = self.receives.len();
        self.pool_records.clear();
        for &(message, record) in arrivals {
            let copy = Row { arrivals: &[record], messages: [message, 0], ..Row::default() };
            let place = if message == pool { record } else { self.pooled(copy)? };
            self.pool_records.try_push(place)?;
        }
        self.unpack.push(Row { arrivals: &self.pool_records, messages: [pool, 0], ..row })
    }

    pub fn finish(self) -> Result<Tables> {
        Ok(Tables {
            prepare: Arc::new(self.prepare.finish()?),
            pack: Arc::new(self.pack.finish()?),
            local: Arc::new(self.local.finish()?),
            collect: Arc::new(self.collect.finish()?),
            unpack: Arc::new(self.unpack.finish()?),
            sends: self.sends,
            receives: self.receives,
            pool_len: self.pool_len,
        })
    }
}

/// The result of set-up: all that a gather-scatter knows of its groups.
pub(super) struct Topology {
    /// The tables of a plain run, and then those of a transposed run unless they are the same.
    pub tables: Vec<Tables>,
    /// Whether each entry is flagged, which means that a plain run does not read it.
    pub flags: Vec<bool>,
    /// For each group that spans ranks: one of its entries here, and its size over all ranks.
    pub shared_sizes: Vec<(u32, usize)>,
    /// The first entry here of each group that another rank counts in a dot product. Lists have no groups.
    pub counted_elsewhere: Option<Vec<u32>>,
}

impl Topology {
    /// The size of each entry's group over all ranks.
    pub fn multiplicity(&self) -> Result<Vec<usize>> {
        let mut sizes = memory::filled(1, self.flags.len())?;
        self.shared_sizes.iter().for_each(|&(entry, size)| sizes[entry as usize] = size);
        let Tables { local, unpack, .. } = &self.tables[0];
        for members in local.writes().chain(unpack.writes()) {
            let size = members.len().max(sizes[members[0] as usize]);
            members.iter().for_each(|&member| sizes[member as usize] = size);
        }
        Ok(sizes)
    }

    /// Whether a dot product counts each entry. Of each group it counts the member that `unique` would
    /// leave unflagged.
    pub fn counted(&self) -> Result<Vec<bool>> {
        require!(
            self.counted_elsewhere.is_some(),
            "a dot product needs ids, since lists have no groups"
        );
        let mut counted = memory::filled(true, self.flags.len())?;
        self.counted_elsewhere.iter().flatten().for_each(|&entry| counted[entry as usize] = false);
        let Tables { local, unpack, .. } = &self.tables[0];
        for members in local.writes().chain(unpack.writes()) {
            let is_here = counted[members[0] as usize];
            let kept = first_unflagged(members, &self.flags);
            members.iter().for_each(|&member| counted[member as usize] = is_here && member == kept);
        }
        Ok(counted)
    }
}

/// The first of a group's members that is unflagged, or else its first.
pub(super) fn first_unflagged(members: &[u32], flags: &[bool]) -> u32 {
    *members.iter().find(|&&member| !flags[member as usize]).unwrap_or(&members[0])
}
