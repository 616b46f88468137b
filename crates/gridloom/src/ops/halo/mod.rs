//! Halo exchange. `links` finds the boxes that each pair of ranks trades, and `problem` turns them into steps.

mod builder;
mod links;
mod plan;
mod problem;
mod sides;

use std::marker::PhantomData;

pub(crate) use builder::HaloArguments;
pub use builder::HaloBuilder;
use bytemuck::Pod;
pub(crate) use plan::{HaloPlan, accumulation, update};
pub use sides::GhostSides;

use super::common::printed_as;
use super::variants::Variants;
use crate::exec::{Fields, Run, Writable, plan_methods};
use crate::memory::Span;
use crate::{Array, ElementsMut, Layout, Reducible, Result, Started};

/// A plan that fills the ghost cells of an array of `T` from the ranks that own those points, or
/// adds them back into their owners.
///
/// Ghosts beyond a wall, and padding, are neither read nor written. A rank sends one message to
/// each peer, with all its fields, faces, edges and corners.
///
/// Runs, starts and finishes are collective. A slice of the wrong length is an error here and, if
/// there are other ranks, poisons the communicator.
///
/// ```
/// use gridloom::{Communicator, Halo, Layout};
///
/// let lines = Communicator::threads(2, |comm| {
///     let layout = Layout::split(&[6], &[2], comm)?.with_ghosts(&[(1, 1)])?;
///     let mut halo = Halo::<i32>::builder(&layout).periodic(&[true]).comm(comm).build()?;
///     let mut line = [[0, 10, 11, 12, 0], [0, 13, 14, 15, 0]][comm.rank()];
///     halo.update(&mut line)?;
///     gridloom::Result::Ok(line)
/// })?;
/// assert_eq!(lines, [Ok([15, 10, 11, 12, 13]), Ok([12, 13, 14, 15, 10])]);
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct Halo<T: Pod> {
    inner: HaloPlan,
    by_sides: Variants<GhostSides, Halo<T>>,
    element: PhantomData<T>,
}

impl<T: Pod> Halo<T> {
    fn of(inner: HaloPlan) -> Halo<T> {
        Halo { inner, by_sides: Variants(Vec::new()), element: PhantomData }
    }

    /// Begins a plan for the ghosts of this rank's `layout`.
    pub fn builder(layout: &Layout) -> HaloBuilder<T> {
        HaloBuilder::new(layout)
    }

    /// This rank's part of the array.
    pub fn layout(&self) -> &Layout {
        &self.inner.arguments.layout
    }

    /// How many arrays each run serves.
    pub fn fields(&self) -> usize {
        self.inner.arguments.fields
    }

    /// Zeros for all fields.
    pub fn allocate(&self) -> Result<Array<T>> {
        Array::zeros(self.fields() * self.layout().len())
    }

