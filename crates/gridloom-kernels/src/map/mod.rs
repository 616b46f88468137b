//! Maps: functions of all fields' values in a block, which a [`MapPass`](crate::fft::MapPass) applies
//! between two transforms.
//!
//! A [`Map`] is plain data, which a GPU lowers to its own kernels. Each [`Function`] has a file with that
//! data and the host's loops.

mod factors;
mod free_space;
mod laplacian;
mod products;
mod value;

use gridloom_base::Dtype;
use gridloom_base::geometry::{Dims, Region, dense_strides};
use gridloom_base::memory::Span;
use num_complex::{Complex32, Complex64};

pub use factors::Factors;
pub use free_space::FreeSpace;
pub use laplacian::{InverseLaplacian, StretchedAxis};
pub use products::Term;

use self::value::Value;
use crate::simd::{CheckedSimd, vectorized};
use crate::storage::Located;

/// A function that takes some fields to some others, block by block.
pub struct Map {
    /// The type of the values.
    pub dtype: Dtype,
    /// The number of fields that it reads.
    pub inputs: usize,
    /// The number of fields that it writes.
    pub outputs: usize,
    /// What it computes.
    pub function: Function,
}

/// What a [`Map`] computes.
#[expect(clippy::large_enum_variant, reason = "a plan has one")]
pub enum Function {
    /// Multiplies the inputs at each point by that point's matrix.
    Factors(Factors),
    /// Each output is the sum of its terms.
    Products(Vec<Vec<Term>>),
    /// Solves Poisson's equation for one field's modes.
    InverseLaplacian(InverseLaplacian),
    /// The caller's own function.
    Callback(Callback),
}

/// A function that fills a block's outputs. Several threads may call it at once.
pub type Callback = Box<dyn Fn(&MapBlock) + Send + Sync>;

/// A box of all fields of a map. Each field's points lie without gaps.
#[derive(Debug, Clone, Copy)]
pub struct MapBlock {
    /// The global indices, of at least one point.
    pub region: Region,
    /// The axes from slowest to fastest.
    pub order: Dims,
    /// The elements from the start of one field to the start of the next.
    pub field_stride: usize,
    /// The memory of all inputs.
    pub inputs: Span,
    /// The memory of all outputs. It is that of the inputs if the map [works in place](Map::works_in_place).
    pub outputs: Span,
    /// The handle of the stream in which a GPU's work must be queued. The host has none.
    pub stream: Option<usize>,
}

impl Map {
    /// Whether the map overwrites its only input with its only output.
    pub fn works_in_place(&self) -> bool {
        let reads_before_writing =
            matches!(self.function, Function::Factors(_) | Function::InverseLaplacian(_));
        reads_before_writing && (self.inputs, self.outputs) == (1, 1)
    }

    /// The axis along which the map couples points, so that a block must hold all of it.
    pub fn coupled_axis(&self) -> Option<usize> {
        match &self.function {
            Function::InverseLaplacian(it) => it.stretched.as_ref().map(|it| it.axis),
            _ => None,
        }
    }

    /// The scratch that the map needs for a block with these extents.
    pub(crate) fn scratch_bytes(&self, count: &[usize]) -> usize {
        self.coupled_axis().map_or(0, |axis| laplacian::scratch_bytes(count, axis))
    }

    /// The bytes of the map's tables.
    pub fn bytes(&self) -> usize {
        if let Function::Factors(factors) = &self.function { factors.values.len() } else { 0 }
    }

    /// Calls `visit` with each part of the map's tables that `region` needs, and the size of its elements.
    pub(crate) fn for_each_table(&self, region: &Region, mut visit: impl FnMut(&Located, usize)) {
        if let Function::Factors(factors) = &self.function {
            let bytes = self.dtype.part_size() * (1 + usize::from(factors.is_complex));
            let stored = factors.patch.region.intersect(region).expect("the box has factors");
            for entry in factors.values.span().split(self.inputs * self.outputs) {
                visit(&Located::new(entry, &factors.patch, &stored), bytes);
            }
        }
    }

    /// Fills the outputs of a block on the host. A map that couples an axis calls `on_progress` as it
    /// goes, with the number of further points.
    ///
    /// # Safety
    /// The block's memory and `scratch` are initialized, aligned, and used by nobody else. They do not
    /// overlap, except as [`MapBlock::outputs`] says.
    pub(crate) unsafe fn apply(
        &self,
        block: &MapBlock,
        scratch: Span,
        simd: CheckedSimd,
        on_progress: impl Fn(usize),
    ) {
        // SAFETY: each call has the map's own type, and the caller lends the memory.
        unsafe {
            match self.dtype {
                Dtype::Float32 => self.apply_to::<f32>(block, scratch, simd, on_progress),
                Dtype::Float64 => self.apply_to::<f64>(block, scratch, simd, on_progress),
                Dtype::Complex64 => self.apply_to::<Complex32>(block, scratch, simd, on_progress),
                _ => self.apply_to::<Complex64>(block, scratch, simd, on_progress),
            }
        }
    }

    /// [`Self::apply`] for values of type `V`, with its contract.
    unsafe fn apply_to<V: Value>(
        &self,
        block: &MapBlock,
        scratch: Span,
        simd: CheckedSimd,
        on_progress: impl Fn(usize),
    ) {
        if let Function::Callback(callback) = &self.function {
            return callback(block);
        }
        let inputs = if self.works_in_place() { Span::EMPTY } else { block.inputs };
        // SAFETY: the caller lends the three memories, and inputs that are also the outputs are left out.
        let (inputs, outputs, scratch) =
            unsafe { (&*values::<V>(inputs), values::<V>(block.outputs), values(scratch)) };
        vectorized(
            simd,
            #[inline(always)]
            || match &self.function {
                Function::Factors(factors) if factors.is_complex => {
                    factors.multiply(block, inputs, outputs, |value: V, factor: V| value * factor)
                }
                Function::Factors(factors) => factors.multiply(block, inputs, outputs, V::scaled),
                Function::Products(rows) => products::sum(rows, block, inputs, outputs),
                Function::InverseLaplacian(inverse) => {
                    inverse.apply(block, outputs, scratch, &on_progress)
                }
                Function::Callback(_) => {}
            },
        );
    }
}

/// Borrows memory as values.
///
/// # Safety
/// As for [`Span::as_mut_slice`].
unsafe fn values<'a, V: Value>(memory: Span) -> &'a mut [V] {
    if memory.len() == 0 {
        return &mut [];
    }
    // SAFETY: the caller lends the bytes exclusively.
    bytemuck::cast_slice_mut(unsafe { memory.as_mut_slice() })
}

impl MapBlock {
    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> Dims {
        dense_strides(&self.region.count, &self.order)
    }

    fn fastest_axis(&self) -> usize {
        self.order[self.order.len() - 1]
    }
}

/// Steps `index` to the next point of `region` along `axes`, of which the last varies fastest. After the
/// last point it returns to the first.
#[inline(always)]
pub fn advance_index(index: &mut [usize], region: &Region, axes: &[usize]) {
    for &axis in axes.iter().rev() {
        index[axis] += 1;
        if index[axis] < region.start[axis] + region.count[axis] {
            return;
        }
        index[axis] = region.start[axis];
    }
}
