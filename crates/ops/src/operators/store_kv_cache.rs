//! Stores the K and V heads in a linear or paged cache: scaled to int8, or as they are.

use std::collections::HashMap;

use super::prelude::*;
use super::qkv::{self, Batch};

pub(super) const STORE_KV_CACHE: Operator = Operator::model("store_kv_cache", PARAMS, define);

const CACHE_DTYPES: &[&str] = &["int8", "float32", "float16", "bfloat16"];
const PARAMS: &[Param] = &[
    qkv::DTYPE,
    Param::optional_choice("dst_dtype", CACHE_DTYPES, "int8"),
    qkv::MODE,
    qkv::BATCH_SIZE,
    Param::size("q_seq_len", 32_768),
    qkv::CACHE_LEN,
    qkv::Q_HEAD_NUM,
    qkv::KV_HEAD_NUM,
    qkv::HEAD_DIM,
    Param::optional("block_size", 0, 0).implied(),
];

fn define(args: Args) -> Definition {
    let (whole, cache_dtype) = (Batch::new(args)?, args.dtype("dst_dtype"));
    require(
        [Dtype::Int8, whole.dtype].contains(&cache_dtype),
        "dst_dtype must be int8 or the same as dtype",
    )?;
    let block_size = whole.block_size(args);
    let (piece, offset) = (whole.q_len.min(block_size), whole.cache_len % block_size);
    require(
        offset + piece <= block_size && whole.q_len.is_multiple_of(piece),
        "a sequence's new tokens must fill whole blocks of block_size, or lie within one",
    )?;
    let cache = whole.cache_shape(block_size)?;
    // A sequence's blocks, and how many of them, at its end, get new tokens.
    let (blocks_each, pieces_each) = (cache[0] / whole.sequences, whole.q_len / piece);
    let block_of = move |piece| (piece / pieces_each + 1) * (blocks_each - pieces_each) + piece;
    // The new tokens of each block, as if they were a sequence of their own.
    let batch = Batch {
        sequences: whole.tokens() / piece,
        q_len: piece,
        cache_len: offset,
        ..whole
    };
    let mut slots_and_scales = vec![Spec::counts("cache_slot_ids", &[batch.sequences], block_of)];
    if cache_dtype == Dtype::Int8 {
        // Large enough that some values reach the clamp.
        slots_and_scales.extend(batch.scales(16.0, 48.0));
    }
    let stored = [batch.tokens(), 2 * batch.kv_heads, batch.head_dim];
    let read = bytes(batch.dtype, &stored) + total_bytes(&slots_and_scales) + batch.length_bytes();
    let mut inputs = batch.inputs();
    inputs.extend(slots_and_scales);
    let outputs = ["k_cache", "v_cache"].map(|name| Spec::unwritten(name, cache_dtype, &cache));
    let reference = move |inputs: &_, checker: &Checker| verify(batch, inputs, checker);
    Ok(Problem::new(inputs, outputs.into(), reference)
        .reading(read)
        .writing(bytes(cache_dtype, &stored)))
}

fn verify(batch: Batch, inputs: &Tensors, checker: &Checker) -> Verdict {
    let x = &inputs["packed_qkv"];
    let slots: Vec<usize> = inputs["cache_slot_ids"].counts().collect();
    let (dim, positions) = (batch.head_dim, checker.before["k_cache"].shape[2]);
    let token_at: HashMap<(usize, usize), usize> = qkv::places(inputs)
        .into_iter()
        .map(|(sequence, position)| (slots[sequence], position))
        .zip(0..)
        .collect();
    let check = |cache, scale, first_head: usize| {
        let scale = inputs.get(scale);
        checker.rows(cache, |row, expected| {
            let slot = row / positions / batch.kv_heads;
            let head = row / positions % batch.kv_heads;
            let Some(token) = token_at.get(&(slot, row % positions)) else {
                return;
            };
            for (column, value) in x.row(token * batch.heads() + first_head + head).enumerate() {
                expected[column] = match scale.map(|scale| value * scale.at(head * dim + column)) {
                    None => Expected::exactly(value),
                    Some(scaled) if scaled.is_nan() => Expected::exactly(0.0),
                    Some(scaled) => Expected::Within {
                        value: scaled.clamp(-127.0, 127.0),
                        allowed: 0.5 + 127.0 * checker.slack(),
                    },
                };
            }
        })
    };
    let keys = check("k_cache", "k_scale", batch.q_heads);
    keys.and(check("v_cache", "v_scale", batch.q_heads + batch.kv_heads))
}

#[cfg(test)]
mod tests {
    use crate::selection::select;

    #[test]
    fn new_tokens_go_to_the_last_blocks_of_their_sequence() {
        let settings = "mode=decode batch_size=2 cache_len=4 q_seq_len=8 block_size=4 head_dim=2";
        let settings: Vec<_> = settings
            .split(' ')
            .map(|word| word.parse().unwrap())
            .collect();
        let selection = select(&["store_kv_cache".to_owned()], &settings).unwrap();
        let data = selection.cases[0].generate().unwrap();
        assert_eq!(
            data.inputs["cache_slot_ids"].elements::<i32>(),
            [1, 2, 4, 5]
        );
        assert_eq!(data.outputs["k_cache"].shape, [6, 1, 4, 2]);
    }
}
