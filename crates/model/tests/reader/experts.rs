//! Slices of packed expert tensors.

use tokenroof_model::Tensor;
use tokenroof_testkit::gguf::{F32, Gguf, Q8_0};

use crate::read;

fn only(name: &str, type_id: u32, dims: &[u64], size: u64) -> Tensor {
    read(&Gguf::new().tensor(format!("blk.1.{name}"), type_id, dims, size)).tensors()[0].clone()
}

#[test]
fn four_experts_tile_their_tensor_whatever_its_kind() {
    // Name, type, dimensions, then the size and dimensions of a slice.
    let cases: [(_, _, &[u64], u64, &[u64]); 10] = [
        ("ffn_up_exps.weight", Q8_0, &[32, 3, 4], 102, &[32, 3]),
        ("ffn_gate_up_exps.weight", F32, &[2, 6, 4, 1], 48, &[2, 6]),
        ("ffn_down_chexps.weight", F32, &[2, 3, 4], 24, &[2, 3]),
        ("attn_v_exps.weight", F32, &[2, 3, 4], 24, &[2, 3]),
        ("ffn_up_exps.bias", F32, &[3, 4], 12, &[3]),
        ("ffn_up_exps.scale", F32, &[4], 4, &[1]),
        ("ffn_up_exps.weight.lora_a", F32, &[8, 2, 4], 64, &[8, 2]),
        ("ffn_up_exps.weight.lora_b", F32, &[2, 5, 4], 40, &[2, 5]),
        ("ffn_up_exps.weight.in_sum2", F32, &[8, 4], 32, &[8]),
        ("ffn_up_exps.weight.counts", F32, &[1, 4], 4, &[1]),
    ];
    for (name, type_id, dims, slice_size, slice_dims) in cases {
        let packed = only(name, type_id, dims, 4 * slice_size);
        assert_eq!(packed.expert_count(), Some(4), "{name}");
        assert_eq!(packed.expert(4), None);
        for index in 0..4 {
            let slice = packed.expert(index).unwrap();
            assert_eq!(
                slice.offset,
                packed.offset + u64::from(index) * slice_size,
                "{name}"
            );
            assert_eq!(
                (slice.size, &slice.dims[..]),
                (slice_size, slice_dims),
                "{name}"
            );
            assert_eq!(slice.component.to_string(), format!("MoE Expert {index}"));
            assert_eq!(slice.expert_count(), None);
        }
    }
}

#[test]
fn a_doubtful_layout_is_never_sliced() {
    let cases: [(&str, u32, &[u64], u64); 10] = [
        ("attn_k_b.weight", F32, &[2, 2, 4], 64),
        ("ffn_norm_exps.weight", F32, &[4], 16),
        ("ffn_up_exps.weight", F32, &[2, 4], 32),
        ("ffn_up_exps.weight", F32, &[2, 2, 2, 2], 64),
        ("ffn_up_exps.weight", 139, &[256, 1, 4], 576),
        ("ffn_up_exps.weight", F32, &[0, 1, 4], 0),
        ("ffn_up_exps.weight", F32, &[1, 1, 1 << 30], 0),
        ("ffn_up_exps.weight.lora_a", F32, &[8, 2, 1], 64),
        ("ffn_up_exps.scale", Q8_0, &[32], 34),
        ("ffn_up_exps.novel", F32, &[2, 2, 4], 64),
    ];
    for (name, type_id, dims, size) in cases {
        assert_eq!(
            only(name, type_id, dims, size).expert_count(),
            None,
            "{name} {dims:?}"
        );
    }
}
