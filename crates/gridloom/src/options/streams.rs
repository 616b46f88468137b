//! The caller's CUDA streams and events.

use std::ffi::c_void;

/// A `cudaStream_t` or `CUstream`. The default is CUDA's legacy default stream.
///
/// ```
/// use gridloom::{CudaStream, Device, Options};
///
/// // SAFETY: CUDA defines this handle as `cudaStreamPerThread`.
/// let stream = unsafe { CudaStream::from_raw(std::ptr::without_provenance_mut(2)) };
/// let options = Options::new().device(Device::Cuda).stream(stream);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct CudaStream(pub(crate) usize);

impl CudaStream {
    /// Wraps a stream that the caller owns.
    ///
    /// # Safety
    /// `handle` is a stream, and lives as long as plans or runs are ordered on it.
    pub unsafe fn from_raw(handle: *mut c_void) -> CudaStream {
        CudaStream(handle.expose_provenance())
    }
}

/// A `cudaEvent_t` or `CUevent`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CudaEvent(pub(crate) usize);

impl CudaEvent {
    /// Wraps an event that the caller owns.
    ///
    /// # Safety
    /// `handle` is an event, and lives until the runs that wait for it have been started.
    pub unsafe fn from_raw(handle: *mut c_void) -> CudaEvent {
        CudaEvent(handle.expose_provenance())
    }
}
