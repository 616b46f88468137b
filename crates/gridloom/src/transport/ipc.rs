//! CUDA IPC. It is `shared` with its inboxes in device memory, so on a node the packing kernel
//! writes straight into the receiver's GPU, which may be the sender's too.
//!
//! A counter then says that work is queued, and an event when it is done. So a rank waits for its
//! neighbours' hosts but never for a GPU, and no stream waits for what may never be queued.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use gridloom_cuda::{Event, EventTicket, Gpu, Mapping, Memory, MemoryTicket};
use parking_lot::Mutex;

use super::{Carrier, shared};
use crate::comm::{Communicator, Joint};
use crate::memory::Span;
use crate::{Error, Method, Result, Schedule};

pub(super) const CARRIER: Carrier = Carrier {
    method: Method::Ipc,
    schedules: &[Schedule::Plain, Schedule::Fused, Schedule::Pipelined, Schedule::Pairwise],
    space: None,
    ..shared::CARRIER
};

/// The driver packs smaller allocations into one, which another process would then see whole.
const LEAST_EXPORT_BYTES: usize = 2 << 20;

/// One rank's inbox on its GPU, as this rank sees it.
pub(super) struct DeviceInbox {
    pub span: Span,
    /// Behind all that the rank has said it has written to others.
    pub written: Event,
    /// Behind all that it has said it has read from here.
    pub read: Event,
    holder: Holder,
}

enum Holder {
    Here(Memory),
    Elsewhere { _mapping: Mapping },
}

/// It must not be freed while another process has it open.
impl Joint for DeviceInbox {}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Tickets {
    len: usize,
    memory: MemoryTicket,
    events: [EventTicket; 2],
}

/// This rank's inbox, and that of each rank on its node that is among `peers`.
type Inboxes = (Arc<DeviceInbox>, Vec<Option<Arc<DeviceInbox>>>);

/// `token` is the same on all ranks, and new. Collective.
pub(super) fn inboxes(
    comm: &Communicator,
    (gpu, token): (&'static Gpu, u64),
    len: usize,
    peers: &[usize],
) -> Result<Inboxes> {
    let (own, tickets) = comm.agree(create(gpu, len).map_err(decline))?;
    let of_peers = |open: &dyn Fn(usize) -> Result<Arc<DeviceInbox>>| {
        let each = |rank: &usize| peers.contains(rank).then(|| open(*rank)).transpose();
        comm.agree(comm.node().ranks.iter().map(each).collect::<Result<_>>().map_err(decline))
    };
    if comm.ranks_in_process() == 1 {
        comm.keep(own.clone());
        let tickets = comm.all_gather(tickets)?;
        return Ok((own, of_peers(&|rank| open(gpu, &tickets[rank]))?));
    }
    // A process cannot open its own tickets.
    type Offers = HashMap<(u64, usize), Weak<DeviceInbox>>;
    static OFFERS: LazyLock<Mutex<Offers>> = LazyLock::new(Mutex::default);
    OFFERS.lock().insert((token, comm.rank()), Arc::downgrade(&own));
    let take = |rank| {
        let offer = OFFERS.lock().get(&(token, rank)).and_then(Weak::upgrade);
        let inbox = offer.ok_or_else(|| crate::ErrorKind::Poisoned.error("a rank has left"))?;
        if let Holder::Here(memory) = &inbox.holder {
            gpu.reach(memory.gpu())?;
        }
        Ok(inbox)
    };
    let others = comm.barrier().and_then(|()| of_peers(&take));
    OFFERS.lock().remove(&(token, comm.rank()));
    Ok((own, others?))
}

fn create(gpu: &'static Gpu, len: usize) -> Result<(Arc<DeviceInbox>, Tickets)> {
    let memory = Memory::new(gpu, len.max(1).next_multiple_of(LEAST_EXPORT_BYTES))?;
    let ((written, first), (read, second)) = (Event::shared(gpu)?, Event::shared(gpu)?);
    let tickets = Tickets { len, memory: memory.ticket()?, events: [first, second] };
    let span = Span::on_device(memory.address(), len);
    Ok((Arc::new(DeviceInbox { span, written, read, holder: Holder::Here(memory) }), tickets))
}

fn open(gpu: &'static Gpu, tickets: &Tickets) -> Result<Arc<DeviceInbox>> {
    let mapping = Mapping::open(gpu, tickets.memory)?;
    Ok(Arc::new(DeviceInbox {
        span: Span::on_device(mapping.address(), tickets.len),
        written: Event::open(gpu, tickets.events[0])?,
        read: Event::open(gpu, tickets.events[1])?,
        holder: Holder::Elsewhere { _mapping: mapping },
    }))
}

fn decline(cause: Error) -> Error {
    cause.kind().error(format!("method ipc cannot share device memory: {cause}"))
}
