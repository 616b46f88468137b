//! Halo exchange: `problem` finds the boxes that each pair of ranks trades, and `ghosts` is what a
//! run does with them.

mod builder;
mod ghosts;
mod problem;

use std::fmt;
use std::marker::PhantomData;

pub use builder::HaloBuilder;
use bytemuck::Pod;
use ghosts::{Ghosts, Way};

use super::flight::{Fields, Handle, handle_methods};
use crate::arrays::written;
use crate::layout::shape_text;
use crate::memory::Span;
use crate::{Array, Dtype, ElementsMut, Layout, Pending, Reducible, Result, Started};

/// A plan that fills the ghost cells of an array of `T` from the ranks that own those points, or
/// adds them back into their owners.
///
/// Ghosts beyond a wall, and padding, are neither read nor written. A rank sends one message to
/// each peer, with all its fields, faces, edges and corners. A run allocates nothing.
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
    handle: Handle<Ghosts>,
    layout: Layout,
    element_bytes: usize,
    fields: usize,
    /// The widths, periodic axes and corners, in words.
    form: String,
    element: PhantomData<T>,
}

impl<T: Pod> Halo<T> {
    /// Begins a plan for the ghosts of this rank's `layout`.
    pub fn builder(layout: &Layout) -> HaloBuilder<T> {
        HaloBuilder::new(layout)
    }

    /// This rank's part of the array.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// How many arrays each run serves.
    pub fn fields(&self) -> usize {
        self.fields
    }

    /// Zeros for all fields.
    pub fn allocate(&self) -> Result<Array<T>> {
        Array::zeros(self.fields * self.layout.len())
    }

    /// Fills the ghosts. With several fields, `array` holds them one after another.
    pub fn update(&mut self, array: &mut (impl ElementsMut<T> + ?Sized)) -> Result<()> {
        self.run(Way::Update, array)
    }

    /// As [`update`](Self::update), with an array for each field.
    pub fn update_fields(
        &mut self,
        fields: &mut [&mut (impl ElementsMut<T> + ?Sized)],
    ) -> Result<()> {
        self.run_fields(Way::Update, fields)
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
        let job = (Way::UpdateWhileRead, Fields::Stacked(Span::of_raw(array)));
        // SAFETY: the guard ends the run before the borrow ends, also when unwinding. Between its
        // start and its finish, such a run only reads.
        let (guard, array) = unsafe { (self.handle.start(job)?, &*array) };
        let result = work(self, array);
        guard.finish().and(result)
    }

    /// As [`overlap`](Self::overlap), with a slice for each field.
    pub fn overlap_fields<R>(
        &mut self,
        fields: &mut [&mut [T]],
        work: impl FnOnce(&Self, &[&[T]]) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: both kinds of reference to a slice have the layout of a pointer to it.
        let pointers = unsafe { &*(std::ptr::from_mut(fields) as *const [*mut [T]]) };
        let spans = &mut pointers.iter().map(|&field| Span::of_raw(field));
        // SAFETY: as above, and as in `overlap`.
        let (guard, fields) = unsafe {
            let guard = self.handle.start((Way::UpdateWhileRead, Fields::Separate(spans)))?;
            (guard, &*(std::ptr::from_ref(pointers) as *const [&[T]]))
        };
        let result = work(self, fields);
        guard.finish().and(result)
    }

    /// Starts an update of an array that the returned value owns until it is finished: a vector,
    /// an [`Array`] or the like. It does not wait for other ranks.
    pub fn start<A>(&mut self, array: A) -> Started<A>
    where
        A: ElementsMut<T> + 'static,
    {
        self.start_owned(Way::Update, array)
    }

    /// Starts an update that [`finish`](Self::finish) ends.
    ///
    /// # Safety
    /// Until then, or until `self` is dropped, the array stays valid, nothing else writes it, and
    /// nothing reads its ghosts.
    pub unsafe fn start_raw(&mut self, array: *mut [T]) -> Result<()> {
        // SAFETY: as promised.
        unsafe { self.handle.start_raw((Way::Update, Fields::Stacked(Span::of_raw(array)))) }
    }

    handle_methods!();

    /// A run or a raw start: an update, or else an accumulation of this type. A lone array is stacked.
    ///
    /// # Safety
    /// As for `start_raw`.
    pub(crate) unsafe fn run_spans(
        &mut self,
        summed: Option<Dtype>,
        arrays: &[Span],
        is_start: bool,
    ) -> Result<()> {
        let (way, each) =
            (summed.map_or(Way::Update, |_| Way::Accumulate(summed)), &mut arrays.iter().copied());
        let fields =
            if let &[all] = arrays { Fields::Stacked(all) } else { Fields::Separate(each) };
        // SAFETY: as promised.
        unsafe { self.handle.run_or_start((way, fields), is_start) }
    }

    fn run(&mut self, way: Way, array: &mut (impl ElementsMut<T> + ?Sized)) -> Result<()> {
        // SAFETY: the slice is borrowed for the call.
        unsafe { self.handle.engine.run((way, Fields::Stacked(written(array)))) }
    }

    fn run_fields(
        &mut self,
        way: Way,
        fields: &mut [&mut (impl ElementsMut<T> + ?Sized)],
    ) -> Result<()> {
        let spans = &mut fields.iter_mut().map(|field| written(*field));
        // SAFETY: as in `run`.
        unsafe { self.handle.engine.run((way, Fields::Separate(spans))) }
    }

    fn start_owned<A>(&mut self, way: Way, array: A) -> Started<A>
    where
        A: ElementsMut<T> + 'static,
    {
        // SAFETY: the pending value keeps the array.
        Pending::new(array, |array| unsafe {
            self.handle.start((way, Fields::Stacked(written(array))))
        })
    }
}

impl<T: Reducible> Halo<T> {
    /// The reverse of an update: adds each ghost to the point that it stands for, and zeroes it.
    ///
    /// A point takes its own rank's ghosts first and then those of the others in rank order, so
    /// every method and thread count gives the same bits.
    pub fn accumulate(&mut self, array: &mut (impl ElementsMut<T> + ?Sized)) -> Result<()> {
        self.run(Way::Accumulate(Some(T::DTYPE)), array)
    }

    /// As [`accumulate`](Self::accumulate), with an array for each field.
    pub fn accumulate_fields(
        &mut self,
        fields: &mut [&mut (impl ElementsMut<T> + ?Sized)],
    ) -> Result<()> {
        self.run_fields(Way::Accumulate(Some(T::DTYPE)), fields)
    }

    /// As [`start`](Self::start), for [`accumulate`](Self::accumulate).
    pub fn start_accumulate<A>(&mut self, array: A) -> Started<A>
    where
        A: ElementsMut<T> + 'static,
    {
        self.start_owned(Way::Accumulate(Some(T::DTYPE)), array)
    }
}

/// The recipe and the report, for people to read.
impl<T: Pod> fmt::Display for Halo<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, bytes) = (shape_text(self.layout.shape()), self.element_bytes);
        write!(f, "halo of {shape}, elements of {bytes} bytes")?;
        if self.fields > 1 {
            write!(f, ", {} fields", self.fields)?;
        }
        write!(f, ", {}{}{}", self.form, self.handle.messages(), self.handle.summary())
    }
}

impl<T: Pod> fmt::Debug for Halo<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
