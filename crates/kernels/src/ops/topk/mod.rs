//! The k largest of each row.

mod batch;
mod bits;
mod search;

use bytemuck::{cast_slice, cast_slice_mut};

use self::batch::{Batch, ROWS};
use self::bits::Bits;
pub(super) use self::search::Search;
use crate::Cpu;
use crate::error::{Result, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::Float;

/// Selecting one result takes about as long as reading this many bytes.
const BYTES_PER_RESULT: usize = 256;

impl Cpu {
    /// The `k` largest of each row of `width` elements, and their places in the row.
    ///
    /// They come in descending order, the lowest index first among equals. NaN is the largest.
    #[inline(never)]
    pub fn topk<T: Float>(
        &self,
        src: &[T],
        values: &mut [T],
        indices: &mut [i64],
        width: usize,
        k: usize,
    ) -> Result {
        let rows = row_count("src", src, width)?;
        require(
            (1..=width).contains(&k),
            "k",
            "be between 1 and the row's width",
        )?;
        require(u32::try_from(width).is_ok(), "width", "be under 2^32")?;
        require_shape("values", values, &[rows, k])?;
        require_shape("indices", indices, &[rows, k])?;
        let infinity = T::round_from(f32::INFINITY);
        match T::NARROW {
            true => self.topk_of_bits::<i16>(
                cast_slice(src),
                cast_slice_mut(values),
                indices,
                [width, k],
                bytemuck::cast(infinity),
            ),
            false => self.topk_of_bits::<i32>(
                cast_slice(src),
                cast_slice_mut(values),
                indices,
                [width, k],
                bytemuck::cast(infinity),
            ),
        }
        Ok(())
    }

    #[inline(never)]
    fn topk_of_bits<B: Bits>(
        &self,
        src: &[B],
        values: &mut [B],
        indices: &mut [i64],
        [width, k]: [usize; 2],
        infinity: B,
    ) {
        if src.is_empty() {
            return;
        }
        let mut split = self.split(
            src.len() / width,
            width * size_of::<B>() + k * BYTES_PER_RESULT,
        );
        let in_batches = batch::suits::<B>(width, k) && src.len() >= ROWS * width;
        if in_batches {
            split.rows = split.rows.next_multiple_of(ROWS);
        }
        let outputs = values
            .chunks_mut(split.rows * k)
            .zip(indices.chunks_mut(split.rows * k));
        self.share(split.threads, src.chunks(split.rows * width).zip(outputs), |tasks| {
            vectorized!(self, simd => {
                let mut search = Search::new(simd, width, k, infinity.into());
                let mut batch = in_batches.then(|| Batch::new(simd, width, k, infinity.into() as i16));
                for (src, (values, indices)) in tasks {
                    let outputs = values.chunks_mut(ROWS * k).zip(indices.chunks_mut(ROWS * k));
                    for (rows, (values, indices)) in src.chunks(ROWS * width).zip(outputs) {
                        let mut unsettled = match &mut batch {
                            // The type's size lets the compiler leave this out for wide types.
                            Some(batch) if size_of::<B>() == 2 && rows.len() == ROWS * width => {
                                batch.choose(cast_slice(rows), cast_slice_mut(values), indices)
                            }
                            _ => (1 << (rows.len() / width)) - 1,
                        };
                        while unsettled != 0 {
                            let at = unsettled.trailing_zeros() as usize;
                            unsettled &= unsettled - 1;
                            let row = &rows[at * width..][..width];
                            let outputs = values[at * k..][..k].iter_mut().zip(&mut indices[at * k..]);
                            for ((value, index), &place) in outputs.zip(search.best(row)) {
                                (*value, *index) = (row[place as usize], place.into());
                            }
                        }
                    }
                }
            });
        });
    }
}
