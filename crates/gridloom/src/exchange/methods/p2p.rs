//! Point-to-point messages, one for each piece. This method serves every pattern.

use super::MethodInfo;
use crate::Result;
use crate::comm::Transfers;
use crate::exchange::context::Context;
use crate::exchange::lease::Lease;
use crate::exchange::messages::{BufferKind, MessageProgress, Messages};
use crate::exchange::state::ExchangeState;
use crate::exchange::transport::{CallerArrays, Transport};

pub(super) const INFO: MethodInfo = MethodInfo {
    takes_short_pieces: true,
    can_be_persistent: true,
    ..MethodInfo::new(|context, state| Ok(Box::new(PointToPoint::new(context, state))))
};

/// Moves the messages that lie in the workspace, and leaves any others alone.
pub(super) struct PointToPoint {
    /// The index of each sent message, and the queue of its pieces in flight.
    outgoing: Vec<(usize, Transfers)>,
    /// The index of each received message, and the queue of its pieces in flight.
    incoming: Vec<(usize, Transfers)>,
}

impl PointToPoint {
    pub fn new(context: &Context, state: &ExchangeState) -> PointToPoint {
        let cap = context.settings.max_message_bytes;
        let queues = |messages: &Messages| {
            let queue = |(index, message): (usize, &MessageProgress)| {
                let transfers = Transfers::new(context.comm, state.tag, cap);
                (
                    index,
                    transfers.with_room(messages.sizes(message)).persistent(state.mode.persistent),
                )
            };
            let remote = messages.remote().enumerate();
            remote
                .filter(|(_, message)| message.buffer == BufferKind::Workspace)
                .map(queue)
                .collect()
        };
        PointToPoint { outgoing: queues(&state.sends), incoming: queues(&state.receives) }
    }
}

impl Transport for PointToPoint {
    fn open(&mut self, _: &mut ExchangeState, _: &Lease, _: CallerArrays) -> Result<()> {
        self.outgoing.iter_mut().chain(&mut self.incoming).for_each(|(_, queue)| queue.restart());
        Ok(())
    }

    unsafe fn advance(&mut self, state: &mut ExchangeState) -> Result<bool> {
        let ExchangeState { sends, receives, offered, .. } = state;
        for (index, queue) in &mut self.incoming {
            let message = &mut receives.progress[*index];
            for piece in message.post_up_to(message.room()) {
                // SAFETY: the piece has room, so its place is valid and unused until it has arrived.
                unsafe { queue.receive(receives.places[piece], message.peer) }?;
            }
        }
        for (index, queue) in &mut self.outgoing {
            let message = &mut sends.progress[*index];
            for piece in message.post_up_to(message.pieces_within(*offered)) {
                // SAFETY: the piece is offered, so its place is valid and unchanged until it has left.
                unsafe { queue.send(sends.places[piece], sends.lengths[piece], message.peer) }?;
            }
            message.set_sent(queue.completed()?);
        }
        // Receives are tested last, since a test may copy their data while the peers wait for ours.
        for (index, queue) in &mut self.incoming {
            receives.progress[*index].done = queue.completed()?;
        }
        Ok(true)
    }
}
