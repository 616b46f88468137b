//! Accounts of this process's memory and mappings, so that running out is an error and not an abort.
//!
//! Rust aborts when an ordinary allocation fails. So every allocation that grows with the input is
//! first [set aside](set_aside), which also leaves a margin for all the small ones.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::limits::{address_space_left, limits, mappings};
use crate::{Error, ErrorKind, Result};

/// Address space that stays free for small allocations: gridloom's, MPI's and the program's.
const MARGIN_BYTES: usize = 16 << 20;
/// The free address space is looked up again after this many bytes have been set aside.
const CHECK_BYTES: usize = 1 << 20;
/// Mappings that plans leave to the rest of the process. `malloc` and each thread need some.
const MARGIN_MAPPINGS: usize = 1024;

/// The bytes of all live [`SetAside`] values.
static SET_ASIDE: AtomicUsize = AtomicUsize::new(0);
/// The bytes set aside since the free address space was last looked up.
static UNCHECKED_BYTES: AtomicUsize = AtomicUsize::new(0);
/// The bytes of all live [`PlanBytes`] values.
static PLAN_BYTES: AtomicUsize = AtomicUsize::new(0);
/// How many mappings may be made before they are counted again.
static MAPPING_CREDIT: AtomicUsize = AtomicUsize::new(0);

/// Address space that gridloom's other threads leave alone until this is dropped.
#[must_use]
pub struct SetAside(usize);

/// Checks that `bytes` can be allocated, and keeps gridloom's other threads from counting on them
/// while the result lives.
pub fn set_aside(bytes: usize) -> Result<SetAside> {
    // No address space is as large as this cap, which keeps the sums below from overflowing.
    let capacity = limits().iter().fold(usize::MAX >> 12, |least, limit| limit.bytes.min(least));
    if bytes > capacity {
        let refusal = format!("cannot allocate {bytes} bytes on a node that has {capacity}");
        return Err(ErrorKind::Resources.error(refusal));
    }
    let (all, own) = (SET_ASIDE.fetch_add(bytes, SeqCst) + bytes, SetAside(bytes));
    if UNCHECKED_BYTES.fetch_add(bytes, Relaxed).saturating_add(bytes) >= CHECK_BYTES {
        let left = address_space_left().saturating_sub(MARGIN_BYTES);
        let fits = all <= left;
        UNCHECKED_BYTES.store(if fits { 0 } else { CHECK_BYTES }, Relaxed);
        if !fits {
            let left = left.saturating_sub(all - bytes);
            let cause = format!("the limit on this process's address space leaves {left}");
            return Err(out_of_memory(bytes, cause));
        }
    }
    Ok(own)
}

impl Drop for SetAside {
    fn drop(&mut self) {
        SET_ASIDE.fetch_sub(self.0, SeqCst);
    }
}

/// The bytes that this process's threads have set aside now.
pub fn bytes_set_aside() -> usize {
    SET_ASIDE.load(SeqCst)
}

/// Checks that the process can spare `count` more memory mappings.
pub(super) fn take_mappings(count: usize) -> Result<()> {
    if MAPPING_CREDIT.fetch_update(Relaxed, Relaxed, |credit| credit.checked_sub(count)).is_ok() {
        return Ok(());
    }
    let Some((used, most)) = mappings() else {
        return Ok(());
    };
    let spare = most.checked_sub(used + count + MARGIN_MAPPINGS).ok_or_else(|| {
        ErrorKind::Resources.error(format!(
            "this process has {used} memory mappings, and vm.max_map_count allows {most}; drop some \
             plans, or let them share a workspace"
        ))
    })?;
    // `malloc` and the program make mappings too, which nobody reports here.
    MAPPING_CREDIT.store(spare / 4, Relaxed);
    Ok(())
}

/// Checks that there is room for a plan's small allocations, MPI's included. Otherwise enough small
/// plans would use up the margins.
pub fn require_margins() -> Result<()> {
    const MAPPINGS: usize = 4;
    take_mappings(MAPPINGS).and_then(|()| set_aside(CHECK_BYTES).map(drop))
}

/// Counts some bytes among the memory that plans hold, until it is dropped.
#[derive(Debug, Default)]
pub struct PlanBytes(usize);

impl PlanBytes {
    /// Starts to count `bytes`.
    pub fn new(bytes: usize) -> PlanBytes {
        PLAN_BYTES.fetch_add(bytes, Relaxed);
        PlanBytes(bytes)
    }

    /// The bytes that all plans of this process hold, whether or not a run has touched them yet.
    pub fn total() -> usize {
        PLAN_BYTES.load(Relaxed)
    }
}

impl Drop for PlanBytes {
    fn drop(&mut self) {
        PLAN_BYTES.fetch_sub(self.0, Relaxed);
    }
}

pub(super) fn out_of_memory(bytes: usize, cause: impl std::fmt::Display) -> Error {
    ErrorKind::Resources.error(format!("cannot allocate {bytes} bytes: {cause}"))
}
