//! A progress bar for long work. It shows only on a terminal, and leaves nothing behind.

use std::ops::Range;
use std::time::Duration;

use gridloom::{Communicator, Layout};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The smallest array that gets a bar. A smaller one is done before the bar could be read.
const LEAST_POINTS: usize = 1 << 22;

pub struct Progress(ProgressBar);

impl Progress {
    /// The last rank draws the bar, since its box is never smaller than another's.
    pub fn new(comm: &Communicator, layout: &Layout) -> Progress {
        let points: usize = layout.shape().iter().product();
        if comm.rank() + 1 != comm.size() || points < LEAST_POINTS {
            return Progress(ProgressBar::hidden());
        }
        let style = ProgressStyle::with_template("{msg:12} {wide_bar} {percent:>3}% {elapsed}");
        let bar = ProgressBar::new(100)
            .with_style(style.expect("a valid template"))
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(200));
        Progress(bar)
    }

    /// Begins a phase that fills these percentages, and returns what reports its fraction done.
    pub fn phase(&self, name: &'static str, percent: Range<u8>) -> impl Fn(f64) + '_ {
        self.0.set_message(name);
        move |fraction| {
            let done = f64::from(percent.start) + fraction * percent.len() as f64;
            self.0.set_position(done as u64);
        }
    }
}
