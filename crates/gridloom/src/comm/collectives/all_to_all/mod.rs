//! All-to-all collectives over strided blocks: MPI's own, or messages among thread ranks.

mod emulated;
mod native;

use tinyvec::ArrayVec;

use crate::Result;
use crate::comm::Communicator;
use crate::comm::network::Network;
use crate::layout::MAX_AXES;

/// Runs of bytes, in the order in which they travel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Strided {
    /// From the base address to the first run.
    pub offset: usize,
    pub run: usize,
    /// A count and a stride for each loop around the run, innermost first.
    pub loops: ArrayVec<[(usize, usize); MAX_AXES]>,
}

impl Strided {
    pub fn contiguous(offset: usize, run: usize) -> Strided {
        Strided { offset, run, loops: ArrayVec::new() }
    }

    pub fn at(self, offset: usize) -> Strided {
        Strided { offset, ..self }
    }

    /// `count` of these, `stride` bytes apart, in as few loops as that takes.
    pub fn repeated(mut self, count: usize, stride: usize) -> Strided {
        match self.loops.last_mut() {
            _ if count == 1 => {}
            None if stride == self.run => self.run *= count,
            Some((inner, step)) if stride == *inner * *step => *inner *= count,
            _ => self.loops.push((count, stride)),
        }
        self
    }
}

/// What one call sends, or what it receives.
#[derive(Debug, Default)]
pub(crate) struct Blocks {
    pub base: usize,
    /// Every block is repeated at each of these distances: one for each field.
    pub copies: Vec<isize>,
    /// At most one block for each peer.
    pub by_peer: Vec<(usize, Strided)>,
}

/// Which collective to use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// `MPI_Ialltoallv`, for contiguous blocks in units of this many bytes.
    Units(usize),
    /// The same with `MPI_Ineighbor_alltoallv`.
    NeighbourUnits(usize),
    /// `MPI_Ialltoallw`, for any blocks.
    Types,
    /// `MPI_Ialltoall`, for a block for every rank of the group, this one too, all of one shape
    /// and evenly spaced in rank order.
    EvenTypes,
}

/// Room for one collective at a time. All ranks of a group start theirs in the same order.
pub(crate) trait Call: Send + Sync {
    /// # Safety
    /// The blocks stay valid, and free of conflicting use, until `test` returns true. If that
    /// never happens, this value is leaked.
    unsafe fn start(&mut self, sends_and_receives: &[Blocks; 2]) -> Result<()>;

    /// Whether the last collective has completed.
    fn test(&mut self) -> Result<bool>;
}

impl Communicator {
    /// The ranks that chains of peers join to this one, itself included, ascending. CollectiveKind;
    /// if one rank names another as a peer, that one names it too.
    pub(crate) fn group(&self, peers: &[usize]) -> Result<Vec<usize>> {
        let mut lowest: Vec<usize> = (0..self.size()).collect();
        loop {
            let known = peers.iter().map(|&peer| lowest[lowest[peer]]);
            let next = self.all_gather(known.fold(lowest[self.rank()], usize::min))?;
            if next == lowest {
                let is_member = |&rank: &usize| lowest[rank] == lowest[self.rank()];
                return Ok((0..self.size()).filter(is_member).collect());
            }
            lowest = next;
        }
    }

    /// Room for `count` collectives of `fields` copies within `group`, which is from [`Self::group`].
    /// `peers` are the ranks that this one sends to and receives from. Collective.
    pub(crate) fn all_to_all(
        &self,
        style: Style,
        group: &[usize],
        peers: [Vec<usize>; 2],
        (count, fields): (usize, usize),
    ) -> Result<Vec<Box<dyn Call>>> {
        match self.network() {
            Network::Threads(_) => emulated::calls(self, count),
            Network::Mpi(rank) => {
                native::calls(self, rank.comm(), style, group, peers, (count, fields))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_the_connected_ranks() {
        let links = [(5, 3), (3, 6), (6, 0), (1, 4)];
        let groups = Communicator::threads(7, |comm| {
            let both_ways = links.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
            let peers = both_ways.filter(|&(a, _)| a == comm.rank()).map(|(_, b)| b);
            comm.group(&peers.collect::<Vec<_>>()).unwrap()
        });
        let (chain, pair) = (&[0, 3, 5, 6][..], &[1, 4][..]);
        assert_eq!(groups.unwrap(), [chain, pair, &[2], chain, pair, chain, chain]);
    }

    #[test]
    fn contiguous_loops_merge() {
        let rows = Strided::contiguous(0, 8).repeated(4, 8).repeated(1, 7).repeated(3, 40);
        assert_eq!((rows.run, &rows.repeated(2, 120).loops[..]), (32, &[(6, 40)][..]));
    }
}
