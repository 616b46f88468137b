//! CUDA IPC. It is `shared` with its inboxes in device memory, so on a node the packing kernel
//! writes straight into the receiver's GPU, which may be the sender's too.
//!
//! A counter then says that work is queued, and an event when it is done. So a rank waits for its
//! neighbours' hosts but never for a GPU, and no stream waits for what may never be queued.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use gridloom_cuda::{Event, EventTicket, Gpu, Mapping, Memory, MemoryTicket};
use parking_lot::Mutex;

use super::{MethodInfo, shared};
use crate::backend::Backend;
use crate::backend::cuda::CudaBackend;
use crate::comm::Communicator;
use crate::memory::Span;
use crate::{Error, Method, Result, Schedule};

pub(super) const INFO: MethodInfo = MethodInfo {
    method: Method::Ipc,
    schedules: &[Schedule::Plain, Schedule::Fused, Schedule::Pipelined, Schedule::Pairwise],
    space: None,
    ..shared::INFO
};

/// The driver packs smaller allocations into one, which another process would then see whole.
const LEAST_EXPORT_BYTES: usize = 2 << 20;

/// One rank's inbox on its GPU, as this rank sees it.
pub(super) struct DeviceInbox {
    pub span: Span,
    /// By receiver: behind all that the rank has said it has written there. A late receiver waits
    /// for the latest record, which in a common event might be behind work that needs that receiver.
    pub written: HashMap<usize, Event>,
    /// Behind all that it has said it has read from here.
    pub read: Event,
    holder: Holder,
}

enum Holder {
    Here(Memory),
    Elsewhere { _mapping: Mapping },
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Tickets {
    len: usize,
    memory: MemoryTicket,
    events: [EventTicket; 2],
}

/// This rank's inbox, and those of its peers.
type Inboxes = (Arc<DeviceInbox>, Vec<Arc<DeviceInbox>>);

/// `token` is the same on all ranks, and new. A rank is a peer of its `peers`. Collective.
pub(super) fn inboxes(
    comm: &Communicator,
    backend: &Arc<dyn Backend>,
    token: u64,
    len: usize,
    peers: &[usize],
) -> Result<Inboxes> {
    let gpu = CudaBackend::of(backend).expect("the method needs CUDA").gpu;
    let (own, tickets) = comm.agree(create(gpu, len, peers).map_err(decline))?;
    if comm.ranks_in_process() == 1 {
        let tickets = comm.tell(&tickets, peers)?;
        let opened = tickets.iter().map(|tickets| open(gpu, tickets, comm.rank()));
        return match comm.agree(opened.collect::<Result<_>>().map_err(decline)) {
            Ok(others) => Ok((own, others)),
            // The peers must close this rank's before it goes.
            Err(reason) => comm.barrier().and(Err(reason)),
        };
    }
    // A process cannot open its own tickets.
    type Offers = HashMap<(u64, usize), Weak<DeviceInbox>>;
    static OFFERS: LazyLock<Mutex<Offers>> = LazyLock::new(Mutex::default);
    OFFERS.lock().insert((token, comm.rank()), Arc::downgrade(&own));
    let take = |&rank: &usize| {
        let offer = OFFERS.lock().get(&(token, rank)).and_then(Weak::upgrade);
        let inbox = offer.ok_or_else(|| crate::ErrorKind::Poisoned.error("a rank has left"))?;
        if let Holder::Here(memory) = &inbox.holder {
            gpu.reach(memory.gpu())?;
        }
        Ok(inbox)
    };
    let take_all = || peers.iter().map(take).collect::<Result<_>>().map_err(decline);
    let others = comm.barrier().and_then(|()| comm.agree(take_all()));
    OFFERS.lock().remove(&(token, comm.rank()));
    Ok((own, others?))
}

/// An inbox, and the tickets to it for each peer.
type Created = (Arc<DeviceInbox>, Vec<(usize, Tickets)>);

fn create(gpu: &'static Gpu, len: usize, peers: &[usize]) -> Result<Created> {
    let memory = Memory::new(gpu, len.max(1).next_multiple_of(LEAST_EXPORT_BYTES))?;
    let ((read, read_ticket), memory_ticket) = (Event::shared(gpu)?, memory.ticket()?);
    let (mut written, mut tickets) = (HashMap::new(), Vec::new());
    for &peer in peers {
        let (event, ticket) = Event::shared(gpu)?;
        written.insert(peer, event);
        tickets.push((peer, Tickets { len, memory: memory_ticket, events: [ticket, read_ticket] }));
    }
    let span = Span::on_device(memory.address(), len);
    Ok((Arc::new(DeviceInbox { span, written, read, holder: Holder::Here(memory) }), tickets))
}

fn open(gpu: &'static Gpu, tickets: &Tickets, rank: usize) -> Result<Arc<DeviceInbox>> {
    let mapping = Mapping::open(gpu, tickets.memory).map_err(|cause| {
        let cause = Error::from(cause);
        cause.kind().error(format!(
            "{cause}; each rank must see its neighbours' GPUs, so under Slurm ask for \
             --gpus-per-node, without --gpus-per-task or --gpu-bind"
        ))
    })?;
    Ok(Arc::new(DeviceInbox {
        span: Span::on_device(mapping.address(), tickets.len),
        written: [(rank, Event::open(gpu, tickets.events[0])?)].into(),
        read: Event::open(gpu, tickets.events[1])?,
        holder: Holder::Elsewhere { _mapping: mapping },
    }))
}

fn decline(cause: Error) -> Error {
    cause.kind().error(format!("method ipc cannot share device memory: {cause}"))
}
