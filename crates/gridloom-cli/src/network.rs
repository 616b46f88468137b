//! Predicts the time of exchanges from their messages and bytes.

use clap::Args;
use gridloom::internal::{Preview, PreviewStage};

#[derive(Args, Clone, Copy)]
#[group(requires_all = ["latency", "bandwidth"])]
pub struct Network {
    /// Predict exchange times on a network where a message costs this long
    #[arg(long, value_name = "MICROSECONDS", required = false, value_parser = positive)]
    latency: f64,
    /// ... and where each rank can send this fast while all others do
    #[arg(long, value_name = "GB/S", required = false, value_parser = positive)]
    bandwidth: f64,
}

fn positive(text: &str) -> anyhow::Result<f64> {
    let number: f64 = text.parse()?;
    anyhow::ensure!(number > 0.0 && number.is_finite(), "it must be a number above zero");
    Ok(number)
}

/// The messages and bytes that one rank sends.
pub type Sent = (usize, usize);

/// What the busiest rank sends in one exchange, with a message to each peer.
fn direct(stage: &PreviewStage) -> Sent {
    (stage.messages, stage.bytes)
}

/// What the busiest rank sends in one exchange through the crystal router. Each of its steps halves a
/// group of ranks, and carries half of what the rank holds for that group.
fn routed(&PreviewStage { peers, bytes, .. }: &PreviewStage) -> Sent {
    let steps = (peers + 1).next_power_of_two().ilog2() as usize;
    (steps, (bytes + bytes / peers.max(1)) / 2 * steps)
}

/// Two rows of a prediction, direct and routed: the sums over a forward transform's exchanges.
pub fn rows(name: &str, preview: &Preview) -> [(String, Sent); 2] {
    let sum = |of: fn(&PreviewStage) -> Sent| {
        preview.stages.iter().map(of).fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1))
    };
    [(name.into(), sum(direct)), (format!("{name}, crystal"), sum(routed))]
}

impl Network {
    /// A table of the predicted time of each named row.
    pub fn prediction(self, rows: &[(String, Sent)]) -> String {
        let Network { latency, bandwidth } = self;
        let width = rows.iter().map(|(name, _)| name.len()).fold(0, usize::max);
        let line = |name: &str, cells: [String; 5]| {
            format!("  {name:<width$}{}\n", cells.map(|cell| format!("{cell:>13}")).concat())
        };
        let row = |(name, (messages, bytes)): &(String, Sent)| {
            let megabytes = *bytes as f64 / 1e6;
            let (latency_ms, transfer_ms) =
                (*messages as f64 * latency / 1e3, megabytes / bandwidth);
            let [a, b, c, d] = [megabytes, latency_ms, transfer_ms, latency_ms + transfer_ms]
                .map(|x| format!("{x:.3}"));
            line(name, [messages.to_string(), a, b, c, d])
        };
        format!(
            "A prediction, not a measurement: the busiest rank's exchanges at {latency} µs a message \
             and {bandwidth} GB/s\n{}{}",
            line(
                "",
                ["messages", "MB", "latency, ms", "transfer, ms", "total, ms"].map(Into::into)
            ),
            rows.iter().map(row).collect::<String>()
        )
    }
}
