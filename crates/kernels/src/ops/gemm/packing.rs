//! The weights, rearranged once into the order in which a product reads them.

use std::fmt;

use crate::Cpu;
use crate::error::{Result, product, require, require_shape, row_count};

/// Columns in a panel.
pub(super) const PANEL: usize = 16;
/// Lines in a slab.
pub(super) const SLAB_LINES: usize = 8;
/// The depth that a slab of packed weights covers.
pub(super) const SLAB_DEPTH: usize = 4 * SLAB_LINES;
/// One more, and a sum of products of -128 would overflow an `i32`.
const MAX_DEPTH: usize = (1 << 17) - 1;

/// Part of a panel. Each word holds one column's weights at four consecutive depths, as VNNI and
/// Arm's dot product take them, or at two once they are widened to 16 bits.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Slab(pub(super) [[i32; PANEL]; SLAB_LINES]);

/// Every expert's int8 weights and column scales, from [`Cpu::pack_weights`].
///
/// They take about the memory of the plain weights, and serve any [`Cpu`].
#[derive(Clone)]
pub struct PackedWeights {
    /// By expert, then panel, then depth. Padded with zeros.
    slabs: Vec<Slab>,
    /// By expert and panel. Instructions that take unsigned activations need them.
    column_sums: Vec<[i32; PANEL]>,
    pub(super) scales: Vec<f32>,
    pub(super) depth: usize,
    pub(super) width: usize,
}

impl fmt::Debug for PackedWeights {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let experts = self.scales.len() / self.width;
        write!(
            formatter,
            "PackedWeights[{experts}, {}, {}]",
            self.depth, self.width
        )
    }
}

impl PackedWeights {
    /// The panel that holds `column`, and its column sums.
    pub(super) fn panel(&self, expert: usize, column: usize) -> (&[Slab], &[i32; PANEL]) {
        let panel = expert * self.width.div_ceil(PANEL) + column / PANEL;
        let slabs = self.depth.div_ceil(SLAB_DEPTH);
        (
            &self.slabs[panel * slabs..][..slabs],
            &self.column_sums[panel],
        )
    }
}

impl Cpu {
    /// Prepares weights for [`moe_quant_group_gemm`](Self::moe_quant_group_gemm).
    ///
    /// `weights` is `[experts, depth, width]` and `scales` is `[experts, width]`. `depth` is at
    /// most 131,071, which keeps every sum within an `i32`.
    pub fn pack_weights(
        &self,
        weights: &[i8],
        scales: &[f32],
        depth: usize,
        width: usize,
    ) -> Result<PackedWeights> {
        let experts = row_count("weights", weights, product(&[depth, width]))?;
        require(depth <= MAX_DEPTH, "depth", "be at most 131071")?;
        require_shape("scales", scales, &[experts, width])?;
        let (panels, slabs_per_panel) = (width.div_ceil(PANEL), depth.div_ceil(SLAB_DEPTH));
        let mut slabs = vec![Slab::default(); experts * panels * slabs_per_panel];
        let mut column_sums = vec![[0; PANEL]; experts * panels];
        let tasks = slabs
            .chunks_mut(slabs_per_panel)
            .zip(&mut column_sums)
            .enumerate();
        self.share(self.threads_for(weights.len()), tasks, |tasks| {
            for (panel, (slabs, sums)) in tasks {
                let matrix = &weights[panel / panels * depth * width..][..depth * width];
                for (level, row) in matrix.chunks_exact(width).enumerate() {
                    let line = &mut slabs[level / SLAB_DEPTH].0[level % SLAB_DEPTH / 4];
                    for ((word, sum), &weight) in line
                        .iter_mut()
                        .zip(&mut *sums)
                        .zip(&row[panel % panels * PANEL..])
                    {
                        *word |= i32::from(weight as u8) << (level % 4 * 8);
                        *sum += i32::from(weight);
                    }
                }
            }
        });
        Ok(PackedWeights {
            slabs,
            column_sums,
            scales: scales.to_vec(),
            depth,
            width,
        })
    }
}
