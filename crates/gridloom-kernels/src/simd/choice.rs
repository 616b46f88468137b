//! Which instruction set the kernels use.

use gridloom_base::choices;

choices! {
    /// The instruction set of gridloom's own kernels.
    pub enum Simd("instruction set") {
        /// Plain Rust, for any processor.
        #[default]
        Portable = "portable",
        /// AVX2 and FMA on x86-64.
        Avx2 = "avx2",
        /// AVX2 and FMA, and AVX-512 for the transforms.
        Avx512 = "avx512",
        /// NEON on AArch64.
        Neon = "neon",
    }
}

impl Simd {
    /// Whether this processor has the instruction set.
    pub fn is_available(self) -> bool {
        match self {
            Simd::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Simd::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "x86_64")]
            Simd::Avx512 => {
                is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512dq")
            }
            #[cfg(target_arch = "aarch64")]
            Simd::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            _ => false,
        }
    }

    /// Panics if this processor lacks the instruction set.
    pub(crate) fn checked(self) -> CheckedSimd {
        assert!(self.is_available(), "this processor does not have {self}");
        CheckedSimd(self)
    }

    /// The instruction sets of this processor, best last.
    pub fn available() -> impl Iterator<Item = Simd> {
        Simd::ALL.iter().copied().filter(|simd| simd.is_available())
    }
}

/// An instruction set that this processor has. Running a missing instruction is undefined, so
/// kernels are chosen only by this type.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CheckedSimd(Simd);

impl CheckedSimd {
    #[inline(always)]
    pub fn get(self) -> Simd {
        self.0
    }
}
