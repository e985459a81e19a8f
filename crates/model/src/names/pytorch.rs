//! Names as PyTorch has them, such as `model.layers.0.self_attn.q_proj`. Each is put into GGUF's
//! words, so that a model has the same labels in both formats.

use super::{Component, expert_numbered, labels, number, part_of_layer};

const LAYER_LISTS: [&str; 6] = ["layers", "layer", "h", "blocks", "block", "resblocks"];
/// What quantisers and adapters put where GGUF has `weight` or `bias`.
const SUFFIXES: [&str; 17] = [
    "qweight",
    "qzeros",
    "g_idx",
    "biases",
    "scale_inv",
    "input_global_scale",
    "input_zero_point",
    "activation_scale",
    "pre_quant_scale",
    "qscale_act",
    "qscale_weight",
    "q_scale",
    "SCB",
    "lora_A",
    "lora_B",
    "gamma",
    "beta",
];

/// What one name alone does not tell.
#[derive(Clone, Copy)]
pub(crate) struct Style {
    /// With a norm after the feed-forward network, `post_attention_layernorm` means what it says.
    /// Without one, it is that network's input norm.
    norms_follow: bool,
}

impl Style {
    pub(crate) fn of<'a>(mut names: impl Iterator<Item = &'a str>) -> Self {
        let norms_follow = names.any(|name| name.ends_with("post_feedforward_layernorm.weight"));
        Self { norms_follow }
    }
}

pub(super) fn classify(path: &str, style: Style) -> (Option<u32>, Option<Component>) {
    let mut words = Vec::with_capacity(16);
    words.extend(path.split(['.']));
    words.pop_if(|last| SUFFIXES.contains(last) || last.starts_with("weight_"));
    let in_list = |at: usize| {
        let layer = number(words[at + 1]).filter(|_| LAYER_LISTS.contains(&words[at]))?;
        Some((at, layer))
    };
    let found = (0..words.len().saturating_sub(2)).find_map(in_list);
    let outer = found.map_or(&words[..], |(at, _)| &words[..=at]);
    if let Some(module) = outer.iter().find_map(|word| module(word)) {
        return (None, Some(module));
    }
    let whole = tower(outer).and_then(labels::tower).map(|(whole, _)| whole);
    let part = match found {
        Some((at, _)) => in_layer(&words[at + 2..], style),
        None => outside_layers(&words)
            .and_then(labels::outside_layers)
            .map(Component::plain),
    };
    let component = match (whole, part) {
        (Some(whole), Some(part)) => Some(part.within(whole)),
        _ => part.or(whole),
    };
    (found.map(|(_, layer)| layer), component)
}

fn module(word: &str) -> Option<Component> {
    labels::module(match word {
        "multi_modal_projector"
        | "mm_projector"
        | "connector"
        | "merger"
        | "embed_vision"
        | "embed_audio"
        | "deepstack_merger_list"
        | "aligner"
        | "patch_merge_mlp"
        | "vision_adapter" => "mm",
        "mtp" | "mtp_layers" | "mtp_block" => "nextn",
        _ => return None,
    })
}

/// GGUF's prefix for the tower.
fn tower(outer: &[&str]) -> Option<&'static str> {
    // BERT's only stack is called `encoder.layer`.
    let only_stack = outer.last() == Some(&"layer");
    outer.iter().find_map(|word| match *word {
        "vision_tower" | "vision_model" | "vision_encoder" | "visual" | "vision" => Some("v."),
        "audio_tower" | "audio_model" | "audio_encoder" => Some("a."),
        "encoder" if !only_stack && !outer.contains(&"transformer") => Some("enc."),
        "decoder" if !outer.contains(&"cls") => Some("dec."),
        _ => None,
    })
}

