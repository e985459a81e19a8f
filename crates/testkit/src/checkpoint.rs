//! Folders with a small `model.safetensors`, whose weights are zeros, and its `config.json`.

use std::fs::{self, File};
use std::io::Write;

use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tokenroof_model::{Model, Reader};

use crate::models::entries;

/// Shapes are in PyTorch's order. `{}` in a name stands for each of two layers.
pub fn model(config: Value, tensors: &[(&str, &[u64])]) -> TempDir {
    let tensors = tensors.iter().flat_map(|&(name, shape)| {
        let dtype = if name.ends_with("qweight") {
            "I32"
        } else {
            "F32"
        };
        let layers = 0..if name.contains("{}") { 2 } else { 1 };
        layers.map(move |layer| {
            (
                name.replace("{}", &layer.to_string()),
                dtype,
                shape.to_vec(),
            )
        })
    });
    write(&config.to_string(), tensors)
}

/// Tensors are written as `layers.{0,1}.attn.wk.weight U8 32x64; ...`, and are BF16 unless they say.
pub fn described(config: &str, tensors: &str) -> Model {
    let typed = entries(tensors).map(|(name, dtype, shape)| (name, dtype.unwrap_or("BF16"), shape));
    Reader::new().open(write(config, typed).path()).unwrap()
}

fn write<'a>(config: &str, tensors: impl Iterator<Item = (String, &'a str, Vec<u64>)>) -> TempDir {
    let (mut header, mut end) = (Map::new(), 0);
    for (name, dtype, shape) in tensors {
        let bits = dtype.split('_').next().unwrap();
        let bits: u64 = bits
            .trim_start_matches(char::is_alphabetic)
            .parse()
            .unwrap();
        let start = end;
        end += bits / 8 * shape.iter().product::<u64>();
        let entry = json!({ "dtype": dtype, "shape": shape, "data_offsets": [start, end] });
        header.insert(name, entry);
    }
    let (header, folder) = (Value::from(header).to_string(), TempDir::new().unwrap());
    let start = [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    let mut file = File::create(folder.path().join("model.safetensors")).unwrap();
    file.write_all(&start).unwrap();
    file.set_len(start.len() as u64 + end).unwrap();
    fs::write(folder.path().join("config.json"), config).unwrap();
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
