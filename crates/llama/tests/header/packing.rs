//! A quantised matrix has the parameters of the plain one.

use tokenroof_llama::packing::{UnknownPacking, unknown_packing};
use tokenroof_llama::usage::tensor_uses;
use tokenroof_model::{Block, Model};
use tokenroof_testkit::checkpoint::described;

/// `~` stands for a module with 256 outputs and 1,024 inputs.
fn module(config: &str, tensors: &str) -> Model {
    described(
        &format!("{{{config}}}"),
        &tensors.replace('~', "model.layers.0.mlp.down_proj"),
    )
}

#[track_caller]
fn assert_whole(config: &str, tensors: &str) {
    let model = module(config, tensors);
    let parameters: u64 = tensor_uses(&model).iter().map(|it| it.parameters).sum();
    assert_eq!(
        (parameters, unknown_packing(&model)),
        (256 * 1024, None),
        "{tensors}"
    );
    for tensor in model.tensors() {
        assert_eq!(
            tensor.component.block(),
            Block::FeedForward,
            "{}",
            tensor.name
        );
    }
}

#[test]
fn the_tensors_beside_a_weight_tell_its_bits() {
    for tensors in [
        // NVFP4, as modelopt, compressed-tensors and MLX store it.
        "~.weight U8 256x512; ~.weight_scale F8_E4M3 256x64; ~.{weight_scale_2,input_scale} F32 1",
        "~.weight_packed U8 256x512; ~.weight_scale F8_E4M3 256x64; ~.{weight,input}_global_scale F32 1",
        "~.weight U32 256x128; ~.scales U8 256x64",
        // MXFP4 and MXFP8.
        "~.weight I8 256x512; ~.scale F8_E8M0 256x32",
        "~_blocks U8 256x32x16; ~_scales U8 256x32",
        "~.weight U32 256x128; ~.scales U8 256x32",
        "~.weight U32 256x256; ~.scales U8 256x32",
        // Eight bits.
        "~.weight F8_E4M3 256x1024; ~.weight_scale_inv F32 2x8",
        "~.weight F8_E4M3 256x1024; ~.scale F32 2x8",
        "~.weight I8 256x1024; ~.weight_scale 256x1",
        "~.weight I8 256x1024; ~.SCB F32 256; ~.weight_format U8 1",
        // GPTQ with four, three and eight bits, then AWQ, and modelopt's AWQ.
        "~.qweight I32 128x256; ~.scales 8x256; ~.qzeros I32 8x32; ~.g_idx I32 1024",
        "~.qweight I32 96x256; ~.scales 8x256; ~.qzeros I32 8x24",
        "~.qweight I32 256x256; ~.scales 1x256; ~.qzeros I32 1x64",
        "~.qweight I32 1024x32; ~.scales 8x256; ~.qzeros I32 8x32",
        "~.weight U8 128x1024; ~.weight_scale F32 256x8; ~.pre_quant_scale 1024",
        "~.weight_packed I32 256x128; ~.weight_scale 256x8; ~.weight_shape I64 2; ~.weight_g_idx I32 1024",
        "~.weight BF16 65536x1; ~.weight.absmax F32 4096; ~.weight.quant_state.bitsandbytes__nf4 U8 80",
    ] {
        assert_whole("", tensors);
    }
}

#[test]
fn each_mlx_module_has_its_own_bits() {
    for bits in [2, 3, 4, 5, 6, 8] {
        let tensors = |groups| {
            format!(
                "~.weight U32 256x{}; ~.{{scales,biases}} 256x{groups}",
                32 * bits
            )
        };
        assert_whole(
            r#""quantization": {"bits": 4, "group_size": 64}"#,
            &tensors(16),
        );
        let own = format!(
            r#""quantization": {{"bits": 4, "group_size": 64,
                "model.layers.0.mlp.down_proj": {{"bits": {bits}, "group_size": 32}}}}"#
        );
        assert_whole(&own, &tensors(32));
    }
}

#[test]
fn the_group_that_fits_a_weight_gives_its_bits() {
    let config = |group: u64| {
        format!(
            r#""text_config": {{"quantization_config": {{"config_groups": {{
                "group_0": {{"targets": ["Linear"], "weights": {{"num_bits": 4, "group_size": 128}}}},
                "group_1": {{"targets": ["re:.*mlp\\.down_proj$"], "weights": {{"num_bits": 8, "group_size": {group}}}}}
            }}}}}}"#
        )
    };
    assert_whole(
        &config(128),
        "~.weight_packed I32 256x128; ~.weight_scale 256x8",
    );
    assert_whole(
        &config(128),
        "~.weight_packed I32 256x256; ~.weight_scale 256x8",
    );
    // Both groups have a scale for 16 words, so only the targets tell.
    assert_whole(
        &config(64),
        "~.weight_packed I32 256x256; ~.weight_scale 256x16",
    );
}

#[test]
fn a_scale_beside_a_plain_weight_is_a_parameter() {
    let model = module("", "~.weight 4x4; ~.scale 4; other.weight F8_E4M3 4x4");
    let parameters = tensor_uses(&model).into_iter().map(|it| it.parameters);
    assert_eq!(parameters.sum::<u64>(), 16 + 4 + 16);
}

#[test]
fn a_packing_that_nothing_explains_is_named() {
    let name = "model.layers.0.mlp.down_proj.weight".to_owned();
    assert_eq!(
        unknown_packing(&module("", "~.weight I32 4x4")),
        Some(UnknownPacking::Tensor(name))
    );
    let config = r#""quantization_config": {"quant_method": "exl3"}"#;
    assert_eq!(
        unknown_packing(&module(config, "~.trellis I16 4x4")),
        Some(UnknownPacking::Method("exl3".into()))
    );
}