fn outside_layers(words: &[&str]) -> Option<&'static str> {
    Some(match words {
        [
            "cls" | "classifier" | "score" | "pre_classifier" | "qa_outputs",
            ..,
        ] => "cls",
        [.., "pooler", _] => "cls",
        [.., "ngram_embeddings", "embedders", _] => "per_layer_token_embd",
        [.., "hyper_connection_mixer" | "hc_head", _] => "output_hc_fn",
        [.., last] if last.starts_with("hc_head_") => "output_hc_fn",
        [.., "embeddings", "LayerNorm" | "norm"] => "token_embd_norm",
        [.., "patch_embed" | "patch_embeddings", _] => "patch_embedding",
        [.., last] => match *last {
            "embed_tokens" | "tok_embeddings" | "wte" | "word_embeddings" | "embed_in"
            | "embed" | "embeddings" | "embedding" | "shared" => "token_embd",
            "wpe"
            | "position_embeddings"
            | "position_embedding"
            | "embed_positions"
            | "position_ids" => "position_embd",
            "token_type_embeddings" => "token_types",
            "word_embeddings_layernorm" | "layernorm_embedding" | "emb_ln" => "token_embd_norm",
            "patch_embedding" => "patch_embedding",
            "embed_tokens_per_layer" => "per_layer_token_embd",
            "per_layer_model_projection" | "per_layer_projection_norm" => "per_layer_model_proj",
            "lm_head" | "embed_out" | "output_layer" | "output" | "head" => "output",
            "norm" | "ln_f" | "norm_f" | "final_layernorm" | "final_layer_norm" | "final_norm"
            | "embedding_norm" | "layer_norm" | "post_layernorm" | "ln_out" => "output_norm",
            "output_attn_res_norm" | "output_attn_res_proj" => "output_res_score",
            "inv_freq" => "rope_freqs",
            _ => return None,
        },
        [] => return None,
    })
}

fn in_layer(words: &[&str], style: Style) -> Option<Component> {
    // T5 numbers the sublayers of a block.
    let words = match words {
        ["layer", _, rest @ ..] => rest,
        _ => words,
    };
    let (&module, rest) = words.split_first()?;
    let stem = match (module, rest) {
        (_, ["experts", index, _, ..]) | ("experts", [index, _, ..]) if number(index).is_some() => {
            return expert_numbered(index);
        }
        ("attn", [] | ["masked_bias"]) => Some("attn_mask"),
        ("self_attn" | "attn" | "attention" | "self_attention" | "SelfAttention", _) => {
            attention(rest)
        }
        ("encoder_attn" | "cross_attn" | "EncDecAttention" | "crossattention", _) => {
            cross_attention(rest)
        }
        ("moe", ["gate_proj"]) => Some("ffn_gate_exps"),
        ("moe", ["up_proj"]) => Some("ffn_up_exps"),
        ("moe", ["down_proj"]) => Some("ffn_down_exps"),
        ("mlp" | "feed_forward" | "ffn" | "block_sparse_moe" | "moe" | "DenseReluDense", _) => {
            feed_forward(rest)
        }
        ("shared_mlp" | "share_expert" | "shared_experts" | "experts" | "router", _) => {
            feed_forward(words)
        }
        ("mamba" | "linear_attn", _) => recurrent(rest),
        ("mixer", _) => attention(rest)
            .filter(|_| rest != ["out_proj"])
            .or_else(|| feed_forward(rest))
            .or_else(|| recurrent(rest)),
        ("conv", [_]) => Some("shortconv.conv"),
        ("intermediate", ["dense"]) | ("fc1", []) => Some("ffn_up"),
        ("output", ["dense"]) | ("fc2", []) => Some("ffn_down"),
        ("output", ["LayerNorm"]) => Some("layer_output_norm"),
        ("eh_proj" | "enorm" | "hnorm" | "shared_head" | "embed_tokens", _) => {
            Some("nextn.eh_proj")
        }
        ("engram" | "ple", _) if rest.iter().any(|word| is_table(word)) => Some("engram_embd"),
        ("engram", _) => Some("engram_kv"),
        ("ple", _) => Some("ple_key"),
        ("attn_hyper_connection" | "mlp_hyper_connection" | "attn_hc" | "ffn_hc", _) => {
            Some("hc_attn_fn")
        }
        _ if module.starts_with("hc_") => Some("hc_attn_fn"),
        ("altup", _) => Some("altup_router"),
        ("laurel", _) => Some("laurel_l"),
        (_, []) => beside_modules(module, style),
        _ => None,
    };
    part_of_layer(stem?)
}

