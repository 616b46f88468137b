//! The tuner's own arrays, on the plan's device.

use gridloom_cuda::{Gpu, Memory};

use crate::Result;
use crate::backend::cuda::span_of;
use crate::memory::{self, Buffer, Span};

/// A GPU's source repeats this much.
const PATTERN_BYTES: usize = 1 << 20;

/// Source, target, and memory to lend to a borrowing workspace.
#[derive(Default)]
pub(super) struct Arrays([Option<Array>; 3]);

enum Array {
    OnHost(Buffer),
    OnDevice(Memory),
}

impl Array {
    fn span(&self) -> Span {
        match self {
            Array::OnHost(buffer) => buffer.span(),
            Array::OnDevice(memory) => span_of(memory),
        }
    }
}

impl Arrays {
    /// The bytes that `allocate` would add.
    pub fn growth(&self, sizes: [usize; 3]) -> usize {
        let held = self.0.iter().map(|array| array.as_ref().map_or(0, |array| array.span().len()));
        sizes.into_iter().zip(held).map(|(bytes, held)| bytes.saturating_sub(held)).sum()
    }

    /// Makes them at least this large, and fills the source. No run may be under way.
    pub fn allocate(&mut self, gpu: Option<&'static Gpu>, sizes: [usize; 3]) -> Result<[Span; 3]> {
        let mut spans = [Span::EMPTY; 3];
        for ((array, span), bytes) in self.0.iter_mut().zip(&mut spans).zip(sizes) {
            let new = || match gpu {
                Some(gpu) => Ok(Array::OnDevice(Memory::new(gpu, bytes)?)),
                None => Buffer::for_plan(bytes).map(Array::OnHost),
            };
            let large_enough = array.take().filter(|old| old.span().len() >= bytes);
            *span = array.insert(large_enough.map_or_else(new, Ok)?).span().part(0..bytes);
        }
        let Some(stream) = gpu.map(Gpu::default_stream) else {
            // SAFETY: no run is under way.
            fill(unsafe { spans[0].as_mut_slice() });
            return Ok(spans);
        };
        let (mut pattern, mut rest) = (memory::zeros(sizes[0].min(PATTERN_BYTES))?, spans[0]);
        fill(&mut pattern);
        while rest.len() > 0 {
            let part = rest.take(rest.len().min(PATTERN_BYTES));
            // SAFETY: as above, and the pattern outlasts the wait below.
            unsafe { stream.copy(Span::of(&pattern).address(), part.address(), part.len()) }?;
        }
        Ok(stream.synchronize().map(|()| spans)?)
    }
}

/// Words that are ordinary numbers in either precision, and as hard to compress as data is.
fn fill(bytes: &mut [u8]) {
    for (index, word) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
        *word = (0x3f00_0000 | (index as u32).wrapping_mul(0x9e37_79b9) >> 16).to_ne_bytes();
    }
}
