//! A recipe for any number of ranks, worked out without them.

use std::fmt;

use super::host_steps::HostSteps;
use super::planner::Planner;
use super::recipe::describe_pass;
use crate::exchange::INBOX_SLOTS;
use crate::exec::{ArraySpec, NamedExchange};
use crate::layout::shape_text;
use crate::options::Settings;
use crate::pattern::Patch;
use crate::tune::usual_mode;
use crate::{ByDirection, Layout, Method, Result};

/// What an FFT would do, from [`FftBuilder::preview`](super::FftBuilder::preview). It prints as a
/// recipe.
///
/// The figures are those of the last rank, which has the largest boxes, and assume that all data
/// between ranks travels as point-to-point messages. They are for a whole batch.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Preview {
    /// The passes of the forward transform. An exchange follows each but the last.
    pub stages: Vec<PreviewStage>,
    /// The bytes of the field.
    pub input_bytes: usize,
    /// The bytes of the spectrum.
    pub output_bytes: usize,
    /// The bytes of staging. Each thread adds its tiles.
    pub staging_bytes: usize,
    heading: String,
}

/// One pass of a [`Preview`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PreviewStage {
    /// The axes that the pass transforms.
    pub axes: Vec<usize>,
    /// The ranks along each axis.
    pub grid: Vec<usize>,
    /// The last rank's box before the pass; [`Layout::boxes`] gives those of all ranks.
    pub layout: Layout,
    /// The largest box after the pass, over the mean.
    pub imbalance: f64,
    /// The other ranks that get the pass's results.
    pub peers: usize,
    /// The messages that this rank sends them.
    pub messages: usize,
    /// The bytes of those messages, before any compression.
    pub bytes: usize,
    /// Further axes, transformed where the results arrive.
    later_axes: Vec<usize>,
}

impl Preview {
    pub(super) fn new(planner: &Planner, settings: &Settings) -> Result<Preview> {
        let (problem, recipe) = (&planner.problem, &planner.recipes[0].1.stages);
        let ranks = recipe[0].partition.ranks();
        let (rank, axes) = (ranks - 1, problem.shape.len());
        let mut stages: Vec<_> = (recipe.iter())
            .map(|stage| {
                let points = |lengths: &[usize]| lengths.iter().product::<usize>() as f64;
                let mean = points(&stage.after.shape) / ranks as f64;
                PreviewStage {
                    axes: stage.axes.to_vec(),
                    grid: stage.partition.grid().expect("no layout was given").grid(axes),
                    layout: Layout::of_rank(
                        stage.before.shape,
                        &stage.partition,
                        rank,
                        stage.before.order,
                    ),
                    imbalance: points(&stage.partition.largest(&stage.after.shape)) / mean,
                    peers: 0,
                    messages: 0,
                    bytes: 0,
                    later_axes: stage.in_inbox.iter().flatten().copied().collect(),
                }
            })
            .collect();
        let modes =
            ByDirection::new(|direction| usual_mode::<Planner>(settings, Method::P2p, direction));
        let modes = &vec![modes; recipe.len() - 1];
        let (uses_messages, overwrites_padding) = (&|_: &_| true, planner.overwrites_padding);
        let mut spec =
            HostSteps { planner, stages: recipe, rank, modes, uses_messages, overwrites_padding }
                .spec()?;
        spec.assign_inboxes();
        let (mut inboxes, mut outbox) = ([0; INBOX_SLOTS], 0);
        let temporaries = spec.steps.iter().map(|steps| steps.temporaries.iter().sum());
        let temporaries = temporaries.fold(0, usize::max) * spec.fields_together;
        for (index, NamedExchange { position, spec, mode, .. }) in
            spec.exchanges.into_iter().enumerate()
        {
            let (stage, point_bytes) = (&mut stages[position], spec.fields * spec.element_bytes);
            let is_forward = index < modes.len();
            for message in
                spec.pattern.sends.iter().filter(|message| is_forward && message.peer != rank)
            {
                let parts = |piece: &Patch| {
                    (piece.end() * point_bytes).div_ceil(settings.max_message_bytes)
                };
                stage.peers += 1;
                stage.messages += message.pieces.iter().map(parts).sum::<usize>();
                stage.bytes += message.volume() * point_bytes;
            }
            let inbox = &mut inboxes[spec.inbox_slot];
            let [received, sent] = spec.staging_bytes(rank, mode)?;
            (*inbox, outbox) = (received.max(*inbox), sent.max(outbox));
        }
        let batch_bytes = |array: &ArraySpec| problem.batch * array.bytes();
        Ok(Preview {
            stages,
            input_bytes: spec.interface.input.as_ref().map_or(0, batch_bytes),
            output_bytes: batch_bytes(&spec.interface.output),
            staging_bytes: inboxes.iter().sum::<usize>() + outbox + temporaries,
            heading: format!("{} on {ranks} ranks", problem.heading()),
        })
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.heading)?;
        for (index, stage) in self.stages.iter().enumerate() {
            let PreviewStage { axes, grid, layout, imbalance, peers, messages, bytes, later_axes } =
                stage;
            write!(f, "\n  {} on grid {}", describe_pass(axes), shape_text(grid))?;
            write!(f, ": boxes up to {}, imbalance {imbalance:.3}", shape_text(layout.count()))?;
            match peers {
                _ if index + 1 == self.stages.len() => {}
                0 => write!(f, "\n  exchange: the fullest rank sends nothing")?,
                _ => write!(
                    f,
                    "\n  exchange: {} a rank, in {messages} messages to {peers} peers",
                    size(*bytes)
                )?,
            }
            if !later_axes.is_empty() {
                write!(f, "\n  {} in place", describe_pass(later_axes))?;
            }
        }
        let parts = [self.input_bytes, self.output_bytes, self.staging_bytes];
        let (total, [input, output, staging]) = (size(parts.iter().sum()), parts.map(size));
        write!(
            f,
            "\n  memory: {total} a rank, for input {input}, output {output} and staging {staging}"
        )
    }
}

/// A number of bytes in a fitting unit.
fn size(bytes: usize) -> String {
    let power = bytes.max(1).ilog(1024).min(4) as usize;
    let (value, unit) =
        (bytes as f64 / (1u64 << (10 * power)) as f64, ["B", "KiB", "MiB", "GiB", "TiB"][power]);
    format!("{value:.*} {unit}", power.min(1))
}
