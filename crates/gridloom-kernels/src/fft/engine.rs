//! The engines: complex FFTs of one contiguous line, by RustFFT or by a library with FFTW's
//! interface that is loaded at run time.

use std::collections::HashMap;
use std::ffi::{c_int, c_uint, c_void};
use std::path::PathBuf;
use std::sync::Arc;

use gridloom_base::error::require;
use gridloom_base::floats::masked_in_vectors;
use gridloom_base::memory::Buffer;
use gridloom_base::{Direction, Engine, ErrorKind, Result};
use libloading::os::unix::{Library, RTLD_NOW};
use num_complex::Complex;
use parking_lot::Mutex;
use rustfft::{Fft, FftNum, FftPlanner};

/// An unscaled transform that leaves its input unchanged.
pub(super) trait ComplexFft<T>: Send + Sync {
    fn scratch_len(&self) -> usize;
    fn run(&self, from: &[Complex<T>], to: &mut [Complex<T>], scratch: &mut [Complex<T>]);
}

impl<T: FftNum> ComplexFft<T> for Arc<dyn Fft<T>> {
    fn scratch_len(&self) -> usize {
        self.get_immutable_scratch_len()
    }

    fn run(&self, from: &[Complex<T>], to: &mut [Complex<T>], scratch: &mut [Complex<T>]) {
        self.process_immutable_with_scratch(from, to, scratch);
    }
}

/// Plans the complex FFTs of one engine in one precision.
pub(super) enum EnginePlanner<T: FftNum> {
    RustFft(FftPlanner<T>),
    Loaded { api: FftwApi, effort_flags: c_uint },
}

impl<T: FftNum> EnginePlanner<T> {
    /// With `measures`, a loaded library times its own choices.
    pub fn new(engine: Engine, measures: bool, folders: &[PathBuf]) -> Result<EnginePlanner<T>> {
        if engine == Engine::Rustfft {
            return Ok(EnginePlanner::RustFft(FftPlanner::new()));
        }
        let effort_flags = if measures { FFTW_MEASURE } else { FFTW_ESTIMATE };
        Ok(EnginePlanner::Loaded {
            api: FftwApi::of(engine, size_of::<T>(), folders)?,
            effort_flags,
        })
    }

    /// A bound on what planning `n` points allocates. Every engine aborts if an allocation fails.
    ///
    /// The twiddles of small factors take at most 2n numbers. The rest of `n` takes a convolution
    /// of up to three times its length, with twiddles, a kernel, a copy of the kernel, scratch and
    /// two chirps.
    pub fn planning_bytes(&self, n: usize) -> usize {
        let mut rest = n.max(1);
        for factor in [2, 3, 5, 7, 11] {
            while rest.is_multiple_of(factor) {
                rest /= factor;
            }
        }
        let plans = if let EnginePlanner::RustFft(_) = self { 1 } else { 2 };
        (2 * n)
            .saturating_add(rest.saturating_mul(14))
            .saturating_mul(plans * size_of::<Complex<T>>())
    }

    pub fn plan(&mut self, n: usize, direction: Direction) -> Result<Box<dyn ComplexFft<T>>> {
        Ok(match *self {
            EnginePlanner::RustFft(ref mut planner) => Box::new(match direction {
                Direction::Forward => planner.plan_fft_forward(n),
                Direction::Backward => planner.plan_fft_inverse(n),
            }),
            EnginePlanner::Loaded { api, effort_flags } => {
                Box::new(FftwPlans::new(api, n, size_of::<Complex<T>>(), direction, effort_flags)?)
            }
        })
    }
}

const FFTW_MEASURE: c_uint = 0;
const FFTW_UNALIGNED: c_uint = 1 << 1;
const FFTW_ESTIMATE: c_uint = 1 << 6;

/// The `dlopen` flag that makes a library prefer its own symbols to those already loaded.
#[cfg(target_env = "gnu")]
const OWN_SYMBOLS_FIRST: c_int = libc::RTLD_DEEPBIND;
#[cfg(not(target_env = "gnu"))]
const OWN_SYMBOLS_FIRST: c_int = 0;

type Address = *mut c_void;

/// The functions of FFTW's interface for one precision.
#[derive(Clone, Copy)]
pub(super) struct FftwApi {
    engine: Engine,
    plan: unsafe extern "C" fn(c_int, Address, Address, c_int, c_uint) -> Address,
    execute: unsafe extern "C" fn(Address, Address, Address),
    destroy: unsafe extern "C" fn(Address),
    alignment_of: unsafe extern "C" fn(Address) -> c_int,
    /// MKL's function that sets the calling thread's limit on threads, and returns the earlier
    /// limit.
    limit_threads: Option<unsafe extern "C" fn(c_int) -> c_int>,
}

/// The loaded libraries, by engine and bytes of a real. The lock also serializes their planners,
/// which are not thread-safe.
static LOADED: Mutex<Option<HashMap<(Engine, usize), FftwApi>>> = Mutex::new(None);

