//! The handles and the requests that the program holds. Their numbers are not given out again, so a stale one
//! is refused instead of followed.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;

use gridloom::{Error, Result};
use parking_lot::Mutex;

use crate::call::{Call, invalid};
use crate::handle::Handle;

pub type Shared = Arc<Mutex<Handle>>;

struct Table {
    /// By the number that C takes for a pointer. It is odd for C's own set-ups, and even for Fortran's, because
    /// Fortran counts its handles from 0 whatever C does.
    handles: BTreeMap<i64, Shared>,
    /// The set-ups so far, in C and in Fortran.
    made: [i64; 2],
    /// The handle of each request that has not been waited for.
    tickets: BTreeMap<c_int, Shared>,
    next_ticket: c_int,
}

static TABLE: Mutex<Table> = Mutex::new(Table {
    handles: BTreeMap::new(),
    made: [0; 2],
    tickets: BTreeMap::new(),
    next_ticket: 0,
});

/// The number by which C knows a handle of the call's language.
pub fn in_c(call: &Call, number: i64) -> i64 {
    if call.is_fortran() { number.saturating_add(1).saturating_mul(2) } else { number }
}

/// Returns the handle's number in the call's language.
pub fn keep(call: &Call, handle: Handle) -> i64 {
    let mut table = TABLE.lock();
    let made = &mut table.made[usize::from(call.is_fortran())];
    let number = if call.is_fortran() { *made } else { 2 * *made + 1 };
    *made += 1;
    table.handles.insert(in_c(call, number), Arc::new(Mutex::new(handle)));
    number
}

#[inline]
pub fn find(call: &Call, number: i64) -> Result<Shared> {
    let found = TABLE.lock().handles.get(&in_c(call, number)).cloned();
    found.ok_or_else(|| refuse(invalid("invalid handle: it was never set up, or has been freed")))
}

pub fn remove(call: &Call, number: i64) {
    let _removed = TABLE.lock().handles.remove(&in_c(call, number));
}

/// Tells other ranks of an error that belongs to no handle. The handle with the most ranks reaches the most.
#[cold]
pub fn refuse(reason: Error) -> Error {
    let handles: Vec<_> = TABLE.lock().handles.values().cloned().collect();
    let idle = handles.iter().filter_map(|handle| handle.try_lock());
    match idle.max_by_key(|handle| handle.ranks()) {
        Some(handle) => handle.refuse(reason),
        None => reason,
    }
}

/// Returns a ticket for the run that `handle` has started, and forgets the one of its `previous` start.
pub fn issue_ticket(handle: &Shared, previous: Option<c_int>) -> c_int {
    let mut table = TABLE.lock();
    previous.map(|ticket| table.tickets.remove(&ticket));
    let ticket = table.next_ticket;
    table.next_ticket = ticket.checked_add(1).unwrap_or(0);
    table.tickets.insert(ticket, handle.clone());
    ticket
}

/// The handle that a ticket is for, unless the ticket has been used.
pub fn redeem(ticket: c_int) -> Option<Shared> {
    TABLE.lock().tickets.remove(&ticket)
}