    /// The plan for only some sides of the box: a (low, high) pair for each axis, the same on all ranks.
    /// The result shares this plan's workspace. The first call with each choice makes it, and is collective.
    ///
    /// ```
    /// use gridloom::{Halo, Layout};
    ///
    /// let layout = Layout::new(&[3], &[0], &[3])?.with_ghosts(&[(1, 1)])?;
    /// let mut halo = Halo::<i32>::builder(&layout).periodic(&[true]).build()?;
    /// let mut line = [0, 1, 2, 3, 0];
    /// halo.sides(&[(false, true)])?.update(&mut line)?;
    /// assert_eq!(line, [0, 1, 2, 3, 1]);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn sides(&mut self, sides: &[(bool, bool)]) -> Result<&mut Halo<T>> {
        let HaloPlan { arguments, comm, .. } = &self.inner;
        let sides = comm.collectively(|| GhostSides::new(sides, arguments.widths.len()))?;
        if sides.are_all() {
            return Ok(self);
        }
        let run = |sides: &GhostSides| format!("run on the sides {sides}");
        let make = |&sides: &GhostSides| arguments.on_sides(sides).build().map(Halo::of);
        let index = self.by_sides.find_or_make(comm, sides, run, make)?;
        Ok(&mut self.by_sides.0[index].1)
    }

    /// Fills the ghosts. With several fields, `array` holds them one after another.
    pub fn update(&mut self, array: &mut (impl ElementsMut<T> + ?Sized)) -> Result<()> {
        self.inner.plan.run(update(Fields::Stacked(Writable::new(array))))
    }

    /// As [`update`](Self::update), with an array for each field.
    pub fn update_fields(
        &mut self,
        fields: &mut [&mut (impl ElementsMut<T> + ?Sized)],
    ) -> Result<()> {
        let arrays = &mut fields.iter_mut().map(|field| Writable::new(*field));
        self.inner.plan.run(update(Fields::Separate(arrays)))
    }

    /// Starts an update, calls `work` while the data travels, and finishes the update.
    ///
    /// `work` may read the array, and should call [`test`](Self::test) now and then. The ghosts
    /// are only complete afterwards. On a GPU, queue your kernels between [`start`](Self::start)
    /// and its finish instead.
    pub fn overlap<R>(
        &mut self,
        array: &mut [T],
        work: impl FnOnce(&Self, &[T]) -> Result<R>,
    ) -> Result<R> {
        let array: *mut [T] = array;
        // SAFETY: the run ends within the borrow of the array.
        let run = update(Fields::Stacked(unsafe { Writable::from_raw(Span::of_raw(array)) }));
        // SAFETY: the run writes only in its start and its finish, and the shared reference lives only between the two.
        let read_meanwhile = || work(self, unsafe { &*array });
        self.inner.plan.overlap(Run { is_read_meanwhile: true, ..run }, read_meanwhile)
    }

    /// As [`overlap`](Self::overlap), with a slice for each field.
    pub fn overlap_fields<R>(
        &mut self,
        fields: &mut [&mut [T]],
        work: impl FnOnce(&Self, &[&[T]]) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: both kinds of reference to a slice have the layout of a pointer to it.
        let pointers = unsafe { &*(std::ptr::from_mut(fields) as *const [*mut [T]]) };
        // SAFETY: the run ends within the borrow of the fields.
        let arrays =
            &mut pointers.iter().map(|&field| unsafe { Writable::from_raw(Span::of_raw(field)) });
        let run = Run { is_read_meanwhile: true, ..update(Fields::Separate(arrays)) };
        // SAFETY: the run writes only in its start and its finish, and the shared references live only between the two.
        let shared = || unsafe { &*(std::ptr::from_ref(pointers) as *const [&[T]]) };
        self.inner.plan.overlap(run, || work(self, shared()))
    }

    /// Starts an update of an array that the returned value owns until it is finished: a vector,
    /// an [`Array`] or the like. It does not wait for other ranks.
    pub fn start<A>(&mut self, array: A) -> Started<A>
    where
        A: ElementsMut<T> + 'static,
    {
        self.inner
            .plan
            .start_owned(array, |array| Ok(update(Fields::Stacked(Writable::new(array)))))
    }

    /// Starts an update that [`finish`](Self::finish) ends.
    ///
    /// # Safety
    /// Until then, or until `self` is dropped, the array stays valid, nothing else writes it, and
    /// nothing reads its ghosts.
    pub unsafe fn start_raw(&mut self, array: *mut [T]) -> Result<()> {
        // SAFETY: the caller leaves the array to the run until its finish.
        unsafe {
            self.inner
                .plan
                .start_raw(update(Fields::Stacked(Writable::from_raw(Span::of_raw(array)))))
        }
    }

    plan_methods!(inner.plan);
}

impl<T: Reducible> Halo<T> {
    /// The reverse of an update: adds each ghost to the point that it stands for, and zeroes it.
    ///
    /// A point takes its own rank's ghosts first and then those of the others in rank order, so
    /// every method and thread count gives the same bits.
    pub fn accumulate(&mut self, array: &mut (impl ElementsMut<T> + ?Sized)) -> Result<()> {
        self.inner.plan.run(accumulation(T::DTYPE, Fields::Stacked(Writable::new(array))))
    }

    /// As [`accumulate`](Self::accumulate), with an array for each field.
    pub fn accumulate_fields(
        &mut self,
        fields: &mut [&mut (impl ElementsMut<T> + ?Sized)],
    ) -> Result<()> {
        let arrays = &mut fields.iter_mut().map(|field| Writable::new(*field));
        self.inner.plan.run(accumulation(T::DTYPE, Fields::Separate(arrays)))
    }

    /// As [`start`](Self::start), for [`accumulate`](Self::accumulate).
    pub fn start_accumulate<A>(&mut self, array: A) -> Started<A>
    where
        A: ElementsMut<T> + 'static,
    {
        self.inner.plan.start_owned(array, |array| {
            Ok(accumulation(T::DTYPE, Fields::Stacked(Writable::new(array))))
        })
    }
}

printed_as!([T: Pod] Halo<T>);
