//! Prefetching the next tiles a few cache lines at a time during the transforms of this one, so
//! that waiting for memory overlaps the arithmetic.

use crate::simd::prefetch;

/// The cache lines that are still to be prefetched: each of `addresses`, plus `distance` bytes.
#[derive(Clone)]
pub(super) struct Prefetcher<'a> {
    addresses: &'a [usize],
    distance: usize,
}

impl<'a> Prefetcher<'a> {
    pub fn new(addresses: &'a [usize], distance: usize) -> Self {
        Prefetcher { addresses, distance }
    }

    /// Prefetches the next `count` cache lines, if that many are left. A constant count unrolls, so
    /// a butterfly gets no inner loop.
    #[inline(always)]
    pub fn issue(&mut self, count: usize) {
        if let Some((due, rest)) = self.addresses.split_at_checked(count) {
            for address in due {
                prefetch(address.wrapping_add(self.distance) as *const u8);
            }
            self.addresses = rest;
        }
    }
}
