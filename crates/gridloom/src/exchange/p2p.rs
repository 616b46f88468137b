//! Point-to-point messages, one for each piece. Serves every pattern.

use super::state::{BufferKind, ExchangeState, MessageProgress, Messages};
use super::{ALL_SCHEDULES, Arrays, Context, Lease, MethodInfo, Transport};
use crate::comm::Transfers;
use crate::{Method, Result};

pub(super) const INFO: MethodInfo = MethodInfo {
    method: Method::P2p,
    schedules: ALL_SCHEDULES,
    homes: |_| [BufferKind::Workspace; 2],
    space: None,
    is_collective: false,
    has_own_memory: false,
    takes_short_pieces: true,
    can_be_persistent: true,
    bind: |context, manifest| Ok(Box::new(Messenger::new(context, manifest))),
};

/// Carries the messages that lie in the workspace.
pub(super) struct Messenger {
    /// Each with the index of its message.
    outgoing: Vec<(usize, Transfers)>,
    incoming: Vec<(usize, Transfers)>,
}

impl Messenger {
    pub fn new(context: &Context, manifest: &ExchangeState) -> Messenger {
        let cap = context.settings.max_message_bytes;
        let queues = |traffic: &Messages| {
            let queue = |(index, stream): (usize, &MessageProgress)| {
                let transfers = Transfers::new(context.comm, manifest.tag, cap);
                (
                    index,
                    transfers.with_room(traffic.sizes(stream)).persistent(manifest.mode.persistent),
                )
            };
            let streams = traffic.streams.iter().enumerate();
            streams
                .filter(|(_, s)| s.home == BufferKind::Workspace && !s.is_own)
                .map(queue)
                .collect()
        };
        Messenger { outgoing: queues(&manifest.sends), incoming: queues(&manifest.receives) }
    }
}

impl Transport for Messenger {
    fn open(&mut self, _: &mut ExchangeState, _: &Lease, _: Arrays) -> Result<()> {
        self.outgoing.iter_mut().chain(&mut self.incoming).for_each(|(_, queue)| queue.restart());
        Ok(())
    }

    unsafe fn advance(&mut self, manifest: &mut ExchangeState) -> Result<bool> {
        let ExchangeState { sends, receives, offered, .. } = manifest;
        for (index, queue) in &mut self.incoming {
            let stream = &mut receives.streams[*index];
            for piece in stream.post_up_to(stream.room()) {
                // SAFETY: as promised.
                unsafe { queue.receive(receives.places[piece], stream.peer) }?;
            }
        }
        for (index, queue) in &mut self.outgoing {
            let stream = &mut sends.streams[*index];
            for piece in stream.post_up_to(stream.pieces_within(*offered)) {
                // SAFETY: as promised.
                unsafe { queue.send(sends.places[piece], sends.lengths[piece], stream.peer) }?;
            }
            stream.set_left(queue.completed()?);
        }
        // Only now, since testing a receive may copy its data while the peers wait for ours.
        for (index, queue) in &mut self.incoming {
            receives.streams[*index].done = queue.completed()?;
        }
        Ok(true)
    }
}
