//! The plans that C holds. A handle is a number that is never given out again, so a stale one is
//! refused instead of followed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::address::Address;
use crate::code::{Code, Result};
use crate::plan::Plan;

static PLANS: Mutex<BTreeMap<Address, Arc<Mutex<Plan>>>> = Mutex::new(BTreeMap::new());

/// Returns a new handle for a plan or a request, which is never null.
pub fn fresh() -> Address {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    Address(NEXT.fetch_add(1, Ordering::Relaxed))
}

pub fn keep(plan: Plan) -> Address {
    let handle = fresh();
    PLANS.lock().insert(handle, Arc::new(Mutex::new(plan)));
    handle
}

pub fn find(handle: Address) -> Result<Arc<Mutex<Plan>>> {
    PLANS.lock().get(&handle).cloned().ok_or(Code::PlanNotCreated)
}

pub fn take(handle: Address) -> Result<Arc<Mutex<Plan>>> {
    PLANS.lock().remove(&handle).ok_or(Code::PlanNotCreated)
}
