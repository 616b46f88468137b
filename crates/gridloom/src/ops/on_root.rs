//! Gathers an array, or a box of it, on one rank, and scatters it from there. Each is a redistribution that
//! runs once.

use std::ops::Range;

use bytemuck::Pod;

use super::redistribute::{Endpoints, RedistributeArguments};
use crate::element::type_name_of;
use crate::error::require;
use crate::exec::{Run, RunArrays};
use crate::layout::{ByAxis, comparable};
use crate::{Communicator, Device, Direction, Effort, Layout, Method, Options, Result};

impl Layout {
    /// Returns the global array on the rank `root`, in C order, and nothing on the others. With a range for
    /// each axis, it returns only that `part`. Collective.
    ///
    /// ```
    /// use gridloom::{Communicator, Layout};
    ///
    /// let columns = Communicator::threads(2, |comm| {
    ///     let row = Layout::split(&[2, 3], &[2], comm)?;
    ///     let data = row.tabulate(|index| 10 * comm.rank() + index[1])?;
    ///     row.gather(&data, Some(&[0..2, 1..2]), 0, comm)
    /// })?;
    /// assert_eq!(columns, [Ok(vec![1, 11]), Ok(vec![])]);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn gather<T: Pod>(
        &self,
        data: &[T],
        part: Option<&[Range<usize>]>,
        root: usize,
        comm: &Communicator,
    ) -> Result<Vec<T>> {
        let gather = OnRoot::agreed(Direction::Forward, self, part, root, comm)?;
        let mut whole = comm.agree(gather.layouts[1].zeros())?;
        gather.run(
            named::<T>(),
            [data.len(), whole.len()],
            RunArrays::stacked(data, &mut whole),
        )?;
        Ok(whole)
    }

    /// The inverse of [`gather`](Self::gather). Only the root's `whole` is read. Ghosts, and the points
    /// outside `part`, stay as they are. Collective.
    pub fn scatter<T: Pod>(
        &self,
        whole: &[T],
        data: &mut [T],
        part: Option<&[Range<usize>]>,
        root: usize,
        comm: &Communicator,
    ) -> Result<()> {
        let scatter = OnRoot::agreed(Direction::Backward, self, part, root, comm)?;
        let whole = if comm.rank() == root { whole } else { &[] };
        scatter.run(named::<T>(), [data.len(), whole.len()], RunArrays::stacked(whole, data))
    }
}

fn named<T>() -> (usize, String) {
    (size_of::<T>(), type_name_of::<T>().into())
}

/// A gather, or in the backward direction a scatter.
pub(crate) struct OnRoot<'a> {
    direction: Direction,
    layout: &'a Layout,
    /// This rank's points of the part, and then the root's.
    layouts: [Layout; 2],
    comm: &'a Communicator,
}

impl<'a> OnRoot<'a> {
    pub fn name(direction: Direction) -> &'static str {
        if direction == Direction::Forward { "a gather" } else { "a scatter" }
    }

    /// Compares and checks the arguments. Collective.
    pub fn agreed(
        direction: Direction,
        layout: &'a Layout,
        part: Option<&[Range<usize>]>,
        root: usize,
        comm: &'a Communicator,
    ) -> Result<OnRoot<'a>> {
        let (shape, name) = (layout.shape(), OnRoot::name(direction));
        comm.while_doing(format!("is in {name}"), || {
            let (start, count) = match part {
                Some(part) => {
                    part.iter().map(|it| (it.start, it.end.wrapping_sub(it.start))).unzip()
                }
                None => (vec![0; shape.len()], shape.to_vec()),
            };
            let whole = comm.agree(Layout::new(shape, &start, &count))?;
            comm.require_same(&comparable(|| {
                [
                    ("the operation", name.into()),
                    ("shape", format!("{:?}", ByAxis(shape))),
                    ("root", (root as isize).to_string()),
                    ("the part", whole.region().to_string()),
                ]
            }))?;
            comm.require_rank("root", root)?;
            let own = layout.within(whole.region());
            let nothing = || Layout::new(shape, &start, &vec![0; shape.len()]);
            let whole = if comm.rank() == root { whole } else { nothing()? };
            Ok(OnRoot { direction, layout, layouts: [own, whole], comm })
        })
    }

    /// Moves `arrays`, whose `lengths` are that of this rank's array and that of the root's. Collective.
    pub fn run(
        self,
        element: (usize, String),
        lengths: [usize; 2],
        arrays: RunArrays,
    ) -> Result<()> {
        let OnRoot { direction, layout, layouts, comm } = self;
        let fits = || {
            let (given, needed) = (lengths[1], layouts[1].len());
            require!(
                given == needed,
                "the root's array has {given} elements, but must have {needed}"
            );
            layout.check_len("the array", lengths[0])
        };
        comm.agree(fits())?;
        let endpoints = Endpoints::Layouts(Box::new(direction.source_and_target(layouts)));
        let mut arguments = RedistributeArguments::new(endpoints, element.0, element.1);
        arguments.name = Some(OnRoot::name(direction).into());
        arguments.common.comm = Some(comm.clone());
        // One run repays neither tuning nor shared memory.
        arguments.common.options =
            Options::new().device(Device::Cpu).method(Method::P2p).effort(Effort::Estimate);
        arguments.build()?.plan.run(Run::new(Direction::Forward, arrays))
    }
}
