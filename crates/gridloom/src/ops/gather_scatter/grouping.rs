//! Sorting entries into groups of equal key, in linear time.

use crate::device::prefetch;
use crate::error::require;
use crate::{Result, memory};

/// Indices have 32 bits, which halves the memory that a run reads for them.
pub(super) const MOST_ENTRIES: usize = u32::MAX as usize - 1;
/// How many entries ahead a slot is fetched.
const LOOKAHEAD: usize = 24;

/// The groups in the order of their first members.
pub(super) struct Grouping {
    /// Where each group begins, and where the last ends.
    starts: Vec<u32>,
    /// Ascending within each group.
    members: Vec<u32>,
}

pub(super) fn require_indexable(count: usize, what: &str) -> Result<()> {
    require!(count <= MOST_ENTRIES, "a rank can have at most {MOST_ENTRIES} {what}, not {count}");
    Ok(())
}

/// A number from 0 to `bound` that depends on all bits of `key`, and 32 more bits that do.
#[inline]
pub(super) fn scatter(key: u64, bound: usize) -> (usize, u32) {
    let widened = |a: u64, b: u64| u128::from(a) * u128::from(b);
    let product = widened(key, 0x9e37_79b9_7f4a_7c15);
    let hash = ((product >> 64) as u64 ^ product as u64).wrapping_mul(0xd6e8_feb8_6659_fd93);
    ((widened(hash, bound as u64) >> 64) as usize, hash as u32)
}

impl Grouping {
    /// Entries whose key is 0 join no group.
    pub fn of<T>(entries: &[T], key: impl Fn(&T) -> u64) -> Result<Grouping> {
        // Each entry's group, counted from 1.
        let mut labels = memory::zeros::<u32>(entries.len())?;
        let mut starts = memory::reserved::<u32>(entries.len() + 2)?;
        starts.extend([0, 0]);
        // A slot has a first member, counted from 1. Its spare bits save most comparisons of keys.
        let mut slots = memory::zeros::<u32>(entries.len() / 2 * 3 + 2)?;
        let index_bits = ((entries.len() as u64 + 1).next_power_of_two() - 1) as u32;
        for (index, entry) in entries.iter().enumerate() {
            if let Some(later) = entries.get(index + LOOKAHEAD) {
                prefetch(slots.as_ptr().wrapping_add(scatter(key(later), slots.len()).0).cast());
            }
            let wanted = key(entry);
            if wanted == 0 {
                continue;
            }
            let (mut position, hash) = scatter(wanted, slots.len());
            labels[index] = loop {
                let slot = slots[position];
                let first = ((slot & index_bits) as usize).wrapping_sub(1);
                if slot == 0 {
                    slots[position] = hash & !index_bits | (index as u32 + 1);
                    starts.push(0);
                    break starts.len() as u32 - 2;
                } else if (slot ^ hash) & !index_bits == 0 && key(&entries[first]) == wanted {
                    break labels[first];
                }
                position = if position + 1 == slots.len() { 0 } else { position + 1 };
            };
            starts[labels[index] as usize + 1] += 1;
        }
        drop(slots);

        // Shifted by one, so that filling each group leaves its end, which is the next one's start.
        (1..starts.len()).for_each(|label| starts[label] += starts[label - 1]);
        let mut members = memory::zeros(starts.pop().unwrap_or(0) as usize)?;
        for (index, &label) in labels.iter().enumerate().filter(|&(_, &label)| label != 0) {
            members[starts[label as usize] as usize] = index as u32;
            starts[label as usize] += 1;
        }
        Ok(Grouping { starts, members })
    }

    /// The entries that have a group.
    pub fn members(&self) -> usize {
        self.members.len()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u32]> + Clone {
        self.starts.windows(2).map(|ends| &self.members[ends[0] as usize..ends[1] as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_come_by_first_member_and_leave_out_zeros() {
        let grouping =
            Grouping::of(&[7, 0, u64::MAX, 7, 1 << 40, u64::MAX, 7], |&key| key).unwrap();
        assert_eq!(grouping.iter().collect::<Vec<_>>(), [&[0, 3, 6][..], &[2, 5], &[4]]);
        assert_eq!(Grouping::of(&[0], |&key| key).unwrap().iter().len(), 0);
    }

    /// Ids are often multiples of a large power of two.
    #[test]
    fn regular_keys_spread_evenly() {
        for shift in 0..48 {
            let mut counts = [0; 64];
            (1..=1u64 << 16).for_each(|key| counts[scatter(key << shift, 64).0] += 1);
            assert!(counts.iter().all(|count| (824..1224).contains(count)), "{shift}: {counts:?}");
        }
    }
}
