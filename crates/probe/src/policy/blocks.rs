//! How experts are cut into equal blocks of memory, so that any block can take any other's place.

/// Direct reads begin and end at multiples of this, in the file and in memory.
pub const ALIGNMENT: usize = 4096;
const LARGEST_BLOCK: usize = 2 << 20;
/// Handing a block to a worker takes about as long as multiplying this many bytes.
const HANDLING_BYTES: usize = 4096;
/// ggml's tiled products take this many rows at once.
pub const TILE_ROWS: usize = 16;

/// One expert's slice of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slice {
    pub rows: usize,
    pub row_bytes: usize,
}

impl Slice {
    /// The rows that go into each block, wherever they begin in the file. `None` if not one fits.
    pub fn rows_a_block(self, block_bytes: usize) -> Option<usize> {
        let most = (block_bytes - ALIGNMENT).checked_div(self.row_bytes)?;
        let blocks = (most > 0 && self.rows > 0).then(|| self.rows.div_ceil(most))?;
        let even = self.rows.div_ceil(blocks);
        let tiled = even.next_multiple_of(TILE_ROWS);
        Some(if tiled <= most { tiled } else { even })
    }

    pub fn blocks(self, block_bytes: usize) -> Option<usize> {
        Some(self.rows.div_ceil(self.rows_a_block(block_bytes)?))
    }
}

/// The size of block that holds these slices, each beside its number, with the least loss.
pub fn block_bytes(slices: &[(Slice, usize)]) -> Option<usize> {
    let cost = |bytes: usize| {
        let each = slices.iter().map(|&(slice, count)| {
            let blocks = slice.blocks(bytes)? as u128 * count as u128;
            Some(blocks * (bytes + HANDLING_BYTES) as u128)
        });
        Some((each.sum::<Option<u128>>()?, bytes))
    };
    let sizes = (2 * ALIGNMENT..=LARGEST_BLOCK).step_by(ALIGNMENT);
    sizes.filter_map(cost).min().map(|(_, bytes)| bytes)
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
            let block = block_bytes(model).unwrap();
            let (mut held, mut own) = (0, 0);
            for &(slice, count) in model {
                let rows = slice.rows_a_block(block).unwrap();
                assert!(rows * slice.row_bytes + ALIGNMENT <= block);
                held += count * slice.blocks(block).unwrap() * block;
                own += count * slice.rows * slice.row_bytes;
            }
            assert!(own < held && held < own + own / 25, "{block} {held} {own}");
        }
        assert_eq!(block_bytes(&[slice(4, LARGEST_BLOCK, 1)]), None);
    }
}
