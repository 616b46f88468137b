//! One-sided calls. A sender packs into its window and says where; the receiver fetches the piece
//! with `MPI_Rget` and answers that its place is free.
//!
//! Fetching, unlike putting, completes by request, so no call has to wait for the other rank.

use super::state::{BufferKind, ExchangeState, MessageProgress, Messages};
use super::{ALL_SCHEDULES, Arrays, Context, Lease, MethodInfo, Space, Transport};
use crate::backend::Registration;
use crate::comm::{Tag, Transfers, Window};
use crate::memory::{Buffer, Span};
use crate::{Method, Result};

pub(super) const INFO: MethodInfo = MethodInfo {
    method: Method::Rma,
    schedules: ALL_SCHEDULES,
    homes: |_| [BufferKind::Window, BufferKind::Workspace],
    space: Some(Space::Host),
    is_collective: false,
    has_own_memory: true,
    takes_short_pieces: true,
    can_be_persistent: false,
    bind,
};

/// A piece's address in the window, and its length.
type Notice = [usize; 2];

fn bind(context: &Context, manifest: &ExchangeState) -> Result<Box<dyn Transport>> {
    let (comm, ExchangeState { sends, receives, .. }) = (context.comm, manifest);
    let largest = comm.largest(sends.bytes(BufferKind::Window))?;
    let window = Window::new(comm, sends.bytes(BufferKind::Window)).map_err(|error| {
        error.kind().error(format!("method rma cannot have a window of {largest} bytes: {error}"))
    })?;
    let notices =
        Buffer::private((sends.places.len() + receives.places.len()) * size_of::<Notice>());
    let answer_tag = comm.take_tag()?;
    let links = |traffic: &Messages| {
        let link = |(message, stream): (usize, &MessageProgress)| {
            let [notices, answers] = [manifest.tag, answer_tag.value]
                .map(|tag| Transfers::new(comm, tag, usize::MAX).with_room(traffic.sizes(stream)));
            let gets = Transfers::new(comm, 0, context.settings.max_message_bytes);
            Link {
                message,
                notices,
                answers,
                gets: gets.with_room(traffic.sizes(stream)),
                fetching: 0,
            }
        };
        traffic.streams.iter().enumerate().filter(|(_, s)| !s.is_own).map(link).collect()
    };
    let (outgoing, incoming) = (links(sends), links(receives));
    let notices = comm.agree(notices)?;
    // SAFETY: the window has its pages to itself, and is dropped later.
    let pinned = unsafe { context.backend.pin(window.memory()) };
    Ok(Box::new(Rma {
        _pinned: pinned,
        window,
        notices,
        outgoing,
        incoming,
        _answer_tag: answer_tag,
    }))
}

struct Rma {
    _pinned: Option<Registration>,
    window: Window,
    /// One for each piece: those sent, then those received.
    notices: Buffer,
    outgoing: Vec<Link>,
    incoming: Vec<Link>,
    _answer_tag: Tag,
}

struct Link {
    message: usize,
    notices: Transfers,
    answers: Transfers,
    gets: Transfers,
    /// The pieces whose fetching has begun.
    fetching: usize,
}

impl Transport for Rma {
    fn open(&mut self, manifest: &mut ExchangeState, _: &Lease, _: Arrays) -> Result<()> {
        manifest.sends.house(BufferKind::Window, self.window.memory());
        for link in self.outgoing.iter_mut().chain(&mut self.incoming) {
            let queues = [&mut link.notices, &mut link.answers, &mut link.gets];
            queues.into_iter().for_each(Transfers::restart);
            link.fetching = 0;
        }
        Ok(())
    }

    unsafe fn advance(&mut self, manifest: &mut ExchangeState) -> Result<bool> {
        let ExchangeState { sends, receives, offered, .. } = manifest;
        let (notices, bytes) = (self.notices.span(), size_of::<Notice>());
        let notice = |index: usize| notices.part(index * bytes..(index + 1) * bytes);
        let nothing: Span = notices.part(0..0);
        // This also fails once MPI is finalized, before the driver can pack into a freed window.
        self.window.publish()?;
        let mut is_quiet = true;
        for link in &mut self.outgoing {
            let stream = &mut sends.streams[link.message];
            for piece in stream.post_up_to(stream.pieces_within(*offered)) {
                let place: Notice =
                    [self.window.address(sends.places[piece]), sends.lengths[piece]];
                // SAFETY: a notice is written once in a run, and the last run's have left.
                unsafe {
                    notice(piece).start().cast::<Notice>().write(place);
                    link.answers.receive(nothing, stream.peer)?;
                    link.notices.send(notice(piece), bytes, stream.peer)?;
                }
            }
            stream.set_left(link.answers.completed()?);
            is_quiet &= link.notices.test()?;
        }
        for link in &mut self.incoming {
            let stream = &mut receives.streams[link.message];
            let notice = |piece| notice(sends.places.len() + piece);
            // SAFETY: a notice is awaited only for a piece that has room, and read once it has
            // come. The sender leaves the piece alone until it is answered.
            unsafe {
                for piece in stream.post_up_to(stream.room()) {
                    link.notices.receive(notice(piece), stream.peer)?;
                }
                let announced = link.notices.completed()?;
                for index in std::mem::replace(&mut link.fetching, announced)..announced {
                    let piece = stream.pieces.start + index;
                    let [address, len] = notice(piece).start().cast::<Notice>().read();
                    let place = receives.places[piece].part(0..len);
                    link.gets.get(place, &self.window, stream.peer, address)?;
                }
                let fetched = link.gets.completed()?;
                for _ in std::mem::replace(&mut stream.done, fetched)..fetched {
                    link.answers.send(nothing, 0, stream.peer)?;
                }
            }
            is_quiet &= link.answers.test()?;
        }
        Ok(is_quiet)
    }
}
