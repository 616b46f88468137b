//! Gather-scatter: `ids` or `lists` make the `tables`, the first by way of `pages` and a
//! `rendezvous`, and `groups` runs them.

mod builder;
mod grouping;
mod groups;
mod ids;
mod lists;
mod pages;
mod reduction;
mod rendezvous;
mod tables;
mod walk;

use std::fmt;
use std::iter::Peekable;

pub use builder::GatherScatterBuilder;
use builder::{Given, Problem};
use groups::{Groups, Job};
pub(crate) use reduction::Signature;

use super::common::Agreed;
use super::flight::{Guard, Handle, handle_methods};
use crate::arrays::written;
use crate::memory::Span;
use crate::tune::{self, Choices};
use crate::{Dtype, ElementsMut, Operator, Pending, Reducible, Reduction, Result, Started};
use gridloom_kernels::fold::Folds;

/// A plan that combines the values of all entries that have the same id, on any rank, as
/// spectral-element and finite-element codes do with the copies of a shared point.
///
/// Entries whose ids have the same magnitude form a group. Id 0 takes no part, and a negative id is
/// *flagged*. A run combines a group's unflagged members and writes the result to all members; with
/// none unflagged, that is the operator's identity. Each rank folds its members in index order, and
/// those results are folded in rank order, so every copy, method and thread count has the same bits.
///
/// One plan serves every [`Reducible`] type, operator and number of components. Runs, starts and
/// finishes are collective, with the same of these on all ranks. A slice of the wrong length is an
/// error here and, if there are other ranks, poisons the communicator.
///
/// ```
/// use gridloom::{Communicator, GatherScatter, Operator};
///
/// let sums = Communicator::threads(2, |comm| {
///     let ids = [[1, 2, 2], [2, 0, 1]][comm.rank()];
///     let mut plan = GatherScatter::builder(&ids).comm(comm).build()?;
///     let mut values = [[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]][comm.rank()];
///     plan.apply(&mut values, Operator::Add)?;
///     gridloom::Result::Ok(values)
/// })?;
/// assert_eq!(sums, [Ok([31.0, 15.0, 15.0]), Ok([15.0, 20.0, 31.0])]);
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct GatherScatter {
    handle: Handle<Groups>,
    /// These bind it again for wider values.
    problem: Problem,
    choices: Choices,
    agreed: Agreed,
}

