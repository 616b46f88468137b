//! The handles and the requests that the program holds. They are looked up, so a wrong one is refused instead of
//! followed.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;

use gridloom::{Error, Result};
use parking_lot::Mutex;

use crate::call::{Call, invalid};
use crate::handle::Handle;
use crate::ranks::StructComm;

pub type Shared = Arc<Mutex<Handle>>;

/// What C's pointer leads to. gslib's own structure begins with a `struct comm` too, which Nek5000 reads.
#[repr(C)]
struct GsData {
    comm: StructComm,
    handle: Shared,
}

struct Table {
    /// By whether the number is Fortran's, and the number: an address in C, and a count from 0 in Fortran.
    handles: BTreeMap<(bool, i64), Arc<GsData>>,
    next_in_fortran: i64,
    /// The handle of each request that has not been waited for.
    tickets: BTreeMap<c_int, Shared>,
    next_ticket: c_int,
}

static TABLE: Mutex<Table> = Mutex::new(Table {
    handles: BTreeMap::new(),
    next_in_fortran: 0,
    tickets: BTreeMap::new(),
    next_ticket: 0,
});

fn address(data: &Arc<GsData>) -> i64 {
    Arc::as_ptr(data).expose_provenance() as i64
}

/// Returns the handle's number in the call's language.
pub fn keep(call: &Call, comm: StructComm, handle: Handle) -> i64 {
    let data = Arc::new(GsData { comm, handle: Arc::new(Mutex::new(handle)) });
    let mut table = TABLE.lock();
    let number = if call.is_fortran() { table.next_in_fortran } else { address(&data) };
    table.next_in_fortran += i64::from(call.is_fortran());
    table.handles.insert((false, address(&data)), data.clone());
    table.handles.insert((call.is_fortran(), number), data);
    number
}

#[inline]
fn look_up<T>(call: &Call, number: i64, part: impl FnOnce(&Arc<GsData>) -> T) -> Result<T> {
    let found = TABLE.lock().handles.get(&(call.is_fortran(), number)).map(part);
    found.ok_or_else(|| refuse(invalid("invalid handle: it was never set up, or has been freed")))
}

#[inline]
pub fn find(call: &Call, number: i64) -> Result<Shared> {
    look_up(call, number, |data| data.handle.clone())
}

/// The address by which C knows a handle.
pub fn in_c(call: &Call, number: i64) -> Result<i64> {
    look_up(call, number, address)
}

/// Forgets a handle in both languages.
pub fn remove(handle: &Shared) {
    TABLE.lock().handles.retain(|_, data| !Arc::ptr_eq(&data.handle, handle));
}

/// Tells other ranks of an error that belongs to no handle. The handle with the most ranks reaches the most.
#[cold]
pub fn refuse(reason: Error) -> Error {
    let handles: Vec<_> = TABLE.lock().handles.values().map(|data| data.handle.clone()).collect();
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
