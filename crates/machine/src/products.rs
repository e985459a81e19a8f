//! How fast the cores multiply quantised weights that are in their caches.
//!
//! The loop has the mix of instructions of such a product: it unpacks four-bit weights, multiplies
//! bytes, and scales each block's sum. A peak of one instruction foretells that poorly.

use std::thread;
use std::time::{Duration, Instant};

use crate::host;

const TRIALS: usize = 20;
const TRIAL_TIME: Duration = Duration::from_millis(10);

/// Weights a second, on `threads` threads or else one for each core, as llama.cpp takes.
/// `None` on a processor without AVX2.
pub fn per_second(threads: Option<usize>) -> Option<f64> {
    let row = row_product()?;
    let logical = host::logical_cpus().unwrap_or(1);
    let threads = threads
        .or(host::physical_cores())
        .unwrap_or(logical)
        .clamp(1, logical);
    let trial = || {
        let (start, mut weights) = (Instant::now(), 0);
        while start.elapsed() < TRIAL_TIME {
            weights += row();
        }
        weights as f64 / start.elapsed().as_secs_f64()
    };
    // Whatever else runs can only slow a trial down.
    let on_one_thread = || (0..TRIALS).map(|_| trial()).reduce(f64::max);
    thread::scope(|scope| {
        let started =
            (0..threads).map(|_| thread::Builder::new().spawn_scoped(scope, on_one_thread));
        Vec::from_iter(started)
            .into_iter()
            .map(|it| it.ok()?.join().ok()?)
            .sum()
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn row_product() -> Option<fn() -> usize> {
    None
}

/// A function that multiplies some weights, and says how many.
#[cfg(target_arch = "x86_64")]
fn row_product() -> Option<impl Fn() -> usize + Copy + Sync> {
    use std::arch::x86_64::*;
    use std::hint::black_box;

    const BLOCK_WEIGHTS: usize = 64;
    const BLOCKS: usize = 128;
    const ROWS: usize = 256;

    fearless_simd::kernel!(
        fn multiply(avx2: Avx2) -> usize {
            let (nibble, one) = (_mm256_set1_epi8(15), _mm256_set1_epi16(black_box(1)));
            let blocks = [(
                _mm256_set1_epi8(0x35),
                _mm256_set1_epi8(3),
                _mm256_set1_epi8(-2),
                0.5,
            ); BLOCKS];
            for _ in 0..ROWS {
                let mut sums = [_mm256_setzero_ps(); 2];
                for &(packed, first, second, scale) in black_box(&blocks) {
                    let low = _mm256_and_si256(packed, nibble);
                    let high = _mm256_and_si256(_mm256_srli_epi16::<4>(packed), nibble);
                    let low = _mm256_madd_epi16(_mm256_maddubs_epi16(low, first), one);
                    let high = _mm256_madd_epi16(_mm256_maddubs_epi16(high, second), one);
                    let scale = _mm256_set1_ps(scale);
                    sums[0] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(low), scale, sums[0]);
                    sums[1] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(high), scale, sums[1]);
                }
                black_box(sums);
            }
            ROWS * BLOCKS * BLOCK_WEIGHTS
        }
    );

    let avx2 = fearless_simd::Level::new().as_avx2()?;
    Some(move || multiply(avx2))
}

#[cfg(test)]
mod tests {
    #[test]
    fn there_is_a_rate_just_where_there_is_avx2() {
        let has_avx2 = crate::host::cpu_features().contains(&"AVX2".to_owned());
        let rate = super::per_second(Some(1));
        assert_eq!(rate.is_some_and(f64::is_normal), has_avx2);
    }
}
