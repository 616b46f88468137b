//! The cores that this process may run on, and how many of them it may keep busy.

use std::ffi::c_int;
use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::{env, thread};

use bytemuck::{Pod, Zeroable};
use gridloom_mpi::loaded;
use libloading::os::unix::Library as SharedObject;
use parking_lot::Mutex;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// With none of these set, OpenMP leaves its threads unbound.
const OPENMP_BINDINGS: [&str; 4] =
    ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];

/// An affinity mask: a bit for each core that a thread may run on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct CoreMask([u64; 16]);

/// The mask for the threads that gridloom starts. It is the calling thread's, joined with OpenMP's
/// places: a runtime that binds threads pins the main one to the first place, and a new thread
/// would inherit that.
pub(crate) fn process_cores() -> CoreMask {
    let own = CoreMask::of_this_thread();
    let is_bound = OPENMP_BINDINGS.iter().any(|name| env::var_os(name).is_some());
    if is_bound { own.cores().chain(openmp_cores().cores()).collect() } else { own }
}

/// How many cores the whole job may keep busy on this node, within its cpuset and its quota.
pub(super) fn node_cores() -> usize {
    static CORES: LazyLock<Option<usize>> = LazyLock::new(|| {
        on_another_thread(|| {
            CoreMask::ALL.bind_this_thread();
            usable_here()
        })
    });
    CORES.unwrap_or_else(usable_here)
}

impl CoreMask {
    const ALL: CoreMask = CoreMask([u64::MAX; 16]);

    /// The calling thread's mask. If the kernel does not tell, it has all cores, so that ranks
    /// share them evenly.
    fn of_this_thread() -> CoreMask {
        let Ok(set) = sched_getaffinity(None) else { return CoreMask::ALL };
        (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()
    }

    /// Lets the calling thread run on these cores. If the kernel refuses, the thread stays as it
    /// is.
    pub fn bind_this_thread(&self) {
        let mut set = CpuSet::new();
        self.cores().for_each(|core| set.set(core));
        let _ = sched_setaffinity(None, &set);
    }

    pub(super) fn has(&self, core: usize) -> bool {
        self.0[core / 64] >> (core % 64) & 1 == 1
    }

    pub(super) fn cores(&self) -> impl Iterator<Item = usize> {
        (0..64 * self.0.len()).filter(|&core| self.has(core))
    }

    /// How many of these cores a container's quota lets the process keep busy.
    pub(super) fn usable(&self) -> usize {
        match *self == CoreMask::of_this_thread() {
            true => usable_here(),
            false => self.cores().count().min(node_cores()),
        }
    }
}

impl FromIterator<usize> for CoreMask {
    fn from_iter<I: IntoIterator<Item = usize>>(cores: I) -> CoreMask {
        let mut mask = CoreMask::zeroed();
        for core in cores {
            if let Some(word) = mask.0.get_mut(core / 64) {
                *word |= 1 << (core % 64);
            }
        }
        mask
    }
}

/// The cores that the calling thread may keep busy, within its mask and a container's quota.
fn usable_here() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Runs `work`, which may change its thread's mask, on a new thread. `None` if none can be started.
fn on_another_thread<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> Option<R> {
    thread::Builder::new().spawn(work).ok()?.join().ok()
}

/// The cores in the places of every loaded OpenMP runtime. Python's packages each bring their own.
fn openmp_cores() -> CoreMask {
    /// The number of loaded shared objects at the last search, and the cores that it found.
    static KNOWN: Mutex<Option<(u64, CoreMask)>> = Mutex::new(None);
    let count = loaded::count();
    let known = KNOWN.lock().filter(|&(then, _)| then == count);
    if let Some((_, cores)) = known {
        return cores;
    }
    let runtimes: Vec<_> = loaded::objects().filter_map(OpenMp::find).collect();
    // LLVM's and Intel's runtimes pin the thread that asks.
    let cores = on_another_thread(move || runtimes.iter().flat_map(OpenMp::cores).collect());
    *KNOWN.lock() = cores.map(|cores| (count, cores));
    cores.unwrap_or(CoreMask::zeroed())
}

/// One runtime's functions that list its places, which are sets of cores (OpenMP 4.5).
struct OpenMp {
    places: unsafe extern "C" fn() -> c_int,
    cores_in_place: unsafe extern "C" fn(c_int) -> c_int,
    list_place: unsafe extern "C" fn(c_int, *mut c_int),
    _object: SharedObject,
}

impl OpenMp {
    fn find(object: SharedObject) -> Option<OpenMp> {
        // SAFETY: OpenMP's specification gives these signatures, and the object is kept with them.
        unsafe {
            Some(OpenMp {
                places: *object.get("omp_get_num_places").ok()?,
                cores_in_place: *object.get("omp_get_place_num_procs").ok()?,
                list_place: *object.get("omp_get_place_proc_ids").ok()?,
                _object: object,
            })
        }
    }

    fn cores(&self) -> Vec<usize> {
        // SAFETY: any thread may ask, and each list has the length that the runtime gave.
        unsafe {
            let list = |place| {
                let mut cores = vec![0; (self.cores_in_place)(place).max(0) as usize];
                (self.list_place)(place, cores.as_mut_ptr());
                cores
            };
            (0..(self.places)()).flat_map(list).map(|core| core as usize).collect()
        }
    }
}
