//! Folders with a small `model.safetensors`, whose weights are zeros, and its `config.json`.

use std::fs;

use serde_json::{Map, Value, json};
use tempfile::TempDir;

/// Shapes are in PyTorch's order. `{}` in a name stands for each of two layers.
pub fn model(config: Value, tensors: &[(&str, &[u64])]) -> TempDir {
    let (mut header, mut end) = (Map::new(), 0);
    for (name, shape) in tensors {
        for layer in 0..if name.contains("{}") { 2 } else { 1 } {
            let start = end;
            end += 4 * shape.iter().product::<u64>();
            let dtype = if name.ends_with("qweight") {
                "I32"
            } else {
                "F32"
            };
            let entry = json!({ "dtype": dtype, "shape": shape, "data_offsets": [start, end] });
            header.insert(name.replace("{}", &layer.to_string()), entry);
        }
    }
    let (header, folder) = (Value::from(header).to_string(), TempDir::new().unwrap());
    let file = [
        &(header.len() as u64).to_le_bytes(),
        header.as_bytes(),
        &vec![0; end as usize],
    ]
    .concat();
    fs::write(folder.path().join("model.safetensors"), file).unwrap();
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    folder
}

pub fn llama(feed_forward: &[(&str, &[u64])]) -> TempDir {
    let config = json!({
        "model_type": "llama", "num_hidden_layers": 2, "hidden_size": 32, "num_attention_heads": 4,
        "num_key_value_heads": 2, "num_local_experts": 8, "num_experts_per_tok": 2,
    });
    let rest: &[(&str, &[u64])] = &[
        ("model.embed_tokens.weight", &[48, 32]),
        ("model.norm.weight", &[32]),
        ("model.layers.{}.input_layernorm.weight", &[32]),
        ("model.layers.{}.post_attention_layernorm.weight", &[32]),
        ("model.layers.{}.self_attn.q_proj.weight", &[32, 32]),
        ("model.layers.{}.self_attn.k_proj.weight", &[16, 32]),
        ("model.layers.{}.self_attn.v_proj.weight", &[16, 32]),
        ("model.layers.{}.self_attn.o_proj.weight", &[32, 32]),
    ];
    model(config, &[rest, feed_forward].concat())
}

pub const DENSE: &[(&str, &[u64])] = &[
    ("model.layers.{}.mlp.gate_proj.weight", &[48, 32]),
    ("model.layers.{}.mlp.up_proj.weight", &[48, 32]),
    ("model.layers.{}.mlp.down_proj.weight", &[32, 48]),
];
