//! Conversions between `f16` and `f32` in hardware, which the vector library lacks.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::Simd;
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::BLOCK;

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn widen<S: Simd>(simd: S, values: [f16; BLOCK]) -> [f32; BLOCK] {
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() {
        let [low, high]: [__m256i; 2] = bytemuck::cast(values);
        // SAFETY: the level is AVX-512.
        return bytemuck::cast(unsafe { [_mm512_cvtph_ps(low), _mm512_cvtph_ps(high)] });
    }
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx2().is_some() {
        let [a, b, c, d]: [__m128i; 4] = bytemuck::cast(values);
        // SAFETY: the AVX2 level includes F16C.
        return bytemuck::cast(unsafe {
            [
                _mm256_cvtph_ps(a),
                _mm256_cvtph_ps(b),
                _mm256_cvtph_ps(c),
                _mm256_cvtph_ps(d),
            ]
        });
    }
    let mut wide = [0.0; BLOCK];
    values.convert_to_f32_slice(&mut wide);
    wide
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn narrow<S: Simd>(simd: S, values: [f32; BLOCK]) -> [f16; BLOCK] {
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() {
        let [low, high]: [__m512; 2] = bytemuck::cast(values);
        // SAFETY: the level is AVX-512.
        return bytemuck::cast(unsafe {
            [
                _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(low),
                _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(high),
            ]
        });
    }
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx2().is_some() {
        let [a, b, c, d]: [__m256; 4] = bytemuck::cast(values);
        // SAFETY: the AVX2 level includes F16C.
        return bytemuck::cast(unsafe {
            [
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a),
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(b),
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(c),
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(d),
            ]
        });
    }
    let mut narrow = [f16::ZERO; BLOCK];
    narrow.convert_from_f32_slice(&values);
    narrow
}
