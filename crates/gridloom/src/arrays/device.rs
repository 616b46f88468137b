//! Arrays on a GPU.

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

use crate::backend::cuda::DeviceBytes;
use crate::error::require;
use crate::memory::{self, Span};
use crate::{Communicator, Device, Elements, ElementsMut, Result};

/// Elements in a GPU's memory, for plans with [`Device::Cuda`]: its own, or the caller's.
///
/// Its copies first wait for all work on the GPU, and are complete when they return.
///
/// ```
/// use gridloom::{Communicator, DeviceArray};
///
/// match DeviceArray::from_slice(&[1.0, 2.0], &Communicator::solo()) {
///     Ok(array) => assert_eq!(array.to_vec()?, [1.0, 2.0]),
///     Err(error) => println!("no GPU here: {error}"),
/// }
/// # Ok::<(), gridloom::Error>(())
/// ```
pub struct DeviceArray<T: Pod> {
    bytes: DeviceBytes,
    element: PhantomData<T>,
}

impl<T: Pod> DeviceArray<T> {
    /// `len` zeros on the GPU that this rank's plans use.
    pub fn zeros(len: usize, comm: &Communicator) -> Result<DeviceArray<T>> {
        let bytes = DeviceBytes::zeros(len.saturating_mul(size_of::<T>()), comm)?;
        Ok(DeviceArray { bytes, element: PhantomData })
    }

    /// A copy of `data` on that GPU.
    pub fn from_slice(data: &[T], comm: &Communicator) -> Result<DeviceArray<T>> {
        Ok(DeviceArray { bytes: DeviceBytes::from_slice(data, comm)?, element: PhantomData })
    }

    /// The caller's device memory, which it does not free.
    ///
    /// # Safety
    /// The elements are aligned, and stay allocated until the result is dropped and the work
    /// queued on them is done.
    pub unsafe fn from_raw(start: *mut T, len: usize) -> DeviceArray<T> {
        let span = Span::on_device(start.expose_provenance(), len.saturating_mul(size_of::<T>()));
        // SAFETY: the caller keeps the memory allocated until the array is dropped.
        DeviceArray { bytes: unsafe { DeviceBytes::borrowed(span) }, element: PhantomData }
    }

    /// The device address, for the caller's kernels.
    pub fn as_ptr(&self) -> *mut T {
        self.bytes.span().start().cast()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.span().len() / size_of::<T>().max(1)
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Overwrites it with as many elements from the host.
    pub fn copy_from_slice(&mut self, data: &[T]) -> Result<()> {
        let (given, len) = (data.len(), self.len());
        require!(given == len, "the slice has {given} elements, but the array has {len}");
        self.bytes.write(data)
    }

    /// A copy on the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut data = memory::zeros(self.len())?;
        self.bytes.read(&mut data).map(|()| data)
    }
}

// SAFETY: owned memory waits for the GPU before it is freed, and the caller vouches for the rest.
unsafe impl<T: Pod> Elements<T> for DeviceArray<T> {
    fn locate(&self) -> (*const [T], Device) {
        (std::ptr::slice_from_raw_parts(self.as_ptr(), self.len()), Device::Cuda)
    }
}

// SAFETY: as above.
unsafe impl<T: Pod> ElementsMut<T> for DeviceArray<T> {
    fn locate_mut(&mut self) -> (*mut [T], Device) {
        (std::ptr::slice_from_raw_parts_mut(self.as_ptr(), self.len()), Device::Cuda)
    }
}

impl<T: Pod> fmt::Debug for DeviceArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceArray").field("len", &self.len()).finish_non_exhaustive()
    }
}
