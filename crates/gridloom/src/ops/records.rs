//! Sends records to ranks that do not know of them beforehand.

use bytemuck::Pod;

use crate::comm::RankItems;
use crate::error::require;
use crate::layout::Index;
use crate::{Communicator, Options, Result, memory};

impl Communicator {
    /// Takes each record to its rank in `ranks`, and returns those that came here: by ascending
    /// sender, and each sender's in their order. Collective: it fails on all ranks or on none.
    ///
    /// The records pass through a crystal router, so a rank sends to about log₂ of the ranks,
    /// however many its records go to. `GRIDLOOM_MAX_MESSAGE_BYTES` caps its messages.
    ///
    /// ```
    /// let arrived = gridloom::Communicator::threads(2, |comm| {
    ///     let particles = [[0.2, 0.9], [0.7, 0.1]][comm.rank()];
    ///     comm.route(&particles, &particles.map(|x: f64| (2.0 * x) as usize))
    /// })?;
    /// assert_eq!(arrived, [Ok(vec![0.2, 0.1]), Ok(vec![0.9, 0.7])]);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn route<T: Pod>(&self, records: &[T], ranks: &[usize]) -> Result<Vec<T>> {
        self.route_rows(records, 1, ranks)
    }

    /// Routes records of `width` values each, as [`route`](Self::route) does single values.
    pub(crate) fn route_rows<T: Pod>(
        &self,
        values: &[T],
        width: usize,
        ranks: &[usize],
    ) -> Result<Vec<T>> {
        self.require_given("a route")?;
        let cap = self
            .while_doing("is in a route", || self.agree(Options::new().resolve(1)))?
            .max_message_bytes;
        self.require_same(&[
            ("the operation", "a route".into()),
            ("a record's size", format!("{} bytes", width * size_of::<T>())),
            ("max_message_bytes", cap.to_string()),
        ])?;
        require!(width * size_of::<T>() > 0, "a record must have at least one byte");
        let by_rank = self.agree(self.checked_records(values, width, ranks))?;
        self.agree(concatenated(self.deliver(by_rank, cap)?))
    }

    /// Checks that each record has a valid rank, and sorts the records by that rank.
    fn checked_records<T: Pod>(
        &self,
        values: &[T],
        width: usize,
        ranks: &[usize],
    ) -> Result<Vec<RankItems<T>>> {
        let (count, size) = (values.len() / width, self.size());
        require!(count == ranks.len(), "{count} records need as many ranks, not {}", ranks.len());
        for (index, &rank) in ranks.iter().enumerate() {
            let index = Index(index);
            require!(rank < size, "record {index:?} is for rank {rank}, but there are only {size}");
        }
        let records = ranks.iter().zip(values.chunks(width));
        sorted_by_rank(size, records.flat_map(|(&rank, row)| row.iter().map(move |&v| (rank, v))))
    }
}

/// Sorts `(rank, item)` pairs into a list of items for each of `ranks` ranks, keeping their order.
pub(super) fn sorted_by_rank<T: Pod>(
    ranks: usize,
    items: impl Iterator<Item = (usize, T)> + Clone,
) -> Result<Vec<RankItems<T>>> {
    let mut counts = vec![0; ranks];
    items.clone().for_each(|(rank, _)| counts[rank] += 1);
    let empty = |(rank, &count)| Ok((rank, memory::reserved(count)?));
    let mut lists = counts.iter().enumerate().map(empty).collect::<Result<Vec<_>>>()?;
    items.for_each(|(rank, item)| lists[rank].1.push(item));
    Ok(lists)
}

/// Joins the items from all ranks into one list, in order.
pub(super) fn concatenated<T: Pod>(lists: Vec<RankItems<T>>) -> Result<Vec<T>> {
    let mut all = memory::reserved(lists.iter().map(|(_, items)| items.len()).sum())?;
    lists.into_iter().for_each(|(_, items)| all.extend(items));
    Ok(all)
}
