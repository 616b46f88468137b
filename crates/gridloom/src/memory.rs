//! Raw host memory that threads, ranks and MPI reach at the same time, and so is never borrowed
//! as a Rust slice for long.

use std::fs::File;
use std::io;
use std::ops::Range;

use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};

use crate::{Error, ErrorKind, Result};

/// The unit in which memory moves through the caches.
pub(crate) const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Zeroed, page-aligned memory.
pub(crate) struct Buffer(MmapRaw);

impl Buffer {
    /// Memory of this process alone.
    pub fn private(len: usize) -> Result<Buffer> {
        let map = MmapOptions::new().len(len).map_anon();
        let buffer = Buffer(map.map_err(|error| out_of_memory(len, error))?.into());
        prefer_huge_pages(buffer.span());
        Ok(buffer)
    }

    /// The whole of a file, shared with all who map it.
    pub fn map(file: &File) -> io::Result<Buffer> {
        MmapRaw::map_raw(file).map(Buffer)
    }

    pub fn span(&self) -> Span {
        Span { start: self.0.as_mut_ptr(), len: self.0.len() }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// A range of bytes with no lifetime. Using its address is `unsafe`; narrowing it is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    start: *mut u8,
    len: usize,
}

// SAFETY: a span is only an address; whoever goes through it answers for races.
unsafe impl Send for Span {}
// SAFETY: as above.
unsafe impl Sync for Span {}

impl Span {
    pub const EMPTY: Span = Span { start: std::ptr::dangling_mut(), len: 0 };

    pub fn new(start: *mut u8, len: usize) -> Span {
        Span { start, len }
    }

    /// A span that may only be read.
    pub fn of<T: Pod>(data: &[T]) -> Span {
        Span { start: data.as_ptr().cast_mut().cast(), len: size_of_val(data) }
    }

    pub fn of_mut<T: Pod>(data: &mut [T]) -> Span {
        Span { start: data.as_mut_ptr().cast(), len: size_of_val(data) }
    }

    pub fn of_raw<T: Pod>(data: *const [T]) -> Span {
        Span { start: data.cast_mut().cast(), len: data.len() * size_of::<T>() }
    }

    #[inline]
    #[track_caller]
    pub fn part(self, range: Range<usize>) -> Span {
        assert!(range.start <= range.end && range.end <= self.len);
        Span { start: self.start.wrapping_add(range.start), len: range.len() }
    }

    /// Splits off its first `len` bytes.
    #[track_caller]
    pub fn take(&mut self, len: usize) -> Span {
        let first = self.part(0..len);
        *self = self.part(len..self.len);
        first
    }

    /// # Safety
    /// Both are valid and apart; nobody else uses this one or writes `source`.
    pub unsafe fn copy_from(self, source: Span) {
        assert_eq!(self.len, source.len);
        // SAFETY: as promised.
        unsafe { self.start.copy_from_nonoverlapping(source.start, self.len) }
    }

    /// It in equal parts.
    pub fn split(self, parts: usize) -> impl Iterator<Item = Span> + Clone {
        let each = self.len / parts;
        (0..parts).map(move |index| self.part(index * each..(index + 1) * each))
    }

    /// What is left from the first cache line's boundary on.
    pub fn aligned(self) -> Span {
        self.part(self.len.min(self.start.addr().wrapping_neg() % CACHE_LINE)..self.len)
    }

    /// # Safety
    /// The bytes are valid, and nobody else uses them during `'a`.
    pub unsafe fn as_mut_slice<'a>(self) -> &'a mut [u8] {
        // SAFETY: as promised.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }

    pub fn start(self) -> *mut u8 {
        self.start
    }

    pub fn len(self) -> usize {
        self.len
    }
}

/// `len` zeros, or an error that names the size.
pub(crate) fn zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    let mut data = bytemuck::try_zeroed_vec(len).map_err(|()| {
        let bytes = len.saturating_mul(size_of::<T>());
        out_of_memory(bytes, io::ErrorKind::OutOfMemory.into())
    })?;
    prefer_huge_pages(Span::of_mut(&mut data));
    Ok(data)
}

/// An empty vector with room for `len` elements, or an error that names the size.
pub(crate) fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let (mut data, bytes) = (Vec::<T>::new(), len.saturating_mul(size_of::<T>()));
    let failed = |_| out_of_memory(bytes, io::ErrorKind::OutOfMemory.into());
    data.try_reserve_exact(len).map_err(failed)?;
    prefer_huge_pages(Span::new(data.as_mut_ptr().cast(), bytes));
    Ok(data)
}

pub(crate) fn page_bytes() -> usize {
    // SAFETY: this only reads a setting.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Strided passes touch hundreds of pages per tile, which small pages make slow.
fn prefer_huge_pages(span: Span) {
    if span.len >= 2 * HUGE_PAGE {
        let pages = span.part(span.start.align_offset(page_bytes())..span.len);
        // SAFETY: the advice changes no contents, and may fail without harm.
        unsafe { libc::madvise(pages.start.cast(), pages.len, libc::MADV_HUGEPAGE) };
    }
}

fn out_of_memory(bytes: usize, cause: io::Error) -> Error {
    ErrorKind::Resources.error(format!("cannot allocate {bytes} bytes: {cause}"))
}
