//! Headers of small models.

use tokenroof_model::Model;

use crate::gguf::{Gguf, Q8_0, Value};

/// A header with the numeric `settings` of an architecture, written as `key=1 key=2`.
pub fn architecture(name: &str, settings: &str) -> Gguf {
    let model = Gguf::new().key("general.architecture", Value::text(name));
    settings.split_whitespace().fold(model, |model, setting| {
        let (key, numbers) = setting.split_once('=').unwrap();
        let mut values: Vec<_> = numbers
            .split(',')
            .map(|number| Value::u32(number.parse().unwrap()))
            .collect();
        let value = if values.len() == 1 {
            values.remove(0)
        } else {
            Value::Array(4, values)
        };
        model.key(&format!("{name}.{key}"), value)
    })
}

/// Two layers, each with 2 of 8 experts in use, and an output tied to the embeddings.
pub fn mixture() -> Gguf {
    let settings = "block_count=2 context_length=1024 embedding_length=64 attention.head_count=4 \
                    attention.head_count_kv=2 expert_count=8 expert_used_count=2";
    let model = architecture("llama", settings).tensor("token_embd.weight", Q8_0, &[64, 100], 6800);
    (0..2).fold(model, |model, layer| {
        model
            .f32(&format!("blk.{layer}.attn_k.weight"), &[64, 32])
            .tensor(
                format!("blk.{layer}.ffn_up_exps.weight"),
                Q8_0,
                &[64, 32, 8],
                17_408,
            )
    })
}

pub fn read(bytes: &[u8]) -> Model {
    Model::from_reader("m.gguf", bytes, Some(bytes.len() as u64)).unwrap()
}

/// Tensors of 64 bytes, called a, b, c and so on, each followed at the given distance by the next.
pub fn spaced(distances: &[u64]) -> Vec<u8> {
    let model = Gguf {
        alignment: 1,
        ..Gguf::new()
    };
    let add = |model: Gguf, (name, &room): (u8, &u64)| model.tensor([name], 0, &[16], room);
    let mut bytes = (b'a'..).zip(distances).fold(model, add).header();
    bytes.resize(
        bytes.len().next_multiple_of(32) + distances.iter().sum::<u64>() as usize,
        0,
    );
    bytes
}
