//! Transposes and reshapes: `geometry` has the boxes, `problem` their patterns, and `copies` is
//! what a run does.

mod builder;
mod copies;
mod geometry;
mod problem;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use builder::Given;
pub use builder::RedistributeBuilder;
use bytemuck::Pod;
use copies::{Arrays, Copies};

use super::flight::{Fields, Handle, handle_methods};
use crate::arrays::{read, written};
use crate::layout::shape_text;
use crate::memory::Span;
use crate::{Array, Compression, Elements, ElementsMut, Layout, Pending, Result, Started};

/// A plan that moves an array of `T` from one set of layouts to another: a transpose between
/// pencils, a reshape of bricks, or anything else.
///
/// Source boxes must not overlap. Target boxes may overlap or leave points out, but the plan then
/// has no reverse. Ghosts and padding are neither sent nor written. Make the plan once and run it
/// often, on any arrays: a run allocates nothing and leaves its source unchanged.
///
/// Runs, starts and finishes are collective. A slice of the wrong length is an error here and, if
/// there are other ranks, poisons the communicator.
///
/// ```
/// use gridloom::{Communicator, Layout, Redistribute};
///
/// let columns = Communicator::threads(2, |comm| {
///     let rows = Layout::split(&[2, 4], &[2, 1], comm)?;
///     let columns = Layout::split(&[2, 4], &[1, 2], comm)?.with_order(&[1, 0])?;
///     let mut plan = Redistribute::<u8>::builder(&rows, &columns).comm(comm).build()?;
///     let mut column = columns.zeros()?;
///     plan.run(&[[0, 1, 2, 3], [10, 11, 12, 13]][comm.rank()], &mut column)?;
///     gridloom::Result::Ok(column)
/// })?;
/// assert_eq!(columns, [Ok(vec![0, 10, 1, 11]), Ok(vec![2, 12, 3, 13])]);
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct Redistribute<T: Pod> {
    handle: Handle<Copies>,
    facts: Arc<Facts>,
    /// 1 for the handle that [`reversed`](Self::reversed) gives.
    direction: usize,
    element: PhantomData<T>,
}

/// What was settled when the plan was made.
struct Facts {
    layouts: [Layout; 2],
    element_bytes: usize,
    fields: usize,
    grid: Vec<usize>,
    compression: Option<Compression>,
}

impl<T: Pod> Redistribute<T> {
    /// Begins a plan from this rank's `source` layout to its `target` layout.
    pub fn builder(source: &Layout, target: &Layout) -> RedistributeBuilder<T> {
        RedistributeBuilder::new(Given::Layouts(Box::new([source.clone(), target.clone()])))
    }

    /// Begins a plan from pencils along axis `from` to pencils along axis `to`, on a process grid
    /// that the plan can choose.
    ///
    /// A pencil holds its axis whole and fastest in memory, and the other axes follow it
    /// cyclically. The grid divides those other axes in ascending order, so plans with the same
    /// [`grid`](Self::grid) agree on each pencil.
    pub fn transpose(shape: &[usize], from: usize, to: usize) -> RedistributeBuilder<T> {
        RedistributeBuilder::new(Given::Pencils { shape: shape.to_vec(), axes: [from, to] })
    }

    /// This rank's part of the array before a run.
    pub fn source(&self) -> &Layout {
        &self.facts.layouts[self.direction]
    }

    /// This rank's part of the array after a run.
    pub fn target(&self) -> &Layout {
        &self.facts.layouts[1 - self.direction]
    }

    /// The process grid of a [`transpose`](Self::transpose).
    pub fn grid(&self) -> Option<&[usize]> {
        Some(&self.facts.grid[..]).filter(|grid| !grid.is_empty())
    }

    /// How many arrays each run moves.
    pub fn fields(&self) -> usize {
        self.facts.fields
    }

    /// Zeros for all fields of the source.
    pub fn allocate_source(&self) -> Result<Array<T>> {
        Array::zeros(self.facts.fields * self.source().len())
    }

    /// Zeros for all fields of the target.
    pub fn allocate_target(&self) -> Result<Array<T>> {
        Array::zeros(self.facts.fields * self.target().len())
    }

    /// Zeros for whichever is larger, to run in place.
    pub fn allocate_in_place(&self) -> Result<Array<T>> {
        Array::zeros(self.facts.fields * self.source().len().max(self.target().len()))
    }

    /// Moves `source` into `target`. With several fields, each holds them one after another.
    pub fn run(
        &mut self,
        source: &(impl Elements<T> + ?Sized),
        target: &mut (impl ElementsMut<T> + ?Sized),
    ) -> Result<()> {
        // SAFETY: the slices are borrowed for the call.
        unsafe { self.handle.engine.run(self.job(read(source), written(target))) }
    }

    /// As [`run`](Self::run), with an array for each field.
    pub fn run_fields(
        &mut self,
        sources: &[&(impl Elements<T> + ?Sized)],
        targets: &mut [&mut (impl ElementsMut<T> + ?Sized)],
    ) -> Result<()> {
        let sources = &mut sources.iter().map(|field| read(*field));
        let targets = &mut targets.iter_mut().map(|field| written(*field));
        let arrays = Arrays::Apart([Fields::Separate(sources), Fields::Separate(targets)]);
        // SAFETY: as in `run`.
        unsafe { self.handle.engine.run((self.direction, arrays)) }
    }

    /// As [`run`](Self::run), with source and target both at the start of `array`, which is long
    /// enough for either. The workspace takes a copy of the source.
    pub fn run_in_place(&mut self, array: &mut (impl ElementsMut<T> + ?Sized)) -> Result<()> {
        // SAFETY: as in `run`.
        unsafe { self.handle.engine.run((self.direction, Arrays::InPlace(written(array)))) }
    }

