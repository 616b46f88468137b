//! The few operations that differ between instruction sets. KernelOptions are written once against
//! them, and compiled for each.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod choice;
#[cfg(target_arch = "aarch64")]
mod neon;

use crate::memory::CACHE_LINE;
pub use choice::Simd;

/// The bytes that a strip takes from each source row.
pub(crate) const VECTOR: usize = 16;

/// The provided methods are the portable versions.
pub(crate) trait InstructionSet {
    /// Transposes elements of `E` bytes: takes [`VECTOR`] bytes from each of `CACHE_LINE / E`
    /// source rows, and writes a cache line's worth to each of `VECTOR / E` target rows.
    ///
    /// # Safety
    /// All those bytes are valid; with `STREAM`, the target rows are aligned to [`VECTOR`].
    #[inline(always)]
    unsafe fn strip<const E: usize, const STREAM: bool>(
        from: *const u8,
        from_stride: usize,
        to: *mut u8,
        to_stride: usize,
    ) {
        for row in 0..VECTOR / E {
            for column in 0..CACHE_LINE / E {
                // SAFETY: as promised.
                unsafe {
                    let element = from.add(column * from_stride + row * E);
                    (to.add(row * to_stride + column * E)).copy_from_nonoverlapping(element, E);
                }
            }
        }
    }

    /// Copies a cache line's worth, past the caches if possible.
    ///
    /// # Safety
    /// Both are valid, and `to` is aligned to [`VECTOR`].
    #[inline(always)]
    unsafe fn stream_line(from: *const u8, to: *mut u8) {
        // SAFETY: as promised.
        unsafe { to.copy_from_nonoverlapping(from, CACHE_LINE) }
    }
}

struct Portable;
impl InstructionSet for Portable {}

/// Work to be compiled once per instruction set; `run` must be `#[inline(always)]` for that.
pub(crate) trait Kernel {
    /// # Safety
    /// The processor has `I`, and the kernel's memory is valid.
    unsafe fn run<I: InstructionSet>(self);
}

/// # Safety
/// The processor has `simd`, and the kernel's memory is valid.
#[inline]
pub(crate) unsafe fn dispatch(simd: Simd, kernel: impl Kernel) {
    // SAFETY: as promised.
    unsafe {
        match simd {
            #[cfg(target_arch = "x86_64")]
            Simd::Avx2 | Simd::Avx512 => avx2::run(kernel),
            #[cfg(target_arch = "aarch64")]
            Simd::Neon => kernel.run::<neon::Neon>(),
            _ => kernel.run::<Portable>(),
        }
    }
}

/// Orders this thread's streamed writes before its later ones.
#[inline]
pub fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Asks for a cache line that will be needed soon. Any address will do.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch never faults and changes nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T1);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}
