//! Sending records to ranks that do not know of them beforehand.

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

    /// The same for records of `width` values each.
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
        let parcels = self.agree(self.checked_parcels(values, width, ranks))?;
        self.agree(joined(self.deliver(parcels, cap)?))
    }

    fn checked_parcels<T: Pod>(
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
        sorted_into_parcels(
            size,
            records.flat_map(|(&rank, row)| row.iter().map(move |&v| (rank, v))),
        )
    }
}

/// A parcel for each of `ranks` ranks, from items that each name theirs.
pub(super) fn sorted_into_parcels<T: Pod>(
    ranks: usize,
    items: impl Iterator<Item = (usize, T)> + Clone,
) -> Result<Vec<RankItems<T>>> {
    let mut counts = vec![0; ranks];
    items.clone().for_each(|(rank, _)| counts[rank] += 1);
    let empty = |(rank, &count)| Ok((rank, memory::reserved(count)?));
    let mut parcels = counts.iter().enumerate().map(empty).collect::<Result<Vec<_>>>()?;
    items.for_each(|(rank, item)| parcels[rank].1.push(item));
    Ok(parcels)
}

/// The items of all parcels, in order.
pub(super) fn joined<T: Pod>(parcels: Vec<RankItems<T>>) -> Result<Vec<T>> {
    let mut all = memory::reserved(parcels.iter().map(|(_, items)| items.len()).sum())?;
    parcels.into_iter().for_each(|(_, items)| all.extend(items));
    Ok(all)
}
