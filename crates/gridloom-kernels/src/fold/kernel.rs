//! The kernel that runs the rows of a table of indices.

use std::ops::Range;

use gridloom_base::memory::{CACHE_LINE, Span};
use gridloom_base::{Dtype, Operator};

use super::number::{Number, with_part_type};
use super::table::{ARRIVALS, Folds, PREFETCH_INDICES, READS, RowShape, Rows, WRITES};
use crate::simd::prefetch;

/// How much of each message a small table prefetches. The hardware follows from there.
const PREFETCHED_MESSAGE_BYTES: usize = 16 << 10;

/// The memory that the indices of a table refer to.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    /// The fields, which rows read. Rows also write them, unless there are `targets`.
    pub arrays: &'a [Span],
    /// The received messages that arrivals lie in. A record there holds the components of all
    /// fields.
    pub sources: &'a [Span],
    /// The messages that rows write, if the table packs.
    pub targets: Option<&'a [Span]>,
}

/// One field's values in an array or a message.
#[derive(Clone, Copy)]
struct ListMemory {
    /// The field's first number in entry 0.
    first: *mut u8,
    /// The numbers from one entry to the next.
    stride: usize,
}

/// Runs tables with one operator, on entries of one type and number of components.
#[derive(Clone, Copy)]
pub struct ReduceKernel {
    kernel: FoldFn,
    /// The size of a real number.
    part_bytes: usize,
    /// The real numbers in one entry of one field.
    parts: usize,
}

type FoldFn = unsafe fn(&Rows, &[ListMemory; 3], usize, bool);

impl ReduceKernel {
    /// Chooses the kernel. Panics unless `dtype` is reducible.
    pub fn new(dtype: Dtype, operator: Operator, components: usize) -> ReduceKernel {
        fn kernel<T: Number>(operator: Operator) -> FoldFn {
            [fold::<T, 0>, fold::<T, 1>, fold::<T, 2>, fold::<T, 3>][operator as usize]
        }
        let part_bytes = dtype.part_size();
        let parts = components * dtype.size() / part_bytes;
        ReduceKernel { kernel: with_part_type!(dtype, kernel(operator)), part_bytes, parts }
    }

    /// Runs one block of a table on all fields, so that its indices come from memory once.
    ///
    /// # Safety
    /// The memory of `entries` is live and aligned. Nobody else writes what the rows read, or uses
    /// what they write.
    pub unsafe fn run_block(&self, folds: &Folds, block: usize, entries: Entries) {
        for array in 0..entries.arrays.len() {
            for rows in folds.block(block) {
                // SAFETY: the caller lends the entries, and `list_memories` checks that the rows
                // stay within them.
                unsafe {
                    (self.kernel)(
                        &rows,
                        &self.list_memories(&rows, entries, array),
                        self.parts,
                        false,
                    )
                };
            }
        }
    }

    /// Runs all rows of a [small](Folds::is_small) table, field after field.
    ///
    /// # Safety
    /// The entries are as [`run_block`](Self::run_block) demands.
    pub unsafe fn run_whole(&self, folds: &Folds, entries: Entries) {
        // Messages lie in another core's cache, however small the table is.
        for message in entries.sources {
            for offset in (0..message.len().min(PREFETCHED_MESSAGE_BYTES)).step_by(CACHE_LINE) {
                prefetch(message.start().wrapping_add(offset).cast());
            }
        }
        for array in 0..entries.arrays.len() {
            for rows in folds.joined() {
                let memories = self.list_memories(&rows, entries, array);
                // SAFETY: the caller lends the entries, and `list_memories` has checked that the rows
                // stay within them.
                unsafe { (self.kernel)(&rows, &memories, self.parts, true) };
            }
        }
    }

    /// The memory that each list of `rows` indexes, for one field. Panics unless it has every
    /// index.
    #[inline(always)]
    fn list_memories(&self, rows: &Rows, entries: Entries, array: usize) -> [ListMemory; 3] {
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
            ListMemory { first: reached.start().wrapping_add(skipped * self.part_bytes), stride }
        })
    }
}

