//! How fast the cores multiply quantised weights, from their caches and from memory.
//!
//! The loop has the mix of instructions of such a product: it unpacks four-bit weights, multiplies
//! bytes, and scales each block's sum. A peak of one instruction foretells that poorly. So does the
//! memory's peak, since a core that computes has fewer reads under way than one that only reads.

use std::thread;
use std::time::{Duration, Instant};

use crate::{host, limits};

const TRIAL_TIME: Duration = Duration::from_millis(250);
const WEIGHTS_PER_BYTE: f64 = 2.0;
/// The weights of one pass over the activations, which fit the first cache together.
const ROW_BYTES: usize = 4096;
const ROWS_A_READING: usize = 256;

/// Means, since a run also has the moments in which a shared machine is slow.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    /// With the weights in the caches.
    pub weights_per_second: f64,
    /// With the weights in memory.
    pub bytes_per_second: f64,
}

/// On `threads` threads or else one for each core, as llama.cpp takes. `None` on a processor
/// without AVX2, and with too little memory.
pub fn rates(threads: Option<usize>) -> Option<Rates> {
    let multiply = row_product()?;
    let logical = host::logical_cpus().unwrap_or(1);
    let threads = threads
        .or(host::physical_cores())
        .unwrap_or(logical)
        .clamp(1, logical);
    let buffer = limits::uncached_buffer().ok()?;
    let share = buffer.len() / threads / ROW_BYTES * ROW_BYTES;
    let on_one_thread = |own: &[u8]| {
        let (start, mut rows, mut bytes) = (Instant::now(), own.as_chunks().0.iter().cycle(), 0);
        while start.elapsed() < TRIAL_TIME {
            rows.by_ref().take(ROWS_A_READING).for_each(multiply);
            bytes += ROWS_A_READING * ROW_BYTES;
        }
        bytes as f64 / start.elapsed().as_secs_f64()
    };
    let on_all = |len: usize| -> Option<f64> {
        thread::scope(|scope| {
            let started = buffer.chunks_exact(share).take(threads).map(|own| {
                thread::Builder::new().spawn_scoped(scope, move || on_one_thread(&own[..len]))
            });
            Vec::from_iter(started)
                .into_iter()
                .map(|it| it.ok()?.join().ok())
                .sum()
        })
    };
    Some(Rates {
        weights_per_second: on_all(ROW_BYTES)? * WEIGHTS_PER_BYTE,
        bytes_per_second: on_all(share)?,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn row_product() -> Option<fn(&[u8; ROW_BYTES])> {
    None
}

#[cfg(target_arch = "x86_64")]
fn row_product() -> Option<impl Fn(&[u8; ROW_BYTES]) + Copy + Sync> {
    use std::arch::x86_64::*;
    use std::hint::black_box;

    const BLOCK_BYTES: usize = 32;
    type Activations = ([u8; BLOCK_BYTES], [u8; BLOCK_BYTES], f32);
    static ACTIVATIONS: [Activations; ROW_BYTES / BLOCK_BYTES] = [([3; _], [254; _], 0.5); _];

    fearless_simd::kernel!(
        fn multiply(avx2: Avx2, row: &[u8; ROW_BYTES]) {
            let (nibble, one) = (_mm256_set1_epi8(15), _mm256_set1_epi16(black_box(1)));
            let mut sums = [_mm256_setzero_ps(); 2];
            let blocks = row.as_chunks::<BLOCK_BYTES>().0.iter();
            for (&packed, &(first, second, scale)) in blocks.zip(black_box(&ACTIVATIONS)) {
                let packed: __m256i = bytemuck::cast(packed);
                let low = _mm256_and_si256(packed, nibble);
                let high = _mm256_and_si256(_mm256_srli_epi16::<4>(packed), nibble);
                let low = _mm256_madd_epi16(_mm256_maddubs_epi16(low, bytemuck::cast(first)), one);
                let high =
                    _mm256_madd_epi16(_mm256_maddubs_epi16(high, bytemuck::cast(second)), one);
                let scale = _mm256_set1_ps(scale);
                sums[0] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(low), scale, sums[0]);
                sums[1] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(high), scale, sums[1]);
            }
            black_box(sums);
        }
    );

    let avx2 = fearless_simd::Level::new().as_avx2()?;
    Some(move |row: &_| multiply(avx2, row))
}

#[cfg(test)]
mod tests {
    #[test]
    fn there_are_rates_just_where_there_is_avx2() {
        let has_avx2 = crate::host::cpu_features().contains(&"AVX2".to_owned());
        let rates = super::rates(Some(1));
        let are_figures =
            |it: super::Rates| (it.weights_per_second * it.bytes_per_second).is_normal();
        assert_eq!(rates.is_some_and(are_figures), has_avx2);
    }
}
