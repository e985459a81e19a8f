//! The operators on attention heads.

use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::params::Args;
use tokenroof_ops::tensor::Spec;

use super::Plan;
use super::grids::{Items, Teams, lanes};

pub(super) fn head_rms_norm(args: Args) -> Plan {
    let (normed, width) = (args.count("norm_head_num"), args.count("head_dim"));
    let rows = args.count("num_tokens") * normed;
    Plan::new([1, 2, 4].map(|depth| {
        let teams = Teams::new(args.dtype("dtype"), rows, width, depth);
        let program = teams.program("head_rms_norm.cu").sizes([
            ("HEADS", args.count("total_head_num")),
            ("FIRST_HEAD", args.count("norm_head_start")),
            ("NORMED", normed),
        ]);
        teams.variant(program, "head_rms_norm", &["token_data", "weight", "y"])
    }))
}

fn shape<const N: usize>(specs: Vec<Spec>, name: &str) -> [usize; N] {
    let spec = specs.into_iter().find(|spec| spec.name == name);
    spec.and_then(|spec| spec.shape.try_into().ok())
        .expect("the operator declares the tensor")
}

pub(super) fn rotary_embedding(case: &Case) -> Plan {
    let (args, [tokens, heads, head_dim]) =
        (case.args(), shape(case.problem.inputs(), "packed_qkv"));
    let (dtype, rotated) = (args.dtype("dtype"), heads - args.count("kv_head_num"));
    let (offset, half) = (args.count("rope_offset"), args.count("rope_dim") / 2);
    let lanes = lanes(dtype, &[head_dim, offset, half]);
    Plan::new(
        Items::choices(tokens * rotated * half / lanes).map(|items| {
            let program = items.program("rotary_embedding.cu").float(dtype).sizes([
                ("SEQUENCES", args.count("batch_size")),
                ("HEADS", heads),
                ("ROTATED", rotated),
                ("HEAD_DIM", head_dim),
                ("OFFSET", offset),
                ("HALF", half),
                ("LANES", lanes),
            ]);
            items.variant(
                program,
                "rotary_embedding",
                &[
                    "packed_qkv",
                    "accum_q_lens",
                    "cache_lens",
                    "cos",
                    "sin",
                    "y",
                ],
            )
        }),
    )
}

pub(super) fn store_kv_cache(case: &Case) -> Plan {
    let [tokens, heads, head_dim] = shape(case.problem.inputs(), "packed_qkv");
    let [sequences] = shape(case.problem.inputs(), "q_lens");
    let [_, kv_heads, positions, _] = shape(case.problem.outputs(), "k_cache");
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
    let kernel = if case.args().dtype("dst_dtype") == Dtype::Int8 {
        buffers.extend(["k_scale", "v_scale"]);
        "quantize_to_cache"
    } else {
        "copy_to_cache"
    };
    Plan::new(
        Items::choices(tokens * 2 * kv_heads * head_dim / lanes).map(|items| {
            let program = items.program("store_kv_cache.cu").float(dtype).sizes([
                ("SEQUENCES", sequences),
                ("HEADS", heads),
                ("KV_HEADS", kv_heads),
                ("HEAD_DIM", head_dim),
                ("POSITIONS", positions),
                ("LANES", lanes),
            ]);
            items.variant(program, kernel, &buffers)
        }),
    )
}
