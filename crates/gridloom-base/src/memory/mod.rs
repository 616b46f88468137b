//! Raw memory that threads, ranks, MPI and GPUs reach at the same time, and so is never borrowed
//! as a Rust slice for long. Also every allocation whose size the input decides.

mod budget;
mod limits;
mod vectors;

use std::any::Any;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};

pub use budget::bytes_set_aside;
pub use budget::{PlanBytes, require_margins, set_aside};
use budget::{out_of_memory, take_mappings};
pub use limits::{Limit, MOST_LIMITS, limits};
pub use vectors::collected;
pub use vectors::zeros;
pub use vectors::{SMALL_BYTES, TryGrow, filled, reserved};

use crate::Result;

/// The unit in which memory moves through the caches.
pub const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Zeroed, page-aligned memory.
pub struct Buffer {
    /// A GPU driver's registration of the pages. It is dropped before they are unmapped.
    pinned: OnceLock<Option<Box<dyn Any + Send + Sync>>>,
    map: MmapRaw,
    _counted: PlanBytes,
}

impl Buffer {
    /// Memory of this process alone.
    pub fn private(len: usize) -> Result<Buffer> {
        let _room = set_aside(len)?;
        let map = MmapOptions::new().len(len).map_anon();
        let buffer = Buffer::of(map.map_err(|error| out_of_memory(len, error))?.into());
        prefer_huge_pages(buffer.span());
        Ok(buffer)
    }

    /// Private memory that a plan keeps.
    pub fn for_plan(len: usize) -> Result<Buffer> {
        take_mappings(1)?;
        Buffer::private(len).map(Buffer::counted)
    }

    /// The whole of a file, shared with all who map it.
    pub fn map(file: &File) -> io::Result<Buffer> {
        let len = file.metadata()?.len() as usize;
        let _room = take_mappings(1).and_then(|()| set_aside(len)).map_err(io::Error::other)?;
        MmapOptions::new().len(len).map_raw(file).map(Buffer::of)
    }

    /// Counts the buffer among the memory that this process's plans hold.
    pub fn counted(self) -> Buffer {
        Buffer { _counted: PlanBytes::new(self.len()), ..self }
    }

    fn of(map: MmapRaw) -> Buffer {
        Buffer { pinned: OnceLock::new(), map, _counted: PlanBytes::default() }
    }

    /// Calls `pin` on the pages, unless that has been done, and keeps its result as long as they last.
    pub fn keep_pinned(&self, pin: impl FnOnce(Span) -> Option<Box<dyn Any + Send + Sync>>) {
        self.pinned.get_or_init(|| pin(self.span()));
    }

    pub fn span(&self) -> Span {
        Span::new(self.map.as_mut_ptr(), self.map.len())
    }

    pub fn len(&self) -> usize {
        self.map.len()
    }
}

/// A range of bytes with no lifetime. Using its address is `unsafe`; narrowing it is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    start: *mut u8,
    len: usize,
    /// A raw pointer from the caller may be on a device without saying so.
    is_on_device: bool,
}

// SAFETY: a span is only an address; whoever goes through it answers for races.
unsafe impl Send for Span {}
// SAFETY: as above.
unsafe impl Sync for Span {}

impl Span {
    pub const EMPTY: Span = Span::new(std::ptr::dangling_mut(), 0);

    pub const fn new(start: *mut u8, len: usize) -> Span {
        Span { start, len, is_on_device: false }
    }

    pub fn on_device(address: usize, len: usize) -> Span {
        Span { start: std::ptr::with_exposed_provenance_mut(address), len, is_on_device: true }
    }

    /// A span that may only be read.
    pub fn of<T: Pod>(data: &[T]) -> Span {
        Span::of_raw(data)
    }

    pub fn of_mut<T: Pod>(data: &mut [T]) -> Span {
        Span::new(data.as_mut_ptr().cast(), size_of_val(data))
    }

    pub fn of_raw<T: Pod>(data: *const [T]) -> Span {
        Span::new(data.cast_mut().cast(), data.len() * size_of::<T>())
    }

    #[inline]
    #[track_caller]
    pub fn part(self, range: Range<usize>) -> Span {
        assert!(range.start <= range.end && range.end <= self.len);
        Span { start: self.start.wrapping_add(range.start), len: range.len(), ..self }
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

    /// Takes its pages now, so that a full file system behind them is an error and not SIGBUS. Linux
    /// before 5.14 cannot, and says that the advice is invalid.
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

    pub fn is_on_device(self) -> bool {
        self.is_on_device
    }

    /// As CUDA takes it.
    pub fn address(self) -> usize {
        self.start.expose_provenance()
    }

    pub fn start(self) -> *mut u8 {
        self.start
    }

    pub fn len(self) -> usize {
        self.len
    }
}

pub fn page_bytes() -> usize {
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
