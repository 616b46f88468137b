//! The pages behind memory.

use super::span::Span;

const HUGE_PAGE: usize = 2 << 20;

/// The size of a page of memory.
pub fn page_bytes() -> usize {
    // SAFETY: `sysconf` only reads a setting.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Asks for huge pages behind a large span. Strided passes touch hundreds of pages per tile, which
/// overflows the TLB if they are small.
pub(super) fn prefer_huge_pages(span: Span) {
    if span.len() >= 2 * HUGE_PAGE {
        let pages = span.part(span.start().align_offset(page_bytes())..span.len());
        // SAFETY: the advice changes no contents, and may fail without harm.
        unsafe { libc::madvise(pages.start().cast(), pages.len(), libc::MADV_HUGEPAGE) };
    }
}

/// Gives the whole pages of shared memory at the start of `span` back to the system, if it has any. They
/// then read as zeros, and are taken again when touched.
///
/// # Safety
/// The span begins at a page of a shared mapping, whose contents no process needs.
pub unsafe fn release_shared_pages(span: Span) {
    // SAFETY: nobody needs the contents. The call may fail without harm.
    unsafe {
        libc::madvise(
            span.start().cast(),
            span.len() - span.len() % page_bytes(),
            libc::MADV_REMOVE,
        )
    };
}
