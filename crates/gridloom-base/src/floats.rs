//! The floating-point environment, which belongs to the calling program.
//!
//! A program may trap floating-point exceptions. The compiler may carry out a division or a
//! conversion whose result is never used, and other libraries raise flags as they please. So all
//! work but a run's arithmetic is [`masked`]. That arithmetic touches only the caller's data, whose
//! own overflows the program wants to see.

use std::ffi::c_int;
use std::hint::black_box;

/// Room for the `fenv_t` of any platform.
#[repr(C, align(16))]
struct Environment([u8; 128]);

unsafe extern "C" {
    fn feholdexcept(saved: *mut Environment) -> c_int;
    fn fesetenv(saved: *const Environment) -> c_int;
}

/// Runs `work` with all floating-point traps off, and then restores the traps and the flags.
pub fn masked<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(Environment);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: `feholdexcept` has filled the environment.
            unsafe { fesetenv(&self.0) };
        }
    }
    let mut saved = Restore(Environment([0; 128]));
    // SAFETY: an `fenv_t` fits in the environment.
    unsafe { feholdexcept(&mut saved.0) };
    // The compiler would otherwise be free to move arithmetic across those two calls.
    black_box(black_box(work)())
}

/// Like [`masked`], but only for SSE and AVX, which takes a few nanoseconds. It is for a call into
/// a library's vector code.
#[cfg(target_arch = "x86_64")]
pub fn masked_in_vectors(call: impl FnOnce()) {
    const MASKS: u32 = 0x1f80;
    let saved = mxcsr::read();
    mxcsr::change(saved, saved | MASKS);
    call();
    mxcsr::change(mxcsr::read(), saved);
}

#[cfg(not(target_arch = "x86_64"))]
pub use masked as masked_in_vectors;

/// The register with the controls and the flags of SSE and AVX.
#[cfg(target_arch = "x86_64")]
mod mxcsr {
    use std::arch::asm;

    #[inline]
    pub fn read() -> u32 {
        let mut value = 0u32;
        // SAFETY: the instruction writes four bytes to `value`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut value, options(nostack)) };
        value
    }

    /// Sets the register, which holds `from`. Writing it is slow, so an equal value is skipped.
    #[inline]
    pub fn change(from: u32, to: u32) {
        if from != to {
            // SAFETY: all values come from this register, so they set no reserved bit.
            unsafe { asm!("ldmxcsr [{}]", in(reg) &to, options(nostack)) };
        }
    }
}

/// A thread's traps, rounding and flushing to zero, for the threads that work on its behalf.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Controls(u32);

#[cfg(target_arch = "x86_64")]
impl Controls {
    /// The calling thread's controls.
    #[inline]
    pub fn current() -> Controls {
        const FLAGS: u32 = 0x3f;
        Controls(mxcsr::read() & !FLAGS)
    }

    /// Gives the calling thread these controls.
    #[inline]
    pub fn adopt(self) {
        mxcsr::change(Controls::current().0, self.0);
    }
}

#[cfg(target_arch = "aarch64")]
impl Controls {
    /// The calling thread's controls.
    #[inline]
    pub fn current() -> Controls {
        let fpcr: u64;
        // SAFETY: the instruction only reads a register.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) fpcr, options(nostack)) };
        Controls(fpcr as u32)
    }

    /// Gives the calling thread these controls.
    #[inline]
    pub fn adopt(self) {
        if self != Controls::current() {
            // SAFETY: the value was read from this register, so it sets no reserved bit.
            unsafe { std::arch::asm!("msr fpcr, {}", in(reg) u64::from(self.0), options(nostack)) };
        }
    }
}

/// On other processors a thread keeps the controls that it was started with.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
impl Controls {
    /// A placeholder for the calling thread's controls.
    pub fn current() -> Controls {
        Controls(0)
    }

    /// Leaves the calling thread's controls as they are.
    pub fn adopt(self) {}
}
