//! Combining numbers under an operator: by tables of indices, and box into box. A complex number
//! counts as two real components.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::storage::Located;
use crate::comm::Team;
use crate::memory::Span;
use crate::pattern::{Folds, Loops, Shape};
use crate::{Dtype, Operator};

/// Fewer do not pay for waking a thread, or for taking a task.
const BLOCKS_PER_TASK: usize = 8;

trait Number: Copy {
    /// By operator.
    const IDENTITIES: [Self; 4];

    fn combine(self, other: Self, operator: Operator) -> Self;

    /// Which of two NaNs survives is up to the compiler, and so could differ between copies.
    fn canonical(self) -> Self {
        self
    }
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Number for $type {
            const IDENTITIES: [Self; 4] = [0.0, 1.0, Self::INFINITY, Self::NEG_INFINITY];

            #[inline(always)]
            fn combine(self, other: Self, operator: Operator) -> Self {
                match operator {
                    Operator::Add => self + other,
                    Operator::Mul => self * other,
                    Operator::Min => if other < self || other.is_nan() { other } else { self },
                    Operator::Max => if other > self || other.is_nan() { other } else { self },
                }
            }

            #[inline(always)]
            fn canonical(self) -> Self {
                #[cold]
                #[inline(never)]
                fn nan() -> $type {
                    std::hint::black_box(<$type>::NAN)
                }
                if self.is_nan() { nan() } else { self }
            }
        }
    )*};
}
floats!(f32, f64);

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            const IDENTITIES: [Self; 4] = [0, 1, Self::MAX, Self::MIN];

            #[inline(always)]
            fn combine(self, other: Self, operator: Operator) -> Self {
                match operator {
                    Operator::Add => self.wrapping_add(other),
                    Operator::Mul => self.wrapping_mul(other),
                    Operator::Min => self.min(other),
                    Operator::Max => self.max(other),
                }
            }
        }
    )*};
}
integers!(i32, i64);

/// Calls a generic function with the type of a [`Reducible`](crate::Reducible) element's parts.
macro_rules! with_part_type {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            Dtype::Float32 | Dtype::Complex64 => $function::<f32>($($argument),*),
            Dtype::Float64 | Dtype::Complex128 => $function::<f64>($($argument),*),
            Dtype::Int32 => $function::<i32>($($argument),*),
            Dtype::Int64 => $function::<i64>($($argument),*),
            other => unreachable!("{other} is not reducible"),
        }
    };
}

/// Adds each element of `from` to that of `to`.
///
/// # Safety
/// As for [`Mover::copy`](super::copy::Mover::copy), and both are aligned for `dtype`.
pub(super) unsafe fn add(dtype: Dtype, from: &Located, to: &Located) {
    unsafe fn add_parts<T: Number>(size: usize, from: &Located, to: &Located) {
        let (source, target, parts) = (&from.selection, &to.selection, size / size_of::<T>());
        let (from, to) = (from.start(size).cast::<T>(), to.start(size).cast::<T>());
        let mut loops = Loops::new(&source.lengths, &source.strides, &target.strides);
        let run = parts * loops.take(|l| (l.from, l.to) == (1, 1)).map_or(1, |level| level.count);
        let rows = loops.take_inner();
        for (read, written) in loops.offsets() {
            for row in 0..rows.count {
                let [read, written] = [read + row * rows.from, written + row * rows.to];
                for i in 0..run {
                    // SAFETY: `start` has checked the bounds, and the caller vouches for the rest.
                    unsafe {
                        let sum = to.add(written * parts + i);
                        *sum = (*sum).combine(*from.add(read * parts + i), Operator::Add);
                    }
                }
            }
        }
    }
    // SAFETY: as promised.
    unsafe { with_part_type!(dtype, add_parts(dtype.size(), from, to)) }
}

/// What the indices of a table count.
#[derive(Clone, Copy)]
pub(crate) enum Entries<'a> {
    Arrays(&'a [Span]),
    /// Each holds the components of all arrays.
    Records(Span),
}

/// One array's share of some entries: its first part, and the parts from entry to entry.
type Lane = (*mut u8, usize);
type BlockKernel = unsafe fn(&Folds, usize, [Lane; 2], usize);

/// Runs tables on entries of one form.
#[derive(Clone, Copy)]
pub(crate) struct Folder {
    kernel: BlockKernel,
    part_bytes: usize,
    /// Of one entry in one array.
    parts: usize,
    arrays: usize,
}

