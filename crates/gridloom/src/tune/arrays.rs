//! The tuner's own arrays, on the plan's device.

use crate::Result;
use crate::backend::{Allocation, Backend, StreamRole};
use crate::memory::{self, Span};

/// The source array repeats a pattern of this size.
const PATTERN_BYTES: usize = 1 << 20;

/// Source, target, and memory to lend to a borrowing workspace.
#[derive(Default)]
pub(super) struct Arrays([Option<Box<dyn Allocation>>; 3]);

impl Arrays {
    /// The bytes that `allocate` would add.
    pub fn growth(&self, sizes: [usize; 3]) -> usize {
        let held = self.0.iter().map(|array| array.as_ref().map_or(0, |array| array.span().len()));
        sizes.into_iter().zip(held).map(|(bytes, held)| bytes.saturating_sub(held)).sum()
    }

    /// Makes them at least this large, and fills the source. No run may be under way.
    pub fn allocate(&mut self, backend: &dyn Backend, sizes: [usize; 3]) -> Result<[Span; 3]> {
        let mut spans = [Span::EMPTY; 3];
        for ((array, span), bytes) in self.0.iter_mut().zip(&mut spans).zip(sizes) {
            let new = || backend.allocate(bytes);
            let large_enough = array.take().filter(|old| old.span().len() >= bytes);
            *span = array.insert(large_enough.map_or_else(new, Ok)?).span().part(0..bytes);
        }
        let (mut pattern, mut rest) = (memory::zeros(sizes[0].min(PATTERN_BYTES))?, spans[0]);
        fill(&mut pattern);
        while rest.len() > 0 {
            let part = rest.take(rest.len().min(PATTERN_BYTES));
            let from = Span::of(&pattern).part(0..part.len());
            // SAFETY: no run uses the array, and the pattern outlasts the wait below.
            unsafe { backend.copy(StreamRole::Caller, from, part) }?;
        }
        backend.wait_until_idle().map(|()| spans)
    }
}

/// Words that are ordinary numbers in either precision, and as hard to compress as data is.
fn fill(bytes: &mut [u8]) {
    for (index, word) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
        *word = (0x3f00_0000 | (index as u32).wrapping_mul(0x9e37_79b9) >> 16).to_ne_bytes();
    }
}
