//! An order of groups in which each part of an array comes from memory once, however the caller's
//! elements are ordered.

use super::grouping::{Grouping, NO_GROUP};
use crate::{Result, memory};

/// About an element, or several small ones.
const CELL_ENTRIES: usize = 512;

/// The shared groups as they are numbered, which messages follow. Then the others, breadth first
/// through the cells of the array that they join. `labels` has each entry's group.
pub(super) fn walk(groups: &Grouping, labels: &[u32], is_shared: &[bool]) -> Result<Vec<u32>> {
    let mut order = memory::reserved(is_shared.len())?;
    order.extend((0..).zip(is_shared).filter(|&(_, &is_shared)| is_shared).map(|(group, _)| group));
    let mut is_listed = memory::collected(is_shared.iter().copied())?;
    let mut is_found = memory::filled(false, labels.len().div_ceil(CELL_ENTRIES))?;
    // A cell enters the queue once.
    let mut queue = std::collections::VecDeque::from(memory::reserved(is_found.len())?);
    for start in 0..is_found.len() {
        queue.extend((!std::mem::replace(&mut is_found[start], true)).then_some(start));
        while let Some(cell) = queue.pop_front() {
            for &group in labels[cell * CELL_ENTRIES..].iter().take(CELL_ENTRIES) {
                if group != NO_GROUP && !std::mem::replace(&mut is_listed[group as usize], true) {
                    order.push(group);
                    let cells =
                        groups.get(group).iter().map(|&member| member as usize / CELL_ENTRIES);
                    queue.extend(
                        cells.filter(|&cell| !std::mem::replace(&mut is_found[cell], true)),
                    );
                }
            }
        }
    }
    Ok(order)
}
