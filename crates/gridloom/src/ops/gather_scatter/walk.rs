//! Orders the groups so that a run reads each part of an array from memory once, however the
//! caller has ordered the mesh's elements.

use super::grouping::{Grouping, NO_GROUP};
use crate::{Result, memory};

/// The entries in a segment of the array: about one spectral element, or several small ones.
const SEGMENT_ENTRIES: usize = 512;

/// Lists the shared groups first, by number, since messages follow that order. The local groups
/// follow in a breadth-first search of the array's segments, where two segments are neighbours if
/// a group has members in both. `labels` has each entry's group.
pub(super) fn cache_friendly_order(
    groups: &Grouping,
    labels: &[u32],
    is_shared: &[bool],
) -> Result<Vec<u32>> {
    let mut order = memory::reserved(is_shared.len())?;
    order.extend((0..).zip(is_shared).filter(|&(_, &is_shared)| is_shared).map(|(group, _)| group));
    let mut is_listed = memory::collected(is_shared.iter().copied())?;
    let mut is_found = memory::filled(false, labels.len().div_ceil(SEGMENT_ENTRIES))?;
    // A segment enters the queue once.
    let mut queue = std::collections::VecDeque::from(memory::reserved(is_found.len())?);
    for start in 0..is_found.len() {
        queue.extend((!std::mem::replace(&mut is_found[start], true)).then_some(start));
        while let Some(segment) = queue.pop_front() {
            for &group in labels[segment * SEGMENT_ENTRIES..].iter().take(SEGMENT_ENTRIES) {
                if group != NO_GROUP && !std::mem::replace(&mut is_listed[group as usize], true) {
                    order.push(group);
                    let segments =
                        groups.get(group).iter().map(|&member| member as usize / SEGMENT_ENTRIES);
                    queue.extend(
                        segments
                            .filter(|&segment| !std::mem::replace(&mut is_found[segment], true)),
                    );
                }
            }
        }
    }
    Ok(order)
}
