//! The loops of the int8 product: a tile of sums stays in registers for the whole depth.

use fearless_simd::{Simd, i16x32, i32x16, prelude::*};

use super::dot::{Dot, Lanes, Operands};
use super::packing::{PANEL, SLAB_DEPTH, SLAB_LINES, Slab};
use super::{Product, TASK_ROWS, Task};
use crate::simd::memory::{self, Store};
use crate::simd::{BLOCK, Block, Float, Span, each_span};

const MAX_TILE_ROWS: usize = 12;
/// The height of a second, short tile. In decoding an expert seldom has more rows.
const FEW_ROWS: usize = 2;

/// One row's activations for one slab: a word for each of its lines.
type Words = [i32; SLAB_LINES];

#[inline(always)]
pub(super) fn run_tasks<D: Dot, T: Float>(
    dot: D,
    tasks: &mut dyn Iterator<Item = Task>,
    product: &Product<T>,
) {
    let (mut activations, mut packed_rows) = (Vec::new(), 0..0);
    let mut widened = Vec::new();
    let mut sums = vec![[[0; PANEL]; BLOCK / PANEL]; TASK_ROWS];
    for task in tasks {
        if task.rows != packed_rows {
            let depth = product.weights.depth;
            pack_rows::<D>(
                dot.simd(),
                &product.src[task.rows.start * depth..task.rows.end * depth],
                depth,
                &mut activations,
            );
            packed_rows = task.rows.clone();
        }
        for first_column in task.columns.clone().step_by(BLOCK) {
            let columns = BLOCK.min(task.columns.end - first_column);
            for part in (0..columns.div_ceil(PANEL)).step_by(D::PANELS) {
                // A block with one panel has it twice.
                let column = |at: usize| first_column + ((part + at) * PANEL).min(columns - 1);
                let [(mut first, first_sums), (last, last_sums)] =
                    [0, D::PANELS - 1].map(|at| product.weights.panel(task.expert, column(at)));
                let next_panel = last.as_ptr_range().end.cast::<u8>();
                let bytes_per_tile =
                    (D::PANELS * size_of_val(last)).div_ceil(task.rows.len().div_ceil(D::ROWS));
                if D::OPERANDS == Operands::Pairs {
                    widen_panel(dot.simd(), first, &mut widened);
                    first = &widened;
                }
                let panels = [first, if D::PANELS == 1 { first } else { last }];
                let bias = if D::OPERANDS == Operands::BiasedQuads {
                    -128
                } else {
                    0
                };
                let start = [
                    i32x16::load_array_ref(dot.simd(), first_sums) * bias,
                    i32x16::load_array_ref(dot.simd(), last_sums) * bias,
                ];
                let tiles = activations
                    .chunks_exact(first.len() * D::ROWS)
                    .zip(sums.chunks_exact_mut(D::ROWS));
                for (number, (rows, sums)) in tiles.enumerate() {
                    let upcoming = (
                        next_panel.wrapping_add(number * bytes_per_tile),
                        bytes_per_tile / first.len(),
                    );
                    let emit = |row: usize, at: usize, lanes| sums[row][part + at] = lanes;
                    match task.rows.len() - number * D::ROWS {
                        ..=FEW_ROWS => tile(dot, FEW_ROWS, start, rows, panels, upcoming, emit),
                        left if D::PANELS > 1 && left <= D::ROWS / 2 => {
                            tile(dot, D::ROWS / 2, start, rows, panels, upcoming, emit)
                        }
                        _ => tile(dot, D::ROWS, start, rows, panels, upcoming, emit),
                    }
                }
            }
            write_block(dot.simd(), product, &task, first_column, columns, &sums);
        }
    }
}