impl GatherScatter {
    /// Begins a plan from the id of each of this rank's entries. Ids may be sparse and in any order.
    pub fn builder(ids: &[i64]) -> GatherScatterBuilder<'_> {
        GatherScatterBuilder::new(Given::Ids(ids))
    }

    /// Begins a plan for `len` entries from lists of their indices, each list with its peer.
    ///
    /// The i-th entry that a rank sends to a peer is combined into the i-th that the peer receives
    /// from it. Values are sent as they were before the run, and folded in rank order. An index may
    /// occur more than once, and a rank may be its own peer. A transposed run swaps the lists.
    ///
    /// ```
    /// use gridloom::{Communicator, GatherScatter, Operator};
    ///
    /// let sums = Communicator::threads(3, |comm| {
    ///     let (next, previous) = ((comm.rank() + 1) % 3, (comm.rank() + 2) % 3);
    ///     let builder = GatherScatter::from_lists(2, [(next, [1])], [(previous, [0])]);
    ///     let mut values = [100, comm.rank() as i32];
    ///     builder.comm(comm).build()?.apply(&mut values, Operator::Add)?;
    ///     gridloom::Result::Ok(values)
    /// })?;
    /// assert_eq!(sums, [Ok([102, 0]), Ok([100, 1]), Ok([101, 2])]);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn from_lists(
        len: usize,
        sends: impl IntoIterator<Item = (usize, impl AsRef<[usize]>)>,
        receives: impl IntoIterator<Item = (usize, impl AsRef<[usize]>)>,
    ) -> GatherScatterBuilder<'static> {
        let lists = lists::copied(sends).and_then(|sends| Ok([sends, lists::copied(receives)?]));
        GatherScatterBuilder::new(Given::Lists(len, lists.map(std::sync::Arc::new)))
    }

    /// For each of this rank's entries, whether it is flagged.
    pub fn flags(&self) -> &[bool] {
        &self.problem.topology.flags
    }

    /// For each entry, the members of its group on all ranks, flagged or not; 1 for id 0. With
    /// lists, one more than the values that it receives.
    pub fn multiplicity(&self) -> Result<Vec<usize>> {
        self.problem.topology.multiplicity()
    }

    /// Makes room for this many values of `T` for each entry, in all arrays together. Collective.
    ///
    /// A new plan has room for 8 bytes. A run that needs more makes it too, but then allocates,
    /// and waits for the other ranks even in a start. Either way, the stage times begin anew.
    pub fn reserve<T: Reducible>(&mut self, components: usize) -> Result<()> {
        let signature = Signature::checked(T::DTYPE, Operator::Add.interleaved(components), 1);
        let bytes = self.agreed.comm.agree(signature)?.record_bytes();
        self.agreed.comm.require_same(&[("an entry's size", format!("{bytes} bytes"))])?;
        self.grow(bytes)
    }

    /// Combines the values of each group, in place.
    pub fn apply<T: Reducible>(
        &mut self,
        values: &mut (impl ElementsMut<T> + ?Sized),
        how: impl Into<Reduction>,
    ) -> Result<()> {
        self.apply_fields(&mut [values], how)
    }

    /// As [`apply`](Self::apply), for several arrays in the same messages.
    pub fn apply_fields<T: Reducible>(
        &mut self,
        fields: &mut [&mut (impl ElementsMut<T> + ?Sized)],
        how: impl Into<Reduction>,
    ) -> Result<()> {
        let arrays = &mut fields.iter_mut().map(|field| written(*field)).peekable();
        let job = self.job(T::DTYPE, how.into(), arrays)?;
        // SAFETY: the slices are borrowed for the call.
        unsafe { self.handle.engine.run(job) }
    }

    /// Starts a run, calls `work` while the data travels, and finishes the run. `work` should call
    /// [`test`](Self::test) now and then.
    pub fn overlap<T: Reducible, R>(
        &mut self,
        values: &mut (impl ElementsMut<T> + ?Sized),
        how: impl Into<Reduction>,
        work: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        self.overlap_fields(&mut [values], how, work)
    }

    /// As [`overlap`](Self::overlap), for several arrays in the same messages.
    pub fn overlap_fields<T: Reducible, R>(
        &mut self,
        fields: &mut [&mut (impl ElementsMut<T> + ?Sized)],
        how: impl Into<Reduction>,
        work: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        let arrays = &mut fields.iter_mut().map(|field| written(*field));
        // SAFETY: the guard ends the run before the borrows end, also when unwinding.
        let guard = unsafe { self.guarded_start(T::DTYPE, how.into(), arrays) }?;
        let result = work(self);
        guard.finish().and(result)
    }

    /// Starts a run on an array that the returned value owns until it is finished, such as a
    /// vector. The shared entries leave first, and the local groups are folded before this returns.
    pub fn start<T: Reducible, A: ElementsMut<T> + 'static>(
        &mut self,
        values: A,
        how: impl Into<Reduction>,
    ) -> Started<A> {
        Pending::new(values, |values| {
            let arrays = &mut [written(values)].into_iter();
            // SAFETY: the pending value keeps the array.
            unsafe { self.guarded_start(T::DTYPE, how.into(), arrays) }
        })
    }

    /// Starts a run on each of `fields` that [`finish`](Self::finish) ends.
    ///
    /// # Safety
    /// Until then, or until `self` is dropped, the arrays stay valid and apart, and nothing else
    /// uses them.
    pub unsafe fn start_raw_fields<T: Reducible>(
        &mut self,
        fields: &[*mut [T]],
        how: impl Into<Reduction>,
    ) -> Result<()> {
        let arrays = &mut fields.iter().map(|&field| Span::of_raw(field)).peekable();
        let job = self.job(T::DTYPE, how.into(), arrays)?;
        // SAFETY: as promised.
        unsafe { self.handle.start_raw(job) }
    }

    handle_methods!();

    /// A run or a raw start on values of a [`Reducible`] type.
    ///
    /// # Safety
    /// As for `start_raw_fields`.
    pub(crate) unsafe fn run_spans(
        &mut self,
        (dtype, how): (Dtype, Reduction),
        arrays: &[Span],
        is_start: bool,
    ) -> Result<()> {
        let arrays = &mut arrays.iter().copied().peekable();
        let job = self.job(dtype, how, arrays)?;
        // SAFETY: as promised.
        unsafe { self.handle.run_or_start(job, is_start) }
    }

    /// # Safety
    /// As for [`Handle::start`].
    unsafe fn guarded_start(
        &mut self,
        dtype: Dtype,
        reduction: Reduction,
        arrays: &mut dyn ExactSizeIterator<Item = Span>,
    ) -> Result<Guard> {
        let arrays = &mut arrays.peekable();
        let job = self.job(dtype, reduction, arrays)?;
        // SAFETY: as promised.
        unsafe { self.handle.start(job) }
    }

    /// Makes room for the job if need be. The run reports what else is wrong with it.
    fn job<'a>(
        &mut self,
        dtype: Dtype,
        reduction: Reduction,
        arrays: &'a mut Peekable<impl ExactSizeIterator<Item = Span>>,
    ) -> Result<Job<'a>> {
        let signature = Signature::checked(dtype, reduction, arrays.len()).unwrap_or_default();
        // Components that the arrays do not have must not be given memory.
        let is_real =
            |first: &Span| first.len() == self.flags().len() * reduction.components * dtype.size();
        if signature.record_bytes() > self.problem.record_bytes
            && arrays.peek().is_some_and(is_real)
        {
            self.handle.engine.lock().require_idle()?;
            let comm = &self.agreed.comm;
            comm.meet_to_grow(
                self.agreed.context().name.activity(format!("applying {signature}")),
            )?;
            comm.require_same(&[("the run", signature.to_string())])?;
            self.grow(signature.record_bytes())?;
        }
        Ok(Job { dtype, reduction, arrays })
    }

    /// Collective.
    fn grow(&mut self, record_bytes: usize) -> Result<()> {
        if record_bytes > self.problem.record_bytes {
            self.handle.engine.lock().require_idle()?;
            let wider = Problem { record_bytes, ..self.problem.clone() };
            let program = tune::rebind(&wider, &self.agreed.context(), &self.choices)?;
            (self.handle.engine.lock().program, self.problem) = (program, wider);
        }
        Ok(())
    }
}

/// The recipe and the report, for people to read.
impl fmt::Display for GatherScatter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tables = self.problem.topology.tables.iter().flat_map(|tables| tables.all());
        let mebibytes = tables.map(Folds::bytes).sum::<usize>() as f64 / f64::from(1 << 20);
        let entries = self.flags().len();
        write!(
            f,
            "gather-scatter of {entries} entries on this rank, with {mebibytes:.1} MiB of indices"
        )?;
        write!(f, "{}{}", self.handle.messages(), self.handle.summary())
    }
}

impl fmt::Debug for GatherScatter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
