//! Stores the K and V heads in a linear or paged cache: scaled to int8, or as they are.

use std::collections::HashMap;

use super::prelude::*;
use super::qkv::{self, Batch};
use crate::params::MAX_COUNT;

pub(super) const STORE_KV_CACHE: Operator = Operator {
    name: "store_kv_cache",
    group: Group::Model,
    params: &[
        qkv::DTYPE,
        Param::optional_choice(
            "dst_dtype",
            &["int8", "float32", "float16", "bfloat16"],
            "int8",
        ),
        qkv::MODE,
        qkv::BATCH_SIZE,
        Param::size("q_seq_len", 32_768),
        qkv::CACHE_LEN,
        qkv::Q_HEAD_NUM,
        qkv::KV_HEAD_NUM,
        qkv::HEAD_DIM,
        Param::optional("block_size", 0, 0).implied(),
    ],
    define: |args| {
        let (batch, cache_dtype) = (Batch::new(args)?, args.dtype("dst_dtype"));
        require(
            [Dtype::Int8, batch.dtype].contains(&cache_dtype),
            "dst_dtype must be int8 or the same as dtype",
        )?;
        let (block_size, q_len) = (
            args.count_if_given("block_size")
                .unwrap_or(batch.positions()),
            batch.q_len,
        );
        let (piece, offset) = (q_len.min(block_size), batch.cache_len % block_size);
        require(
            offset + piece <= block_size && q_len.is_multiple_of(piece),
            "a sequence's new tokens must fill whole blocks of block_size, or lie within one",
        )?;
        let blocks_each = batch.positions().div_ceil(block_size);
        require(
            batch.sequences * blocks_each <= MAX_COUNT,
            "the cache must have fewer than 2^31 blocks",
        )?;
        Ok(Box::new(StoreKvCache {
            batch: Batch {
                sequences: batch.tokens() / piece,
                q_len: piece,
                cache_len: offset,
                ..batch
            },
            cache_dtype,
            block_size,
            blocks: batch.sequences * blocks_each,
            blocks_each,
            pieces_each: q_len / piece,
        }))
    },
};

/// A linear cache has one block for each sequence.
#[derive(Clone, Copy)]
struct StoreKvCache {
    /// The new tokens of each block, as if they were a sequence of their own.
    batch: Batch,
    cache_dtype: Dtype,
    block_size: usize,
    blocks: usize,
    /// A sequence's blocks, and how many of them, at its end, get new tokens.
    blocks_each: usize,
    pieces_each: usize,
}

impl StoreKvCache {
    fn block_of(self, piece: usize) -> usize {
        let blocks_before = (piece / self.pieces_each + 1) * (self.blocks_each - self.pieces_each);
        blocks_before + piece
    }

    fn quantizes(&self) -> bool {
        self.cache_dtype == Dtype::Int8
    }
}

impl Problem for StoreKvCache {
    fn inputs(&self) -> Vec<Spec> {
        let (cache, batch) = (*self, self.batch);
        let mut inputs = batch.inputs();
        inputs.push(Spec::new(
            "cache_slot_ids",
            Dtype::Int32,
            &[batch.sequences],
            Fill::computed(move |piece| cache.block_of(piece) as f64),
        ));
        if self.quantizes() {
            // Large enough that some values reach the clamp.
            let scale = |name| {
                Spec::new(
                    name,
                    Dtype::Float32,
                    &[batch.kv_heads, batch.head_dim],
                    Fill::Uniform(16.0, 48.0),
                )
            };
            inputs.extend([scale("k_scale"), scale("v_scale")]);
        }
        inputs
    }

    fn outputs(&self) -> Vec<Spec> {
        let batch = self.batch;
        let shape = [self.blocks, batch.kv_heads, self.block_size, batch.head_dim];
        ["k_cache", "v_cache"]
            .map(|name| Spec::new(name, self.cache_dtype, &shape, Fill::Unwritten))
            .into()
    }

    fn work(&self) -> Work {
        let batch = self.batch;
        let stored = [batch.tokens(), 2 * batch.kv_heads, batch.head_dim];
        let scales = if self.quantizes() {
            bytes(Dtype::Float32, &stored[1..])
        } else {
            0.0
        };
        let slots = bytes(Dtype::Int32, &[batch.sequences]);
        Work {
            read_bytes: bytes(batch.dtype, &stored) + scales + slots + batch.length_bytes(),
            write_bytes: bytes(self.cache_dtype, &stored),
            operations: 0.0,
        }
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (x, slots, batch) = (
            &inputs["packed_qkv"],
            inputs["cache_slot_ids"].elements::<i32>(),
            self.batch,
        );
        let (dim, positions) = (batch.head_dim, self.block_size);
        let token_at: HashMap<(usize, usize), usize> = qkv::places(inputs)
            .into_iter()
            .map(|(sequence, position)| (slots[sequence] as usize, position))
            .zip(0..)
            .collect();
        let check = |cache, scale, first_head: usize| {
            let scale = self.quantizes().then(|| &inputs[scale]);
            checker.rows(cache, dim, |row, expected| {
                let (slot, head) = (
                    row / positions / batch.kv_heads,
                    row / positions % batch.kv_heads,
                );
                let Some(token) = token_at.get(&(slot, row % positions)) else {
                    return;
                };
                for (column, expected) in expected.iter_mut().enumerate() {
                    let value = x.at((token * batch.heads() + first_head + head) * dim + column);
                    *expected = match scale.map(|scale| value * scale.at(head * dim + column)) {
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
        check("k_cache", "k_scale", batch.q_heads).and(check(
            "v_cache",
            "v_scale",
            batch.q_heads + batch.kv_heads,
        ))
    }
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
