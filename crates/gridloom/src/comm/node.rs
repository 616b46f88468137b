//! Which ranks share this node, and this rank's fair share of its cores.

use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use crate::Result;

/// A bit for each core that a process may run on.
type CoreMask = [u64; 16];

#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// The ranks on this node, ascending.
    pub ranks: Vec<usize>,
    /// This rank's share of the cores.
    pub cores: usize,
}

impl Node {
    pub(super) fn in_process(ranks: usize) -> Node {
        Node { ranks: (0..ranks).collect(), cores: (usable_cores() / ranks).max(1) }
    }

    /// A rank's place among those of this node, if it is one of them.
    pub fn place(&self, rank: usize) -> Option<usize> {
        self.ranks.binary_search(&rank).ok()
    }

    /// `gather` joins some bytes from each rank of this node.
    pub(super) fn discover(
        rank: usize,
        gather: impl FnOnce(&[u8]) -> Result<Vec<u8>>,
    ) -> Result<Node> {
        let mine = affinity();
        let gathered = gather(&[&rank.to_ne_bytes(), bytemuck::bytes_of(&mine)].concat())?;
        let (ranks, masks): (Vec<usize>, Vec<CoreMask>) = gathered
            .chunks_exact(size_of::<usize>() + size_of::<CoreMask>())
            .map(|record| {
                let (rank, mask) = record.split_at(size_of::<usize>());
                let rank: usize = bytemuck::pod_read_unaligned(rank);
                (rank, bytemuck::pod_read_unaligned::<CoreMask>(mask))
            })
            .unzip();
        let cores = fair_share(&mine, &masks, usable_cores());
        Ok(Node { ranks, cores })
    }
}

/// Respects both the affinity mask and a container's quota.
fn usable_cores() -> usize {
    available_parallelism().map_or(1, NonZeroUsize::get)
}

/// All ones where the kernel will not say, which shares the cores evenly.
fn affinity() -> CoreMask {
    let mut mask = [u64::MAX; 16];
    // SAFETY: the mask has the size that is passed.
    unsafe { libc::sched_getaffinity(0, size_of::<CoreMask>(), mask.as_mut_ptr().cast()) };
    mask
}

/// Each core is divided among the ranks that may run on it.
fn fair_share(mine: &CoreMask, all: &[CoreMask], usable: usize) -> usize {
    let has = |mask: &CoreMask, core: usize| mask[core / 64] >> (core % 64) & 1 == 1;
    let my_cores = (0..64 * mine.len()).filter(|&core| has(mine, core));
    let rivals = |core| all.iter().filter(|mask| has(mask, core)).count();
    let shares: Vec<f64> = my_cores.map(|core| 1.0 / rivals(core) as f64).collect();
    let mean = shares.iter().sum::<f64>() / shares.len() as f64;
    // The small addition keeps six thirds from rounding down to one.
    ((mean * usable as f64 + 1e-6) as usize).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share_of_first(masks: &[u64], usable: usize) -> usize {
        let widen = |&low: &u64| std::array::from_fn(|word| if word == 0 { low } else { 0 });
        let masks: Vec<CoreMask> = masks.iter().map(widen).collect();
        fair_share(&masks[0], &masks, usable)
    }

    #[test]
    fn cores_are_shared_among_the_ranks_that_may_use_them() {
        assert_eq!(share_of_first(&[0x3f; 3], 6), 2, "unbound");
        assert_eq!(share_of_first(&[0x0f, 0xf0], 4), 4, "bound apart");
        assert_eq!(share_of_first(&[0x0f, 0x0f, 0xf0, 0xf0], 4), 2, "sockets");
        assert_eq!(share_of_first(&[0x3; 7], 2), 1, "oversubscribed");
        assert_eq!(share_of_first(&[0xffff; 2], 4), 2, "a container's quota");
    }
}
