//! Finds the ids that need a group, and so drops those that occur only once, as most do. Meshes give
//! nearby points nearby ids, so this works on bit masks of 64 consecutive ids, called pages.

use super::grouping::{NO_GROUP, Numbering};
use super::rendezvous::{Claim, send_to_rendezvous};
use crate::ops::records::{concatenated, sorted_by_rank};
use crate::{Communicator, Result, memory};

const PAGE_BITS: u32 = 6;

/// Masks with a bit for each of 64 consecutive ids.
#[derive(Clone, Copy, Default)]
struct Page {
    /// The ids that this rank has.
    present: u64,
    /// The ids that need a group, because they are repeated, flagged or shared.
    grouped: u64,
    /// The ids that another rank has too.
    shared: u64,
}

/// The pages that this rank's ids fall in.
pub(super) struct Pages<'a> {
    ids: &'a [i64],
    /// Labels each entry with the index of its page in `pages`.
    numbering: Numbering,
    pages: Vec<Page>,
}

/// The bit of `id` in its page's masks. Id 0 takes no part, so it has no bit.
fn bit(id: i64) -> u64 {
    u64::from(id != 0) << (id.unsigned_abs() % (1 << PAGE_BITS))
}

impl<'a> Pages<'a> {
    pub fn of(ids: &'a [i64]) -> Result<Pages<'a>> {
        let numbering = Numbering::of(ids, |id| id.unsigned_abs() >> PAGE_BITS)?;
        let mut pages = memory::filled(Page::default(), numbering.keys.len())?;
        for (&id, &label) in ids.iter().zip(&numbering.labels) {
            let page = &mut pages[label as usize];
            page.grouped |= bit(id) & if id < 0 { u64::MAX } else { page.present };
            page.present |= bit(id);
        }
        Ok(Pages { ids, numbering, pages })
    }

    /// Learns which ids other ranks have too. Collective.
    pub fn find_shared(&mut self, comm: &Communicator, cap: usize) -> Result<()> {
        let (rank, pages) = (comm.rank() as u32, self.numbering.keys.iter().zip(&self.pages));
        let claim = |((&key, page), number): ((_, &Page), _)| Claim {
            key,
            rank,
            number,
            payload: page.present,
        };
        let (claims, Numbering { keys, labels }) =
            send_to_rendezvous(comm, pages.zip(0..).map(claim), cap)?;
        // The rendezvous tells each rank which ids of its page were claimed at least twice.
        let answer = || {
            let mut seen = memory::zeros::<[u64; 2]>(keys.len())?;
            for (claim, &label) in claims.iter().zip(&labels) {
                let [once, twice] = seen[label as usize];
                seen[label as usize] = [once | claim.payload, twice | once & claim.payload];
            }
            let answers = claims.iter().zip(&labels).map(|(claim, &label)| {
                (
                    claim.rank as usize,
                    [claim.number.into(), claim.payload & seen[label as usize][1]],
                )
            });
            sorted_by_rank(comm.size(), answers.filter(|&(_, [_, shared])| shared != 0))
        };
        for [number, shared] in
            comm.agree(concatenated(comm.deliver(comm.agree(answer())?, cap)?))?
        {
            let page = &mut self.pages[number as usize];
            (page.shared, page.grouped) = (shared, page.grouped | shared);
        }
        Ok(())
    }

    /// Returns each entry's group or [`NO_GROUP`], and whether each group is shared with another
    /// rank. Groups are numbered in the order of their first members.
    pub fn labels(self) -> Result<(Vec<u32>, Vec<bool>)> {
        let Pages { ids, numbering: Numbering { mut labels, .. }, pages } = self;
        // An id's index in `numbers` is the count of grouped ids in earlier pages and lower bits.
        let (mut firsts, mut count) = (memory::reserved(pages.len())?, 0);
        for page in &pages {
            firsts.push(count);
            count += page.grouped.count_ones();
        }
        // Each grouped id's group plus one, or zero until its first member is seen.
        let mut numbers = memory::zeros::<u32>(count as usize)?;
        let mut is_shared = memory::reserved(count as usize)?;
        for (&id, label) in ids.iter().zip(&mut labels) {
            let (page, first) = (&pages[*label as usize], firsts[*label as usize]);
            *label = NO_GROUP;
            if page.grouped & bit(id) != 0 {
                let number =
                    &mut numbers[(first + (page.grouped & (bit(id) - 1)).count_ones()) as usize];
                if *number == 0 {
                    is_shared.push(page.shared & bit(id) != 0);
                    *number = is_shared.len() as u32;
                }
                *label = *number - 1;
            }
        }
        Ok((labels, is_shared))
    }
}
