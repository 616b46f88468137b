//! Sorting entries into groups of equal key, in linear time.

use crate::error::require;
use crate::{Result, memory};
use gridloom_kernels::prefetch;

/// Indices have 32 bits, which halves the memory that a run reads for them.
pub(super) const MOST_ENTRIES: usize = u32::MAX as usize - 1;
/// How many entries ahead a slot is fetched.
const LOOKAHEAD: usize = 64;

/// The label of an entry that joins no group.
pub(super) const NO_GROUP: u32 = u32::MAX;

/// The distinct keys of some entries, numbered as they first appear.
pub(super) struct Numbering {
    pub keys: Vec<u64>,
    /// The number of each entry's key.
    pub labels: Vec<u32>,
}

/// The entries of each label.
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

impl Numbering {
    pub fn of<T>(entries: &[T], key: impl Fn(&T) -> u64) -> Result<Numbering> {
        let is_new = |index: usize| index == 0 || key(&entries[index]) != key(&entries[index - 1]);
        let most = (0..entries.len()).filter(|&index| is_new(index)).count();
        let (mut keys, mut labels) = (memory::reserved(most)?, memory::zeros(entries.len())?);
        // A slot has a label, counted from 1. Its spare bits save most comparisons of keys.
        let mut slots = memory::zeros::<u32>(most / 2 * 3 + 2)?;
        let label_bits = ((most as u64 + 1).next_power_of_two() - 1) as u32;
        let mut label = 0;
        for (index, entry) in entries.iter().enumerate() {
            if let Some(later) =
                entries.get(index + LOOKAHEAD).filter(|_| is_new(index + LOOKAHEAD))
            {
                prefetch(slots.as_ptr().wrapping_add(scatter(key(later), slots.len()).0).cast());
            }
            if is_new(index) {
                let (mut position, hash) = scatter(key(entry), slots.len());
                label = loop {
                    if slots[position] == 0 {
                        keys.push(key(entry));
                        slots[position] = hash & !label_bits | keys.len() as u32;
                    }
                    let (slot, found) = (slots[position], (slots[position] & label_bits) - 1);
                    if (slot ^ hash) & !label_bits == 0 && keys[found as usize] == key(entry) {
                        break found;
                    }
                    position = if position + 1 == slots.len() { 0 } else { position + 1 };
                };
            }
            labels[index] = label;
        }
        Ok(Numbering { keys, labels })
    }
}

impl Grouping {
    /// Each label is below `groups`, or is [`NO_GROUP`].
    pub fn of(labels: &[u32], groups: usize) -> Result<Grouping> {
        let labelled = || labels.iter().zip(0..).filter(|&(&label, _)| label != NO_GROUP);
        // Shifted by one, so that filling each group leaves its end, which is the next one's start.
        let mut starts = memory::zeros::<u32>(groups + 2)?;
        labelled().for_each(|(&label, _)| starts[label as usize + 2] += 1);
        (1..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let mut members = memory::zeros(starts.pop().unwrap_or(0) as usize)?;
        for (&label, index) in labelled() {
            let next = &mut starts[label as usize + 1];
            members[*next as usize] = index;
            *next += 1;
        }
        Ok(Grouping { starts, members })
    }

    /// The entries that have a group.
    pub fn members(&self) -> usize {
        self.members.len()
    }

    pub fn get(&self, group: u32) -> &[u32] {
        &self.members
            [self.starts[group as usize] as usize..self.starts[group as usize + 1] as usize]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u32]> + Clone {
        self.starts.windows(2).map(|ends| &self.members[ends[0] as usize..ends[1] as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_come_by_first_member() {
        let entries = [7, 0, u64::MAX, 7, 7, u64::MAX, 1 << 40];
        let Numbering { keys, labels } = Numbering::of(&entries, |&key| key).unwrap();
        assert_eq!(keys, [7, 0, u64::MAX, 1 << 40]);
        let groups = Grouping::of(&[&labels[..], &[NO_GROUP]].concat(), 4).unwrap();
        assert_eq!(groups.iter().collect::<Vec<_>>(), [&[0, 3, 4][..], &[1], &[2, 5], &[6]]);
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
