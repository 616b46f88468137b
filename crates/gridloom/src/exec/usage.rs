//! The report that `GRIDLOOM_REPORT` asks for: each plan's runs and time, which the job's first rank
//! prints when it exits.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gridloom_mpi::fork;
use parking_lot::Mutex;

use crate::comm::print_line;
use crate::{Communicator, options};

/// Plans with the same heading share an entry, so a loop that makes plans does not lengthen the report.
static PLANS: Mutex<BTreeMap<String, Arc<Usage>>> = Mutex::new(BTreeMap::new());
/// The parts of the report that layers over gridloom have added, by name.
static SECTIONS: Mutex<BTreeMap<&str, Section>> = Mutex::new(BTreeMap::new());
/// The fork generation of the process that prints, since a forked child inherits the exit handler.
static PRINTER: OnceLock<usize> = OnceLock::new();

/// Gives the lines of a part of the report.
type Section = fn() -> Vec<String>;

/// What the plans with one heading have cost on this rank.
#[derive(Default)]
pub(crate) struct Usage {
    /// How many entries were there before this one.
    position: usize,
    plans: AtomicU64,
    planning_nanoseconds: AtomicU64,
    runs: AtomicU64,
    running_nanoseconds: AtomicU64,
}

impl Usage {
    /// Enters a new plan in the report, if this rank is to print one.
    pub fn of_new_plan(
        comm: &Communicator,
        heading: impl FnOnce() -> String,
        planning: Duration,
    ) -> Option<Arc<Usage>> {
        prints_report(comm).then(|| {
            let heading = format!("{} on {}", heading(), counted(comm.size() as u64, "rank"));
            let mut plans = PLANS.lock();
            let new = Usage { position: plans.len(), ..Usage::default() };
            let usage = plans.entry(heading).or_insert_with(|| Arc::new(new));
            usage.plans.fetch_add(1, Relaxed);
            usage.planning_nanoseconds.fetch_add(planning.as_nanos() as u64, Relaxed);
            usage.clone()
        })
    }

    /// Counts the time of `call`, and the `runs` that it begins.
    pub(super) fn measure<R>(usage: Option<&Usage>, runs: u64, call: impl FnOnce() -> R) -> R {
        let Some(usage) = usage else { return call() };
        let start = Instant::now();
        let result = call();
        usage.running_nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        usage.runs.fetch_add(runs, Relaxed);
        result
    }
}

/// Has the report of `GRIDLOOM_REPORT` end with the `lines` of a layer over gridloom, which are asked
/// for at the exit. A later section of the same name replaces this one.
///
/// Returns whether this rank prints a report. If it does not, `lines` is never called.
pub fn add_to_report(comm: &Communicator, name: &'static str, lines: fn() -> Vec<String>) -> bool {
    prints_report(comm).then(|| SECTIONS.lock().insert(name, lines)).is_some()
}

/// Whether this rank is to print a report. If so, its exit will.
fn prints_report(comm: &Communicator) -> bool {
    let prints = options::wants_report().unwrap_or(false) && comm.is_first_of_job();
    if prints && PRINTER.set(fork::generation()).is_ok() {
        // SAFETY: the handler takes no arguments and does not unwind.
        unsafe { libc::atexit(print_report) };
    }
    prints
}

extern "C" fn print_report() {
    if PRINTER.get() == Some(&fork::generation()) {
        crate::floats::masked(|| report().iter().for_each(|line| print_line(line)));
    }
}

fn report() -> Vec<String> {
    let mut entries: Vec<_> = PLANS.lock().clone().into_iter().collect();
    entries.sort_by_key(|(_, usage)| usage.position);
    let seconds = |nanoseconds: u64| nanoseconds as f64 / 1e9;
    let (mut lines, mut total) = (Vec::new(), 0);
    for (heading, usage) in entries {
        let [plans, planning, runs, running] =
            [&usage.plans, &usage.planning_nanoseconds, &usage.runs, &usage.running_nanoseconds]
                .map(|count| count.load(Relaxed));
        lines.push(format!(
            "{heading}: {} in {:.6} s, {} made in {:.6} s",
            counted(runs, "run"),
            seconds(running),
            counted(plans, "plan"),
            seconds(planning)
        ));
        total += planning + running;
    }
    lines.push(format!("rank 0 spent {:.6} s making and running plans", seconds(total)));
    lines.extend(SECTIONS.lock().values().flat_map(|section| section()));
    lines
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