fn is_table(word: &str) -> bool {
    matches!(word, "embed" | "embedding" | "ngram_embedding")
}

fn beside_modules(word: &str, style: Style) -> Option<&'static str> {
    Some(match word {
        "input_layernorm"
        | "attention_norm"
        | "attn_norm"
        | "ln_1"
        | "ln_attn"
        | "norm"
        | "norm1"
        | "norm_1"
        | "layer_norm"
        | "layer_norm1"
        | "self_attn_layer_norm"
        | "operator_norm"
        | "layernorm_before"
        | "ln_mlp" => "attn_norm",
        "post_attention_layernorm" if style.norms_follow => "post_attention_norm",
        "post_attention_layernorm"
        | "pre_feedforward_layernorm"
        | "pre_feedforward_layernorm_2"
        | "pre_ff_layernorm"
        | "ffn_norm"
        | "ln_2"
        | "norm2"
        | "norm_2"
        | "layer_norm2"
        | "final_layer_norm"
        | "layernorm_after" => "ffn_norm",
        "post_self_attn_layernorm" | "sa_layer_norm" => "post_attention_norm",
        "post_feedforward_layernorm"
        | "post_feedforward_layernorm_1"
        | "post_feedforward_layernorm_2"
        | "post_mlp_layernorm"
        | "output_layer_norm" => "post_ffw_norm",
        "encoder_attn_layer_norm" => "cross_attn_norm",
        "per_layer_input_gate" | "per_layer_projection" | "post_per_layer_input_norm" => "inp_gate",
        "self_attention_res_norm" | "self_attention_res_proj" => "attn_res_score",
        "mlp_res_norm" | "mlp_res_proj" => "ffn_res_score",
        "layer_scalar" => "layer_output_scale",
        _ => return None,
    })
}

fn attention(words: &[&str]) -> Option<&'static str> {
    Some(match words {
        [first, ..] if first.starts_with("index") => "indexer.proj",
        ["compressor", ..] => "attn_compressor_kv",
        ["output", "LayerNorm"] => "attn_output_norm",
        [.., last] => match *last {
            "q_proj" | "wq" | "query" | "q" | "q_lin" => "attn_q",
            "k_proj" | "wk" | "key" | "k" | "k_lin" => "attn_k",
            "v_proj" | "wv" | "value" | "v" | "v_lin" => "attn_v",
            "o_proj" | "out_proj" | "wo" | "dense" | "c_proj" | "proj" | "o" | "out"
            | "out_lin" => "attn_output",
            "qkv_proj" | "query_key_value" | "c_attn" | "Wqkv" | "wqkv" | "qkv" | "W_pack" => {
                "attn_qkv"
            }
            "q_norm" | "q_layernorm" | "query_layernorm" => "attn_q_norm",
            "k_norm" | "k_layernorm" | "key_layernorm" => "attn_k_norm",
            "wkv" | "kv_proj" => "attn_kv",
            "wo_a" | "wo_b" | "o_a_proj" | "o_b_proj" => "attn_output_a",
            "q_a_proj" | "wq_a" => "attn_q_a",
            "q_b_proj" | "wq_b" => "attn_q_b",
            "kv_a_proj_with_mqa" | "wkv_a" | "wkv_a_with_mqa" => "attn_kv_a_mqa",
            "kv_b_proj" | "wkv_b" => "attn_kv_b",
            "embed_q" => "attn_k_b",
            "unembed_out" => "attn_v_b",
            "q_a_layernorm" | "kv_a_layernorm" | "q_a_norm" | "kv_a_norm" | "kv_norm" => {
                "attn_kv_a_norm"
            }
            "gate_proj" | "g_proj" | "output_gate" => "attn_gate",
            "sinks" | "attn_sink" | "attention_sink_bias" => "attn_sinks",
            // Kimi's delta layers keep these beside their queries, keys and values.
            "q_conv1d" | "k_conv1d" | "v_conv1d" | "conv1d" => "ssm_conv1d",
            "g_a_proj" | "g_b_proj" => "ssm_g_a",
            "o_norm" => "ssm_norm",
            "A_log" | "dt_bias" | "b_proj" | "f_proj" | "f_a_proj" | "f_b_proj" => "ssm_a",
            "attn_sub_norm" | "inner_attn_ln" => "attn_sub_norm",
            "inv_freq" => "attn_rot_embd",
            "relative_attention_bias" => "attn_rel_b",
            _ => return None,
        },
        [] => return None,
    })
}

