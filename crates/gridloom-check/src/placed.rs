//! A host array where a plan's device needs it.
//!
//! On a GPU the values reach it late, in a stream of this thread's that waits for no other, and are
//! fetched in the same stream. A run that is not ordered on that stream gives wrong values.

use std::cell::OnceCell;
use std::marker::PhantomData;
use std::ops::Range;

use gridloom::bytemuck::Pod;
use gridloom::{
    CudaStream, Device, Elements, ElementsMut, Fft, GatherScatter, Halo, Redistribute, Result,
    Sample,
};
use gridloom_cuda::{Gpu, Memory, OwnStream, Places, Stream};

thread_local!(static STREAM: OnceCell<OwnStream> = const { OnceCell::new() });

/// This thread's. A plan must have chosen its GPU.
pub fn stream() -> Result<Stream> {
    STREAM.with(|own| {
        if own.get().is_none() {
            let _ = own.set(OwnStream::new(Gpu::current(&Places::default(), 0)?, false)?);
        }
        Ok(own.get().expect("it was just set").get())
    })
}

/// Waits for this thread's stream, if it has one.
pub fn wait() -> Result<()> {
    Ok(STREAM.with(|own| own.get().map_or(Ok(()), |own| own.get().synchronize()))?)
}

/// Any plan.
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
                self.on_stream(unsafe { CudaStream::from_raw(stream()?.handle().0 as _) })
            }
        }
    )*};
}
ordered!([T: Sample, S: Sample] Fft<T, S>, [T: Pod] Redistribute<T>, [T: Pod] Halo<T>, [] GatherScatter);

/// The array itself, or its copy on a GPU.
pub struct Placed<'a, T> {
    host: &'a mut [T],
    copy: Option<Memory>,
    /// Where values wait for their turn in the stream.
    waiting: Option<Memory>,
}

impl<'a, T: Pod> Placed<'a, T> {
    /// With the array's present values.
    pub fn new(device: Device, host: &'a mut [T]) -> Result<Self> {
        let mut placed = Placed { host, copy: None, waiting: None };
        if device != Device::Cpu {
            placed.copy = Some(Memory::new(stream()?.gpu, size_of_val(placed.host))?);
            placed.change(|_| ())?;
        }
        Ok(placed)
    }

    /// Gives it the values that `change` leaves in the host array.
    pub fn change(&mut self, change: impl FnOnce(&mut [T])) -> Result<()> {
        change(self.host);
        if let Some(copy) = &self.copy {
            let waiting = self.waiting.insert(Memory::of(copy.gpu(), self.host)?);
            // SAFETY: both are that long, and wait for the GPU when they are dropped.
            unsafe { stream()?.copy(waiting.address(), copy.address(), copy.bytes()) }?;
        }
        Ok(())
    }

    /// Brings its values to the host array.
    pub fn fetch(&mut self) -> Result<&mut [T]> {
        if let Some(copy) = &self.copy {
            let to = self.host.as_mut_ptr().expose_provenance();
            // SAFETY: both are that long, and this waits for the copy.
            unsafe { stream()?.copy(copy.address(), to, copy.bytes()) }?;
            wait()?;
        }
        Ok(self.host)
    }

    /// All but `guard` elements at each end.
    pub fn within(&mut self, guard: usize) -> Part<'_, T> {
        self.part(guard..self.host.len() - guard)
    }

    /// Some elements.
    pub fn part(&mut self, range: Range<usize>) -> Part<'_, T> {
        let (len, host) = (self.host[range.clone()].len(), self.host.as_mut_ptr());
        let (start, device) = match &self.copy {
            Some(copy) => (std::ptr::with_exposed_provenance_mut(copy.address()), Device::Cuda),
            None => (host, Device::Cpu),
        };
        Part { start: start.wrapping_add(range.start), len, device, loan: PhantomData }
    }
}

/// Lets `work` read one host array and write another, both where `device` needs them.
pub fn between<A: Pod, B: Pod>(
    device: Device,
    (source, target): (&[A], &mut [B]),
    work: impl FnOnce(&Part<A>, &mut Part<B>) -> Result<()>,
) -> Result<()> {
    let mut source = source.to_vec();
    let (mut from, mut to) = (Placed::new(device, &mut source)?, Placed::new(device, target)?);
    work(&from.within(0), &mut to.within(0))?;
    to.fetch().map(drop)
}

/// What a plan is given.
pub struct Part<'a, T> {
    start: *mut T,
    len: usize,
    device: Device,
    loan: PhantomData<&'a mut T>,
}

impl<'a, T> Part<'a, T> {
    /// It in equal parts. They come backwards, so that they do not lie as one array would.
    pub fn fields(self, count: usize) -> Vec<Part<'a, T>> {
        let len = self.len / count;
        let field = |index| Part { start: self.start.wrapping_add(index * len), len, ..self };
        (0..count).rev().map(field).collect()
    }

    /// For a start that owns its arrays.
    ///
    /// # Safety
    /// The result is dropped before its [`Placed`] is used again.
    pub unsafe fn detached(self) -> Part<'static, T> {
        Part { start: self.start, len: self.len, device: self.device, loan: PhantomData }
    }

    /// The plainest copy, of as many elements as both have.
    pub fn copy_from(&mut self, source: &Part<T>) -> Result<()> {
        let len = self.len.min(source.len);
        // SAFETY: both are borrowed, and a placed array waits for the GPU when it is dropped.
        unsafe {
            match self.device {
                Device::Cpu => {
                    std::hint::black_box(self.start).copy_from_nonoverlapping(source.start, len)
                }
                _ => {
                    stream()?.copy(source.start.addr(), self.start.addr(), len * size_of::<T>())?
                }
            }
        }
        Ok(())
    }
}

// SAFETY: a part is a loan of elements that no other part has.
unsafe impl<T> Elements<T> for Part<'_, T> {
    fn locate(&self) -> (*const [T], Device) {
        (std::ptr::slice_from_raw_parts(self.start, self.len), self.device)
    }
}

// SAFETY: as above.
unsafe impl<T> ElementsMut<T> for Part<'_, T> {
    fn locate_mut(&mut self) -> (*mut [T], Device) {
        (std::ptr::slice_from_raw_parts_mut(self.start, self.len), self.device)
    }
}
