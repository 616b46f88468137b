//! The memory that `dtfft_mem_alloc` has given out. Programs keep arrays after destroying their plan,
//! so no plan owns it.

use std::any::Any;
use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::address::Address;
use crate::code::{Code, Result, require};

struct Allocation {
    bytes: usize,
    _owner: Box<dyn Any + Send>,
}

static ALLOCATIONS: Mutex<BTreeMap<Address, Allocation>> = Mutex::new(BTreeMap::new());

pub fn keep(start: Address, bytes: usize, owner: Box<dyn Any + Send>) {
    ALLOCATIONS.lock().insert(start, Allocation { bytes, _owner: owner });
}

/// Returns the size of the allocation that begins at `start`, if one does.
pub fn bytes_at(start: Address) -> Option<usize> {
    ALLOCATIONS.lock().get(&start).map(|allocation| allocation.bytes)
}

pub fn free(start: Address) -> Result<()> {
    let allocation = ALLOCATIONS.lock().remove(&start);
    require(allocation.is_some(), Code::FreeFailed)
}
