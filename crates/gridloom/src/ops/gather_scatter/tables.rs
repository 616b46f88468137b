//! All that one rank does in one direction, as tables of indices. They know no method or type.

use crate::Result;
use crate::memory::{self, TryGrow};
use crate::pattern::Pattern;
use std::sync::Arc;

use gridloom_kernels::fold::{Folds, FoldsBuilder, Row};

/// A message's index, and a record there. Record 0 says what the others are.
pub(super) type Place = (usize, u32);

/// Each peer, and the records of its message.
pub(super) type Messages = Vec<(usize, usize)>;

/// The tables run in this order, but for `local`, which touches none of the others' entries.
pub(super) struct Tables {
    /// Leaves in one member the result of each group that several peers want.
    pub prepare: Arc<Folds>,
    /// From the arrays to the messages.
    pub pack: Arc<Folds>,
    /// The groups that need no other rank.
    pub local: Arc<Folds>,
    /// A row can read only one message, so the values for a group with several senders are first
    /// copied to a pool. That counts as one more message.
    pub collect: Arc<Folds>,
    pub unpack: Arc<Folds>,
    pub sends: Messages,
    pub receives: Messages,
    pub pool_len: usize,
}

impl Tables {
    pub fn pattern(&self) -> Pattern {
        Pattern::flat([&self.sends, &self.receives].map(|messages| messages.iter().copied()))
    }

    pub fn all(&self) -> [&Folds; 5] {
        [&self.prepare, &self.pack, &self.local, &self.collect, &self.unpack]
    }
}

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
    /// Those of the present row.
    places: Vec<u32>,
}

impl TablesBuilder {
    /// For about this many entries that take part.
    pub fn new([sends, receives]: [Messages; 2], entries: usize) -> Result<TablesBuilder> {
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

    /// Puts the result of these entries in a message.
    pub fn send(&mut self, reads: &[u32], (message, record): Place) -> Result<()> {
        self.pack.push(Row { reads, writes: &[record], messages: [0, message], ..Row::default() })
    }

    /// An entry's value from before the run, for a rank that is its own peer.
    pub fn keep(&mut self, entry: u32) -> Result<Place> {
        Ok((self.receives.len(), self.pooled(Row { reads: &[entry], ..Row::default() })?))
    }

    /// Adds a row that writes the next place in the pool, and returns that.
    fn pooled(&mut self, row: Row) -> Result<u32> {
        let place = self.pool_len as u32;
        self.pool_len += 1;
        self.collect.push(Row { writes: &[place], ..row })?;
        Ok(place)
    }

    /// Adds `row` with these arrivals, to run once all messages have left and arrived.
    pub fn receive(&mut self, row: Row, arrivals: &[Place]) -> Result<()> {
        if let &[(message, record)] = arrivals {
            return self.unpack.push(Row { arrivals: &[record], messages: [message, 0], ..row });
        }
        let pool = self.receives.len();
        self.places.clear();
        for &(message, record) in arrivals {
            let copy = Row { arrivals: &[record], messages: [message, 0], ..Row::default() };
            let place = if message == pool { record } else { self.pooled(copy)? };
            self.places.try_push(place)?;
        }
        self.unpack.push(Row { arrivals: &self.places, messages: [pool, 0], ..row })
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
        let mut sizes = memory::filled(1, self.flags.len())?;
        self.shared_sizes.iter().for_each(|&(entry, size)| sizes[entry as usize] = size);
        let Tables { local, unpack, .. } = &self.tables[0];
        for members in local.writes().chain(unpack.writes()) {
            let size = members.len().max(sizes[members[0] as usize]);
            members.iter().for_each(|&member| sizes[member as usize] = size);
        }
        Ok(sizes)
    }
}
