//! Memory that gridloom maps itself: private, or shared through a file.

use std::any::Any;
use std::fs::File;
use std::io;
use std::sync::OnceLock;

use memmap2::{MmapOptions, MmapRaw};

use super::budget::{PlanBytes, out_of_memory, set_aside, take_mappings};
use super::pages::prefer_huge_pages;
use super::span::Span;
use crate::Result;

/// Page-aligned memory that is mapped until it is dropped.
pub struct Buffer {
    /// A GPU driver's registration of the pages. It is dropped before they are unmapped.
    pinned: OnceLock<Option<Box<dyn Any + Send + Sync>>>,
    map: MmapRaw,
    _counted: PlanBytes,
}

impl Buffer {
    /// Zeroed memory of this process alone.
    pub fn private(len: usize) -> Result<Buffer> {
        let _room = set_aside(len)?;
        let map = MmapOptions::new().len(len).map_anon();
        let buffer = Buffer::of(map.map_err(|error| out_of_memory(len, error))?.into());
        prefer_huge_pages(buffer.span());
        Ok(buffer)
    }

    /// Zeroed private memory that counts among what plans hold.
    pub fn for_plan(len: usize) -> Result<Buffer> {
        take_mappings(1)?;
        Buffer::private(len).map(Buffer::counted)
    }

    /// The whole of a file, shared with all processes that map it.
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

    /// The address and length of the memory.
    #[inline]
    pub fn span(&self) -> Span {
        Span::new(self.map.as_mut_ptr(), self.map.len())
    }

    /// The size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.map.len()
    }
}
