//! With `GRIDLOOM_TEST_TIMES` set, prints a line such as `seconds 1.25 NAME` on standard error for
//! each test, and for each case that a test's child times.

use std::time::Instant;
use std::{env, thread};

const PREFIX: &str = "seconds ";

fn are_wanted() -> bool {
    env::var_os("GRIDLOOM_TEST_TIMES").is_some()
}

/// Does `work`, and prints its seconds if `GRIDLOOM_TEST_TIMES` is set.
pub fn timed<T>(name: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    if are_wanted() {
        eprintln!("{PREFIX}{:.2} {name}", start.elapsed().as_secs_f64());
    }
    result
}

/// Prints the times in a child's standard error again, with the name of the test that started it.
pub(crate) fn pass_on(stderr: &str) {
    for line in stderr.lines().filter(|line| are_wanted() && line.starts_with(PREFIX)) {
        eprintln!("{line} in {}", thread::current().name().unwrap_or("a test"));
    }
}
