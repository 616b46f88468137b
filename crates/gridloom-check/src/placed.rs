//! Puts a host array on a plan's device, so that one check serves the host and a GPU.
//!
//! On a GPU, the copies there and back are queued in this thread's own stream, which waits for no
//! other. A run that is not ordered on that stream therefore gives wrong values.

use std::cell::OnceCell;
use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;

use gridloom::bytemuck::Pod;
use gridloom::{
    Convolution, CudaStream, Device, Elements, ElementsMut, Fft, GatherScatter, Halo, Map, Poisson,
    Products, Redistribute, Result, Sample,
};
use gridloom_cuda::{Gpu, Memory, OwnStream, Places};

thread_local!(static STREAM: OnceCell<Rc<OwnStream>> = const { OnceCell::new() });

/// This thread's stream, made on first use. A plan must already have chosen the thread's GPU.
pub fn stream() -> Result<Rc<OwnStream>> {
    STREAM.with(|own| {
        if own.get().is_none() {
            let _ = own.set(OwnStream::new(Gpu::current(&Places::default(), 0)?, false)?.into());
        }
        Ok(own.get().expect("it was just set").clone())
    })
}

/// Waits for this thread's stream, if it has one.
pub fn wait() -> Result<()> {
    Ok(STREAM.with(|own| own.get().map_or(Ok(()), |own| own.get().synchronize()))?)
}

/// A plan whose next run can be ordered on this thread's stream.
pub trait Ordered {
    /// The plan, with its next run on this thread's stream if it runs on a GPU.
    fn ordered(&mut self) -> Result<&mut Self>;
}

macro_rules! ordered {
    ($([$($generics:tt)*] $plan:ty),*) => {$(
        impl<$($generics)*> Ordered for $plan {
            fn ordered(&mut self) -> Result<&mut Self> {
                if self.device() == Device::Cpu {
                    return Ok(self);
                }
                // SAFETY: the stream lives as long as this thread.
                self.on_stream(unsafe { CudaStream::from_raw(stream()?.get().handle().0 as _) })
            }
        }
    )*};
}
ordered!([T: Sample, S: Sample] Fft<T, S>, [T: Pod] Redistribute<T>, [T: Pod] Halo<T>, [] GatherScatter);
ordered!([T: Sample] Convolution<T>, [T: Sample] Products<T>, [T: Sample] Map<T>, [T: Sample] Poisson<T>);

/// A host array on a device: the array itself on the host, or a copy of it on a GPU.
pub struct Placed<'a, T> {
    host: &'a mut [T],
    copy: Option<Memory>,
    /// GPU memory that holds new values until the stream copies them into `copy`.
    staging: Option<Memory>,
}

impl<'a, T: Pod> Placed<'a, T> {
    /// Places `host` on `device`, with its present values.
    pub fn new(device: Device, host: &'a mut [T]) -> Result<Self> {
        let mut placed = Placed { host, copy: None, staging: None };
        if device != Device::Cpu {
            placed.copy = Some(Memory::new(stream()?.get().gpu, size_of_val(placed.host))?);
            placed.change(|_| ())?;
        }
        Ok(placed)
    }

    /// Lets `change` write the host array, and queues the copy of the result to the device.
    pub fn change(&mut self, change: impl FnOnce(&mut [T])) -> Result<()> {
        change(self.host);
        if let Some(copy) = &self.copy {
            let staging = self.staging.insert(Memory::of(copy.gpu(), self.host)?);
            // SAFETY: `staging` and `copy` both have the host array's size, and a `Memory` waits
            // for the GPU before it is freed.
            unsafe { stream()?.get().copy(staging.address(), copy.address(), copy.bytes()) }?;
        }
        Ok(())
    }

