//! The address and length of raw memory, on the host or on a GPU.

use std::io;
use std::ops::Range;

use bytemuck::Pod;

/// The bytes in a cache line, the unit in which memory moves through the caches.
pub const CACHE_LINE: usize = 64;

/// A range of bytes with no lifetime. Using its address is `unsafe`; narrowing it is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    start: *mut u8,
    len: usize,
    /// Whether the memory is known to be a GPU's. A caller's raw pointer may be there without this.
    is_on_device: bool,
}

// SAFETY: a span is only an address and a length. Access through it is `unsafe`, and answers for
// races.
unsafe impl Send for Span {}
// SAFETY: no safe method reads or writes the bytes.
unsafe impl Sync for Span {}

impl Span {
    /// A span of no bytes.
    pub const EMPTY: Span = Span::new(std::ptr::dangling_mut(), 0);

    /// The `len` bytes at `start`.
    #[inline]
    pub const fn new(start: *mut u8, len: usize) -> Span {
        Span { start, len, is_on_device: false }
    }

    /// The `len` bytes at an address in a GPU's memory.
    #[inline]
    pub fn on_device(address: usize, len: usize) -> Span {
        Span { start: std::ptr::with_exposed_provenance_mut(address), len, is_on_device: true }
    }

    /// The bytes of a slice, which may only be read through the span.
    pub fn of<T: Pod>(data: &[T]) -> Span {
        Span::of_raw(data)
    }

    /// The bytes of a slice, to be read or written.
    pub fn of_mut<T: Pod>(data: &mut [T]) -> Span {
        Span::new(data.as_mut_ptr().cast(), size_of_val(data))
    }

    /// The bytes of a raw slice.
    pub fn of_raw<T: Pod>(data: *const [T]) -> Span {
        Span::new(data.cast_mut().cast(), data.len() * size_of::<T>())
    }

    /// A range of the span's bytes. Panics unless it lies within the span.
    #[inline]
    #[track_caller]
    pub fn part(self, range: Range<usize>) -> Span {
        assert!(range.start <= range.end && range.end <= self.len);
        Span { start: self.start.wrapping_add(range.start), len: range.len(), ..self }
    }

    /// Splits off and returns the first `len` bytes.
    #[track_caller]
    #[inline]
    pub fn take(&mut self, len: usize) -> Span {
        let first = self.part(0..len);
        *self = self.part(len..self.len);
        first
    }

    /// Copies `source`, which has the same length, into this span.
    ///
    /// # Safety
    /// Both are live host memory, and they do not overlap. Nobody else uses this span or writes
    /// `source`.
    #[inline]
    pub unsafe fn copy_from(self, source: Span) {
        assert_eq!(self.len, source.len);
        // SAFETY: the caller lends both spans, which do not overlap, and their lengths are equal.
        unsafe { self.start.copy_from_nonoverlapping(source.start, self.len) }
    }

    /// Cuts the span into `parts` equal parts, and leaves out any remainder.
    #[inline]
    pub fn split(self, parts: usize) -> impl Iterator<Item = Span> + Clone {
        let each = self.len / parts;
        (0..parts).map(move |index| self.part(index * each..(index + 1) * each))
    }

    /// The rest of the span from its first cache-line boundary on.
    #[inline]
    pub fn aligned(self) -> Span {
        self.part(self.len.min(self.start.addr().wrapping_neg() % CACHE_LINE)..self.len)
    }

    /// Borrows the bytes.
    ///
    /// # Safety
    /// They are initialized host memory that stays live, and that nobody else uses, during `'a`.
    #[inline]
    pub unsafe fn as_mut_slice<'a>(self) -> &'a mut [u8] {
        // SAFETY: the caller lends these bytes exclusively for `'a`.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }

    /// Faults the pages in now, so that a full file system behind them is an error and not SIGBUS.
    /// On Linux before 5.14, which rejects the advice, it does nothing.
    pub fn populate(self) -> io::Result<()> {
        // SAFETY: the advice changes no contents.
        match unsafe { libc::madvise(self.start.cast(), self.len, libc::MADV_POPULATE_WRITE) } {
            0 => Ok(()),
            _ => match io::Error::last_os_error() {
                error if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
                error => Err(error),
            },
        }
    }

    /// Whether the span was made by [`on_device`](Self::on_device).
    #[inline]
    pub fn is_on_device(self) -> bool {
        self.is_on_device
    }

    /// The start as an integer, which is how CUDA takes it.
    #[inline]
    pub fn address(self) -> usize {
        self.start.expose_provenance()
    }

    /// The address of the first byte.
    #[inline]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    /// The size in bytes.
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }
}
