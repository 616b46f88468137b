//! The functions that `names.c` calls. The program vouches for what gslib asks of it: a live communicator, as many
//! ids as it says, and arrays with a value for each of them.
//!
//! Only a run's arithmetic sees the program's floating-point traps.

use std::ffi::{c_int, c_void};

use gridloom::internal::masked;
use gridloom::untyped::require_same;

use crate::arguments::{Ids, Method, Run};
use crate::call::{Call, invalid, print_line};
use crate::handle::Handle;
use crate::ranks::GivenRanks;
use crate::{handles, holders};

#[unsafe(no_mangle)]
unsafe extern "C" fn gridloom_gslib_setup(
    call: &Call,
    ranks: GivenRanks,
    ids: *mut c_void,
    count: i64,
    unique: c_int,
    method: i64,
    verbose: c_int,
) -> i64 {
    let set_up = || {
        // SAFETY: the program gives so many ids, and a communicator.
        let (ranks, (mut ids, method)) = unsafe {
            let ids = Ids::new(call, ids, count).and_then(Ids::read);
            ranks.agree(call, ids.and_then(|ids| Ok((ids, Method::numbered(method)?))))
        }?;
        let comm = &ranks.comm;
        let with = if unique != 0 { "with" } else { "without" };
        require_same(comm, "the method", format!("{method:?} {with} unique"))?;
        if unique != 0 {
            holders::leave_one_unflagged(comm, &mut ids)?;
        }
        let handle = Handle::new(comm, &ids, method)?;
        if verbose != 0 && comm.rank() == 0 {
            print_line(&format!(
                "gs_setup by gridloom: {} ids on rank 0 of {}",
                ids.len(),
                comm.size()
            ));
        }
        Ok(handles::keep(call, ranks.as_struct(call), handle))
    };
    call.serve(|| masked(set_up))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gridloom_gslib_unique(
    call: &Call,
    ranks: GivenRanks,
    ids: *mut c_void,
    count: i64,
) {
    // SAFETY: the program gives so many writable ids, and a communicator.
    let flag = || unsafe {
        let read = Ids::new(call, ids, count).and_then(|given| Ok((given, given.read()?)));
        let (ranks, (given, mut ids)) = ranks.agree(call, read)?;
        holders::leave_one_unflagged(&ranks.comm, &mut ids).map(|()| given.write(&ids))
    };
    call.serve(|| masked(flag))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gridloom_gslib_run(call: &Call, run: &Run) {
    call.serve(|| {
        let shared = handles::find(call, run.handle)?;
        let mut handle = shared.lock();
        let how = run.checked(call).map_err(|reason| handle.refuse(reason))?;
        let (entries, is_start) = (handle.entries, run.is_start != 0);
        // SAFETY: the program gives so many fields, and leaves them to the run until it is complete.
        unsafe {
            let field = |index| run.field(index, how, entries);
            match how.fields {
                1 => handle.run(&[field(0)], how, is_start),
                count => handle.run(&(0..count).map(field).collect::<Vec<_>>(), how, is_start),
            }
        }?;
        if is_start {
            let ticket = handles::issue_ticket(&shared, handle.ticket);
            handle.ticket = Some(ticket);
            // SAFETY: the place for the ticket has been checked not to be null.
            unsafe { run.ticket.write(ticket) };
        }
        Ok(())
    })
}

/// As in gslib, it is no error to wait for a run that is not in flight.
#[unsafe(no_mangle)]
extern "C" fn gridloom_gslib_wait(call: &Call, ticket: c_int) {
    call.serve(|| match handles::redeem(ticket) {
        Some(shared) => {
            let mut handle = shared.lock();
            handle.ticket = None;
            handle.finish()
        }
        None if ticket < 0 => Err(handles::refuse(invalid(format!("invalid request {ticket}")))),
        None => Ok(()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_gslib_free(call: &Call, number: i64) {
    call.serve(|| {
        let shared = handles::find(call, number)?;
        let mut handle = shared.lock();
        handle.finish()?;
        handle.ticket.map(handles::redeem);
        handles::remove(&shared);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn gridloom_gslib_c_handle(call: &Call, number: i64) -> i64 {
    call.serve(|| handles::in_c(call, number))
}

/// Returns the number of messages that this rank receives, and writes their `sizes` unless that is null.
#[unsafe(no_mangle)]
unsafe extern "C" fn gridloom_gslib_messages(call: &Call, number: i64, sizes: *mut c_int) -> c_int {
    call.serve(|| {
        let shared = handles::find(call, number)?;
        let handle = shared.lock();
        let found = handle.message_sizes()?;
        if !sizes.is_null() {
            // SAFETY: the program gives room for all messages.
            unsafe { sizes.copy_from(found.as_ptr(), found.len()) };
        }
        Ok(found.len() as c_int)
    })
}

/// The program has not begun, so its own handler for errors is left out.
#[unsafe(no_mangle)]
extern "C" fn gridloom_gslib_wrong_order() {
    print_line(
        "ERROR (gridloom): this program's calls would go to gslib; link gridloom-gslib ahead of gslib",
    );
    std::process::exit(1)
}
