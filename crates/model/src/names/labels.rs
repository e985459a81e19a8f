//! What every known stem is, and its label. docs/dump.md lists the labels.
//!
//! Stems are matched whole, since `attn_q` begins `attn_qkv` and `attn_q_norm`. Only a prefix
//! that a family has to itself, such as `ssm_`, is matched as a prefix.

use super::component::Block::*;
use super::component::Purpose::*;
use super::component::{Component, Part, Tower};

const DRAFTING: Part = Part(Aside, Misc, "Multi-Token Prediction");
const DRAFT_HEAD: Part = other("Draft Head");
pub(super) const CONTROL_VECTOR: Part = other("Control Vector");
pub(super) const DIFFUSION: Part = Part(Aside, Misc, "Diffusion Model");

const fn other(label: &'static str) -> Part {
    Part(Other, Misc, label)
}

pub(super) fn starts(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

/// Small networks beside the main one, each labelled as a whole.
pub(super) fn module(path: &str) -> Option<Component> {
    const PROJECTOR: Part = Part(Aside, Misc, "Multimodal Projector");
    let projecting = ["proj_", "deepstack.", "vit_merger.", "resample_query_"];
    let part = match path.split_once('.').unwrap_or((path, "")) {
        ("mm" | "resampler" | "adapter", _) => PROJECTOR,
        ("v" | "a", rest) if starts(rest, &projecting) => PROJECTOR,
        ("posnet" | "convnext" | "conv1d", _) => return Some(whole(Tower::Audio, "Decoder")),
        ("decision", _) => other("Decision Head"),
        ("lilicorr", _) => DRAFT_HEAD,
        ("nextn", _) => DRAFTING,
        _ => return None,
    };
    Some(Component::plain(part))
}

fn whole(tower: Tower, label: &'static str) -> Component {
    Component {
        tower: Some(tower),
        ..Component::plain(other(label))
    }
}

/// What a tensor of the tower at `path` is if its part is not known, and the path in that tower.
pub(super) fn tower(path: &str) -> Option<(Component, &str)> {
    let (first, rest) = path.split_once('.')?;
    let (tower, label, rest) = match (first, rest.split_once('.').unwrap_or_default()) {
        ("v", ("sam", rest)) => (Tower::VisionSam, "Encoder", rest),
        // Ollama's spelling. A lone letter is too little to go by outside the layers.
        ("s", ("blk" | "neck" | "net_2" | "net_3" | "patch_embd", _)) => {
            (Tower::VisionSam, "Encoder", rest)
        }
        ("v", _) => (Tower::Vision, "Encoder", rest),
        ("a", ("gen", rest)) => (Tower::AudioGenerator, "", rest),
        ("a", ("codec", rest)) => (Tower::AudioCodec, "", rest),
        ("a", ("spk", rest)) => (Tower::AudioSpeaker, "Encoder", rest),
        ("a", _) => (Tower::Audio, "Encoder", rest),
        ("enc" | "encoder", _) => (Tower::Encoder, "", rest),
        ("model", ("encoder", rest)) => (Tower::Encoder, "", rest),
        ("dec" | "decoder", _) => (Tower::Decoder, "", rest),
        ("model", ("decoder", rest)) => (Tower::Decoder, "", rest),
        _ => return None,
    };
    Some((whole(tower, label), rest))
}

pub(super) fn outside_layers(stem: &str) -> Option<Part> {
    Some(match stem {
        "token_embd" => Component::TOKEN_EMBEDDINGS.part,
        "token_embd_norm" => Part(Embeddings, Norm, "Embedding Norm"),
        "token_embd_proj" => Part(Embeddings, Misc, "Embedding Projection"),
        "token_types" => Part(Embeddings, Rows, "Token Type Embeddings"),
        "position_embd" => Part(Embeddings, Positions, "Position Embeddings"),
        "patch_embedding" => Part(Embeddings, Misc, "Patch Embeddings"),
        "value_embd" => Part(Embeddings, Rows, "Value Embeddings"),
        "per_layer_token_embd" => Part(Embeddings, Rows, "Per-Layer Embeddings"),
        "per_layer_model_proj" | "per_layer_proj_norm" => other("Per-Layer Input"),
        "output" => Component::OUTPUT_PROJECTION.part,
        "output_norm" => Part(Output, Norm, "Output Norm"),
        "masked_embd_centroids" | "masked_embd_ordering" => Part(Output, Misc, "Output Clusters"),
        "rope_freqs" | "rope_factors_long" | "rope_factors_short" => other("RoPE Frequencies"),
        "cls" | "cls.output" | "cls.norm" => Part(Output, Misc, "Classifier"),
        "dense_2" | "dense_3" | "dense.0" | "dense.1" => other("Pooling Projection"),
        "output_res_query" | "output_res_score" => other("Residual Mixing"),
        "res_scale_in" => other("Residual Scale"),
        "stream_embd" => other("Hyper-Connection"),
        "hrm.z_l_init" => other("Recurrent Depth"),
        "fc" | "d2t" | "mask_embd" | "conf_proj" | "joint_proj" => DRAFT_HEAD,
        _ if starts(stem, &["markov_w", "selector_"]) => DRAFT_HEAD,
        _ if starts(stem, &["depth_mem_", "cont_hidden", "cont_output"]) => {
            other("Recurrent Depth")
        }
        _ if stem.starts_with("output_hc_") => other("Hyper-Connection"),
        _ if stem.starts_with("altup_") => other("AltUp"),
        _ => return None,
    })
}

fn packed_experts(stem: &str) -> Option<Part> {
    Some(match stem {
        "ffn_gate_exps" | "ffn_gate_chexps" => Part(Experts, Gate, "MoE Experts Gate"),
        "ffn_up_exps" | "ffn_up_chexps" => Part(Experts, Up, "MoE Experts Up"),
        "ffn_down_exps" | "ffn_down_chexps" => Part(Experts, Down, "MoE Experts Down"),
        "ffn_gate_up_exps" => Part(Experts, Up, "MoE Experts Gate Up"),
        "attn_v_exps" => Part(Experts, Value, "MoE Experts Attention V"),
        _ => return None,
    })
}

pub(super) fn in_layer(stem: &str) -> Option<Part> {
    attention(stem)
        .or_else(|| packed_experts(stem))
        .or_else(|| feed_forward(stem))
        .or_else(|| recurrent(stem))
        .or_else(|| residual(stem))
}

fn attention(stem: &str) -> Option<Part> {
    Some(match stem {
        "attn_q" => Part(Attention, Query, "Attention Q"),
        "attn_k" => Part(Attention, Key, "Attention K"),
        "attn_v" => Part(Attention, Value, "Attention V"),
        "attn_output" | "attn_o" | "attn_out" | "attn_output_a" | "attn_output_b" => {
            Part(Attention, Projection, "Attention Output")
        }
        "attn_qkv" | "attn_qkv_gate" => Part(Attention, Fused, "Attention QKV"),
        "attn_kv" => Part(Attention, Fused, "Attention KV"),
        "attn_gate" | "attn_g" | "attn_ve_gate" => Part(Attention, Gate, "Attention Gate"),
        "attn_sinks" | "attn_sink_proj" => Part(Attention, Misc, "Attention Sinks"),
        "attn_mask" => Part(Attention, Mask, "Attention Mask"),
        "attn_rot_embd" => other("RoPE Frequencies"),
        "attn_rel" | "attn_rel_b" | "attn_rel_bias" | "attn_rel_clip" => {
            Part(Attention, Misc, "Attention Position")
        }
        "attn_ssmax" | "attn_q_clip" | "attn_xsa_alpha" | "cca_temp" => {
            Part(Attention, Misc, "Attention Scale")
        }
        "attn_norm" | "attn_norm_2" | "attn_pre_norm" | "attn_q_inp_norm" | "attn_k_inp_norm"
        | "attn_v_inp_norm" => Part(Attention, Norm, "Attention Norm"),
        "attn_q_norm" => Part(Attention, QueryNorm, "Attention Q Norm"),
        "attn_k_norm" => Part(Attention, KeyNorm, "Attention K Norm"),
        "attn_sub_norm" => Part(Attention, Norm, "Attention Sub Norm"),
        "post_attention_norm"
        | "attn_output_norm"
        | "attn_out_norm"
        | "attn_post_norm"
        | "post_attn_norm" => Part(Attention, Norm, "Post Attention Norm"),
        "attn_k_conv" | "attn_v_conv" | "attn_k_conv_proj" | "attn_v_conv_proj"
        | "attn_post_conv" | "attn_conv_base" | "attn_conv_proj" | "cca_conv_grp" => {
            Part(Attention, Convolution, "Attention Convolution")
        }
        "attn_q_a" => Part(LatentAttention, Down, "MLA Q Down"),
        "attn_q_b" => Part(LatentAttention, Up, "MLA Q Up"),
        "attn_kv_a_mqa" => Part(LatentAttention, Fused, "MLA KV Down"),
        "attn_kv_b" => Part(LatentAttention, Up, "MLA KV Up"),
        "attn_k_b" => Part(LatentAttention, Up, "MLA K Up"),
        "attn_v_b" => Part(LatentAttention, Up, "MLA V Up"),
        "attn_q_a_norm" | "attn_kv_a_norm" => Part(LatentAttention, Norm, "MLA Norm"),
        "cross_attn_q" => Part(CrossAttention, Query, "Cross Attention Q"),
        "cross_attn_k" => Part(CrossAttention, Key, "Cross Attention K"),
        "cross_attn_v" => Part(CrossAttention, Value, "Cross Attention V"),
        "cross_attn_o" => Part(CrossAttention, Projection, "Cross Attention Output"),
        "cross_attn_norm" | "cross_attn_norm_kv" => {
            Part(CrossAttention, Norm, "Cross Attention Norm")
        }
        "cross_attn_rel_b" => Part(CrossAttention, Misc, "Cross Attention Position"),
        _ if starts(stem, &["indexer.", "indexer_"]) => {
            Part(Attention, Sparsity, "Attention Indexer")
        }
        _ if stem.starts_with("attn_compressor_") => {
            Part(Attention, Sparsity, "Attention Compressor")
        }
        _ => return None,
    })
}

fn feed_forward(stem: &str) -> Option<Part> {
    Some(match stem {
        "ffn_gate" => Part(FeedForward, Gate, "FFN Gate"),
        "ffn_up" => Part(FeedForward, Up, "FFN Up"),
        "ffn_down" => Part(FeedForward, Down, "FFN Down"),
        "ffn_norm" | "pre_ffw_norm_2" | "ffn_norm_ada_down" | "ffn_norm_ada_up" => {
            Part(FeedForward, Norm, "FFN Norm")
        }
        "ffn_sub_norm" => Part(FeedForward, Norm, "FFN Sub Norm"),
        "post_ffw_norm" | "post_ffw_norm_1" | "post_ffw_norm_2" | "ffn_post_norm"
        | "post_ffn_norm" | "layer_output_norm" => Part(FeedForward, Norm, "Post FFN Norm"),
        "ffn" | "ffn.act" => Part(FeedForward, Misc, "FFN Activation"),
        "ffn_post_conv" | "ffn_conv_base" | "ffn_conv_proj" => {
            Part(FeedForward, Convolution, "FFN Convolution")
        }
        "ffn_gate_tid2eid" => Part(Mixture, Rows, "MoE Router"),
        "ffn_gate_inp" | "exp_probs_b" | "exp_probs_b_vl" | "ffn_exp_embd" | "attn_v_gate" => {
            Part(Mixture, Router, "MoE Router")
        }
        "ffn_gate_shexp" => Part(SharedExpert, Gate, "Shared Expert Gate"),
        "ffn_up_shexp" => Part(SharedExpert, Up, "Shared Expert Up"),
        "ffn_down_shexp" => Part(SharedExpert, Down, "Shared Expert Down"),
        "ffn_gate_inp_shexp" => Part(SharedExpert, Router, "Shared Expert Router"),
        "ffn_latent_down" | "ffn_latent_in" | "ffn_routed_down" => {
            Part(Mixture, Down, "MoE Latent Down")
        }
        "ffn_latent_up" | "ffn_latent_out" | "ffn_routed_up" => Part(Mixture, Up, "MoE Latent Up"),
        "ffn_norm_exps" | "ffn_routed_norm" | "ffn_pre_exp_norm" | "ffn_post_exp_norm" => {
            Part(Mixture, Norm, "MoE Norm")
        }
        _ if stem.starts_with("ffn_router_") => Part(Mixture, Router, "MoE Router"),
        _ => return None,
    })
}

fn recurrent(stem: &str) -> Option<Part> {
    Some(match stem {
        "ssm_in" => Part(StateSpace, Misc, "SSM Input"),
        "ssm_out" => Part(StateSpace, Projection, "SSM Output"),
        "ssm_norm" | "ssm_dt_norm" | "ssm_b_norm" | "ssm_c_norm" => {
            Part(StateSpace, Norm, "SSM Norm")
        }
        "ssm_g" | "ssm_g_a" | "ssm_g_b" => Part(StateSpace, Gate, "SSM Gate"),
        _ if stem.starts_with("ssm_conv1d") => Part(StateSpace, Convolution, "SSM Convolution"),
        _ if stem.starts_with("ssm_") => Part(StateSpace, State, "SSM State"),
        _ if stem.starts_with("shortconv.") => Part(Recurrent, Convolution, "Short Convolution"),
        _ if stem.starts_with("time_mix_") => Part(Recurrent, Misc, "RWKV Time Mix"),
        _ if stem.starts_with("channel_mix_") => Part(Recurrent, Misc, "RWKV Channel Mix"),
        _ => return None,
    })
}

/// What a layer does beside attention and the feed-forward network.
fn residual(stem: &str) -> Option<Part> {
    Some(match stem {
        "inp_gate" | "proj" | "post_norm" => other("Per-Layer Input"),
        "layer_output_scale" | "attn_resid_alpha" | "attn_resid_beta" | "attn_resid_scale"
        | "attn_res_scale_hs" | "ffn_resid_alpha" | "ffn_resid_beta" | "ffn_resid_scale"
        | "ffn_res_scale_hs" => other("Residual Scale"),
        "attn_res_query" | "attn_res_score" | "ffn_res_query" | "ffn_res_score"
        | "attn_vres_lambda" | "mudd_down" | "mudd_up" => other("Residual Mixing"),
        _ if stem.starts_with("nextn.") => DRAFTING,
        _ if stem.starts_with("ple_") => other("Per-Layer Input"),
        _ if stem.starts_with("altup_") => other("AltUp"),
        _ if stem.starts_with("laurel_") => other("LAuReL"),
        _ if stem.starts_with("hc_") => other("Hyper-Connection"),
        _ if stem.starts_with("engram_emb") => Part(Engram, Rows, "Engram"),
        _ if stem.starts_with("engram_") => Part(Engram, Misc, "Engram"),
        _ if stem.starts_with("vis_") => Part(VisualExpert, Misc, "Visual Expert"),
        _ if starts(stem, &["loop_", "attn_pass_"]) => other("Recurrent Depth"),
        _ => return None,
    })
}

/// Stems that only towers have, or that mean something else there.
pub(super) fn in_tower_layer(stem: &str) -> Option<Part> {
    Some(match stem {
        "attn.qkv" => Part(Attention, Fused, "Attention QKV"),
        "attn.out" => Part(Attention, Projection, "Attention Output"),
        "attn.pos_h" | "attn.pos_w" | "attn_k_rel" | "attn_rel_pos_emb" | "linear_pos"
        | "pos_bias_u" | "pos_bias_v" => Part(Attention, Misc, "Attention Position"),
        "per_dim_scale" | "per_dim_k_scale" => Part(Attention, Misc, "Attention Scale"),
        "mlp.lin1" | "ffn_up_1" => Part(FeedForward, Up, "FFN Up"),
        "mlp.lin2" | "ffn_down_1" => Part(FeedForward, Down, "FFN Down"),
        "ffn_gate_1" => Part(FeedForward, Gate, "FFN Gate"),
        "ffn_norm_1" => Part(FeedForward, Norm, "FFN Norm"),
        "ffn_post_norm_1" => Part(FeedForward, Norm, "Post FFN Norm"),
        "ls1" | "ls2" | "out_scale" | "ffn_scale" | "ffn_scale_1" => other("Residual Scale"),
        _ => return None,
    })
}

pub(super) fn outside_tower_layers(stem: &str) -> Option<Part> {
    Some(match stem {
        "patch_embd" => Part(Embeddings, Misc, "Patch Embeddings"),
        "class_embd" => Part(Embeddings, Misc, "Class Embedding"),
        "position_embd" | "class_position_embd" | "pos_embd" | "vision_pos_embed" => {
            Part(Embeddings, Positions, "Position Embeddings")
        }
        "rope_freqs" => other("RoPE Frequencies"),
        "output_norm" => Part(Output, Norm, "Output Norm"),
        "boi" | "eoi" | "image_newline" | "view_seperator" | "tok_embd_sep" => {
            Part(Embeddings, Misc, "Marker Embeddings")
        }
        _ if stem.starts_with("token_embd.") => Part(Embeddings, Misc, "Marker Embeddings"),
        _ if stem.ends_with("codebook") => other("Codebook"),
        _ => return None,
    })
}

/// Towers name most of their other tensors after the operation.
pub(super) fn by_operation(path: &str) -> Option<Part> {
    let has = |is_wanted: fn(&str) -> bool| path.split(['.', '_']).any(is_wanted);
    if has(|word| {
        word.contains("norm") || matches!(word, "ln" | "ln1" | "ln2" | "bn" | "bn1" | "bn2")
    }) {
        Some(Part(Other, Norm, "Norm"))
    } else if has(|word| word.contains("conv") || matches!(word, "dw" | "pw1" | "pw2")) {
        Some(Part(Other, Convolution, "Convolution"))
    } else {
        None
    }
}

/// Image and video models keep PyTorch's names, and some of their files have no keys at all.
pub(super) fn is_diffusion(path: &str, architecture: Option<&str>) -> bool {
    const ARCHITECTURES: [&str; 12] = [
        "flux",
        "sd1",
        "sdxl",
        "sd3",
        "aura",
        "hidream",
        "cosmos",
        "ltxv",
        "hyvid",
        "wan",
        "lumina2",
        "qwen_image",
    ];
    const PREFIXES: [&str; 15] = [
        "model.diffusion_model.",
        "first_stage_model.",
        "cond_stage_model.",
        "double_blocks.",
        "single_blocks.",
        "joint_blocks.",
        "input_blocks.",
        "middle_block.",
        "output_blocks.",
        "img_in",
        "txt_in",
        "time_in.",
        "vector_in.",
        "guidance_in.",
        "final_layer.",
    ];
    starts(path, &PREFIXES) || architecture.is_some_and(|name| ARCHITECTURES.contains(&name))
}
