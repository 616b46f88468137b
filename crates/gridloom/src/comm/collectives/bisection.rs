//! The stages of a crystal router. Each halves the ranks that are left, and every rank hands what
//! is bound for the other half to one partner there.

use std::ops::Range;

use tinyvec::ArrayVec;

/// One rank's part in a stage.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Stage {
    /// The half of the remaining ranks that this rank is in.
    pub near: Range<usize>,
    /// The other half.
    pub far: Range<usize>,
    /// The rank in the far half that this rank sends to.
    pub to: usize,
    /// The ranks that send to this one. If the upper half has one rank more, the last of the lower
    /// half has two senders, and the last of the upper half has none.
    pub from: ArrayVec<[usize; 2]>,
}

impl Stage {
    /// The stage that halves `ranks`, as `rank` sees it. `None` once `rank` is alone.
    pub fn within(ranks: Range<usize>, rank: usize) -> Option<Stage> {
        let half = ranks.len() / 2;
        if half == 0 {
            return None;
        }
        let middle = ranks.start + half;
        let (lower, upper) = (ranks.start..middle, middle..ranks.end);
        Some(if rank < middle {
            let end = if rank + 1 == middle { ranks.end } else { rank + half + 1 };
            Stage { near: lower, far: upper, to: rank + half, from: (rank + half..end).collect() }
        } else {
            let to = (rank - half).min(middle - 1);
            let from = [to].into_iter().filter(|to| to + half == rank).collect();
            Stage { near: upper, far: lower, to, from }
        })
    }

    /// Every stage that `rank` takes part in, in order.
    pub fn all(rank: usize, ranks: usize) -> impl Iterator<Item = Stage> {
        let next = move |stage: &Stage| Stage::within(stage.near.clone(), rank);
        std::iter::successors(Stage::within(0..ranks, rank), next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_send_has_its_receive_and_crosses_to_the_other_half() {
        for ranks in 1..=130 {
            let all: Vec<Vec<_>> = (0..ranks).map(|r| Stage::all(r, ranks).collect()).collect();
            for (rank, stages) in all.iter().enumerate() {
                assert!(stages.len() <= ranks.next_power_of_two().ilog2() as usize);
                assert!(stages.last().is_none_or(|last| last.near == (rank..rank + 1)));
                for (level, stage) in stages.iter().enumerate() {
                    assert!(stage.far.contains(&stage.to));
                    assert!(all[stage.to][level].from.contains(&rank));
                    assert!(stage.from.iter().all(|&sender| all[sender][level].to == rank));
                }
            }
        }
    }
}
