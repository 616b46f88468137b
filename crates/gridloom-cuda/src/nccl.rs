//! NCCL's sends and receives. They have no tags, and match in the order in which they are queued.

use std::ffi::{c_char, c_int};
use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;

use crate::binding::{binding, call, describe_types, text};
use crate::{Error, Event, Gpu, Handle, Interface, Result, Stream};

const FILES: &[&str] = &["libnccl.so.2"];

/// What the ranks of a new [`Comm`] share.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Id([u8; 128]);
describe_types!("s": Id);

binding! {
    const ncclUint8: c_int = 1;

    fn ncclGetErrorString(c_int) -> *const c_char;
    fn ncclGetLastError(Handle) -> *const c_char;
    #[safe] fn ncclGetUniqueId(&mut Id) -> c_int;
    #[safe] fn ncclCommInitRank(&mut Handle, c_int, Id, c_int) -> c_int;
    fn ncclCommRegister(Handle, Handle, usize, *mut Handle) -> c_int;
    fn ncclCommDeregister(Handle, Handle) -> c_int;
    fn ncclGroupStart() -> c_int;
    fn ncclGroupEnd() -> c_int;
    fn ncclSend(Handle, usize, c_int, c_int, Handle, Handle) -> c_int;
    fn ncclRecv(Handle, usize, c_int, c_int, Handle, Handle) -> c_int;
}

pub(crate) fn interface() -> Interface {
    Interface { headers: &["nccl.h"], files: FILES, facts: Api::facts() }
}

impl Api {
    fn of(gpu: &Gpu) -> Result<&'static Api> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        let remedy = gpu.remedy(["nvidia-nccl-cu13", "nvidia-nccl-cu12"]);
        let load = || Api::find(gpu.places.open(FILES, "NCCL", &remedy)?.0, "NCCL");
        API.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    fn check(&self, function: &str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: both return strings of their own, and the second ignores its argument.
        let (reason, detail) = unsafe {
            (text((self.ncclGetErrorString)(code)), text((self.ncclGetLastError)(Handle(0))))
        };
        Err(Error::Failed(format!("{function} failed: {reason}. {detail}").trim_end().into()))
    }
}

impl Id {
    /// Loads NCCL. Only the root rank gets an id, which it must give to the others.
    pub fn new(gpu: &Gpu, is_root: bool) -> Result<Id> {
        let (api, mut id) = (Api::of(gpu)?, Id::zeroed());
        if is_root {
            gpu.within(|| call!(api, ncclGetUniqueId(&mut id)))?;
        }
        Ok(id)
    }
}

/// A send or a receive of `len` bytes of device memory.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Message {
    pub is_send: bool,
    pub peer: usize,
    pub address: usize,
    pub len: usize,
}

/// An NCCL communicator. It is never destroyed: destroying it waits for other ranks,
/// and aborting it may lose what they have yet to receive.
pub struct Comm {
    api: &'static Api,
    /// This rank's GPU.
    pub gpu: &'static Gpu,
    /// NCCL lets one thread at a time use a communicator.
    handle: Mutex<Handle>,
    last_group: SharedEvent,
}

type SharedEvent = Arc<Mutex<Event>>;

/// The event behind a GPU's latest group. Groups of different communicators can deadlock unless they
/// run in one order.
fn last_group(gpu: &'static Gpu) -> Result<SharedEvent> {
    static ALL: Mutex<Vec<(&Gpu, SharedEvent)>> = Mutex::new(Vec::new());
    let mut all = ALL.lock();
    if let Some((_, event)) = all.iter().find(|(other, _)| std::ptr::eq(*other, gpu)) {
        return Ok(event.clone());
    }
    let event = Arc::new(Mutex::new(Event::new(gpu)?));
    all.push((gpu, event.clone()));
    Ok(event)
}

impl Comm {
    /// Joins the ranks that share `id`. Collective, and blocks until all ranks have called it.
    pub fn new(gpu: &'static Gpu, id: Id, rank: usize, size: usize) -> Result<Comm> {
        let (api, mut handle) = (Api::of(gpu)?, Handle(0));
        gpu.within(|| call!(api, ncclCommInitRank(&mut handle, size as c_int, id, rank as c_int)))?;
        Ok(Comm { api, gpu, handle: Mutex::new(handle), last_group: last_group(gpu)? })
    }

    /// Queues messages that progress together. The first message to or from a peer blocks the host.
    ///
    /// # Safety
    /// The messages' memory stays valid, and free of conflicting use, until the stream has got past them.
    pub unsafe fn group(
        &self,
        stream: Stream,
        mut all: impl Iterator<Item = Message>,
    ) -> Result<()> {
        let (api, comm, last_group) = (self.api, self.handle.lock(), self.last_group.lock());
        stream.wait(&last_group)?;
        // SAFETY: the caller keeps the memory valid, and the lock gives this thread the communicator.
        self.gpu.within(|| unsafe {
            call!(api, ncclGroupStart())?;
            let queued = all.try_for_each(|Message { is_send, peer, address, len }| {
                let (memory, peer) = (Handle(address), peer as c_int);
                let (name, queue) =
                    if is_send { ("ncclSend", api.ncclSend) } else { ("ncclRecv", api.ncclRecv) };
                api.check(name, queue(memory, len, ncclUint8, peer, *comm, stream.handle))
            });
            queued.and(call!(api, ncclGroupEnd()))
        })?;
        last_group.record(stream)
    }

    /// Lets the network use device memory without a copy.
    ///
    /// # Safety
    /// The memory outlives the result.
    pub unsafe fn register(self: &Arc<Self>, address: usize, len: usize) -> Result<Registration> {
        let (comm, mut handle) = (self.handle.lock(), Handle(0));
        // SAFETY: the caller keeps the memory until `Registration::drop` has deregistered it.
        self.gpu.within(|| unsafe {
            call!(self.api, ncclCommRegister(*comm, Handle(address), len, &mut handle))
        })?;
        Ok(Registration { comm: self.clone(), handle })
    }
}

/// Memory that a [`Comm`] knows.
pub struct Registration {
    comm: Arc<Comm>,
    handle: Handle,
}

impl Registration {
    /// Whether it is `comm` that knows the memory.
    pub fn is_with(&self, comm: &Arc<Comm>) -> bool {
        Arc::ptr_eq(&self.comm, comm)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let Comm { api, gpu, handle, .. } = &*self.comm;
        // SAFETY: this value owns the registration, and keeps its communicator alive.
        gpu.release(|| unsafe { (api.ncclCommDeregister)(*handle.lock(), self.handle) });
    }
}
