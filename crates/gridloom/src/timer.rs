//! The stages of a run as `tracing` spans, and their total times if the user asked for them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tracing::debug_span;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Exchange,
    Pack,
    Unpack,
    Copy,
    Compress,
    Decompress,
    Transform,
}

pub(crate) struct Timer {
    activity: Activity,
    nanoseconds: Option<AtomicU64>,
}

impl Timer {
    pub fn new(activity: Activity, is_on: bool) -> Timer {
        Timer { activity, nanoseconds: is_on.then(AtomicU64::default) }
    }

    pub fn time<R>(&self, work: impl FnOnce() -> R) -> R {
        // A span's name has to be a literal.
        let span = match self.activity {
            Activity::Exchange => debug_span!("exchange"),
            Activity::Pack => debug_span!("pack"),
            Activity::Unpack => debug_span!("unpack"),
            Activity::Copy => debug_span!("copy"),
            Activity::Compress => debug_span!("compress"),
            Activity::Decompress => debug_span!("decompress"),
            Activity::Transform => debug_span!("transform"),
        };
        let _entered = span.enter();
        let Some(total) = &self.nanoseconds else {
            return work();
        };
        let start = Instant::now();
        let result = work();
        total.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }

    /// Zero if it is off.
    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.as_ref().map_or(0, |n| n.load(Ordering::Relaxed)))
    }
}
