//! Writes the binary seeds into the corpus folder that is its argument.

use std::path::PathBuf;
use std::{env, fs, io};

// The libraries are instrumented, and call into it.
use libfuzzer_sys as _;
use tokenroof_fuzz::{FRAME_HEAD_BYTES, TRACE_HEADER_BYTES, fork_records};
use tokenroof_testkit::gguf::{Gguf, Q8_0, Value};
use tokenroof_testkit::synthetic::Synthetic;

fn main() -> io::Result<()> {
    let corpus = PathBuf::from(env::args_os().nth(1).expect("a folder is given"));
    let save = |target: &str, name: &str, bytes: &[u8]| {
        fs::create_dir_all(corpus.join(target))?;
        fs::write(corpus.join(target).join(name), bytes)
    };
    for (version, big_endian) in [(1, false), (3, false), (3, true)] {
        let model = Gguf {
            version,
            big_endian,
            ..model()
        };
        save("gguf", &format!("{version}-{big_endian}"), &model.bytes())?;
    }
    save("fork", "short", &fork_records(20))?;
    save("fork", "long", &fork_records(128))?;
    let mut trace = Vec::new();
    let small = Synthetic {
        layers: 1,
        experts: 4,
        experts_per_token: 2,
        generated_tokens: 2,
        seed: 1,
    };
    small.write(&mut trace)?;
    save("trace", "file", &trace)?;
    save("trace", "records", &records(&trace))
}

fn model() -> Gguf {
    let settings = [
        "block_count",
        "context_length",
        "embedding_length",
        "expert_count",
        "expert_used_count",
        "attention.head_count",
        "attention.sliding_window",
        "attention.shared_kv_layers",
        "ssm.conv_kernel",
        "ssm.inner_size",
        "ssm.state_size",
    ];
    let set = |model: Gguf, key| model.key(&format!("gemma3.{key}"), Value::u32(2));
    let nested = Value::Array(9, vec![Value::Array(8, vec![Value::text("token")])]);
    (settings.into_iter().fold(Gguf::new().aligned(8), set))
        .key("general.architecture", Value::text("gemma3"))
        .key(
            "gemma3.attention.head_count_kv",
            Value::Array(4, vec![Value::u32(1); 2]),
        )
        .key("nested", nested)
        .tensor("token_embd.weight", Q8_0, &[32, 2], 68)
        .f32("blk.0.attn_k.weight", &[2, 2])
        .f32("blk.0.ffn_up_exps.weight", &[1, 1, 4])
        .tensor("blk.1.ssm_a", 39, &[32], 24)
}

/// The records of all of a trace's frames, one after the other.
fn records(trace: &[u8]) -> Vec<u8> {
    let (mut rest, mut records) = (&trace[TRACE_HEADER_BYTES..], Vec::new());
    while let Some((head, tail)) = rest.split_first_chunk::<FRAME_HEAD_BYTES>() {
        let [packed_len, len] =
            [0, 1].map(|at| u32::from_le_bytes(head.as_chunks().0[at]) as usize);
        records.extend(lz4_flex::block::decompress(&tail[..packed_len], len).unwrap());
        rest = &tail[packed_len..];
    }
    records
}
