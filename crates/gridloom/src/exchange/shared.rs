//! Shared memory. On a node the producer writes straight into the receiver's inbox; between nodes
//! data travels as in `p2p`. Declines if shared memory runs out.

use std::sync::Arc;

use super::p2p::Messenger;
use super::segment::{Segment, Segments};
use super::state::{BufferKind, ExchangeState, MessageProgress, Messages};
use super::{ALL_SCHEDULES, Arrays, Context, Lease, MethodInfo, Space, Transport};
use crate::backend::{Backend, Event, StreamRole};
use crate::{ErrorKind, Method, Result};

pub(super) const INFO: MethodInfo = MethodInfo {
    method: Method::Shared,
    schedules: ALL_SCHEDULES,
    homes: |peer| {
        if peer.is_neighbour {
            [BufferKind::Receiver, BufferKind::Segment]
        } else {
            [BufferKind::Workspace; 2]
        }
    },
    space: Some(Space::Host),
    is_collective: false,
    has_own_memory: true,
    takes_short_pieces: false,
    can_be_persistent: true,
    bind,
};

/// Each maps the segments of all the others, and a process may have only 65,530 mappings.
const MOST_THREAD_RANKS: usize = 64;

fn bind(context: &Context, manifest: &ExchangeState) -> Result<Box<dyn Transport>> {
    let (comm, method) = (context.comm, manifest.mode.method);
    if comm.ranks_in_process() > MOST_THREAD_RANKS {
        let reason = format!("method {method} serves at most {MOST_THREAD_RANKS} thread ranks");
        return Err(ErrorKind::Resources.error(reason));
    }
    let place = |rank| comm.node().place(rank).expect("a neighbour is on the node");
    let links = |traffic: &Messages, home| -> Vec<Link> {
        let streams = traffic.streams.iter().enumerate();
        let near = streams.filter(|(_, stream)| stream.home == home && !stream.is_own);
        let link = |(message, s): (_, &MessageProgress)| Link {
            message,
            place: place(s.peer),
            start: s.bytes.start,
        };
        near.map(link).collect()
    };
    let mut outgoing = links(&manifest.sends, BufferKind::Receiver);
    let incoming = links(&manifest.receives, BufferKind::Segment);
    let peer = |link: &Link| comm.node().ranks[link.place];
    let starts: Vec<_> = incoming.iter().map(|link| (peer(link), link.start)).collect();
    let starts = comm.tell(&starts, &outgoing.iter().map(peer).collect::<Vec<_>>())?;
    outgoing.iter_mut().zip(starts).for_each(|(link, start)| link.start = start);
    let any_is_near = comm.largest(incoming.len())? > 0;
    let messenger = Messenger::new(context, manifest);
    Ok(match any_is_near {
        true => Box::new(Shared {
            messenger,
            place: place(comm.rank()),
            outgoing,
            incoming,
            turn: None,
            gpu: method.needs_gpu().then(|| context.backend.clone()),
        }),
        false => Box::new(messenger),
    })
}

struct Shared {
    /// Carries the messages between nodes.
    messenger: Messenger,
    /// This rank's place on the node.
    place: usize,
    outgoing: Vec<Link>,
    incoming: Vec<Link>,
    turn: Option<(Arc<Segments>, u64)>,
    /// If the inboxes are in device memory.
    gpu: Option<Arc<dyn Backend>>,
}

/// On a GPU: behind what the owner has written to `receiver`.
fn written(segment: &Segment, receiver: usize) -> Option<&dyn Event> {
    segment.on_device.as_ref().map(|inbox| &inbox.written[&receiver] as &dyn Event)
}

/// On a GPU: behind what the owner has read.
fn read(segment: &Segment) -> Option<&dyn Event> {
    segment.on_device.as_ref().map(|inbox| &inbox.read as &dyn Event)
}

impl Shared {
    /// Puts this rank's event behind the work on `track`, before a counter tells of that work.
    fn record(&self, event: Option<&dyn Event>, track: StreamRole) -> Result<()> {
        let mut on_device = self.gpu.iter().zip(event);
        on_device.try_for_each(|(gpu, event)| gpu.record(event, track))
    }

    /// Holds `track` back behind the work that a neighbour's counter has told of.
    fn wait(&self, event: Option<&dyn Event>, track: StreamRole) -> Result<()> {
        let mut on_device = self.gpu.iter().zip(event);
        on_device.try_for_each(|(gpu, event)| gpu.wait(track, event))
    }
}

/// A message to or from a neighbour.
struct Link {
    message: usize,
    /// The neighbour's place on the node.
    place: usize,
    /// Where the message begins in its receiver's inbox.
    start: usize,
}

impl Transport for Shared {
    fn open(&mut self, manifest: &mut ExchangeState, lease: &Lease, arrays: Arrays) -> Result<()> {
        let segments = lease.segments(manifest);
        manifest.receives.house(BufferKind::Segment, segments.own.inbox());
        for link in &self.outgoing {
            manifest.sends.place(link.message, segments.target(link.place).inbox(), link.start);
            manifest.sends.streams[link.message].is_held = true;
        }
        self.turn = Some((segments.clone(), segments.next_turn()));
        self.messenger.open(manifest, lease, arrays)
    }

    unsafe fn advance(&mut self, manifest: &mut ExchangeState) -> Result<bool> {
        let &(ref segments, turn) = self.turn.as_ref().expect("the exchange is open");
        let purpose = u64::from(manifest.tag);
        segments.comm.dawdle();
        for link in &self.outgoing {
            let (stream, target) =
                (&mut manifest.sends.streams[link.message], segments.target(link.place));
            let channel = target.channel(self.place, turn);
            let (offered, room) = (stream.pieces_within(manifest.offered), stream.room());
            if std::mem::replace(&mut stream.done, offered) < offered {
                self.record(written(&segments.own, stream.peer), StreamRole::Packing)?;
                channel.announce(offered, purpose);
            }
            channel.find_room(stream);
            if stream.room() > room {
                self.wait(read(target), StreamRole::Packing)?;
            }
        }
        for link in &self.incoming {
            let stream = &mut manifest.receives.streams[link.message];
            let channel = segments.own.channel(link.place, turn);
            if channel.has_news(stream) {
                self.record(read(&segments.own), StreamRole::Unpacking)?;
                channel.acknowledge(stream);
            }
            // A sender that is in another exchange leaves this rank waiting, until the search for a
            // deadlock names both calls.
            let ready = channel.arrived();
            let ready = if ready > 0 && channel.purpose() == purpose { ready } else { 0 };
            if std::mem::replace(&mut stream.done, ready) < ready && self.gpu.is_some() {
                let event = written(segments.target(link.place), segments.comm.rank());
                self.wait(event, StreamRole::Unpacking)?;
            }
        }
        // SAFETY: as promised.
        unsafe { self.messenger.advance(manifest) }
    }

    fn release(&mut self) -> Result<()> {
        if let Some((segments, turn)) = self.turn.take() {
            self.record(read(&segments.own), StreamRole::Caller)?;
            segments.comm.dawdle();
            segments.own.release(turn);
        }
        Ok(())
    }

    fn turn(&self) -> u64 {
        self.turn.as_ref().map_or(0, |(_, turn)| *turn)
    }

    fn uses_segments(&self) -> bool {
        true
    }
}