    /// Moves an array that is laid out as the target back into the layout of the source.
    pub fn reverse(
        &mut self,
        target: &(impl Elements<T> + ?Sized),
        source: &mut (impl ElementsMut<T> + ?Sized),
    ) -> Result<()> {
        self.reversed()?.run(target, source)
    }

    /// The same plan with source and target swapped, to go back in any of the ways that it can go
    /// forth. The two share their workspace, and are in flight together.
    ///
    /// The error, the same on all ranks, says why there is no reverse.
    pub fn reversed(&self) -> Result<Redistribute<T>> {
        self.handle.engine.lock().program.work.no_reverse.clone().map_or(Ok(()), Err)?;
        let (handle, facts) = (self.handle.shared(), self.facts.clone());
        Ok(Redistribute { handle, facts, direction: 1 - self.direction, element: PhantomData })
    }

    /// Starts a run, calls `work` while the data travels, and finishes the run. `work` should call
    /// [`test`](Self::test) now and then.
    ///
    /// ```
    /// # let comm = gridloom::Communicator::world()?;
    /// let mut plan = gridloom::Redistribute::<f32>::transpose(&[64, 64], 1, 0).comm(&comm).build()?;
    /// let (rows, mut columns) = (plan.allocate_source()?, plan.allocate_target()?);
    /// let sum = plan.overlap(&rows, &mut columns, |plan| {
    ///     let mut sum = 0.0;
    ///     for row in rows.chunks(64) {
    ///         sum += row.iter().sum::<f32>();
    ///         plan.test()?;
    ///     }
    ///     Ok(sum)
    /// })?;
    /// # assert_eq!(sum, 0.0);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn overlap<R>(
        &mut self,
        source: &(impl Elements<T> + ?Sized),
        target: &mut (impl ElementsMut<T> + ?Sized),
        work: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the guard ends the run before the borrows end, also when unwinding.
        let guard = unsafe { self.handle.start(self.job(read(source), written(target))) }?;
        let result = work(self);
        guard.finish().and(result)
    }

    /// Starts a run on arrays that the returned value owns until it is finished: vectors,
    /// [`Array`]s or the like. It does not wait for other ranks.
    pub fn start<A, B>(&mut self, source: A, target: B) -> Started<(A, B)>
    where
        A: Elements<T> + 'static,
        B: ElementsMut<T> + 'static,
    {
        Pending::new((source, target), |(source, target)| {
            let job = self.job(read(&*source), written(target));
            // SAFETY: the pending value keeps the arrays.
            unsafe { self.handle.start(job) }
        })
    }

    /// Starts a run that [`finish`](Self::finish) ends.
    ///
    /// # Safety
    /// Until then, or until `self` is dropped, both arrays stay valid and apart, nothing changes
    /// the source, and nothing else uses the target.
    pub unsafe fn start_raw(&mut self, source: *const [T], target: *mut [T]) -> Result<()> {
        let job = self.job(Span::of_raw(source), Span::of_raw(target));
        // SAFETY: as promised.
        unsafe { self.handle.start_raw(job) }
    }

    /// A run or a raw start. A lone array is stacked, and may begin where its target does.
    ///
    /// # Safety
    /// As for `start_raw`.
    pub(crate) unsafe fn run_spans(
        &mut self,
        is_reverse: bool,
        arrays: [&[Span]; 2],
        is_start: bool,
    ) -> Result<()> {
        let direction = if is_reverse { self.reversed()?.direction } else { self.direction };
        let [mut sources, mut targets] = arrays.map(|side| side.iter().copied());
        let arrays = match arrays {
            [&[from], &[to]] if from.start() == to.start() => {
                Arrays::InPlace(if from.len() > to.len() { from } else { to })
            }
            [&[from], &[to]] => Arrays::Apart([from, to].map(Fields::Stacked)),
            _ => Arrays::Apart([Fields::Separate(&mut sources), Fields::Separate(&mut targets)]),
        };
        // SAFETY: as promised.
        unsafe { self.handle.run_or_start((direction, arrays), is_start) }
    }

    fn job(&self, source: Span, target: Span) -> (usize, Arrays<'static>) {
        (self.direction, Arrays::Apart([source, target].map(Fields::Stacked)))
    }

    handle_methods!();
}

/// The recipe and the report, for people to read.
impl<T: Pod> fmt::Display for Redistribute<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, bytes) = (shape_text(self.source().shape()), self.facts.element_bytes);
        write!(f, "redistribution of {shape}, elements of {bytes} bytes")?;
        if self.facts.fields > 1 {
            write!(f, ", {} fields", self.facts.fields)?;
        }
        self.grid().map_or(Ok(()), |grid| write!(f, ", grid {}", shape_text(grid)))?;
        self.facts.compression.map_or(Ok(()), |how| write!(f, ", compression {how}"))?;
        for (name, direction) in [("forward", self.direction), ("reverse", 1 - self.direction)] {
            match self.handle.engine.lock().program.exchanges.get(direction) {
                Some(exchange) if exchange.crosses_ranks() => {
                    write!(f, "\n  {name} by {}", exchange.mode())?
                }
                Some(_) => write!(f, "\n  {name} by a copy within each rank")?,
                None => write!(f, "\n  no {name}")?,
            }
        }
        for (name, layout) in [("from", self.source()), ("to", self.target())] {
            write!(f, "\n  this rank: {name} {} in order {:?}", layout.region(), layout.order())?;
        }
        f.write_str(&self.handle.summary())
    }
}

impl<T: Pod> fmt::Debug for Redistribute<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
