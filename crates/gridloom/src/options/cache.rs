//! The size from which an FFT's passes write their arrays past the caches.

/// The default of `GRIDLOOM_CACHE_BYTES`. Non-temporal stores pay on Intel's processors, where the
/// last-level cache is hardly faster than main memory. On AMD's, an FFT is up to a fifth slower with
/// them, and Arm's detect such stores by themselves.
pub(super) fn default_cache_bytes() -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        // A virtual machine takes tens of microseconds to answer.
        static IS_INTEL: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            #[allow(unused_unsafe, reason = "later versions of Rust make it safe")]
            // SAFETY: every x86-64 processor has this instruction.
            let vendor = unsafe { std::arch::x86_64::__cpuid(0) };
            vendor.ebx.to_le_bytes() == *b"Genu"
        });
        if *IS_INTEL {
            return 0;
        }
    }
    usize::MAX
}
