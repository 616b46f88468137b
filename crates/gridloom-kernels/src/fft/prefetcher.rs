//! Prefetching the next tile in small doses during the transforms of this one, so that waiting
//! for memory overlaps the arithmetic.

use crate::simd::prefetch;

/// Cache lines to fetch: the listed addresses, each moved on by the same distance.
#[derive(Clone)]
pub(super) struct Lookahead<'a> {
    addresses: &'a [usize],
    distance: usize,
}

impl<'a> Lookahead<'a> {
    pub fn new(addresses: &'a [usize], distance: usize) -> Self {
        Lookahead { addresses, distance }
    }

    /// Fetches so many lines, if they are left. A constant dose costs a butterfly no loop.
    #[inline(always)]
    pub fn advance(&mut self, dose: usize) {
        if let Some((due, rest)) = self.addresses.split_at_checked(dose) {
            for address in due {
                prefetch(address.wrapping_add(self.distance) as *const u8);
            }
            self.addresses = rest;
        }
    }
}