/// Runs rows of one shape. The shapes that are common in meshes get loops of fixed length.
///
/// # Safety
/// Each index of the rows is a valid, aligned entry of `parts` numbers in its list's memory. Nobody
/// else writes what the rows read, or uses what they write.
unsafe fn fold<T: Number, const OPERATOR: usize>(
    rows: &Rows,
    &memories: &[ListMemory; 3],
    parts: usize,
    is_cached: bool,
) {
    let RowShape { lengths, arrivals_before, .. } = rows.shape;
    let fits =
        |list: usize| rows.count * lengths[list] + PREFETCH_INDICES <= rows.indices[list].len();
    assert!((0..3).all(|list| lengths[list] == 0 || fits(list)));
    assert!(arrivals_before <= lengths[ARRIVALS]);
    macro_rules! by_lengths {
        ($($lengths:tt),*) => {
            match (lengths, parts, is_cached) {
                ([2, 0, 0], 1, true) => fold_groups::<T, OPERATOR, 2, 4>(rows, memories[READS]),
                ([3, 0, 0], 1, true) => fold_groups::<T, OPERATOR, 3, 2>(rows, memories[READS]),
                ([4, 0, 0], 1, true) => fold_groups::<T, OPERATOR, 4, 2>(rows, memories[READS]),
                $(($lengths, 1, true) => fold_rows::<T, OPERATOR>(rows, memories, $lengths, 0, 1, false),
                ($lengths, 1, _) => fold_rows::<T, OPERATOR>(rows, memories, $lengths, 0, 1, true),
                ($lengths, ..) => fold_rows::<T, OPERATOR>(rows, memories, $lengths, 0, parts, true),)*
                (_, 1, true) => fold_rows::<T, OPERATOR>(rows, memories, lengths, arrivals_before, 1, false),
                _ => fold_rows::<T, OPERATOR>(rows, memories, lengths, arrivals_before, parts, true),
            }
        };
    }
    // SAFETY: the caller lends the entries, and the assertions cover the lists and
    // `arrivals_before`.
    #[allow(unreachable_patterns, reason = "`fold_groups` takes some cases of the listed shapes")]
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

/// Combines groups of `MEMBERS` cached numbers in place. It reads `TOGETHER` groups before it writes them, so that
/// fewer loads follow a store whose address is not known yet.
///
/// # Safety
/// The rows only read, `MEMBERS` indices each, and their entries are valid as [`fold`] demands.
#[inline(always)]
unsafe fn fold_groups<
    T: Number,
    const OPERATOR: usize,
    const MEMBERS: usize,
    const TOGETHER: usize,
>(
    rows: &Rows,
    memory: ListMemory,
) {
    #[inline(always)]
    unsafe fn together<T: Number, const MEMBERS: usize, const COUNT: usize>(
        groups: [[u32; MEMBERS]; COUNT],
        first: *mut T,
        operator: Operator,
    ) {
        let mut totals = [T::IDENTITIES[0]; COUNT];
        // SAFETY: each index is a valid entry, and no two rows share one.
        unsafe {
            for (total, members) in totals.iter_mut().zip(&groups) {
                *total = *first.add(members[0] as usize);
                for &member in &members[1..] {
                    *total = total.combine(*first.add(member as usize), operator);
                }
            }
            for (total, members) in totals.iter().zip(&groups) {
                let total = total.canonical();
                for &member in members {
                    *first.add(member as usize) = total;
                }
            }
        }
    }
    let (first, operator) = (memory.first.cast::<T>(), Operator::ALL[OPERATOR]);
    let groups = &rows.indices[READS].as_chunks::<MEMBERS>().0[..rows.count];
    let (batches, rest) = groups.as_chunks::<TOGETHER>();
    // SAFETY: the caller lends the entries.
    unsafe {
        for &batch in batches {
            together(batch, first, operator);
        }
        for &group in rest {
            together([group], first, operator);
        }
    }
}

/// The loop of [`fold`]. It has no closures, which the compiler does not always inline.
///
/// # Safety
/// The entries are valid as [`fold`] demands. Each list that is in use has `lengths` indices for
/// every row and `PREFETCH_INDICES` more, and `arrivals_before` is at most the number of
/// arrivals.
#[inline(always)]
unsafe fn fold_rows<T: Number, const OPERATOR: usize>(
    rows: &Rows,
    memories: [ListMemory; 3],
    lengths: [usize; 3],
    arrivals_before: usize,
    parts: usize,
    prefetches: bool,
) {
    let operator = Operator::ALL[OPERATOR];
    let mut reads = List::<T>::new(
        rows.indices[READS],
        lengths[READS],
        ListMemory { stride: parts, ..memories[READS] },
    );
    let mut arrivals =
        List::<T>::new(rows.indices[ARRIVALS], lengths[ARRIVALS], memories[ARRIVALS]);
    let mut writes = List::<T>::new(rows.indices[WRITES], lengths[WRITES], memories[WRITES]);
    for _ in 0..rows.count {
        // SAFETY: the lists have this row's indices and the spare ones, and each index is a valid
        // entry of `parts` numbers.
        unsafe {
            if prefetches {
                reads.prefetch_later();
                arrivals.prefetch_later();
                writes.prefetch_later();
            }
            for part in 0..parts {
                let own = reads.fold(None, 0..reads.len, part, operator);
                let before = arrivals.fold(None, 0..arrivals_before, part, operator);
                let so_far = match (before, own) {
                    (Some(before), Some(own)) => Some(before.combine(own, operator)),
                    _ => own,
                };
                let result =
                    match arrivals.fold(so_far, arrivals_before..arrivals.len, part, operator) {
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

/// One list of indices of one row, with the memory that it indexes.
#[derive(Clone, Copy)]
struct List<T> {
    indices: *const u32,
    len: usize,
    first: *mut T,
    stride: usize,
}

impl<T: Number> List<T> {
    #[inline(always)]
    fn new(indices: &[u32], len: usize, ListMemory { first, stride }: ListMemory) -> Self {
        List { indices: indices.as_ptr(), len, first: first.cast(), stride }
    }

    #[inline(always)]
    fn next(self) -> Self {
        List { indices: self.indices.wrapping_add(self.len), ..self }
    }

    /// # Safety
    /// The table has an index `member` places from the start of this list.
    #[inline(always)]
    unsafe fn element(self, member: usize) -> *mut T {
        // SAFETY: the caller passes a member whose index exists.
        self.first.wrapping_add(unsafe { *self.indices.add(member) } as usize * self.stride)
    }

    /// Prefetches the elements of later rows, whose addresses the hardware cannot predict.
    ///
    /// # Safety
    /// The table has `PREFETCH_INDICES` more indices after this list.
    #[inline(always)]
    unsafe fn prefetch_later(self) {
        for member in 0..self.len {
            // SAFETY: the list is followed by `PREFETCH_INDICES` more indices.
            prefetch(unsafe { self.element(PREFETCH_INDICES + member) }.cast());
        }
    }

    /// Combines `so_far` with one part of each of `members`.
    ///
    /// # Safety
    /// The list has these members, and their elements are readable.
    #[inline(always)]
    unsafe fn fold(
        self,
        so_far: Option<T>,
        mut members: Range<usize>,
        part: usize,
        operator: Operator,
    ) -> Option<T> {
        // SAFETY: the members' indices exist, and their elements are readable.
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
