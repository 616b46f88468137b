//! The stages of a run as `tracing` spans and NVTX ranges, and their total times if the user asked
//! for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tracing::debug_span;

use crate::backend::cuda::Queue;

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
    queue: Option<Arc<Queue>>,
}

impl Timer {
    pub fn new(activity: Activity, is_on: bool, queue: Option<Arc<Queue>>) -> Timer {
        Timer { activity, nanoseconds: is_on.then(AtomicU64::default), queue }
    }

    pub fn time<R>(&self, work: impl FnOnce() -> R) -> R {
        // A span's name has to be a literal.
        let (span, name) = match self.activity {
            Activity::Exchange => (debug_span!("exchange"), c"gridloom exchange"),
            Activity::Pack => (debug_span!("pack"), c"gridloom pack"),
            Activity::Unpack => (debug_span!("unpack"), c"gridloom unpack"),
            Activity::Copy => (debug_span!("copy"), c"gridloom copy"),
            Activity::Compress => (debug_span!("compress"), c"gridloom compress"),
            Activity::Decompress => (debug_span!("decompress"), c"gridloom decompress"),
            Activity::Transform => (debug_span!("transform"), c"gridloom transform"),
        };
        let _entered = span.enter();
        let _range = self.queue.as_ref().and_then(|queue| queue.ranges).map(|all| all.enter(name));
        let Some(total) = &self.nanoseconds else {
            return work();
        };
        let wait = || self.queue.iter().for_each(|q| q.submit(|(stream, _)| stream.synchronize()));
        wait();
        let start = Instant::now();
        let result = work();
        wait();
        total.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }

    /// Zero if it is off.
    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.as_ref().map_or(0, |n| n.load(Ordering::Relaxed)))
    }
}
