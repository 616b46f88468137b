//! Layouts across the ranks of a communicator: dividing an array, and checking a division.

use crate::error::require;
use crate::layout::{Distribution, MAX_AXES, Region, checked_shape};
use crate::{Communicator, Layout, Result};

impl Layout {
    /// This rank's box, in C order, when `grid` ranks divide each of the leading axes: slabs,
    /// pencils or bricks. Collective.
    ///
    /// Ranks fill the grid in row-major order. Of p ranks along an axis of n points, the last
    /// n mod p get one point more than the others, which may get none.
    ///
    /// ```
    /// use gridloom::{Communicator, Layout};
    ///
    /// let counts = Communicator::threads(4, |comm| {
    ///     Layout::split(&[10, 6], &[4], comm).map(|slab| slab.count()[0])
    /// })?;
    /// assert_eq!(counts, [Ok(2), Ok(2), Ok(3), Ok(3)]);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn split(shape: &[usize], grid: &[usize], comm: &Communicator) -> Result<Layout> {
        comm.require_same(&[
            ("the operation", "a split".into()),
            ("shape", format!("{shape:?}")),
            ("grid", format!("{grid:?}")),
        ])?;
        let shape = checked_shape(shape)?;
        let distribution = Distribution::checked(grid, shape.len(), comm.size())?;
        let order = (0..shape.len()).collect();
        Ok(Layout::of_rank(shape, distribution, comm.rank(), order))
    }

    /// An error on all ranks unless their boxes, in arrays of one shape, hold each point once.
    pub(crate) fn check_tiling(&self, comm: &Communicator) -> Result<()> {
        let own = self.region();
        let boxes = comm.all_gather([own.start, own.count].map(|dims| dims.into_inner()))?;
        let axes = self.shape().len();
        let boxes = boxes.iter().map(|[start, count]: &[[usize; MAX_AXES]; 2]| Region {
            start: start[..axes].iter().copied().collect(),
            count: count[..axes].iter().copied().collect(),
        });
        let mut later = boxes.clone().enumerate().skip(comm.rank() + 1);
        comm.agree_quietly(later.try_for_each(|(rank, other)| {
            let common = own.intersect(&other);
            require!(
                common.is_none(),
                "ranks {} and {rank} both hold {}",
                comm.rank(),
                common.unwrap_or_default()
            );
            Ok(())
        }))?;
        let held: usize = boxes.map(|region| region.volume()).sum();
        let points: usize = self.shape().iter().product();
        require!(
            held == points,
            "the ranks' boxes hold only {held} of the {points} points of shape {:?}",
            self.shape()
        );
        Ok(())
    }
}
