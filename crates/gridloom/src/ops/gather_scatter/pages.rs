//! Sifting out the ids that occur only once, which most do. Meshes number nearby points with nearby
//! ids, so this works on pages of 64 ids at a time.

use super::grouping::{NO_GROUP, Numbering};
use super::rendezvous::{Claim, meet};
use crate::ops::route::{joined, sorted_into_parcels};
use crate::{Communicator, Result, memory};

const PAGE_BITS: u32 = 6;

/// A bit for each id.
#[derive(Clone, Copy, Default)]
struct Page {
    present: u64,
    /// Those that are repeated, flagged or shared.
    wanted: u64,
    shared: u64,
}

pub(super) struct Pages<'a> {
    ids: &'a [i64],
    numbering: Numbering,
    pages: Vec<Page>,
}

/// Id 0 has none.
fn bit(id: i64) -> u64 {
    u64::from(id != 0) << (id.unsigned_abs() % (1 << PAGE_BITS))
}

impl<'a> Pages<'a> {
    pub fn of(ids: &'a [i64]) -> Result<Pages<'a>> {
        let numbering = Numbering::of(ids, |id| id.unsigned_abs() >> PAGE_BITS)?;
        let mut pages = memory::filled(Page::default(), numbering.keys.len())?;
        for (&id, &label) in ids.iter().zip(&numbering.labels) {
            let page = &mut pages[label as usize];
            page.wanted |= bit(id) & if id < 0 { u64::MAX } else { page.present };
            page.present |= bit(id);
        }
        Ok(Pages { ids, numbering, pages })
    }

    /// Learns which ids other ranks have too. Collective.
    pub fn compare(&mut self, comm: &Communicator, cap: usize) -> Result<()> {
        let (rank, pages) = (comm.rank() as u32, self.numbering.keys.iter().zip(&self.pages));
        let claim = |((&key, page), number): ((_, &Page), _)| Claim {
            key,
            rank,
            number,
            detail: page.present,
        };
        let (claims, Numbering { keys, labels }) = meet(comm, pages.zip(0..).map(claim), cap)?;
        let answer = || {
            let mut seen = memory::zeros::<[u64; 2]>(keys.len())?;
            for (claim, &label) in claims.iter().zip(&labels) {
                let [once, twice] = seen[label as usize];
                seen[label as usize] = [once | claim.detail, twice | once & claim.detail];
            }
            let answers = claims.iter().zip(&labels).map(|(claim, &label)| {
                (claim.rank as usize, [claim.number.into(), claim.detail & seen[label as usize][1]])
            });
            sorted_into_parcels(comm.size(), answers.filter(|&(_, [_, shared])| shared != 0))
        };
        for [number, shared] in comm.agree(joined(comm.deliver(comm.agree(answer())?, cap)?))? {
            let page = &mut self.pages[number as usize];
            (page.shared, page.wanted) = (shared, page.wanted | shared);
        }
        Ok(())
    }

    /// The group of each entry with a wanted id, numbered by their first members, and whether each
    /// group is shared.
    pub fn labels(self) -> Result<(Vec<u32>, Vec<bool>)> {
        let Pages { ids, numbering: Numbering { mut labels, .. }, pages } = self;
        // Counting the wanted ids before one gives it a place of its own.
        let (mut firsts, mut count) = (memory::reserved(pages.len())?, 0);
        for page in &pages {
            firsts.push(count);
            count += page.wanted.count_ones();
        }
        // Each is counted from 1.
        let mut numbers = memory::zeros::<u32>(count as usize)?;
        let mut is_shared = memory::reserved(count as usize)?;
        for (&id, label) in ids.iter().zip(&mut labels) {
            let (page, first) = (&pages[*label as usize], firsts[*label as usize]);
            *label = NO_GROUP;
            if page.wanted & bit(id) != 0 {
                let number =
                    &mut numbers[(first + (page.wanted & (bit(id) - 1)).count_ones()) as usize];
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
