//! Sends tokens to their experts' rows, weighted, smoothed and quantised.

use std::ops::Range;

use bytemuck::cast;
use fearless_simd::{Simd, i32x16, prelude::*};

use super::quantize::{QuantizedRows, Quantizer, RowWriter, Smoothing};
use crate::Cpu;
use crate::error::{Result, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::{self, Store};
use crate::simd::{BLOCK, Float, each_span};

/// The router's choices, and which of the experts are on this device.
#[derive(Clone, Debug)]
pub struct Routing<'a> {
    selected: &'a [i32],
    weights: &'a [f32],
    topk: usize,
    local: Range<i32>,
    shared_experts: usize,
    shared_tokens: Range<usize>,
}

impl<'a> Routing<'a> {
    /// `selected` and `weights` are `[tokens, topk]`. Choices outside `local` are skipped.
    pub fn new(selected: &'a [i32], weights: &'a [f32], topk: usize, local: Range<i32>) -> Self {
        Self {
            selected,
            weights,
            topk,
            local,
            shared_experts: 0,
            shared_tokens: 0..0,
        }
    }

    /// Adds `experts` shared experts before the others. Each takes all of `tokens` at weight 1.
    #[must_use]
    pub fn with_shared(self, experts: usize, tokens: Range<usize>) -> Self {
        Self {
            shared_experts: experts,
            shared_tokens: tokens,
            ..self
        }
    }

    /// Every local choice in token order, with `row` counted within its expert.
    fn assignments(&self, cpu: &Cpu, counts: &mut [usize], room: usize) -> Vec<Assignment> {
        let mut assignments = Vec::with_capacity(room);
        let mut assign = |token, expert: usize, weight| {
            assignments.push(Assignment {
                token,
                expert,
                weight,
                row: counts[expert],
            });
            counts[expert] += 1;
        };
        let mut shared = (self.shared_tokens.clone())
            .flat_map(|token| (0..self.shared_experts).map(move |expert| (token, expert)))
            .peekable();
        let mut token = 0;
        for (number, mut mask) in vectorized!(cpu, simd => self.local_masks(simd))
            .into_iter()
            .enumerate()
        {
            while mask != 0 {
                let choice = number * BLOCK + mask.trailing_zeros() as usize;
                mask &= mask - 1;
                if choice >= (token + 1) * self.topk {
                    token = choice / self.topk;
                }
                while let Some((token, expert)) = shared.next_if(|next| next.0 <= token) {
                    assign(token, expert, 1.0);
                }
                let expert = self.selected[choice].abs_diff(self.local.start) as usize;
                assign(token, self.shared_experts + expert, self.weights[choice]);
            }
        }
        shared.for_each(|(token, expert)| assign(token, expert, 1.0));
        assignments
    }

    /// A bit for each local choice. Most are of other devices' experts, and one thread does this.
    #[inline(always)]
    fn local_masks<S: Simd>(&self, simd: S) -> Vec<u32> {
        let mut masks = vec![0; self.selected.len().div_ceil(BLOCK)];
        each_span!(span in self.selected.len() => {
            let halves: [[i32; BLOCK / 2]; 2] = cast(span.read(simd, self.selected, self.local.end));
            for (half, experts) in halves.into_iter().enumerate() {
                let experts = i32x16::load_array(simd, experts);
                let is_local = experts.simd_ge(self.local.start) & experts.simd_lt(self.local.end);
                masks[span.index] |= (is_local.to_bitmask() as u32) << (half * BLOCK / 2);
            }
        });
        masks
    }
}

/// Where the outcome of a routing goes.
#[derive(Debug)]
pub struct Dispatch<'a> {
    source_tokens: &'a mut [i32],
    count: &'a mut [i32],
    start: &'a mut [i32],
}

impl<'a> Dispatch<'a> {
    /// `source_tokens` gets each row's token. `count` and `start` get each expert's rows, as
    /// [`ExpertRows`](crate::ExpertRows) takes them.
    pub fn new(source_tokens: &'a mut [i32], count: &'a mut [i32], start: &'a mut [i32]) -> Self {
        Self {
            source_tokens,
            count,
            start,
        }
    }
}

struct Assignment {
    token: usize,
    expert: usize,
    row: usize,
    weight: f32,
}

