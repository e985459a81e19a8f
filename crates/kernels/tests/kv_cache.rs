//! Batches large enough for each of the KV store's loops, set against a plain one.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokenroof_kernels::{Cpu, Float, Isa, KvCache, PackedQkv, bf16, f16};

const Q_HEADS: usize = 2;
const SLOTS: [i32; 4] = [2, 0, 4, 1];
const CACHED: [i32; 4] = [3, 0, 9, 1];
const UNTOUCHED: i8 = -128;

/// `len` elements that start `offset` of them after a cache line does.
fn placed<T: Copy>(memory: &mut Vec<T>, fill: T, len: usize, offset: usize) -> &mut [T] {
    *memory = vec![fill; len + offset + 64];
    let start = memory.as_ptr().align_offset(64) + offset;
    &mut memory[start..][..len]
}

fn check<T: Float + Into<f32>>(narrow: fn(f32) -> T, kv_heads: usize, dim: usize, offset: usize) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(dim as u64);
    let (width, half_row) = ((Q_HEADS + 2 * kv_heads) * dim, kv_heads * dim);
    let lens = [(270_000 / half_row) as i32, 1, 0, 37];
    let positions = (lens[0] + 50) as usize;
    // Products with these are exact in f32, so there is one right rounding, and many are ties.
    let mut values: Vec<_> = (0..(lens[0] as usize + 38) * width)
        .map(|_| narrow(random.random_range(-200..200) as f32 / 8.0))
        .collect();
    let scales: Vec<_> = (0..2 * half_row)
        .map(|_| random.random_range(-32..32) as f32 / 4.0)
        .collect();
    for (token, outlier) in [f32::NAN, 60_000.0, f32::NEG_INFINITY]
        .into_iter()
        .enumerate()
    {
        values[(token * lens[0] as usize / 3 + 5) * width
            + Q_HEADS * dim
            + random.random_range(0..2 * half_row)] = narrow(outlier);
    }
    let qkv = PackedQkv::new(&values, Q_HEADS, kv_heads, dim, &lens, &CACHED).unwrap();

    let len = 5 * half_row * positions;
    let (mut copied, mut quantized) = (vec![99.0_f32.to_bits(); 2 * len], vec![UNTOUCHED; 2 * len]);
    let places = (0..4).flat_map(|sequence| {
        (0..lens[sequence]).map(move |token| {
            (
                SLOTS[sequence] as usize,
                (CACHED[sequence] + token) as usize,
            )
        })
    });
    for (token, (slot, position)) in values.chunks(width).zip(places) {
        for (column, &value) in token[Q_HEADS * dim..].iter().enumerate() {
            let (value, head): (f32, _) = (value.into(), column % half_row / dim);
            let at = column / half_row * len
                + ((slot * kv_heads + head) * positions + position) * dim
                + column % dim;
            copied[at] = value.to_bits();
            quantized[at] = (value * scales[column])
                .round_ties_even()
                .clamp(-127.0, 127.0) as i8;
        }
    }
    for isa in Isa::supported() {
        let cpu = Cpu::with_threads(2).unwrap().with_isa(isa).unwrap();
        let case = format!("{kv_heads} heads of {dim} at {offset} on {isa}");
        let (mut floats, mut bytes) = (Vec::new(), Vec::new());
        let cache = placed(&mut floats, narrow(99.0), 2 * len, offset);
        let (keys, values) = cache.split_at_mut(len);
        cpu.store_kv_cache(&qkv, &mut KvCache::new(keys, values, positions, &SLOTS))
            .unwrap();
        assert!(
            cache
                .iter()
                .map(|&value| f32::to_bits(value.into()))
                .eq(copied.iter().copied()),
            "{case}"
        );

        let cache = placed(&mut bytes, UNTOUCHED, 2 * len, offset);
        let ((keys, values), (k_scale, v_scale)) =
            (cache.split_at_mut(len), scales.split_at(half_row));
        cpu.store_kv_cache_int8(
            &qkv,
            k_scale,
            v_scale,
            &mut KvCache::new(keys, values, positions, &SLOTS),
        )
        .unwrap();
        assert!(*cache == quantized, "{case}, as int8");
    }
}

#[test]
fn every_head_of_every_token_reaches_its_place_and_nothing_else_is_touched() {
    let shapes = [
        (1, 128, 0),
        (1, 64, 0),
        (3, 64, 0),
        (2, 192, 0),
        (1, 128, 1),
        (2, 160, 0),
        (1, 80, 0),
        (3, 112, 1),
        (2, 16, 0),
        (2, 72, 0),
    ];
    for (kv_heads, dim, offset) in shapes {
        check(bf16::from_f32, kv_heads, dim, offset);
        check(f16::from_f32, kv_heads, dim, offset);
        check(|value| value, kv_heads, dim, offset);
    }
}

#[test]
fn a_product_beside_a_tie_rounds_the_same_whatever_its_neighbours_are() {
    for isa in Isa::supported() {
        let cpu = Cpu::with_threads(1).unwrap().with_isa(isa).unwrap();
        let stored = [3.0, f32::NAN].map(|neighbour| {
            let (mut token, scales) = ([3.0_f32; 128], [1.0 / 6.0; 64]);
            token[127] = neighbour;
            let qkv = PackedQkv::new(&token, 0, 1, 64, &[1], &[0]).unwrap();
            let (mut keys, mut values) = ([UNTOUCHED; 64], [UNTOUCHED; 64]);
            let mut cache = KvCache::new(&mut keys, &mut values, 1, &[0]);
            cpu.store_kv_cache_int8(&qkv, &scales, &scales, &mut cache)
                .unwrap();
            keys
        });
        assert_eq!(stored[0], stored[1]);
    }
}
