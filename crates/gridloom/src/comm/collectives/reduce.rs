//! Reductions and broadcasts of a program's own numbers.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use super::small::doublings;
use crate::comm::Communicator;
use crate::comm::tags::CollectiveKind;
use crate::element::type_name_of;
use crate::error::require;
use crate::memory::SMALL_BYTES;
use crate::{Complex32, Complex64, Dtype, Element, ErrorKind, Operator, Result};

/// A long list goes in parts, so small that their buffers cannot fail on one rank alone.
const PART_BYTES: usize = SMALL_BYTES / 2;

/// Combines each value in the first list with the one in the second.
type Combine = fn(&mut [u8], &[u8]);

/// The words that follow "rank 3" in an error about a rank that waits in a reduction.
pub(crate) fn reducing(operator: Operator) -> &'static str {
    match operator {
        Operator::Add => "is in a sum",
        Operator::Mul => "is in a product",
        Operator::Min => "is in a minimum",
        _ => "is in a maximum",
    }
}

impl Communicator {
    /// Replaces each value with its sum, product, minimum or maximum over the ranks, which all get the same
    /// bits. Integers wrap, and a NaN gives NaN. Collective; meant for a solver's statistics.
    ///
    /// ```
    /// use gridloom::{Communicator, Operator};
    ///
    /// let fastest = Communicator::threads(2, |comm| {
    ///     let mut speed = [1.0 + comm.rank() as f32];
    ///     comm.reduce(&mut speed, Operator::Max).map(|()| speed)
    /// })?;
    /// assert_eq!(fastest, [Ok([2.0]), Ok([2.0])]);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub fn reduce<T: Element>(&self, values: &mut [T], operator: Operator) -> Result<()> {
        self.reduce_bytes(bytemuck::cast_slice_mut(values), T::DTYPE, operator)
    }

    /// The most common [`reduce`](Self::reduce): a sum in double precision.
    pub fn sum(&self, values: &mut [f64]) -> Result<()> {
        self.reduce(values, Operator::Add)
    }

    /// Replaces the values with those of the rank `root`. Collective, with equal lengths.
    pub fn broadcast<T: Pod>(&self, values: &mut [T], root: usize) -> Result<()> {
        self.broadcast_as(bytemuck::cast_slice_mut(values), type_name_of::<T>().into(), root)
    }

    /// Broadcasts values of the type that has this name.
    pub(crate) fn broadcast_as(&self, values: &mut [u8], name: String, root: usize) -> Result<()> {
        self.while_doing("is in a broadcast", || {
            self.require_same(&[
                ("the broadcast's root", root.to_string()),
                ("the values' type", name),
                ("the values' size", format!("{} bytes", values.len())),
            ])?;
            self.require_rank("root", root)?;
            values.chunks_mut(PART_BYTES).try_for_each(|part| {
                self.broadcast_exactly(root, part, part.len()).map(|it| part.copy_from_slice(&it))
            })
        })
    }

    pub(crate) fn require_rank(&self, name: &str, rank: usize) -> Result<()> {
        let (rank, last) = (rank as isize, self.size() as isize - 1);
        require!((0..=last).contains(&rank), "{name} is {rank}, but the ranks are 0 to {last}");
        Ok(())
    }

    pub(crate) fn reduce_bytes(
        &self,
        values: &mut [u8],
        dtype: Dtype,
        operator: Operator,
    ) -> Result<()> {
        self.while_doing(reducing(operator), || {
            self.require_same(&[
                ("the reduction's operator", operator.to_string()),
                ("the values' type", dtype.to_string()),
                ("the number of values", (values.len() / dtype.size()).to_string()),
            ])?;
            let combine = combination(dtype, operator)?;
            values
                .chunks_mut(PART_BYTES)
                .try_for_each(|part| self.reduce_in_rank_order(part, combine))
        })
    }

    /// Combines along a binomial tree to rank 0, which broadcasts the results.
    fn reduce_in_rank_order(&self, values: &mut [u8], combine: Combine) -> Result<()> {
        let (rank, size, len, kind) =
            (self.rank(), self.size(), values.len(), CollectiveKind::Reduction);
        let bytes = self.in_rounds(kind, values, 2 * len, |rounds| {
            for distance in doublings(size).take_while(|distance| rank.is_multiple_of(*distance)) {
                if !rank.is_multiple_of(2 * distance) {
                    rounds.send(0..len, rank - distance)?;
                    rounds.wait(|| kind.activity())?;
                } else if rank + distance < size {
                    rounds.receive(len..2 * len, rank + distance)?;
                    let (own, received) = rounds.wait(|| kind.activity())?.split_at_mut(len);
                    combine(own, received);
                }
            }
            Ok(())
        })?;
        values.copy_from_slice(&self.broadcast_exactly(0, &bytes[..len], len)?);
        Ok(())
    }
}

fn pairwise<T: Pod>(own: &mut [u8], received: &[u8], combine: impl Fn(T, T) -> T) {
    for (own, received) in own.chunks_mut(size_of::<T>()).zip(received.chunks(size_of::<T>())) {
        let result = combine(pod_read_unaligned(own), pod_read_unaligned(received));
        own.copy_from_slice(bytes_of(&result));
    }
}

fn combination(dtype: Dtype, operator: Operator) -> Result<Combine> {
    macro_rules! by_operator {
        ($type:ty: $($operator:ident => $combine:expr),*) => {
            $(if (dtype, operator) == (<$type>::DTYPE, Operator::$operator) {
                return Ok(|own, received| pairwise::<$type>(own, received, $combine));
            })*
        };
    }
    macro_rules! by_type {
        (integers $($integer:ty),*; reals $($real:ty),*; complex $($complex:ty),*) => {
            $(by_operator!($integer: Add => <$integer>::wrapping_add, Mul => <$integer>::wrapping_mul,
                Min => Ord::min, Max => Ord::max);)*
            $(by_operator!($real: Add => |a, b| a + b, Mul => |a, b| a * b,
                Min => |a, b| if a.is_nan() || !b.is_nan() && a.total_cmp(&b).is_le() { a } else { b },
                Max => |a, b| if a.is_nan() || !b.is_nan() && a.total_cmp(&b).is_ge() { a } else { b });)*
            $(by_operator!($complex: Add => |a, b| a + b, Mul => |a, b| a * b);)*
        };
    }
    by_type!(integers i8, i16, i32, i64, u8, u16, u32, u64; reals f32, f64; complex Complex32, Complex64);
    Err(ErrorKind::InvalidArgument.error(format!("{dtype} cannot be combined by {operator}")))
}
