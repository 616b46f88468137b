//! Messages, and this library's part of the report that `GRIDLOOM_REPORT` asks for.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};

use gridloom::Communicator;
use gridloom::untyped::add_to_report;
use parking_lot::Mutex;

/// The MPI plans that this rank has taken part in.
struct Counts {
    served: u64,
    /// For each problem with the reason why it went to FFTW, the number of plans.
    passed_on: BTreeMap<String, u64>,
}

static COUNTS: Mutex<Counts> = Mutex::new(Counts { served: 0, passed_on: BTreeMap::new() });

pub fn count_served(comm: &Communicator) {
    if add_to_report(comm, "FFTW", lines) {
        COUNTS.lock().served += 1;
    }
}

pub fn count_passed_on(comm: &Communicator, explanation: String) {
    if add_to_report(comm, "FFTW", lines) {
        *COUNTS.lock().passed_on.entry(explanation).or_default() += 1;
    }
}

fn lines() -> Vec<String> {
    let Counts { served, passed_on } = &*COUNTS.lock();
    let total = format!("{served} plans served, {} passed on", passed_on.values().sum::<u64>());
    let reasons = passed_on.iter().map(|(explanation, count)| format!("  {count} x {explanation}"));
    [total].into_iter().chain(reasons).collect()
}

/// Writes a line to the standard error at once, so that the lines of several ranks do not mix.
pub fn say(message: fmt::Arguments) {
    let _ = io::stderr().write_all(format!("gridloom: {message}\n").as_bytes());
}

/// Ends the process, upon which the launcher ends the job.
pub fn fatal(message: fmt::Arguments) -> ! {
    say(message);
    gridloom::internal::exit_in_failure(&message.to_string());
    std::process::exit(1)
}
