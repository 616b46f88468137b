//! Counting the messages and bytes of an exchange, for any number of ranks and without running it.

use crate::comm::Stage;
use crate::error::require;
use crate::{Result, memory};

/// This limit keeps the counters of all ranks within a few hundred megabytes.
const MOST_RANKS: usize = 1 << 24;

/// What all ranks together send in one exchange.
///
/// ```
/// // Each of 8 ranks sends 100 bytes to each.
/// let messages = (0..8).flat_map(|from| (0..8).map(move |to| (from, to, 100)));
/// let [direct, routed] = gridloom::internal::Load::direct_and_routed(8, messages)?;
/// assert_eq!((direct.messages, direct.bytes), (56, 5600));
/// assert_eq!((routed.messages, routed.bytes), (24, 9600));
/// # Ok::<(), gridloom::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// The number of messages, before `max_message_bytes` splits any.
    pub messages: usize,
    /// The bytes of all messages.
    pub bytes: usize,
    /// The most messages that one rank sends.
    pub most_messages: usize,
    /// The most bytes that one rank sends.
    pub most_bytes: usize,
}

impl Load {
    /// The load of `messages` when each goes straight to its rank, and when they go through the
    /// crystal router. A message is its sender, its receiver and its bytes; those that a rank has
    /// for itself do not count.
    pub fn direct_and_routed(
        ranks: usize,
        messages: impl IntoIterator<Item = (usize, usize, usize)>,
    ) -> Result<[Load; 2]> {
        require!(ranks <= MOST_RANKS, "a load is for at most {MOST_RANKS} ranks, not {ranks}");
        // For each rank, the messages and the bytes that it sends.
        let mut direct = memory::filled((0, 0usize), ranks)?;
        // For each rank, a bit for each stage in which it sends, and the bytes that it sends.
        let mut routed = memory::filled((0u32, 0usize), ranks)?;
        for (from, to, bytes) in messages {
            require!(
                from.max(to) < ranks,
                "a message goes from rank {from} to rank {to}, but there are only {ranks}"
            );
            if from != to {
                direct[from] = (direct[from].0 + 1, direct[from].1.saturating_add(bytes));
            }
            let (mut holder, mut group, mut level) = (from, 0..ranks, 0);
            while let Some(stage) = Stage::within(group, holder).filter(|_| holder != to) {
                group = stage.near;
                if stage.far.contains(&to) {
                    let (stages, sent) = routed[holder];
                    routed[holder] = (stages | 1 << level, sent.saturating_add(bytes));
                    (holder, group) = (stage.to, stage.far);
                }
                level += 1;
            }
        }
        let routed = routed.into_iter().map(|(stages, sent)| (stages.count_ones() as usize, sent));
        Ok([Load::of_ranks(direct.into_iter()), Load::of_ranks(routed)])
    }

    /// Adds up the messages and the bytes that each rank sends.
    fn of_ranks(sent: impl Iterator<Item = (usize, usize)>) -> Load {
        let nothing = Load { messages: 0, bytes: 0, most_messages: 0, most_bytes: 0 };
        sent.fold(nothing, |load, (messages, bytes)| Load {
            messages: load.messages + messages,
            bytes: load.bytes.saturating_add(bytes),
            most_messages: load.most_messages.max(messages),
            most_bytes: load.most_bytes.max(bytes),
        })
    }
}
