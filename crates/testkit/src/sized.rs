//! Headers of models as large as real ones, without their weights.

use tokenroof_model::Model;

use crate::gguf::Gguf;
use crate::models::architecture;

/// A type's id, and the bytes of 256 of its weights.
#[derive(Clone, Copy)]
pub struct Quantisation(u32, u64);

pub const Q3_K: Quantisation = Quantisation(11, 110);
pub const Q4_K: Quantisation = Quantisation(12, 144);
pub const Q8_0: Quantisation = Quantisation(8, 272);

/// 40 layers and 14.8 B parameters, trained to 40,960 tokens. A token takes 163,840 bytes of cache.
pub fn dense(kind: Quantisation) -> Gguf {
    transformer("llama", "", kind, 0)
}

/// The same with 64 experts a layer, of which a token takes 4.
pub fn routed(kind: Quantisation) -> Gguf {
    transformer("llama", "expert_count=64 expert_used_count=4", kind, 64)
}

/// Like [`dense`], but five layers in six have a window of 1,024 tokens.
pub fn windowed(kind: Quantisation) -> Gguf {
    transformer("gemma3", "attention.sliding_window=1024", kind, 0)
}

pub fn open(name: &str, model: &Gguf) -> Model {
    let mut header = model.header();
    header.resize(header.len().next_multiple_of(32), 0);
    Model::from_reader(name, &*header, None).unwrap()
}

fn transformer(
    name: &str,
    more: &str,
    Quantisation(id, bytes): Quantisation,
    experts: u64,
) -> Gguf {
    let settings = format!(
        "block_count=40 context_length=40960 embedding_length=5120 attention.head_count=40 \
         attention.head_count_kv=8 {more}"
    );
    let matrix = |model: Gguf, name: String, dims: &[u64]| {
        let size = dims.iter().product::<u64>() / 256 * bytes;
        model.tensor(name + ".weight", id, dims, size)
    };
    let mut model = architecture(name, &settings);
    for name in ["token_embd", "output"] {
        model = matrix(model, name.to_owned(), &[5120, 151_936]);
    }
    for layer in 0..40 {
        for (part, rows) in [("q", 5120), ("k", 1024), ("v", 1024), ("output", 5120)] {
            model = matrix(model, format!("blk.{layer}.attn_{part}"), &[5120, rows]);
        }
        let (end, inner) = if experts > 0 {
            ("_exps", 1024)
        } else {
            ("", 17_408)
        };
        for (part, dims) in [
            ("gate", [5120, inner]),
            ("up", [5120, inner]),
            ("down", [inner, 5120]),
        ] {
            let dims = Vec::from_iter(dims.into_iter().chain((experts > 0).then_some(experts)));
            model = matrix(model, format!("blk.{layer}.ffn_{part}{end}"), &dims);
        }
    }
    model
}
