//! NVSHMEM's host library: symmetric memory, and puts and signals in streams.

use std::ffi::{c_int, c_uint};
use std::mem::offset_of;
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};

use crate::binding::{binding, call, describe_types};
use crate::{Error, Fact, Gpu, Handle, Interface, Result, Stream, search};

const FILES: &[&str] = &["libnvshmem_host.so.3"];
const PLUGINS: [&str; 2] = ["nvshmem_bootstrap_uid.so.*", "nvshmem_transport_ib*.so.*"];

/// What the ranks share to start NVSHMEM.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Id {
    version: c_int,
    internal: [u8; 124],
}

/// `nvshmemx_init_attr_t`, with the structures inside it written out.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Attributes {
    version: u64,
    mpi_comm: u64,
    arguments_version: u64,
    id_arguments_version: u64,
    rest: [u64; 14],
}
describe_types!("s": Id, Attributes);

binding! {
    const NVSHMEMX_INIT_WITH_UNIQUEID: c_uint = 8;
    const NVSHMEM_SIGNAL_SET: c_int = 9;
    const NVSHMEM_CMP_GE: c_int = 5;
    const NVSHMEM_STATUS_LIMITED_MPG: c_int = 3;

    #[safe] fn nvshmemx_get_uniqueid(&mut Id) -> c_int;
    fn nvshmemx_set_attr_uniqueid_args(c_int, c_int, *const Id, *mut Attributes) -> c_int;
    fn nvshmemx_hostlib_init_attr(c_uint, *mut Attributes) -> c_int;
    #[safe] fn nvshmemx_init_status() -> c_int;
    fn nvshmem_my_pe() -> c_int;
    fn nvshmem_n_pes() -> c_int;
    fn nvshmem_malloc(usize) -> Handle;
    fn nvshmem_free(Handle) -> ();
    fn nvshmemx_putmem_signal_on_stream(Handle, Handle, usize, *mut u64, u64, c_int, c_int, Handle) -> ();
    fn nvshmemx_signal_op_on_stream(*mut u64, u64, c_int, c_int, Handle) -> ();
    fn nvshmemx_signal_wait_until_on_stream(*mut u64, c_int, u64, Handle) -> ();
}

const ARGUMENTS_BYTES: usize = 128;
const ID_ARGUMENTS_BYTES: usize = 24;

/// The `version` field of an NVSHMEM structure of this size, in version 1 of its layout.
const fn version(bytes: usize) -> u64 {
    (1 << 16) + bytes as u64
}

pub(crate) fn interface() -> Interface {
    let layout = [
        ("offsetof(nvshmemx_init_attr_t, args.version)", offset_of!(Attributes, arguments_version)),
        (
            "offsetof(nvshmemx_init_attr_t, args.uid_args.version)",
            offset_of!(Attributes, id_arguments_version),
        ),
    ];
    let versions = [
        ("nvshmemx_uniqueid_t(NVSHMEMX_UNIQUEID_INITIALIZER).version", size_of::<Id>()),
        ("nvshmemx_init_attr_t(NVSHMEMX_INIT_ATTR_INITIALIZER).version", size_of::<Attributes>()),
        ("nvshmemx_init_args_t(NVSHMEMX_INIT_ARGS_INITIALIZER).version", ARGUMENTS_BYTES),
        (
            "nvshmemx_uniqueid_args_t(NVSHMEMX_UNIQUEID_ARGS_INITIALIZER).version",
            ID_ARGUMENTS_BYTES,
        ),
    ];
    let mut facts = Api::facts();
    facts.extend(layout.map(|(expression, value)| Fact::Value(expression, value as i64)));
    facts.extend(versions.map(|(expression, size)| Fact::Value(expression, version(size) as i64)));
    let headers = &["nvshmem_host.h", "device_host_transport/nvshmem_common_transport.h"];
    Interface { headers, files: FILES, facts }
}

impl Api {
    fn of(gpu: &Gpu) -> Result<&'static Api> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        let remedy = gpu.remedy(["nvidia-nvshmem-cu13", "nvidia-nvshmem-cu12"]);
        let load = || {
            let (library, folder) = gpu.places.open(FILES, "NVSHMEM", &remedy)?;
            PLUGINS.iter().for_each(|plugins| search::preload(folder.as_deref(), plugins));
            Api::find(library, "NVSHMEM")
        };
        API.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    fn check(&self, function: &str, code: c_int) -> Result<()> {
        let failure = || Error::Failed(format!("{function} failed with NVSHMEM error {code}"));
        (code == 0).then_some(()).ok_or_else(failure)
    }
}

impl Id {
    /// Loads NVSHMEM. Only the root rank gets an id, which it must give to the others.
    pub fn new(gpu: &Gpu, is_root: bool) -> Result<Id> {
        let api = Api::of(gpu)?;
        let mut id = Id { version: version(size_of::<Id>()) as c_int, ..Id::zeroed() };
        if is_root {
            gpu.within(|| call!(api, nvshmemx_get_uniqueid(&mut id)))?;
        }
        Ok(id)
    }
}

