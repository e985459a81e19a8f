//! How experts are cut into equal blocks of memory, so that any block can take any other's place.

/// Every file system that reads past the page cache takes this alignment.
pub(super) const SAFE_ALIGNMENT: usize = 4096;
const LARGEST_BLOCK: usize = 2 << 20;
/// Handing a block to a worker takes about as long as multiplying this many bytes.
const HANDLING_BYTES: usize = 4096;
/// ggml's tiled products take this many rows at once.
pub(super) const TILE_ROWS: usize = 16;

/// One expert's slice of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::pager) struct Slice {
    pub(in crate::pager) rows: usize,
    pub(in crate::pager) row_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::pager) struct Blocks {
    pub(in crate::pager) bytes: usize,
    /// Direct reads begin and end at multiples of this, in the file and in memory.
    pub(super) alignment: usize,
}

impl Blocks {
    /// Those that hold these slices, each beside its number, with the least loss.
    pub(in crate::pager) fn fitting(slices: &[(Slice, usize)], alignment: usize) -> Option<Self> {
        let with_cost = |bytes: usize| {
            let blocks = Self { bytes, alignment };
            let counts = slices
                .iter()
                .map(|&(slice, count)| Some(blocks.count(slice)? * count));
            Some((
                counts.sum::<Option<usize>>()? * (bytes + HANDLING_BYTES),
                blocks,
            ))
        };
        let sizes = (2 * alignment..=LARGEST_BLOCK).step_by(alignment);
        let best = sizes.filter_map(with_cost).min_by_key(|(cost, _)| *cost);
        best.map(|(_, blocks)| blocks)
    }

    /// The rows that go into each block, wherever they begin in the file. `None` if not one fits.
    pub(super) fn rows_of(self, slice: Slice) -> Option<usize> {
        let most = (self.bytes - self.alignment).checked_div(slice.row_bytes)?;
        let count = (most > 0 && slice.rows > 0).then(|| slice.rows.div_ceil(most))?;
        let even = slice.rows.div_ceil(count);
        let tiled = even.next_multiple_of(TILE_ROWS);
        Some(if tiled <= most { tiled } else { even })
    }

    fn count(self, slice: Slice) -> Option<usize> {
        Some(slice.rows.div_ceil(self.rows_of(slice)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_models_lose_little_memory_to_their_blocks() {
        let slice = |rows, row_bytes, count| (Slice { rows, row_bytes }, count);
        let granite = [slice(512, 576, 4), slice(1024, 288, 1), slice(1024, 420, 1)];
        let qwen = [
            slice(768, 1152, 4),
            slice(2048, 432, 1),
            slice(2048, 630, 1),
        ];
        let gpt_oss = [slice(2880, 1530, 3)];
        let deepseek = [slice(2048, 1400, 2), slice(7168, 880, 1)];
        for model in [&granite[..], &qwen, &gpt_oss, &deepseek] {
            let block = Blocks::fitting(model, SAFE_ALIGNMENT).unwrap();
            let (mut held, mut own) = (0, 0);
            for &(slice, count) in model {
                let rows = block.rows_of(slice).unwrap();
                assert!(rows * slice.row_bytes + SAFE_ALIGNMENT <= block.bytes);
                held += count * block.count(slice).unwrap() * block.bytes;
                own += count * slice.rows * slice.row_bytes;
            }
            assert!(
                own < held && held < own + own / 25,
                "{block:?} {held} {own}"
            );
        }
        assert!(Blocks::fitting(&[slice(4, LARGEST_BLOCK, 1)], 512).is_none());
    }
}