impl FftwApi {
    /// Loads the engine from the first of `folders` that has it, unless it is loaded already.
    fn of(engine: Engine, real_bytes: usize, folders: &[PathBuf]) -> Result<FftwApi> {
        let mut loaded = LOADED.lock();
        let loaded = loaded.get_or_insert_default();
        if let Some(api) = loaded.get(&(engine, real_bytes)) {
            return Ok(*api);
        }
        let (files, package): (&[&str], _) = match (engine, real_bytes) {
            (Engine::Mkl, _) => (&["libmkl_rt.so.3", "libmkl_rt.so.2"], "PyPI's mkl"),
            (_, 4) => (&["libfftw3f.so.3"], "Debian's libfftw3-single3"),
            _ => (&["libfftw3.so.3"], "Debian's libfftw3-double3"),
        };
        let paths =
            folders.iter().flat_map(|folder| files.iter().map(move |file| folder.join(file)));
        let prefix = if real_bytes == 4 { "fftwf" } else { "fftw" };
        // MKL exports FFTW's names to the whole process, and FFTW's own calls must not end there.
        let flags = RTLD_NOW | if engine == Engine::Fftw { OWN_SYMBOLS_FIRST } else { 0 };
        // SAFETY: the libraries' initializers have no requirements.
        let mut libraries =
            paths.filter_map(|path| unsafe { Library::open(Some(path), flags) }.ok());
        let api = libraries.find_map(|library| FftwApi::find(engine, library, prefix)).ok_or_else(
            || {
                ErrorKind::InvalidArgument.error(format!(
                    "engine {engine} is not installed: cannot load {}; get {package}, or name its \
                 folder in GRIDLOOM_ENGINE_PATH",
                    files.join(" or ")
                ))
            },
        )?;
        loaded.insert((engine, real_bytes), api);
        Ok(api)
    }

    /// Looks up the functions. The library is never unloaded.
    fn find(engine: Engine, library: Library, prefix: &str) -> Option<FftwApi> {
        let library = Box::leak(Box::new(library));
        // SAFETY: the fields of `FftwApi` have the types that the manuals give.
        unsafe {
            Some(FftwApi {
                engine,
                plan: *library.get(format!("{prefix}_plan_dft_1d")).ok()?,
                execute: *library.get(format!("{prefix}_execute_dft")).ok()?,
                destroy: *library.get(format!("{prefix}_destroy_plan")).ok()?,
                alignment_of: *library.get(format!("{prefix}_alignment_of")).ok()?,
                limit_threads: library.get("MKL_Set_Num_Threads_Local").ok().map(|found| *found),
            })
        }
    }
}

/// A loaded library's plans for one length and direction.
struct FftwPlans {
    api: FftwApi,
    length: usize,
    /// The plan for aligned arrays, then the plan for arrays of any alignment.
    handles: Vec<usize>,
}

impl FftwPlans {
    fn new(
        api: FftwApi,
        length: usize,
        element_bytes: usize,
        direction: Direction,
        effort_flags: c_uint,
    ) -> Result<FftwPlans> {
        let (engine, most) = (api.engine, c_int::MAX as usize);
        require!(length <= most, "engine {engine} takes up to {most} points, not {length}");
        let array = || Buffer::private(length * element_bytes);
        let arrays = [array()?, array()?];
        let [from, to] = arrays.each_ref().map(|array| array.span().start().cast());
        let sign = if direction == Direction::Forward { -1 } else { 1 };
        let mut plans = FftwPlans { api, length, handles: Vec::new() };
        for flags in [effort_flags, FFTW_ESTIMATE | FFTW_UNALIGNED] {
            // SAFETY: both arrays have `length` elements, and the lock keeps gridloom's other
            // threads from planning.
            let handle = unsafe {
                let _lock = LOADED.lock();
                // gridloom's threads each take whole lines, so MKL must start none of its own.
                let earlier = api.limit_threads.map(|limit| (limit, limit(1)));
                let handle = (api.plan)(length as c_int, from, to, sign, flags);
                earlier.map(|(limit, threads)| limit(threads));
                handle
            };
            require!(!handle.is_null(), "engine {engine} cannot plan {length} points");
            plans.handles.push(handle.expose_provenance());
        }
        Ok(plans)
    }
}

impl<T> ComplexFft<T> for FftwPlans {
    fn scratch_len(&self) -> usize {
        0
    }

    fn run(&self, from: &[Complex<T>], to: &mut [Complex<T>], _: &mut [Complex<T>]) {
        assert!(from.len() == self.length && to.len() == self.length);
        let [from, to]: [Address; 2] = [from.as_ptr().cast_mut().cast(), to.as_mut_ptr().cast()];
        // SAFETY: the arrays have the planned length, and their alignment picks the plan. It leaves
        // its input unchanged, and may run on many threads at once.
        let execute = || unsafe {
            let is_unaligned = [from, to].into_iter().any(|at| (self.api.alignment_of)(at) != 0);
            (self.api.execute)(self.handles[usize::from(is_unaligned)] as Address, from, to);
        };
        // MKL raises flags that the line's values do not cause.
        if self.api.engine == Engine::Mkl { masked_in_vectors(execute) } else { execute() }
    }
}

impl Drop for FftwPlans {
    fn drop(&mut self) {
        let _lock = LOADED.lock();
        // SAFETY: this value owns the plans, and destroys each once, under the planners' lock.
        self.handles.iter().for_each(|&handle| unsafe { (self.api.destroy)(handle as Address) });
    }
}
