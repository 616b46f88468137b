//! The caller's own function between two transforms.

use std::marker::PhantomData;
use std::ops::Deref;
use std::{ptr, slice};

use gridloom_base::choices;
use gridloom_kernels::map::{Callback, Function, MapBlock, advance_index};

use super::plan::{AgreedTrip, MapPlan, several_fields};
use crate::geometry::Dims;
use crate::memory::Span;
use crate::ops::common::printed_as;
use crate::ops::fft::FftPlan;
use crate::{Direction, Fft, Result, Sample};

choices! {
    /// Where a [`Map`]'s function works.
    pub enum Space("space") {
        /// On the modes, between a forward and a backward transform.
        #[default]
        Spectral = "spectral",
        /// On the points, between a backward and a forward transform.
        Physical = "physical",
    }
}

/// A plan that transforms arrays of `T`, gives blocks of all fields to your function, and transforms its
/// results back.
///
/// The plan takes its shape, layouts, kinds, padding, norm and options from an [`Fft`], which it does not
/// need afterwards. Each run gives the function every point of this rank's box once, in any order and
/// from several threads at once. The function must not call gridloom.
///
/// ```
/// use gridloom::{Communicator, Fft, Map};
///
/// let fft = Fft::<f64>::builder(&[8, 6]).comm(&Communicator::world()?).build()?;
/// let mut remove_mean = Map::spectral(&fft, 1, 1, |block| {
///     let (indices, modes) = (block.indices(), block.input(0));
///     for ((result, &mode), index) in block.output(0).iter_mut().zip(modes).zip(indices) {
///         *result = if *index == [0, 0] { 0.0.into() } else { mode };
///     }
/// })?;
/// let mut u = fft.input().tabulate(|at| at[1] as f64)?;
/// remove_mean.apply_in_place(&mut u)?;
/// assert!(u.first().is_none_or(|first| (first + 2.5).abs() < 1e-14));
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct Map<T: Sample> {
    inner: MapPlan,
    sample: PhantomData<T>,
}

impl<T: Sample> Map<T> {
    /// Makes a plan from fields to fields, whose `function` gets blocks of the FFT's output. Collective:
    /// it fails on all ranks or on none.
    pub fn spectral<S: Sample>(
        fft: &Fft<T, S>,
        inputs: usize,
        outputs: usize,
        function: impl Fn(&mut Block<S>) + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::new(&fft.inner, Space::Spectral, [inputs, outputs], function)
    }

    /// Makes a plan from spectra to spectra, whose `function` gets blocks of the FFT's input. Collective:
    /// it fails on all ranks or on none.
    pub fn physical<Field: Sample>(
        fft: &Fft<Field, T>,
        inputs: usize,
        outputs: usize,
        function: impl Fn(&mut Block<Field>) + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::new(&fft.inner, Space::Physical, [inputs, outputs], function)
    }

    fn new<V: Sample>(
        fft: &FftPlan,
        space: Space,
        fields: [usize; 2],
        function: impl Fn(&mut Block<V>) + Send + Sync + 'static,
    ) -> Result<Self> {
        let erased = Box::new(move |block: &MapBlock| function(&mut Block::new(block)));
        Ok(Map { inner: callback(fft, space, fields, erased)?, sample: PhantomData })
    }

    several_fields!();
}

printed_as!([T: Sample] Map<T>);

/// Makes the plan from so many inputs to so many outputs. Collective.
pub(crate) fn callback(
    fft: &FftPlan,
    space: Space,
    fields: [usize; 2],
    function: Callback,
) -> Result<MapPlan> {
    let first = if space == Space::Spectral { Direction::Forward } else { Direction::Backward };
    let operation = format!("a map in {space} space");
    let trip = AgreedTrip::of_fft(fft, fft.round_trip(first, true), &operation, fields, &[])?;
    let map = trip.map(Function::Callback(function));
    trip.like(fft, &|_| Ok(map.clone()))
}

/// A box of all fields of a [`Map`], with values of type `V`. Each field's points lie without gaps, in
/// the same order. The outputs begin with arbitrary values.
///
/// On a GPU there is one block, in device memory. Queue kernels on its
/// [`addresses`](Self::addresses) in its [`stream`](Self::stream).
pub struct Block<'a, V> {
    block: &'a MapBlock,
    strides: Dims,
    values: PhantomData<&'a mut V>,
}

impl<'a, V> Block<'a, V> {
    /// `V` must be the map's type, or else have no size.
    pub(crate) fn new(block: &'a MapBlock) -> Self {
        Block { block, strides: block.strides(), values: PhantomData }
    }

    /// The global index of the first point.
    pub fn start(&self) -> &'a [usize] {
        &self.block.region.start
    }

    /// The number of points along each axis, which is at least one.
    pub fn count(&self) -> &'a [usize] {
        &self.block.region.count
    }

    /// The axes from slowest to fastest in memory.
    pub fn order(&self) -> &'a [usize] {
        &self.block.order
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The number of points.
    pub fn points(&self) -> usize {
        self.block.region.volume()
    }

    /// The global index of each point, in the order of memory.
    pub fn indices(
        &self,
    ) -> impl Iterator<Item = impl Deref<Target = [usize]> + use<V>> + use<'a, V> {
        let MapBlock { region, order, .. } = self.block;
        let mut next = region.start;
        (0..region.volume()).map(move |_| {
            let index = next;
            advance_index(&mut next, region, order);
            index
        })
    }

    /// The elements from the start of one field to the start of the next.
    pub fn field_stride(&self) -> usize {
        self.block.field_stride
    }

    /// The addresses of the first input and of the first output.
    pub fn addresses(&self) -> (*const V, *mut V) {
        (self.block.inputs.start().cast(), self.block.outputs.start().cast())
    }

    /// The `cudaStream_t` of a plan on a GPU.
    pub fn stream(&self) -> Option<*mut std::ffi::c_void> {
        self.block.stream.map(ptr::with_exposed_provenance_mut)
    }
}

impl<'a, V: Sample> Block<'a, V> {
    /// The values of one input. Panics if there is no such field, or on a GPU.
    pub fn input(&self, field: usize) -> &'a [V] {
        // SAFETY: the pass lends the inputs for this call of the function, and nothing writes them.
        unsafe { slice::from_raw_parts(self.field(self.block.inputs, field), self.points()) }
    }

    /// The values of one output. Panics if there is no such field, or on a GPU.
    pub fn output(&mut self, field: usize) -> &mut [V] {
        let [values] = self.outputs([field]);
        values
    }

    /// The values of several outputs at once. Panics unless they exist and differ, or on a GPU.
    pub fn outputs<const N: usize>(&mut self, fields: [usize; N]) -> [&mut [V]; N] {
        let differ = (0..N).all(|index| !fields[..index].contains(&fields[index]));
        assert!(differ, "the outputs {fields:?} must differ");
        // SAFETY: the pass lends the outputs, which lie apart from the inputs and from each other, and
        // `self` stays borrowed.
        fields.map(|field| unsafe {
            slice::from_raw_parts_mut(self.field(self.block.outputs, field), self.points())
        })
    }

    fn field(&self, all: Span, field: usize) -> *mut V {
        assert!(self.block.stream.is_none(), "a block on a GPU has only addresses");
        let fields = all.len() / (self.field_stride() * size_of::<V>());
        assert!(field < fields, "the map has no field {field} among these {fields}");
        all.start().cast::<V>().wrapping_add(field * self.field_stride())
    }
}
