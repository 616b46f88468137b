//! The layouts of all ranks, gathered, and the checks that they fit together.

use crate::error::require;
use crate::layout::{ByAxis, Dims, MAX_AXES, Partition, Region, filled};
use crate::{Communicator, ErrorKind, Layout, Result};

/// What each rank holds of one array.
#[derive(Debug, Clone)]
pub(crate) struct Decomposition {
    pub shape: Dims,
    /// Each rank's box.
    pub boxes: Vec<Region>,
    /// Each rank's memory order, slowest axis first.
    pub orders: Vec<Dims>,
}

impl Decomposition {
    /// Gathers every rank's layout. Collective. The caller has checked that all have the same
    /// shape.
    pub fn gather(layout: &Layout, comm: &Communicator) -> Result<Decomposition> {
        let axes = layout.shape().len();
        let padded = |list: &[usize]| {
            let mut all = filled(0, MAX_AXES);
            all[..axes].copy_from_slice(list);
            all.into_inner()
        };
        let all = comm.all_gather([layout.start(), layout.count(), layout.order()].map(padded))?;
        let dims = |list| Dims::from_array_len(list, axes);
        Ok(Decomposition {
            shape: layout.shape().iter().copied().collect(),
            boxes: all
                .iter()
                .map(|&[start, count, _]| Region { start: dims(start), count: dims(count) })
                .collect(),
            orders: all.iter().map(|&[_, _, order]| dims(order)).collect(),
        })
    }

    /// The boxes of `partition`, all in one memory order.
    pub fn of(shape: Dims, partition: &Partition, order: Dims) -> Decomposition {
        let boxes = (0..partition.ranks()).map(|rank| partition.region(&shape, rank)).collect();
        Decomposition { shape, boxes, orders: vec![order; partition.ranks()] }
    }

    /// Fails on all ranks if two of them hold the same point of `what`. Collective.
    pub fn require_disjoint(&self, comm: &Communicator, what: &str) -> Result<()> {
        let (rank, own) = (comm.rank(), &self.boxes[comm.rank()]);
        let mut later = self.boxes.iter().enumerate().skip(rank + 1);
        comm.agree_quietly(later.try_for_each(|(other, theirs)| {
            let common = own.intersect(theirs);
            require!(
                common.is_none(),
                "ranks {rank} and {other} both hold {} of {what}",
                common.unwrap_or_default()
            );
            Ok(())
        }))
    }

    /// Fails on all ranks if some rank's `wanted` box has a part that no rank holds. `complaint`
    /// words the error, given that part. The boxes must be disjoint. Collective.
    pub fn require_covering(
        &self,
        comm: &Communicator,
        wanted: &Region,
        complaint: impl FnOnce(Region) -> String,
    ) -> Result<()> {
        let gap = wanted.uncovered(self.boxes.iter().copied());
        let refusal = |gap| comm.blame_omission(ErrorKind::InvalidArgument.error(complaint(gap)));
        comm.agree_quietly(gap.map_or(Ok(()), |gap| Err(refusal(gap))))
    }

    /// Fails on all ranks unless they hold each point of `what` once. Collective.
    pub fn require_tiling(&self, comm: &Communicator, what: &str) -> Result<()> {
        self.require_disjoint(comm, what)?;
        self.require_whole(what).map_err(|error| comm.blame_omission(error))
    }

    /// Fails unless the disjoint boxes hold all of `what`.
    fn require_whole(&self, what: &str) -> Result<()> {
        let whole = Region::whole(&self.shape);
        let held: usize = self.boxes.iter().map(Region::volume).sum();
        require!(
            held == whole.volume(),
            "no rank holds {} of {what}; their boxes hold only {held} of the {} points of shape {:?}",
            whole.uncovered(self.boxes.iter().copied()).unwrap_or_default(),
            whole.volume(),
            ByAxis(&self.shape)
        );
        Ok(())
    }

    /// The memory order of the fullest box.
    pub fn usual_order(&self) -> Dims {
        let held = self.boxes.iter().zip(&self.orders);
        held.max_by_key(|(region, _)| region.volume()).map(|(_, &order)| order).unwrap_or_default()
    }

    /// The boxes as a partition. They must hold each point once.
    pub fn partition(self) -> Partition {
        Partition::of(self.shape, self.boxes)
    }
}

/// A layout's box and strides as text, from which a tuning key is hashed.
pub(crate) fn layout_text(layout: &Layout) -> String {
    format!("{:?} {:?} {:?}", layout.start(), layout.count(), layout.strides())
}
