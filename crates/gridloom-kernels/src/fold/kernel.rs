//! Running tables of indices on the threads of a rank.

use std::ops::Range;

use super::reduce::{Number, with_part_type};
use super::table::{ARRIVALS, Folds, LOOKAHEAD, READS, Rows, Shape, WRITES};
use crate::memory::Span;
use crate::simd::prefetch;
use crate::{Dtype, Operator};

/// What the indices of a table count. Rows read the caller's arrays, and write them too unless
/// there are `targets`.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    pub arrays: &'a [Span],
    /// The messages that arrivals lie in. A record there holds the components of all arrays.
    pub sources: &'a [Span],
    pub targets: Option<&'a [Span]>,
}

/// One array's share of some entries: its first part, and the parts from entry to entry.
type Lane = (*mut u8, usize);

/// Runs tables on entries of one form.
#[derive(Clone, Copy)]
pub struct ReduceKernel {
    kernel: Kernel,
    part_bytes: usize,
    /// Of one entry in one array.
    parts: usize,
}

type Kernel = unsafe fn(Rows, [Lane; 3], usize);

impl ReduceKernel {
    pub fn new(dtype: Dtype, operator: Operator, components: usize) -> ReduceKernel {
        fn kernel<T: Number>(operator: Operator) -> Kernel {
            [fold::<T, 0>, fold::<T, 1>, fold::<T, 2>, fold::<T, 3>][operator as usize]
        }
        let part_bytes = dtype.part_size();
        let parts = components * dtype.size() / part_bytes;
        ReduceKernel { kernel: with_part_type!(dtype, kernel(operator)), part_bytes, parts }
    }

    /// Runs one block of a table on all arrays, so that its indices come from memory once.
    ///
    /// # Safety
    /// The entries are live and aligned. Nobody else writes what the rows read, or uses what they
    /// write.
    pub unsafe fn run_block(&self, folds: &Folds, block: usize, entries: Entries) {
        for array in 0..entries.arrays.len() {
            for rows in folds.block(block) {
                // SAFETY: the caller lends the entries, and `lanes` checks that the rows stay within them.
                unsafe { (self.kernel)(rows, self.lanes(&rows, entries, array), self.parts) };
            }
        }
    }

    fn lanes(&self, rows: &Rows, entries: Entries, array: usize) -> [Lane; 3] {
        let in_array = (entries.arrays[array], 0, self.parts);
        let in_message = |messages: &[Span], message: usize| {
            let records = messages.get(message).copied().unwrap_or(Span::EMPTY);
            (records, array * self.parts, entries.arrays.len() * self.parts)
        };
        let [from, to] = rows.shape.messages;
        let written = entries.targets.map_or(in_array, |targets| in_message(targets, to));
        let all = [in_array, in_message(entries.sources, from), written];
        std::array::from_fn(|list| {
            let (memory, skipped, stride) = all[list];
            let reached = memory.part(0..rows.reach[list] * stride * self.part_bytes);
            (reached.start().wrapping_add(skipped * self.part_bytes), stride)
        })
    }
}

/// The shapes that meshes mostly have get loops of fixed length.
unsafe fn fold<T: Number, const OPERATOR: usize>(rows: Rows, lanes: [Lane; 3], parts: usize) {
    let Shape { lengths, turn, .. } = rows.shape;
    let fits = |list: usize| rows.count * lengths[list] + LOOKAHEAD <= rows.indices[list].len();
    assert!((0..3).all(|list| lengths[list] == 0 || fits(list)));
    macro_rules! by_lengths {
        ($($lengths:tt),*) => {
            match (lengths, parts) {
                $(($lengths, 1) => fold_rows::<T, OPERATOR>(&rows, lanes, ($lengths, 0, 1)),
                ($lengths, _) => fold_rows::<T, OPERATOR>(&rows, lanes, ($lengths, 0, parts)),)*
                _ => fold_rows::<T, OPERATOR>(&rows, lanes, (lengths, turn, parts)),
            }
        };
    }
    // SAFETY: as promised to `run`, and just asserted.
    unsafe {
        by_lengths!(
            [2, 0, 0],
            [4, 0, 0],
            [1, 0, 1],
            [2, 0, 1],
            [3, 0, 1],
            [1, 1, 0],
            [2, 1, 0],
            [3, 1, 0]
        )
    }
}

/// Has no closures, which the compiler does not always inline.
#[inline(always)]
unsafe fn fold_rows<T: Number, const OPERATOR: usize>(
    rows: &Rows,
    lanes: [Lane; 3],
    (lengths, turn, parts): ([usize; 3], usize, usize),
) {
    let operator = Operator::ALL[OPERATOR];
    let mut reads = List::<T>::new(rows.indices[READS], lengths[READS], (lanes[READS].0, parts));
    let mut arrivals = List::<T>::new(rows.indices[ARRIVALS], lengths[ARRIVALS], lanes[ARRIVALS]);
    let mut writes = List::<T>::new(rows.indices[WRITES], lengths[WRITES], lanes[WRITES]);
    for _ in 0..rows.count {
        // SAFETY: as promised to `fold`.
        unsafe {
            reads.fetch_ahead();
            arrivals.fetch_ahead();
            writes.fetch_ahead();
            for part in 0..parts {
                let own = reads.fold(None, 0..reads.len, part, operator);
                let before = arrivals.fold(None, 0..turn, part, operator);
                let so_far = match (before, own) {
                    (Some(before), Some(own)) => Some(before.combine(own, operator)),
                    _ => own,
                };
                let result = match arrivals.fold(so_far, turn..arrivals.len, part, operator) {
                    None => T::IDENTITIES[OPERATOR],
                    Some(total) if reads.len + arrivals.len > 1 => total.canonical(),
                    Some(only) => only,
                };
                let written = if writes.len == 0 { reads } else { writes };
                for member in 0..written.len {
                    *written.element(member).add(part) = result;
                }
            }
        }
        (reads, arrivals, writes) = (reads.next(), arrivals.next(), writes.next());
    }
}

/// One list of one row. Its methods need indices and elements that exist.
#[derive(Clone, Copy)]
struct List<T> {
    indices: *const u32,
    len: usize,
    first: *mut T,
    stride: usize,
}

impl<T: Number> List<T> {
    #[inline(always)]
    fn new(indices: &[u32], len: usize, (first, stride): Lane) -> Self {
        List { indices: indices.as_ptr(), len, first: first.cast(), stride }
    }

    #[inline(always)]
    fn next(self) -> Self {
        List { indices: self.indices.wrapping_add(self.len), ..self }
    }

    #[inline(always)]
    unsafe fn element(self, member: usize) -> *mut T {
        // SAFETY: as promised.
        self.first.wrapping_add(unsafe { *self.indices.add(member) } as usize * self.stride)
    }

    /// The processor cannot foresee these accesses, so each index fetches a later one's element.
    #[inline(always)]
    unsafe fn fetch_ahead(self) {
        for member in 0..self.len {
            // SAFETY: a table ends in that many spare indices.
            prefetch(unsafe { self.element(LOOKAHEAD + member) }.cast());
        }
    }

    #[inline(always)]
    unsafe fn fold(
        self,
        so_far: Option<T>,
        mut members: Range<usize>,
        part: usize,
        operator: Operator,
    ) -> Option<T> {
        // SAFETY: as promised.
        unsafe {
            let mut result = match so_far {
                Some(result) => result,
                None => *self.element(members.next()?).add(part),
            };
            for member in members {
                result = result.combine(*self.element(member).add(part), operator);
            }
            Some(result)
        }
    }
}
