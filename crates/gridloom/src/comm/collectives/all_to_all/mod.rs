//! All-to-all collectives over strided blocks: MPI's own, or messages among thread ranks.

mod emulated;
mod native;

use tinyvec::ArrayVec;

use crate::Result;
use crate::comm::Communicator;
use crate::comm::network::Network;
use crate::layout::MAX_AXES;

/// A strided block of memory: runs of bytes inside nested loops, in the order in which they travel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Strided {
    /// The bytes from the base address to the first run.
    pub offset: usize,
    /// The bytes in each contiguous run.
    pub run: usize,
    /// A count and a stride for each loop around the run, innermost first.
    pub loops: ArrayVec<[(usize, usize); MAX_AXES]>,
}

impl Strided {
    pub fn contiguous(offset: usize, run: usize) -> Strided {
        Strided { offset, run, loops: ArrayVec::new() }
    }

    /// The same block at another offset.
    pub fn at(self, offset: usize) -> Strided {
        Strided { offset, ..self }
    }

    /// `count` copies of this block, `stride` bytes apart, in as few loops as possible.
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

/// The blocks that one all-to-all sends, or those that it receives.
#[derive(Debug, Default)]
pub(crate) struct Blocks {
    /// The address that the blocks' offsets count from.
    pub base: usize,
    /// Every block is repeated at each of these byte offsets, one for each field.
    pub copies: Vec<isize>,
    /// At most one block for each peer.
    pub by_peer: Vec<(usize, Strided)>,
}

/// Which collective to use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// `MPI_Ialltoallv`, for contiguous blocks in units of this many bytes.
    Units(usize),
    /// `MPI_Ineighbor_alltoallv`, for contiguous blocks in units of this many bytes.
    NeighbourUnits(usize),
    /// `MPI_Ialltoallw`, for any blocks.
    Types,
    /// `MPI_Ialltoall`, if every rank of the group, this one too, has a block, and the blocks have
    /// one shape and are evenly spaced in rank order.
    EvenTypes,
}

/// A reusable all-to-all, which runs one collective at a time. All ranks of a group must start
/// theirs in the same order.
pub(crate) trait AllToAll: Send + Sync {
    /// Starts the collective.
    ///
    /// # Safety
    /// The blocks stay valid, and free of conflicting use, until `test` returns true. If that
    /// never happens, the caller leaks `self`.
    unsafe fn start(&mut self, sends_and_receives: &[Blocks; 2]) -> Result<()>;

    /// Whether the last collective has completed.
    fn test(&mut self) -> Result<bool>;
}

impl Communicator {
    /// This rank's connected component in the graph of peers, ascending. Collective. If one rank
    /// names another as a peer, the other must name it too.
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

    /// Makes `count` all-to-alls for `fields` fields within `group`, which comes from
    /// [`Self::group`]. `peers` has the ranks that this one sends to, and then those that it
    /// receives from. Collective.
    pub(crate) fn all_to_all(
        &self,
        style: Style,
        group: &[usize],
        peers: [Vec<usize>; 2],
        (count, fields): (usize, usize),
    ) -> Result<Vec<Box<dyn AllToAll>>> {
        match self.network() {
            Network::Threads(_) => emulated::calls(self, count),
            Network::Mpi(rank) => {
                native::calls(self, rank.comm(), style, group, peers, count, fields)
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