    /// Copies the device's values to the host array, and waits for that.
    pub fn fetch(&mut self) -> Result<&mut [T]> {
        if let Some(copy) = &self.copy {
            let to = self.host.as_mut_ptr().expose_provenance();
            // SAFETY: `copy` has the host array's size, and that array stays borrowed until the
            // wait below has seen the copy end.
            unsafe { stream()?.get().copy(copy.address(), to, copy.bytes()) }?;
            wait()?;
        }
        Ok(self.host)
    }

    /// The elements on the device, less `guard` of them at each end.
    pub fn within(&mut self, guard: usize) -> PlacedSlice<'_, T> {
        self.part(guard..self.host.len() - guard)
    }

    /// A range of the elements on the device.
    pub fn part(&mut self, range: Range<usize>) -> PlacedSlice<'_, T> {
        let (len, host) = (self.host[range.clone()].len(), self.host.as_mut_ptr());
        let (start, device) = match &self.copy {
            Some(copy) => (std::ptr::with_exposed_provenance_mut(copy.address()), Device::Cuda),
            None => (host, Device::Cpu),
        };
        PlacedSlice { start: start.wrapping_add(range.start), len, device, loan: PhantomData }
    }
}

/// Lets `work` read one host array and write another, both where `device` needs them.
pub fn between<A: Pod, B: Pod>(
    device: Device,
    (source, target): (&[A], &mut [B]),
    work: impl FnOnce(&PlacedSlice<A>, &mut PlacedSlice<B>) -> Result<()>,
) -> Result<()> {
    let mut source = source.to_vec();
    let (mut from, mut to) = (Placed::new(device, &mut source)?, Placed::new(device, target)?);
    work(&from.within(0), &mut to.within(0))?;
    to.fetch().map(drop)
}

/// Borrowed elements of a [`Placed`] array, which a plan takes as an argument.
pub struct PlacedSlice<'a, T> {
    start: *mut T,
    len: usize,
    device: Device,
    loan: PhantomData<&'a mut T>,
}

impl<'a, T> PlacedSlice<'a, T> {
    /// Splits this into `count` fields, last first, so that they do not lie as one array would.
    pub fn fields(self, count: usize) -> Vec<PlacedSlice<'a, T>> {
        let len = self.len / count;
        let field =
            |index| PlacedSlice { start: self.start.wrapping_add(index * len), len, ..self };
        (0..count).rev().map(field).collect()
    }

    /// Drops the lifetime, for a start that must own its arrays.
    ///
    /// # Safety
    /// The result is dropped before its [`Placed`] is used again.
    pub unsafe fn detached(self) -> PlacedSlice<'static, T> {
        PlacedSlice { start: self.start, len: self.len, device: self.device, loan: PhantomData }
    }

    /// Copies as many elements as both slices have, with one `memcpy` or its GPU equivalent.
    pub fn copy_from(&mut self, source: &PlacedSlice<T>) -> Result<()> {
        let len = self.len.min(source.len);
        // SAFETY: both slices have at least `len` elements, and do not overlap since each is an
        // exclusive loan. A placed array waits for the GPU before it is freed.
        unsafe {
            match self.device {
                Device::Cpu => {
                    std::hint::black_box(self.start).copy_from_nonoverlapping(source.start, len)
                }
                _ => stream()?.get().copy(
                    source.start.addr(),
                    self.start.addr(),
                    len * size_of::<T>(),
                )?,
            }
        }
        Ok(())
    }
}

// SAFETY: the slice borrows `len` initialized elements on `device`, which stay where they are.
unsafe impl<T> Elements<T> for PlacedSlice<'_, T> {
    fn locate(&self) -> (*const [T], Device) {
        (std::ptr::slice_from_raw_parts(self.start, self.len), self.device)
    }
}

// SAFETY: the borrow is exclusive, and `fields` splits it into slices that do not overlap.
unsafe impl<T> ElementsMut<T> for PlacedSlice<'_, T> {
    fn locate_mut(&mut self) -> (*mut [T], Device) {
        (std::ptr::slice_from_raw_parts_mut(self.start, self.len), self.device)
    }
}
