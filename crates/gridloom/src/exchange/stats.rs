//! What an exchange measures over all its runs, and reports.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::state::ExchangeState;
use super::{Context, Sent};
use crate::ExchangeReport;
use crate::backend::timer::{Activity, Timer};
use crate::floats::masked;

pub(super) struct ExchangeStats {
    pub whole: Timer,
    pub pack: Timer,
    pub compress: Timer,
    pub decompress: Timer,
    pub unpack: Timer,
    pub alone: Timer,
    /// The bytes that were compressed, and what they came to.
    compressed: [AtomicU64; 2],
}

impl ExchangeStats {
    pub fn new(context: &Context) -> ExchangeStats {
        let timer = |activity| context.timer(activity);
        ExchangeStats {
            whole: timer(Activity::Exchange),
            pack: timer(Activity::Pack),
            compress: timer(Activity::Compress),
            decompress: timer(Activity::Decompress),
            unpack: timer(Activity::Unpack),
            alone: timer(Activity::Copy),
            compressed: Default::default(),
        }
    }

    pub fn count_compressed(&self, raw: usize, sent: usize) {
        for (total, bytes) in self.compressed.iter().zip([raw, sent]) {
            total.fetch_add(bytes as u64, Relaxed);
        }
    }

    pub fn report(&self, manifest: &ExchangeState, sent: Sent, name: String) -> ExchangeReport {
        let ExchangeState { sends, mode, element_bytes, .. } = manifest;
        let others = || sends.messages.iter().zip(&sends.streams).filter(|(_, s)| !s.is_own);
        let points: usize = others().map(|(message, _)| message.volume()).sum();
        let [raw, shrunk] = self.compressed.each_ref().map(|total| total.load(Relaxed));
        ExchangeReport {
            name,
            method: mode.method,
            schedule: mode.schedule,
            permutation: mode.permutation,
            persistent_requests: mode.persistent,
            peers: others().count(),
            bytes: points * sends.fields * element_bytes,
            messages: sent.messages,
            forwarded_bytes: sent.forwarded_bytes,
            is_staged: false,
            compression_ratio: masked(|| (shrunk > 0).then(|| raw as f64 / shrunk as f64)),
        }
    }

    /// The time of each stage, the producer's first. What no other accounts for is the transfer.
    pub fn times(&self) -> [(&'static str, Duration); 6] {
        let ExchangeStats { whole, pack, compress, decompress, unpack, alone, .. } = self;
        let parts = [pack, compress, decompress, unpack, alone].map(Timer::total);
        let transfer = whole.total().saturating_sub(parts.iter().sum());
        let [pack, compress, decompress, unpack, alone] = parts;
        [
            ("pack", pack),
            ("compress", compress),
            ("transfer and wait", transfer),
            ("decompress", decompress),
            ("unpack", unpack),
            ("copy own block", alone),
        ]
    }
}
