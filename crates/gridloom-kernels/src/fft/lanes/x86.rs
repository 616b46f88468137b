//! The vectors of AVX2 and AVX-512.

use std::arch::x86_64::*;
use std::mem::transmute;
use std::ops::{Add, Mul, Sub};

use super::vector::{Vector, copy_short};

/// Defines methods that are one expression of intrinsics.
macro_rules! intrinsics {
    ($($(#[$attribute:meta])* [$($signature:tt)*] = $body:expr;)*) => {$(
        #[inline(always)]
        $($signature)* {
            // SAFETY: either an operand is a vector or the method's caller vouches for the
            // processor, so it has the instructions. That caller also vouches for any pointer.
            // Transmutations only change the type of a register's elements.
            #[allow(clippy::missing_transmute_annotations, clippy::useless_transmute)]
            unsafe { $body }
        }
    )*};
}

macro_rules! vector {
    (
        $module:ident::$name:ident($register:ty) of $real:ty, $width:ident,
        $splat:ident $add:ident $sub:ident $mul:ident $mul_add:ident $mul_sub_from:ident,
        unzip = $unzip:expr, zip = $zip:expr
    ) => {
        pub(super) use $module::$name;

        // The compiler builds each module's kernels on a thread of their own.
        mod $module {
            use super::*;

            #[derive(Clone, Copy)]
            #[repr(transparent)]
            pub(in crate::fft) struct $name($register);

            vector!($name: Add add $add, Sub sub $sub, Mul mul $mul);

            impl Vector for $name {
                type Real = $real;

                $width!();
                intrinsics! {
                    [unsafe fn splat(value: $real) -> Self] = Self($splat(value));
                    [fn mul_add(self, b: Self, c: Self) -> Self] = Self($mul_add(self.0, b.0, c.0));
                    [fn mul_sub_from(self, b: Self, c: Self) -> Self] =
                        Self($mul_sub_from(self.0, b.0, c.0));
                    [fn unzip(a: Self, b: Self) -> (Self, Self)] =
                        (Self($unzip(a.0, b.0, 0)), Self($unzip(a.0, b.0, 1)));
                    [fn zip(a: Self, b: Self) -> (Self, Self)] =
                        (Self($zip(a.0, b.0, 0)), Self($zip(a.0, b.0, 1)));
                }
            }
        }
    };
    ($name:ty: $($trait:ident $method:ident $intrinsic:ident),*) => {$(
        impl $trait for $name {
            type Output = Self;
            intrinsics! { [fn $method(self, b: Self) -> Self] = Self($intrinsic(self.0, b.0)); }
        }
    )*};
}

/// Aligns the stack frame for `V`. Otherwise the compiler spills vectors across cache lines.
#[inline(always)]
fn align_stack<V>() {
    std::hint::black_box(&std::mem::MaybeUninit::<V>::uninit());
}

/// The methods of an AVX2 vector that do not depend on the type of its elements.
macro_rules! avx2 {
    () => {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma")]
        unsafe fn enabled(work: impl FnOnce()) {
            align_stack::<Self>();
            work()
        }

        intrinsics! {
            [unsafe fn load_halves(low: *const u8, high: *const u8) -> Self] =
                transmute(_mm256_loadu2_m128d(high.cast(), low.cast()));
            [unsafe fn store_half(self, is_high: bool, to: *mut u8)] = {
                let half = transmute::<_, [__m128d; 2]>(self)[usize::from(is_high)];
                _mm_storeu_pd(to.cast(), half)
            };
            [unsafe fn store<const STREAM: bool>(self, to: *mut Self)] = match STREAM {
                true => _mm256_stream_ps(to.cast(), transmute(self)),
                false => to.write_unaligned(self),
            };
            [unsafe fn load_first(from: *const Self, bytes: usize) -> Self] =
                transmute(_mm256_maskload_ps(from.cast(), first_words(bytes)));
            [unsafe fn store_first(self, to: *mut Self, bytes: usize)] =
                copy_short((&raw const self).cast(), to.cast(), bytes);
            [fn swap_middle_quarters(self) -> Self] =
                transmute(_mm256_permute4x64_pd(transmute(self), 0b11_01_10_00));
        }
    };
}

/// The methods of an AVX-512 vector that do not depend on the type of its elements.
macro_rules! avx512 {
    () => {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512vl,avx512dq")]
        unsafe fn enabled(work: impl FnOnce()) {
            align_stack::<Self>();
            work()
        }

        intrinsics! {
            [unsafe fn load_halves(low: *const u8, high: *const u8) -> Self] = {
                let low = _mm512_castpd256_pd512(_mm256_loadu_pd(low.cast()));
                transmute(_mm512_insertf64x4(low, _mm256_loadu_pd(high.cast()), 1))
            };
            [unsafe fn store_half(self, is_high: bool, to: *mut u8)] = {
                let half = match is_high {
                    true => _mm512_extractf64x4_pd(transmute(self), 1),
                    false => _mm512_castpd512_pd256(transmute(self)),
                };
                _mm256_storeu_pd(to.cast(), half)
            };
            [unsafe fn store<const STREAM: bool>(self, to: *mut Self)] = match STREAM {
                true => _mm512_stream_ps(to.cast(), transmute(self)),
                false => to.write_unaligned(self),
            };
            [unsafe fn load_first(from: *const Self, bytes: usize) -> Self] =
                transmute(_mm512_maskz_loadu_ps(first_bits(bytes / 4), from.cast()));
            [unsafe fn store_first(self, to: *mut Self, bytes: usize)] =
                _mm512_mask_storeu_ps(to.cast(), first_bits(bytes / 4), transmute(self));
            [fn swap_middle_quarters(self) -> Self] =
                transmute(_mm512_shuffle_f64x2(transmute(self), transmute(self), 0b11_01_10_00));
        }
    };
}

vector!(
    f64x4::F64x4(__m256d) of f64, avx2,
    _mm256_set1_pd _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_fmadd_pd _mm256_fnmadd_pd,
    unzip = zip_f64x4, zip = zip_f64x4
);
vector!(
    f32x8::F32x8(__m256) of f32, avx2,
    _mm256_set1_ps _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_fmadd_ps _mm256_fnmadd_ps,
    unzip = unzip_f32x8, zip = zip_f32x8
);
vector!(
    f64x8::F64x8(__m512d) of f64, avx512,
    _mm512_set1_pd _mm512_add_pd _mm512_sub_pd _mm512_mul_pd _mm512_fmadd_pd _mm512_fnmadd_pd,
    unzip = permute_f64x8::<false>, zip = permute_f64x8::<true>
);
vector!(
    f32x16::F32x16(__m512) of f32, avx512,
    _mm512_set1_ps _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_fmadd_ps _mm512_fnmadd_ps,
    unzip = permute_f32x16::<false>, zip = permute_f32x16::<true>
);

/// AVX-512's mask of the first `count` of 16 lanes.
#[inline(always)]
fn first_bits(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}

// AVX2's mask of the 32-bit words in the first `bytes`.
intrinsics! {
    [unsafe fn first_words(bytes: usize) -> __m256i] = {
        let starts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
        _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes as i32), starts)
    };
}

