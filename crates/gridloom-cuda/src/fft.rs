//! cuFFT, for batches of arrays that lie in memory without gaps.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::binding::{binding, call};
use crate::{Error, Gpu, Handle, Interface, Result, Stream};

const FILES: &[&str] = &["libcufft.so.12", "libcufft.so.11"];
/// The most axes that one plan can transform.
pub const MOST_AXES: usize = 3;

binding! {
    const CUFFT_ALLOC_FAILED: c_int = 2;
    const CUFFT_INVALID_SIZE: c_int = 8;
    const CUFFT_FORWARD: c_int = -1;
    const CUFFT_INVERSE: c_int = 1;
    const CUFFT_C2C: c_int = 0x29;
    const CUFFT_R2C: c_int = 0x2a;
    const CUFFT_C2R: c_int = 0x2c;
    const CUFFT_Z2Z: c_int = 0x69;
    const CUFFT_D2Z: c_int = 0x6a;
    const CUFFT_Z2D: c_int = 0x6c;

    fn cufftCreate(*mut c_int) -> c_int;
    fn cufftDestroy(c_int) -> c_int;
    fn cufftSetAutoAllocation(c_int, c_int) -> c_int;
    fn cufftMakePlanMany64(
        c_int, c_int, *mut i64, *mut i64, i64, i64, *mut i64, i64, i64, c_int, i64, *mut usize
    ) -> c_int;
    fn cufftSetWorkArea(c_int, Handle) -> c_int;
    fn cufftSetStream(c_int, Handle) -> c_int;
    fn cufftXtExec(c_int, Handle, Handle, c_int) -> c_int;
}

pub(crate) fn interface() -> Interface {
    Interface { headers: &["cufft.h", "cufftXt.h"], files: FILES, facts: Api::facts() }
}

impl Api {
    fn of(gpu: &Gpu) -> Result<&'static Api> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        let remedy = gpu.remedy(["nvidia-cufft", "nvidia-cufft-cu12"]);
        let load = || Api::find(gpu.places.open(gpu.served(FILES), "cuFFT", &remedy)?.0, "cuFFT");
        API.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    fn check(&self, function: &str, code: c_int) -> Result<()> {
        match code {
            0 => Ok(()),
            CUFFT_ALLOC_FAILED => Err(Error::OutOfMemory(format!("{function} ran out of memory"))),
            CUFFT_INVALID_SIZE => Err(Error::Failed(format!("{function} refused the size"))),
            _ => Err(Error::Failed(format!("{function} failed with cuFFT error {code}"))),
        }
    }
}

/// Fails unless cuFFT can be loaded.
pub fn require(gpu: &Gpu) -> Result<()> {
    Api::of(gpu).map(drop)
}

/// What a plan reads and writes. A real transform halves its last axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Complex,
    RealToComplex,
    /// This kind overwrites its input, which must have the symmetry of a real array's spectrum.
    ComplexToReal,
}

/// Unscaled transforms of arrays in C order that follow each other without gaps.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Batch {
    pub kind: Kind,
    pub is_double: bool,
    /// The shape of one array. For a real transform it is the real array's.
    pub lengths: Vec<usize>,
    /// The number of arrays.
    pub count: usize,
}

/// A cuFFT plan. It has no work area of its own, and is given one for each run.
pub struct Plan {
    api: &'static Api,
    gpu: &'static Gpu,
    handle: c_int,
    /// The size of the work area that a run needs.
    pub work_bytes: usize,
}

impl Plan {
    /// Plans a batch that is not empty.
    pub fn new(gpu: &'static Gpu, batch: &Batch) -> Result<Plan> {
        let kinds = [[CUFFT_C2C, CUFFT_R2C, CUFFT_C2R], [CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D]];
        let (api, kind) = (Api::of(gpu)?, kinds[usize::from(batch.is_double)][batch.kind as usize]);
        let mut lengths: Vec<_> = batch.lengths.iter().map(|&n| n as i64).collect();
        let (axes, count, dense) = (lengths.len() as c_int, batch.count as i64, null_mut());
        // SAFETY: the pointers are to local variables. With no embedding, strides are ignored.
        gpu.within(|| unsafe {
            let (mut handle, lengths) = (0, lengths.as_mut_ptr());
            call!(api, cufftCreate(&mut handle))?;
            let mut plan = Plan { api, gpu, handle, work_bytes: 0 };
            let work = &raw mut plan.work_bytes;
            call!(api, cufftSetAutoAllocation(handle, 0))?;
            call!(
                api,
                cufftMakePlanMany64(
                    handle, axes, lengths, dense, 1, 0, dense, 1, 0, kind, count, work
                )
            )?;
            Ok(plan)
        })
    }

    /// Queues the transforms. Only complex ones can have `from` equal to `to`.
    ///
    /// # Safety
    /// `from`, `to` and `work` are large enough, aligned for a complex number, and valid until the stream has
    /// got past this. No other thread is running the plan.
    pub unsafe fn run(
        &self,
        stream: Stream,
        [from, to, work]: [usize; 3],
        forward: bool,
    ) -> Result<()> {
        let Plan { api, gpu, handle, .. } = *self;
        let sign = if forward { CUFFT_FORWARD } else { CUFFT_INVERSE };
        // SAFETY: the caller keeps the three areas valid, and no other thread changes the plan's
        // work area or stream between these calls.
        gpu.within(|| unsafe {
            if self.work_bytes > 0 {
                call!(api, cufftSetWorkArea(handle, Handle(work)))?;
            }
            call!(api, cufftSetStream(handle, stream.handle))?;
            call!(api, cufftXtExec(handle, Handle(from), Handle(to), sign))
        })
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: this value owns the plan, and `release` first waits for its queued runs.
        self.gpu.release(|| unsafe { (self.api.cufftDestroy)(self.handle) });
    }
}
