//! The operators on attention heads.

use tokenroof_kernels::{Error, Float, Heads, KvCache, PackedQkv, PagedKv, Queries, Rope};
use tokenroof_ops::case::Case;
use tokenroof_ops::operators::NORM_EPSILON;

use crate::backend::cpu::operands::{Kernel, Operands};

const SIZES: [&str; 3] = ["q_head_num", "kv_head_num", "head_dim"];

pub(super) fn rms_norm<T: Float>(case: &Case) -> Kernel {
    let [_, heads, dim] = case.shape("token_data");
    let [first, count] = case.args().counts(["norm_head_start", "norm_head_num"]);
    let heads = Heads::new(heads, dim, first..first + count);
    Box::new(move |cpu, io| {
        let (src, weight) = (io.input("token_data"), io.input("weight"));
        cpu.head_rms_norm::<T>(src, weight, io.output("y"), &heads, NORM_EPSILON as f32)
    })
}

fn packed<'a, T: Float>(io: &Operands<'a>, sizes: [usize; 3]) -> Result<PackedQkv<'a, T>, Error> {
    let [q_heads, kv_heads, dim] = sizes;
    let (new, cached) = (io.input("q_lens"), io.input("cache_lens"));
    PackedQkv::new(io.input("packed_qkv"), q_heads, kv_heads, dim, new, cached)
}

pub(super) fn rotary_embedding<T: Float>(case: &Case) -> Kernel {
    let sizes = case.args().counts(SIZES);
    let [offset, dim] = case.args().counts(["rope_offset", "rope_dim"]);
    Box::new(move |cpu, io| {
        let rope = Rope::new(io.input("cos"), io.input("sin"), offset, dim);
        cpu.rotary_embedding::<T>(&packed(io, sizes)?, &rope, io.output("y"))
    })
}

pub(super) fn store_kv_cache<T: Float>(case: &Case) -> Kernel {
    let sizes = case.args().counts(SIZES);
    let [_, _, positions, _] = case.shape("k_cache");
    let quantizes = case.args().is("dst_dtype", "int8");
    Box::new(move |cpu, io| {
        let (qkv, slots) = (packed::<T>(io, sizes)?, io.input("cache_slot_ids"));
        if quantizes {
            let (keys, values) = (io.output("k_cache"), io.output("v_cache"));
            let mut cache = KvCache::new(keys, values, positions, slots);
            cpu.store_kv_cache_int8(&qkv, io.input("k_scale"), io.input("v_scale"), &mut cache)
        } else {
            let (keys, values) = (io.output("k_cache"), io.output("v_cache"));
            cpu.store_kv_cache(&qkv, &mut KvCache::new(keys, values, positions, slots))
        }
    })
}

pub(super) fn attention<T: Float>(case: &Case) -> Kernel {
    let [_, q_heads, dim] = case.shape("q");
    let [_, kv_heads, page_len, _] = case.shape("k_cache");
    let is_int8 = case.args().is("cache_dtype", "int8");
    Box::new(move |cpu, io| {
        let (new, cached) = (io.input("q_lens"), io.input("cache_lens"));
        let queries = Queries::<T>::new(io.input("q"), q_heads, dim, new, cached);
        let (pages, out) = (io.input("block_table"), io.output("out"));
        if is_int8 {
            let (keys, values) = (io.input("k_cache"), io.input("v_cache"));
            let cache = PagedKv::new(keys, values, kv_heads, page_len, pages);
            let (key_scale, value_scale) = (io.input("k_scale"), io.input("v_scale"));
            cpu.attention_int8(&queries, &cache, key_scale, value_scale, out)
        } else {
            let (keys, values) = (io.input("k_cache"), io.input("v_cache"));
            let cache = PagedKv::new(keys, values, kv_heads, page_len, pages);
            cpu.attention(&queries, &cache, out)
        }
    })
}
