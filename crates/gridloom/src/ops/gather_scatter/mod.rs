//! Gather-scatter. Set-up turns the caller's `ids` or `lists` into `tables` of indices, and `problem`
//! turns those into steps. Ranks find their shared ids by way of `pages` and a `rendezvous`.

mod builder;
mod dot;
mod grouping;
mod ids;
mod lists;
mod pages;
mod plan;
mod problem;
mod rendezvous;
mod tables;
mod walk;

use builder::Connectivity;
pub use builder::GatherScatterBuilder;
use plan::GatherScatterPlan;

use super::common::printed_as;
use crate::exec::{Fields, Readable, Writable, plan_methods};
use crate::memory::Span;
use crate::{Complex64, Elements, ElementsMut, Reducible, Reduction, Result, Sample, Started};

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
    pub(crate) inner: GatherScatterPlan,
}

impl GatherScatter {
    /// Begins a plan from the id of each of this rank's entries. Ids may be sparse and in any order.
    pub fn builder(ids: &[i64]) -> GatherScatterBuilder<'_> {
        GatherScatterBuilder::new(Connectivity::Ids(ids))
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
        GatherScatterBuilder::new(Connectivity::Lists(len, lists.map(std::sync::Arc::new)))
    }

    /// For each of this rank's entries, whether it is flagged.
    pub fn flags(&self) -> &[bool] {
        &self.inner.problem.topology.flags
    }

    /// For each entry, the members of its group on all ranks, flagged or not; 1 for id 0. With
    /// lists, one more than the values that it receives.
    pub fn multiplicity(&self) -> Result<Vec<usize>> {
        self.inner.problem.topology.multiplicity()
    }

    /// Makes room for this many values of `T` for each entry, in all arrays together. Collective.
    ///
    /// A new plan has room for 8 bytes. A run that needs more makes it too, but then allocates,
    /// and waits for the other ranks even in a start. Either way, the stage times begin anew.
    pub fn reserve<T: Reducible>(&mut self, components: usize) -> Result<()> {
        self.inner.reserve(T::DTYPE, components)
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
        let first_bytes = fields.first_mut().map_or(0, |first| Writable::new(*first).bytes());
        let arrays = &mut fields.iter_mut().map(|field| Writable::new(*field));
        let run =
            self.inner.prepare(T::DTYPE, how.into(), Fields::Separate(arrays), first_bytes)?;
        self.inner.plan.run(run)
    }

    /// The sum of conj(`a`) `b` over all ranks, in which each group counts once. Collective.
    ///
    /// A group counts by the member that [`unique`](GatherScatterBuilder::unique) would leave unflagged,
    /// and each entry of id 0 counts. The sum is in double precision, and all ranks get the same bits.
    ///
    /// ```
    /// let mut plan = gridloom::GatherScatter::builder(&[1, 2, 2]).build()?;
    /// assert_eq!(plan.dot(&[1.0_f64, 3.0, 3.0], &[2.0, 10.0, 10.0])?, 32.0);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn dot<T: Sample>(
        &mut self,
        a: &(impl Elements<T> + ?Sized),
        b: &(impl Elements<T> + ?Sized),
    ) -> Result<T::Double> {
        self.dot_interleaved(a, b, 1)
    }

    /// As [`dot`](Self::dot), for entries of `components` values side by side, which are all summed.
    pub fn dot_interleaved<T: Sample>(
        &mut self,
        a: &(impl Elements<T> + ?Sized),
        b: &(impl Elements<T> + ?Sized),
        components: usize,
    ) -> Result<T::Double> {
        self.inner
            .dot(T::DTYPE, components, [Readable::new(a), Readable::new(b)])
            .map(real_or_complex)
    }

    /// Does what [`apply`](Self::apply) and then [`dot`](Self::dot) with `other` do, with the same bits. On
    /// the host, the two share one sweep through the values.
    pub fn apply_dot<T: Sample>(
        &mut self,
        values: &mut (impl ElementsMut<T> + ?Sized),
        how: impl Into<Reduction>,
        other: &(impl Elements<T> + ?Sized),
    ) -> Result<T::Double> {
        let (values, other) = (Writable::new(values), Readable::new(other));
        self.inner.apply_dot(T::DTYPE, how.into(), values, other).map(real_or_complex)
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
        let first_bytes = fields.first_mut().map_or(0, |first| Writable::new(*first).bytes());
        let arrays = &mut fields.iter_mut().map(|field| Writable::new(*field));
        let run =
            self.inner.prepare(T::DTYPE, how.into(), Fields::Separate(arrays), first_bytes)?;
        self.inner.plan.overlap(run, || work(self))
    }

    /// Starts a run on an array that the returned value owns until it is finished, such as a
    /// vector. The shared entries leave first, and the local groups are folded before this returns.
    pub fn start<T: Reducible, A: ElementsMut<T> + 'static>(
        &mut self,
        values: A,
        how: impl Into<Reduction>,
    ) -> Started<A> {
        self.inner.plan.share().start_owned(values, |values| {
            let array = Writable::new(values);
            self.inner.prepare(T::DTYPE, how.into(), Fields::Stacked(array), array.bytes())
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
        let first_bytes = fields.first().map_or(0, |&first| Span::of_raw(first).len());
        // SAFETY: the caller leaves the arrays to the run until its finish.
        unsafe {
            let arrays = &mut fields.iter().map(|&field| Writable::from_raw(Span::of_raw(field)));
            let run =
                self.inner.prepare(T::DTYPE, how.into(), Fields::Separate(arrays), first_bytes)?;
            self.inner.plan.start_raw(run)
        }
    }

    plan_methods!(inner.plan);
}

/// A product as a `Complex64`, or its real part as an `f64`.
fn real_or_complex<T: Sample>(product: Complex64) -> T {
    bytemuck::cast_slice(&[product])[0]
}

printed_as!([] GatherScatter);