impl Folder {
    pub fn new(dtype: Dtype, operator: Operator, components: usize, arrays: usize) -> Folder {
        fn kernel<T: Number>(operator: Operator) -> BlockKernel {
            [fold::<T, 0>, fold::<T, 1>, fold::<T, 2>, fold::<T, 3>][operator as usize]
        }
        let part_bytes = dtype.part_size();
        let parts = components * dtype.size() / part_bytes;
        Folder { kernel: with_part_type!(dtype, kernel(operator)), part_bytes, parts, arrays }
    }

    /// How many threads a table of `blocks` can keep busy.
    pub fn useful_threads(blocks: usize) -> usize {
        (blocks / BLOCKS_PER_TASK).max(1)
    }

    /// Runs some blocks of a table, from the first entries to the second.
    ///
    /// # Safety
    /// The entries are live and aligned. Nobody else writes what the rows read, or uses what they
    /// write.
    pub unsafe fn run(
        &self,
        (folds, blocks): (&Folds, Range<usize>),
        entries: [Entries; 2],
        (team, threads): (&Mutex<Team>, usize),
    ) {
        let next = AtomicUsize::new(blocks.start);
        let work = |_| {
            let tasks =
                std::iter::repeat_with(|| next.fetch_add(BLOCKS_PER_TASK, Ordering::Relaxed));
            for first in tasks.take_while(|&first| first < blocks.end) {
                for block in first..blocks.end.min(first + BLOCKS_PER_TASK) {
                    // Block by block, so that the indices come from memory once for all arrays.
                    for array in 0..self.arrays {
                        let lanes = [0, 1].map(|i| self.lane(entries[i], array, folds.reach[i]));
                        // SAFETY: as promised; `lane` has checked the bounds.
                        unsafe { (self.kernel)(folds, block, lanes, self.parts) };
                    }
                }
            }
        };
        match threads.min(Folder::useful_threads(blocks.len())) {
            1 => work(0),
            threads => team.lock().run(threads, &work),
        }
    }

    fn lane(&self, entries: Entries, array: usize, reach: usize) -> Lane {
        let (memory, skipped, stride) = match entries {
            Entries::Arrays(arrays) => (arrays[array], 0, self.parts),
            Entries::Records(records) => (records, array * self.parts, self.arrays * self.parts),
        };
        let reached = memory.part(0..reach * stride * self.part_bytes);
        (reached.start().wrapping_add(skipped * self.part_bytes), stride)
    }
}

/// The usual shapes get loops of fixed length: faces, edges, and the steps of an exchange.
unsafe fn fold<T: Number, const OPERATOR: usize>(
    folds: &Folds,
    block: usize,
    lanes: [Lane; 2],
    parts: usize,
) {
    for (shape, rows) in folds.block(block) {
        macro_rules! unrolled {
            ($(($reads:literal, $($writes:tt)+)),*) => {
                // SAFETY: as promised to `run`.
                unsafe {
                    match ((shape.reads, shape.writes), parts) {
                        $((($reads, $($writes)+), 1) => {
                            let shape = Shape { reads: $reads, writes: $($writes)+ };
                            fold_rows::<T, OPERATOR>(shape, rows, lanes, 1)
                        }
                        (($reads, $($writes)+), _) => {
                            let shape = Shape { reads: $reads, writes: $($writes)+ };
                            fold_rows::<T, OPERATOR>(shape, rows, lanes, parts)
                        })*
                        (_, 1) => fold_rows::<T, OPERATOR>(shape, rows, lanes, 1),
                        _ => fold_rows::<T, OPERATOR>(shape, rows, lanes, parts),
                    }
                }
            };
        }
        unrolled!((2, None), (4, None), (1, Some(1)), (2, Some(1)));
    }
}

#[inline(always)]
unsafe fn fold_rows<T: Number, const OPERATOR: usize>(
    shape: Shape,
    rows: &[u32],
    [(from, from_stride), (to, to_stride)]: [Lane; 2],
    parts: usize,
) {
    let (from, to, operator) = (from.cast::<T>(), to.cast::<T>(), Operator::ALL[OPERATOR]);
    for (reads, writes) in rows.chunks_exact(shape.len()).map(|row| shape.split(row)) {
        for part in 0..parts {
            // SAFETY: as promised to `run`.
            let read = |&index: &u32| unsafe { *from.add(index as usize * from_stride + part) };
            let result = match reads {
                [] => T::IDENTITIES[OPERATOR],
                [only] => read(only),
                [first, rest @ ..] => {
                    rest.iter().fold(read(first), |a, i| a.combine(read(i), operator)).canonical()
                }
            };
            for &index in writes {
                // SAFETY: as above.
                unsafe { *to.add(index as usize * to_stride + part) = result };
            }
        }
    }
}
