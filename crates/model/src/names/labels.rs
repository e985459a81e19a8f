//! The label of every known stem. docs/dump.md lists them.
//!
//! Stems are matched whole, since `attn_q` begins `attn_qkv` and `attn_q_norm`. Only a prefix
//! that a family has to itself, such as `ssm_`, is matched as a prefix.

type Label = Option<&'static str>;

fn starts(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

/// Small networks beside the main one, each labelled as a whole.
pub(super) fn module(path: &str) -> Label {
    Some(match path.split_once('.').unwrap_or((path, "")) {
        ("mm" | "resampler" | "adapter", _) => "Multimodal Projector",
        ("v" | "a", rest)
            if starts(
                rest,
                &["proj_", "deepstack.", "vit_merger.", "resample_query_"],
            ) =>
        {
            "Multimodal Projector"
        }
        ("posnet" | "convnext" | "conv1d", _) => "Audio Decoder",
        ("decision", _) => "Decision Head",
        ("lilicorr", _) => "Draft Head",
        ("nextn", _) => "Multi-Token Prediction",
        _ => return None,
    })
}

/// A stack of layers with its own numbering.
pub(super) struct Tower {
    /// Goes before the label of a part.
    pub(super) adjective: &'static str,
    /// The label of a tensor whose part is not known.
    pub(super) whole: &'static str,
}

/// The tower that `path` lies in, and the path within it.
pub(super) fn tower(path: &str) -> Option<(Tower, &str)> {
    const TOWERS: [(&str, &str, &str); 12] = [
        ("v.sam.", "Vision SAM", "Vision SAM Encoder"),
        ("v.", "Vision", "Vision Encoder"),
        ("a.gen.", "Audio Generator", "Audio Generator"),
        ("a.codec.", "Audio Codec", "Audio Codec"),
        ("a.spk.", "Audio Speaker", "Audio Speaker Encoder"),
        ("a.", "Audio", "Audio Encoder"),
        ("enc.", "Encoder", "Encoder"),
        ("encoder.", "Encoder", "Encoder"),
        ("model.encoder.", "Encoder", "Encoder"),
        ("dec.", "Decoder", "Decoder"),
        ("decoder.", "Decoder", "Decoder"),
        ("model.decoder.", "Decoder", "Decoder"),
    ];
    TOWERS.iter().find_map(|&(prefix, adjective, whole)| {
        Some((Tower { adjective, whole }, path.strip_prefix(prefix)?))
    })
}

pub(super) fn outside_layers(stem: &str) -> Label {
    Some(match stem {
        "token_embd" => "Token Embeddings",
        "token_embd_norm" => "Embedding Norm",
        "token_embd_proj" => "Embedding Projection",
        "token_types" => "Token Type Embeddings",
        "position_embd" => "Position Embeddings",
        "patch_embedding" => "Patch Embeddings",
        "value_embd" => "Value Embeddings",
        "per_layer_token_embd" => "Per-Layer Embeddings",
        "per_layer_model_proj" | "per_layer_proj_norm" => "Per-Layer Input",
        "output" => "Output Projection",
        "output_norm" => "Output Norm",
        "masked_embd_centroids" | "masked_embd_ordering" => "Output Clusters",
        "rope_freqs" | "rope_factors_long" | "rope_factors_short" => "RoPE Frequencies",
        "cls" | "cls.output" | "cls.norm" => "Classifier",
        "dense_2" | "dense_3" => "Pooling Projection",
        "output_res_query" | "output_res_score" => "Residual Mixing",
        "res_scale_in" => "Residual Scale",
        "stream_embd" => "Hyper-Connection",
        "hrm.z_l_init" => "Recurrent Depth",
        "fc" | "d2t" | "mask_embd" | "conf_proj" | "joint_proj" => "Draft Head",
        _ if starts(stem, &["markov_w", "selector_"]) => "Draft Head",
        _ if starts(stem, &["depth_mem_", "cont_hidden", "cont_output"]) => "Recurrent Depth",
        _ if stem.starts_with("output_hc_") => "Hyper-Connection",
        _ if stem.starts_with("altup_") => "AltUp",
        _ => return None,
    })
}

pub(super) fn packed_experts(stem: &str) -> Label {
    Some(match stem {
        "ffn_gate_exps" | "ffn_gate_chexps" => "MoE Experts Gate",
        "ffn_up_exps" | "ffn_up_chexps" => "MoE Experts Up",
        "ffn_down_exps" | "ffn_down_chexps" => "MoE Experts Down",
        "ffn_gate_up_exps" => "MoE Experts Gate Up",
        "attn_v_exps" => "MoE Experts Attention V",
        _ => return None,
    })
}

pub(super) fn in_layer(stem: &str) -> Label {
    attention(stem)
        .or_else(|| feed_forward(stem))
        .or_else(|| recurrent(stem))
        .or_else(|| residual(stem))
}

fn attention(stem: &str) -> Label {
    Some(match stem {
        "attn_q" => "Attention Q",
        "attn_k" => "Attention K",
        "attn_v" => "Attention V",
        "attn_output" | "attn_o" | "attn_out" | "attn_output_a" | "attn_output_b" => {
            "Attention Output"
        }
        "attn_qkv" | "attn_qkv_gate" => "Attention QKV",
        "attn_kv" => "Attention KV",
        "attn_gate" | "attn_ve_gate" => "Attention Gate",
        "attn_sinks" | "attn_sink_proj" => "Attention Sinks",
        "attn_mask" => "Attention Mask",
        "attn_rot_embd" => "RoPE Frequencies",
        "attn_rel" | "attn_rel_b" | "attn_rel_bias" | "attn_rel_clip" => "Attention Position",
        "attn_ssmax" | "attn_q_clip" | "attn_xsa_alpha" | "cca_temp" => "Attention Scale",
        "attn_norm" | "attn_norm_2" | "attn_pre_norm" => "Attention Norm",
        "attn_q_inp_norm" | "attn_k_inp_norm" | "attn_v_inp_norm" => "Attention Norm",
        "attn_q_norm" => "Attention Q Norm",
        "attn_k_norm" => "Attention K Norm",
        "attn_sub_norm" => "Attention Sub Norm",
        "post_attention_norm" | "attn_output_norm" | "attn_out_norm" | "attn_post_norm" => {
            "Post Attention Norm"
        }
        "attn_k_conv" | "attn_v_conv" | "attn_k_conv_proj" | "attn_v_conv_proj"
        | "attn_post_conv" | "attn_conv_base" | "attn_conv_proj" | "cca_conv_grp" => {
            "Attention Convolution"
        }
        "attn_q_a" => "MLA Q Down",
        "attn_q_b" => "MLA Q Up",
        "attn_kv_a_mqa" => "MLA KV Down",
        "attn_kv_b" => "MLA KV Up",
        "attn_k_b" => "MLA K Up",
        "attn_v_b" => "MLA V Up",
        "attn_q_a_norm" | "attn_kv_a_norm" => "MLA Norm",
        "cross_attn_q" => "Cross Attention Q",
        "cross_attn_k" => "Cross Attention K",
        "cross_attn_v" => "Cross Attention V",
        "cross_attn_o" => "Cross Attention Output",
        "cross_attn_norm" | "cross_attn_norm_kv" => "Cross Attention Norm",
        "cross_attn_rel_b" => "Cross Attention Position",
        _ if starts(stem, &["indexer.", "indexer_"]) => "Attention Indexer",
        _ if stem.starts_with("attn_compressor_") => "Attention Compressor",
        _ => return None,
    })
}

fn feed_forward(stem: &str) -> Label {
    Some(match stem {
        "ffn_gate" => "FFN Gate",
        "ffn_up" => "FFN Up",
        "ffn_down" => "FFN Down",
        "ffn_norm" | "pre_ffw_norm_2" | "ffn_norm_ada_down" | "ffn_norm_ada_up" => "FFN Norm",
        "ffn_sub_norm" => "FFN Sub Norm",
        "post_ffw_norm" | "post_ffw_norm_1" | "post_ffw_norm_2" | "ffn_post_norm"
        | "layer_output_norm" => "Post FFN Norm",
        "ffn" | "ffn.act" => "FFN Activation",
        "ffn_post_conv" | "ffn_conv_base" | "ffn_conv_proj" => "FFN Convolution",
        "ffn_gate_inp" | "ffn_gate_tid2eid" | "exp_probs_b" | "exp_probs_b_vl" | "ffn_exp_embd"
        | "attn_v_gate" => "MoE Router",
        "ffn_gate_shexp" => "Shared Expert Gate",
        "ffn_up_shexp" => "Shared Expert Up",
        "ffn_down_shexp" => "Shared Expert Down",
        "ffn_gate_inp_shexp" => "Shared Expert Router",
        "ffn_latent_down" | "ffn_routed_down" => "MoE Latent Down",
        "ffn_latent_up" | "ffn_routed_up" => "MoE Latent Up",
        "ffn_norm_exps" | "ffn_routed_norm" | "ffn_pre_exp_norm" | "ffn_post_exp_norm" => {
            "MoE Norm"
        }
        _ if stem.starts_with("ffn_router_") => "MoE Router",
        _ => return None,
    })
}

fn recurrent(stem: &str) -> Label {
    Some(match stem {
        "ssm_in" => "SSM Input",
        "ssm_out" => "SSM Output",
        "ssm_norm" | "ssm_dt_norm" | "ssm_b_norm" | "ssm_c_norm" => "SSM Norm",
        "ssm_g" | "ssm_g_a" | "ssm_g_b" => "SSM Gate",
        _ if stem.starts_with("ssm_conv1d") => "SSM Convolution",
        _ if stem.starts_with("ssm_") => "SSM State",
        _ if stem.starts_with("shortconv.") => "Short Convolution",
        _ if stem.starts_with("time_mix_") => "RWKV Time Mix",
        _ if stem.starts_with("channel_mix_") => "RWKV Channel Mix",
        _ => return None,
    })
}

/// What a layer does beside attention and the feed-forward network.
fn residual(stem: &str) -> Label {
    Some(match stem {
        "inp_gate" | "proj" | "post_norm" => "Per-Layer Input",
        "layer_output_scale" | "attn_resid_alpha" | "attn_resid_beta" | "attn_resid_scale"
        | "attn_res_scale_hs" | "ffn_resid_alpha" | "ffn_resid_beta" | "ffn_resid_scale"
        | "ffn_res_scale_hs" => "Residual Scale",
        "attn_res_query" | "attn_res_score" | "ffn_res_query" | "ffn_res_score"
        | "attn_vres_lambda" | "mudd_down" | "mudd_up" => "Residual Mixing",
        _ if stem.starts_with("nextn.") => "Multi-Token Prediction",
        _ if stem.starts_with("ple_") => "Per-Layer Input",
        _ if stem.starts_with("altup_") => "AltUp",
        _ if stem.starts_with("laurel_") => "LAuReL",
        _ if stem.starts_with("hc_") => "Hyper-Connection",
        _ if stem.starts_with("engram_") => "Engram",
        _ if stem.starts_with("vis_") => "Visual Expert",
        _ if starts(stem, &["loop_", "attn_pass_"]) => "Recurrent Depth",
        _ => return None,
    })
}

/// Stems that only towers have, or that mean something else there.
pub(super) fn in_tower_layer(stem: &str) -> Label {
    Some(match stem {
        "attn.qkv" => "Attention QKV",
        "attn.out" => "Attention Output",
        "attn.pos_h" | "attn.pos_w" | "attn_k_rel" | "attn_rel_pos_emb" | "linear_pos"
        | "pos_bias_u" | "pos_bias_v" => "Attention Position",
        "per_dim_scale" | "per_dim_k_scale" => "Attention Scale",
        "mlp.lin1" | "ffn_up_1" => "FFN Up",
        "mlp.lin2" | "ffn_down_1" => "FFN Down",
        "ffn_gate_1" => "FFN Gate",
        "ffn_norm_1" => "FFN Norm",
        "ffn_post_norm_1" => "Post FFN Norm",
        "ls1" | "ls2" | "out_scale" | "ffn_scale" | "ffn_scale_1" => "Residual Scale",
        _ => return None,
    })
}

pub(super) fn outside_tower_layers(stem: &str) -> Label {
    Some(match stem {
        "patch_embd" => "Patch Embeddings",
        "class_embd" => "Class Embedding",
        "position_embd" | "class_position_embd" | "pos_embd" | "vision_pos_embed" => {
            "Position Embeddings"
        }
        "rope_freqs" => "RoPE Frequencies",
        "output_norm" => "Output Norm",
        "boi" | "eoi" | "image_newline" | "view_seperator" | "tok_embd_sep" => "Marker Embeddings",
        _ if stem.starts_with("token_embd.") => "Marker Embeddings",
        _ if stem.ends_with("codebook") => "Codebook",
        _ => return None,
    })
}

/// Towers name most of their other tensors after the operation.
pub(super) fn by_operation(path: &str) -> Label {
    let has = |is_wanted: fn(&str) -> bool| path.split(['.', '_']).any(is_wanted);
    if has(|word| {
        word.contains("norm") || matches!(word, "ln" | "ln1" | "ln2" | "bn" | "bn1" | "bn2")
    }) {
        Some("Norm")
    } else if has(|word| word.contains("conv") || matches!(word, "dw" | "pw1" | "pw2")) {
        Some("Convolution")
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
