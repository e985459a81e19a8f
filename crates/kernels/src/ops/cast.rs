//! Conversion between element types.

use crate::Cpu;
use crate::error::{Result, require_shape};
use crate::isa::vectorized;
use crate::simd::memory::{LOOKAHEAD, Store};
use crate::simd::{BLOCK, Element, Float, each_span};

impl Cpu {
    /// `dst = src`, rounded to nearest with ties to even.
    #[inline(never)]
    pub fn cast<T: Float, U: Float>(&self, src: &[T], dst: &mut [U]) -> Result {
        require_shape("dst", dst, &[src.len()])?;
        let store = Store::for_output(dst, &[]);
        let split = self.split(
            src.len().div_ceil(BLOCK),
            BLOCK * (size_of::<T>() + size_of::<U>()),
        );
        let step = split.rows * BLOCK;
        self.share(
            split.threads,
            src.chunks(step).zip(dst.chunks_mut(step)),
            |tasks| {
                for (src, dst) in tasks {
                    self.convert(src, dst, src.as_ptr().wrapping_byte_add(LOOKAHEAD), store);
                }
            },
        );
        Ok(())
    }

    /// On the calling thread, while prefetching as much from `upcoming`.
    #[inline(never)]
    pub(super) fn convert<E: Element, U: Float>(
        &self,
        src: &[E],
        dst: &mut [U],
        upcoming: *const E,
        store: Store,
    ) {
        vectorized!(self, simd => {
            let dst = &mut dst[..src.len()];
            each_span!(span in src.len() => {
                span.prefetch(upcoming);
                span.write(simd, dst, U::pack(U::admit(span.load_in_order(simd, src))), store);
            });
        });
    }
}
