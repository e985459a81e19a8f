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

/// Each of `list`'s entries is a name, perhaps a type, and sizes, as in `blk.{0,1}.attn_k 64x32`.
/// They end with `;`. Braces stand for each of their choices.
pub(crate) fn entries(list: &str) -> impl Iterator<Item = (String, Option<&str>, Vec<u64>)> {
    let entries = list.split(';').filter(|entry| !entry.trim().is_empty());
    entries.flat_map(|entry| {
        let words = Vec::from_iter(entry.split_whitespace());
        let sizes = words[words.len() - 1].split('x');
        let sizes = Vec::from_iter(sizes.map(|size| size.parse().unwrap()));
        let kind = (words.len() == 3).then(|| words[1]);
        let names = expanded(words[0]).into_iter();
        names.map(move |name| (name, kind, sizes.clone()))
    })
}

fn expanded(pattern: &str) -> Vec<String> {
    let Some((start, rest)) = pattern.split_once('{') else {
        return vec![pattern.to_owned()];
    };
    let (choices, end) = rest.split_once('}').unwrap();
    let with = |choice| expanded(&format!("{start}{choice}{end}"));
    choices.split(',').flat_map(with).collect()
}

/// An [`architecture`] with `f32` tensors, written as `blk.{0,1}.attn_k.weight 64x32; ...`.
pub fn with_tensors(name: &str, settings: &str, tensors: &str) -> Gguf {
    let add = |model: Gguf, (name, _, dims): (String, _, Vec<u64>)| model.f32(&name, &dims);
    entries(tensors).fold(architecture(name, settings), add)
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