// Each function returns the first or the second result of a zip or an unzip, as `which` says.
intrinsics! {
    [unsafe fn zip_f64x4(a: __m256d, b: __m256d, which: usize) -> __m256d] =
        if which == 0 { _mm256_unpacklo_pd(a, b) } else { _mm256_unpackhi_pd(a, b) };
    [unsafe fn zip_f32x8(a: __m256, b: __m256, which: usize) -> __m256] =
        if which == 0 { _mm256_unpacklo_ps(a, b) } else { _mm256_unpackhi_ps(a, b) };
    [unsafe fn unzip_f32x8(a: __m256, b: __m256, which: usize) -> __m256] = match which {
        0 => _mm256_shuffle_ps(a, b, 0b10_00_10_00),
        _ => _mm256_shuffle_ps(a, b, 0b11_01_11_01),
    };
    [unsafe fn permute_f64x8<const ZIP: bool>(a: __m512d, b: __m512d, which: usize) -> __m512d] = {
        let indices = transmute::<_, [__m512i; 2]>(const { indices(8, ZIP) });
        _mm512_permutex2var_pd(a, indices[which], b)
    };
    [unsafe fn permute_f32x16<const ZIP: bool>(a: __m512, b: __m512, which: usize) -> __m512] = {
        let indices = transmute::<_, [__m512i; 2]>(const { indices(16, ZIP) });
        _mm512_permutex2var_ps(a, indices[which], b)
    };
}

/// The index tables of a two-vector permutation, for both results of a zip or an unzip. A 64-bit
/// lane has its index in the lower of its two words.
const fn indices(lanes: usize, is_zip: bool) -> [u32; 32] {
    let (mut table, mut entry, half) = ([0; 32], 0, lanes / 2);
    while entry < 2 * lanes {
        let (which, side, lane) = (entry / lanes, entry % lanes / half, entry % half);
        let (vector, element) = match is_zip {
            true => (lane % 2, (which * half + lane) / 2),
            false => ((2 * lane + which) / half, (2 * lane + which) % half),
        };
        table[entry * 16 / lanes] = (vector * lanes + side * half + element) as u32;
        entry += 1;
    }
    table
}
