//! The operators on attention heads.

use tokenroof_ops::case::Case;

use super::grids::{Items, Teams, lanes};
use super::{Hardware, LaunchPlan};

pub(super) fn head_rms_norm(case: &Case, _: &Hardware) -> LaunchPlan {
    let args = case.args();
    let (normed, width) = (args.count("norm_head_num"), args.count("head_dim"));
    let rows = args.count("num_tokens") * normed;
    LaunchPlan::new([1, 2, 4].map(|depth| {
        let teams = Teams::new(args.dtype("dtype"), rows, width, depth);
        let program = teams.program("head_rms_norm.cu").sizes([
            ("HEADS", args.count("total_head_num")),
            ("FIRST_HEAD", args.count("norm_head_start")),
            ("NORMED", normed),
        ]);
        teams.variant(program, "head_rms_norm", &["token_data", "weight", "y"])
    }))
}

pub(super) fn rotary_embedding(case: &Case, _: &Hardware) -> LaunchPlan {
    let (args, [tokens, heads, head_dim]) = (case.args(), case.shape("packed_qkv"));
    let (dtype, rotated) = (args.dtype("dtype"), heads - args.count("kv_head_num"));
    let (offset, half) = (args.count("rope_offset"), args.count("rope_dim") / 2);
    let lanes = lanes(dtype, &[head_dim, offset, half]);
    let buffers = [
        "packed_qkv",
        "accum_q_lens",
        "cache_lens",
        "cos",
        "sin",
        "y",
    ];
    let choices = Items::choices(tokens * rotated * half / lanes);
    LaunchPlan::new(choices.map(|items| {
        let program = items.program("rotary_embedding.cu").float(dtype).sizes([
            ("SEQUENCES", args.count("batch_size")),
            ("HEADS", heads),
            ("ROTATED", rotated),
            ("HEAD_DIM", head_dim),
            ("OFFSET", offset),
            ("HALF", half),
            ("LANES", lanes),
        ]);
        items.variant(program, "rotary_embedding", &buffers)
    }))
}

pub(super) fn store_kv_cache(case: &Case, _: &Hardware) -> LaunchPlan {
    let [tokens, heads, head_dim] = case.shape("packed_qkv");
    let [sequences] = case.shape("q_lens");
    let [_, kv_heads, positions, _] = case.shape("k_cache");
    let dtype = case.args().dtype("dtype");
    let lanes = lanes(dtype, &[head_dim]);
    let mut buffers = vec![
        "packed_qkv",
        "accum_q_lens",
        "cache_lens",
        "cache_slot_ids",
        "k_cache",
        "v_cache",
    ];
    let kernel = if case.args().is("dst_dtype", "int8") {
        buffers.extend(["k_scale", "v_scale"]);
        "quantize_to_cache"
    } else {
        "copy_to_cache"
    };
    let choices = Items::choices(tokens * 2 * kv_heads * head_dim / lanes);
    LaunchPlan::new(choices.map(|items| {
        let program = items.program("store_kv_cache.cu").float(dtype).sizes([
            ("SEQUENCES", sequences),
            ("HEADS", heads),
            ("KV_HEADS", kv_heads),
            ("HEAD_DIM", head_dim),
            ("POSITIONS", positions),
            ("LANES", lanes),
        ]);
        items.variant(program, kernel, &buffers)
    }))
}