/// Multiplies the first `height` rows of a tile, a constant. `upcoming` is an address, and the
/// bytes to prefetch from there on with each slab.
#[inline(always)]
fn tile<D: Dot>(
    dot: D,
    height: usize,
    start: [Lanes<D>; 2],
    rows: &[Words],
    [first, last]: [&[Slab]; 2],
    (mut upcoming, step): (*const u8, usize),
    mut emit: impl FnMut(usize, usize, [i32; PANEL]),
) {
    let mut sums = [start; MAX_TILE_ROWS];
    for ((rows, first), last) in rows.chunks_exact(D::ROWS).zip(first).zip(last) {
        memory::prefetch(upcoming, step);
        upcoming = upcoming.wrapping_add(step);
        for (line, (first, last)) in first.0.iter().zip(&last.0).enumerate() {
            let weights = [
                i32x16::load_array_ref(dot.simd(), first),
                i32x16::load_array_ref(dot.simd(), last),
            ];
            for row in 0..height {
                let activations = i32x16::splat(dot.simd(), rows[row][line]);
                for at in 0..D::PANELS {
                    sums[row][at] = dot.add(sums[row][at], activations, weights[at]);
                }
            }
        }
    }
    for (row, sums) in sums[..height].iter().enumerate() {
        for (at, sums) in sums[..D::PANELS].iter().enumerate() {
            emit(row, at, sums.to_array());
        }
    }
}

/// Orders rows by tile, then slab, then row, so that a tile reads one stream.
#[inline(always)]
fn pack_rows<D: Dot>(simd: D::Simd, src: &[i8], depth: usize, packed: &mut Vec<Words>) {
    let per_slab = if D::OPERANDS == Operands::Pairs { 2 } else { 1 };
    let tile_len = depth.div_ceil(SLAB_DEPTH) * per_slab * D::ROWS;
    // The last tile's spare rows may hold anything: their sums are never written out.
    packed.resize(
        (src.len() / depth).div_ceil(D::ROWS) * tile_len,
        [0; SLAB_LINES],
    );
    for (row, values) in src.chunks_exact(depth).enumerate() {
        let tile = &mut packed[row / D::ROWS * tile_len..][row % D::ROWS..tile_len];
        each_span!(span in depth => {
            let bytes = span.read(simd, values, 0);
            let at = span.index * per_slab * D::ROWS;
            match D::OPERANDS {
                Operands::Quads => tile[at] = bytemuck::cast(bytes),
                Operands::BiasedQuads => tile[at] = bytemuck::cast(bytes.map(|byte| byte ^ i8::MIN)),
                Operands::Pairs => {
                    let pairs: [i16; 16] = bytemuck::cast(bytes);
                    tile[at] = bytemuck::cast(pairs.map(|pair| pair << 8 >> 8));
                    tile[at + D::ROWS] = bytemuck::cast(pairs.map(|pair| pair >> 8));
                }
            }
        });
    }
}

/// Makes two slabs of each: its even depths and then its odd ones, as `pack_rows` does.
#[inline(always)]
fn widen_panel<S: Simd>(simd: S, panel: &[Slab], widened: &mut Vec<Slab>) {
    widened.resize(2 * panel.len(), Slab::default());
    for (slab, [even, odd]) in panel.iter().zip(widened.as_chunks_mut().0) {
        for line in 0..SLAB_LINES {
            let pairs: i16x32<S> = i32x16::load_array_ref(simd, &slab.0[line]).bitcast();
            even.0[line] = (pairs << 8 >> 8).bitcast::<i32x16<S>>().to_array();
            odd.0[line] = (pairs >> 8).bitcast::<i32x16<S>>().to_array();
        }
    }
}

/// Scales and rounds up to a block's worth of columns, for each of the task's rows.
#[inline(always)]
fn write_block<S: Simd, T: Float>(
    simd: S,
    product: &Product<T>,
    task: &Task,
    first_column: usize,
    columns: usize,
    sums: &[[[i32; PANEL]; BLOCK / PANEL]],
) {
    let (width, span) = (
        product.weights.width,
        Span {
            index: 0,
            len: columns,
        },
    );
    let column_scales = span.load(
        simd,
        &product.weights.scales[task.expert * width + first_column..],
    );
    for (row, [low, high]) in task.rows.clone().zip(sums) {
        let sums = Block(
            i32x16::load_array_ref(simd, low).to_float(),
            i32x16::load_array_ref(simd, high).to_float(),
        );
        // SAFETY: no other task has both this row and these columns.
        let dst = unsafe { product.dst.piece(row * width + first_column, columns) };
        span.write(
            simd,
            dst,
            T::pack(T::admit(sums * product.row_scales[row] * column_scales)),
            Store::Cached,
        );
    }
}