impl Cpu {
    /// Quantises `hidden[token] * weight * smooth_scale[expert]` for each local choice, ordered by
    /// expert and then by token, and returns the number of rows written.
    ///
    /// `hidden` is `[tokens, width]` and `smooth_scale` is `[experts, width]`. `dst` may have more
    /// rows than are needed, which are left as they are.
    #[inline(never)]
    pub fn moe_scatter_dynamic_quant<T: Float>(
        &self,
        hidden: &[T],
        smooth_scale: &[f32],
        routing: &Routing,
        dst: &mut QuantizedRows,
        dispatch: &mut Dispatch,
        width: usize,
    ) -> Result<usize> {
        let tokens = row_count("hidden", hidden, width)?;
        let experts = routing.shared_experts.saturating_add(routing.local.len());
        let mut output = dst.writer(width)?;
        // Rows are written out of order, so one that is not whole blocks would stream parts of lines.
        if !width.is_multiple_of(BLOCK) {
            output.store = Store::Cached;
        }
        require(routing.topk > 0, "topk", "be at least 1")?;
        require(
            routing.shared_tokens.end <= tokens,
            "routing",
            "share only tokens that exist",
        )?;
        require(
            i32::try_from(tokens.max(output.rows)).is_ok(),
            "dst",
            "have fewer than 2^31 rows",
        )?;
        require_shape("selected", routing.selected, &[tokens, routing.topk])?;
        require_shape("weights", routing.weights, &[tokens, routing.topk])?;
        require_shape("smooth_scale", smooth_scale, &[experts, width])?;
        require_shape("source_tokens", dispatch.source_tokens, &[output.rows])?;
        require_shape("count", dispatch.count, &[experts])?;
        require_shape("start", dispatch.start, &[experts])?;

        let mut counts = vec![0; experts];
        let mut assignments =
            routing.assignments(self, &mut counts, output.rows.min(routing.selected.len()));
        require(
            assignments.len() <= output.rows,
            "dst",
            "have a row for every local choice",
        )?;
        let mut rows = 0;
        for (expert, &count) in counts.iter().enumerate() {
            (dispatch.count[expert], dispatch.start[expert]) = (count as i32, rows as i32);
            rows += count;
        }
        for assignment in &mut assignments {
            assignment.row += dispatch.start[assignment.expert] as usize;
            dispatch.source_tokens[assignment.row] = assignment.token as i32;
        }

        let split = self.split(rows, width.saturating_mul(2 * size_of::<T>()));
        self.share(split.threads, assignments.chunks(split.rows), |tasks| {
            vectorized!(self, simd => scatter_rows(simd, tasks, hidden, smooth_scale, &output));
        });
        Ok(rows)
    }
}

/// Works in token order, so that a token comes from memory once for all its experts.
#[inline(always)]
fn scatter_rows<S: Simd, T: Float>(
    simd: S,
    tasks: &mut dyn Iterator<Item = &[Assignment]>,
    hidden: &[T],
    smooth_scale: &[f32],
    output: &RowWriter,
) {
    let width = output.width;
    let mut smoothing = Smoothing::new(simd, smooth_scale, width);
    let mut quantizer = Quantizer::<S, T>::new(simd, output);
    for assignments in tasks {
        let mut tokens = assignments.chunk_by(|a, b| a.token == b.token).peekable();
        while let Some(choices) = tokens.next() {
            let token = &hidden[choices[0].token * width..][..width];
            // Fetched all at once, the next token would hold up the stores.
            let next = tokens.peek().map_or(choices[0].token + 1, |it| it[0].token);
            let mut share = hidden.as_ptr().wrapping_add(next * width);
            let step = (BLOCK * size_of::<T>()).div_ceil(choices.len());
            for choice in choices {
                let smooth = &smoothing.of::<T>(choice.expert)[..width.div_ceil(BLOCK)];
                // SAFETY: each assignment has a row of its own.
                unsafe {
                    quantizer.push(
                        choice.row,
                        choice.weight,
                        #[inline(always)]
                        |span| {
                            let upcoming = share.wrapping_byte_add(span.index * step);
                            memory::prefetch(upcoming, BLOCK * size_of::<T>());
                            span.load(simd, token) * smooth[span.index]
                        },
                    );
                }
                share = share.wrapping_byte_add(smooth.len() * step);
            }
        }
    }
    quantizer.finish();
}
