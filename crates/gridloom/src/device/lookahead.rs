//! Prefetching the next tile in small doses during the transforms of this one, so that waiting
//! for memory overlaps the arithmetic.

use super::simd::prefetch;

/// Cache lines to fetch: the listed addresses, each moved on by the same distance.
pub(super) struct Lookahead<'a> {
    pairs: std::slice::Iter<'a, [usize; 2]>,
    distance: usize,
}

impl<'a> Lookahead<'a> {
    pub fn new(addresses: &'a [usize], distance: usize) -> Self {
        Lookahead { pairs: addresses.as_chunks().0.iter(), distance }
    }

    /// Fetches two lines, which is about what memory delivers during one butterfly.
    #[inline(always)]
    pub fn advance(&mut self) {
        for address in self.pairs.next().into_iter().flatten() {
            prefetch(address.wrapping_add(self.distance) as *const u8);
        }
    }
}