fn cross_attention(words: &[&str]) -> Option<&'static str> {
    Some(match attention(words)? {
        "attn_q" => "cross_attn_q",
        "attn_k" => "cross_attn_k",
        "attn_v" => "cross_attn_v",
        "attn_output" => "cross_attn_o",
        "attn_rel_b" => "cross_attn_rel_b",
        _ => return None,
    })
}

fn feed_forward(words: &[&str]) -> Option<&'static str> {
    const DENSE: [&str; 3] = ["ffn_gate", "ffn_up", "ffn_down"];
    const SHARED: [&str; 3] = ["ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"];
    const PACKED: [&str; 3] = ["ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"];
    let (word, stems @ [gate, up, down]) = match *words {
        ["gate", "tid2eid"] => return Some("ffn_gate_tid2eid"),
        ["gate" | "router", ..]
        | [
            "e_score_correction_bias" | "expert_bias" | "router_bias",
            ..,
        ] => {
            return Some("ffn_gate_inp");
        }
        ["shared_expert_gate"] => return Some("ffn_gate_inp_shexp"),
        ["fc1_latent_proj" | "routed_expert_down_proj"] => return Some("ffn_latent_down"),
        ["fc2_latent_proj" | "routed_expert_up_proj"] => return Some("ffn_latent_up"),
        ["routed_expert_norm"] => return Some("ffn_routed_norm"),
        ["ffn_sub_norm"] => return Some("ffn_sub_norm"),
        [
            "shared_expert" | "shared_experts" | "share_expert" | "shared_mlp",
            word,
        ] => (word, SHARED),
        ["experts" | "switch_mlp", word, ..] => (word, PACKED),
        [word @ ("input_linear" | "output_linear")] => (word, PACKED),
        [word] => (word, DENSE),
        _ => return None,
    };
    let ends = [
        "_blocks",
        "_scales",
        "_bias",
        "_weight_scale_2",
        "_weight_scale",
        "_input_scale",
        "_scale_inv",
        "_scale",
    ];
    let bare = ends.iter().find_map(|end| word.strip_suffix(end));
    Some(match bare.unwrap_or(word) {
        "gate_proj" | "w1" | "wi_0" => gate,
        "up_proj" | "w3" | "wi" | "wi_1" | "c_fc" | "fc1" | "fc_in" | "dense_h_to_4h" | "lin1"
        | "linear_fc1" => up,
        "down_proj" | "w2" | "wo" | "c_proj" | "fc2" | "fc_out" | "dense_4h_to_h" | "lin2"
        | "linear_fc2" | "output_linear" => down,
        "gate_up_proj" | "input_linear" if stems == PACKED => "ffn_gate_up_exps",
        "gate_up_proj" | "input_linear" => up,
        _ => return None,
    })
}

fn recurrent(words: &[&str]) -> Option<&'static str> {
    Some(match *words.first()? {
        "in_proj" | "in_proj_qkvz" => "ssm_in",
        "in_proj_qkv" => "attn_qkv",
        "in_proj_z" => "attn_gate",
        "out_proj" => "ssm_out",
        word if word.ends_with("conv1d") => "ssm_conv1d",
        word if word.ends_with("norm") => "ssm_norm",
        _ => "ssm_a",
    })
}