/// A started NVSHMEM. A process can start it once, and never ends it.
#[derive(Clone, Copy)]
pub struct World {
    api: &'static Api,
    /// This rank's GPU.
    pub gpu: &'static Gpu,
}

/// A value to store in a symmetric word of another rank.
#[derive(Clone, Copy)]
pub struct Signal {
    /// The rank whose word is set.
    pub peer: usize,
    /// The word's address on this rank, from which NVSHMEM finds the peer's.
    pub address: usize,
    /// The value to store.
    pub value: u64,
}

impl World {
    /// Joins the ranks that share `id`. Collective, and blocks until all ranks have called it.
    pub fn start(gpu: &'static Gpu, id: Id, rank: usize, size: usize) -> Result<World> {
        let (api, rank, size) = (Api::of(gpu)?, rank as c_int, size as c_int);
        let mut attributes = Attributes {
            version: version(size_of::<Attributes>()),
            arguments_version: version(ARGUMENTS_BYTES),
            id_arguments_version: version(ID_ARGUMENTS_BYTES),
            ..Attributes::zeroed()
        };
        // SAFETY: the id and the attributes outlive the calls.
        let place = gpu.within(|| unsafe {
            call!(api, nvshmemx_set_attr_uniqueid_args(rank, size, &id, &mut attributes))?;
            call!(api, nvshmemx_hostlib_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &mut attributes))?;
            Ok(((api.nvshmem_my_pe)(), (api.nvshmem_n_pes)()))
        })?;
        let other = || Error::Failed("the program has started NVSHMEM on other ranks".into());
        (place == (rank, size)).then_some(World { api, gpu }).ok_or_else(other)
    }

    /// False if ranks share a GPU without MPS. NVSHMEM then answers a `wait` by ending the process.
    pub fn can_wait(self) -> bool {
        (self.api.nvshmemx_init_status)() != NVSHMEM_STATUS_LIMITED_MPG
    }

    /// Allocates `len` symmetric bytes, and returns their address. Collective and blocking, and all
    /// ranks give the same `len`.
    pub fn allocate(self, len: usize) -> Result<usize> {
        // SAFETY: NVSHMEM is started, and the call takes no pointers.
        match self.gpu.within(|| Ok(unsafe { (self.api.nvshmem_malloc)(len) }))? {
            Handle(0) => Err(Error::OutOfMemory(format!("NVSHMEM cannot allocate {len} bytes"))),
            Handle(address) => Ok(address),
        }
    }

    /// Frees symmetric memory. Collective and blocking.
    ///
    /// # Safety
    /// `address` is from `allocate`, and no later work uses it.
    pub unsafe fn free(self, address: usize) {
        // SAFETY: the address is NVSHMEM's, and `release` first waits for the work on it.
        self.gpu.release(|| unsafe { (self.api.nvshmem_free)(Handle(address)) });
    }

    /// Queues the writing of `len` bytes to the signal's peer, and then the setting of the signal.
    ///
    /// # Safety
    /// All three addresses are symmetric, and nothing else uses the data until the signal is set.
    pub unsafe fn put(
        self,
        stream: Stream,
        from: usize,
        to: usize,
        len: usize,
        signal: Signal,
    ) -> Result<()> {
        let Signal { peer, address, value } = signal;
        let (put, set) = (self.api.nvshmemx_putmem_signal_on_stream, NVSHMEM_SIGNAL_SET);
        // SAFETY: the caller vouches that the addresses are symmetric and the data is left alone.
        self.queue(|| unsafe {
            put(Handle(to), Handle(from), len, address as _, value, set, peer as _, stream.handle)
        })
    }

    /// Queues the setting of a signal.
    ///
    /// # Safety
    /// The signal is a symmetric word.
    pub unsafe fn signal(self, stream: Stream, signal: Signal) -> Result<()> {
        let Signal { peer, address, value } = signal;
        let set = self.api.nvshmemx_signal_op_on_stream;
        // SAFETY: the caller vouches that the signal is a symmetric word.
        self.queue(|| unsafe {
            set(address as _, value, NVSHMEM_SIGNAL_SET, peer as _, stream.handle)
        })
    }

    /// Holds the stream's later work back until this rank's signal is at least `value`.
    ///
    /// # Safety
    /// `signal` is the address of a symmetric word.
    pub unsafe fn wait(self, stream: Stream, signal: usize, value: u64) -> Result<()> {
        let wait = self.api.nvshmemx_signal_wait_until_on_stream;
        // SAFETY: the caller vouches that the signal is a symmetric word.
        self.queue(|| unsafe { wait(signal as _, NVSHMEM_CMP_GE, value, stream.handle) })
    }

    fn queue(self, call: impl FnOnce()) -> Result<()> {
        self.gpu.within(|| {
            call();
            Ok(())
        })
    }
}
