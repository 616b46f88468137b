//! Marks the stages of a run as `tracing` spans and as ranges for a GPU's profiler, and sums their
//! times if the user asked for that.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tracing::debug_span;

use super::Backend;

/// The kinds of stage in a run.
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
    /// The total so far, or `None` if stages are not timed.
    nanoseconds: Option<AtomicU64>,
    /// `None` on the host, which has no streams to wait for and no profiler ranges.
    gpu: Option<Arc<dyn Backend>>,
}

impl Timer {
    pub fn new(activity: Activity, is_on: bool, backend: &Arc<dyn Backend>) -> Timer {
        let gpu = backend.is_gpu().then(|| backend.clone());
        Timer { activity, nanoseconds: is_on.then(AtomicU64::default), gpu }
    }

    /// Runs `work` as one stage. When stages are timed, a GPU is waited for before and after it.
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
        let _range = self.gpu.as_deref().map(|gpu| ProfilerRange::enter(gpu, name));
        let Some(total) = &self.nanoseconds else {
            return work();
        };
        let wait = || self.gpu.iter().for_each(|gpu| gpu.wait_for_selected_stream());
        wait();
        let start = Instant::now();
        let result = work();
        wait();
        total.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }

    /// The time of all stages so far, which is zero if stages are not timed.
    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.as_ref().map_or(0, |n| n.load(Ordering::Relaxed)))
    }
}

/// Ends a profiler range when it is dropped.
struct ProfilerRange<'a>(&'a dyn Backend);

impl<'a> ProfilerRange<'a> {
    fn enter(backend: &'a dyn Backend, name: &CStr) -> Self {
        backend.push_profiler_range(name);
        ProfilerRange(backend)
    }
}

impl Drop for ProfilerRange<'_> {
    fn drop(&mut self) {
        self.0.pop_profiler_range();
    }
}
