//! The cache and the state, against the buffers that a real llama.cpp allocates.

use std::process::Command;

use tokenroof_testkit::gguf::{Gguf, Value};
use tokenroof_testkit::models::with_tensors;

use crate::llama;
use crate::support::Home;

const COMMON_KEYS: &str = "block_count=2 context_length=4096 embedding_length=128 vocab_size=32 \
                           feed_forward_length=32 attention.head_count=2";
const COMMON_TENSORS: &str = "token_embd.weight 128x32; blk.{0,1}.attn_norm.weight 128";
const FEED_FORWARD: &str = "blk.{0,1}.ffn_norm.weight 128; blk.{0,1}.ffn_{gate,up}.weight 128x32; \
                            blk.{0,1}.ffn_down.weight 32x128";

fn models() -> [Gguf; 4] {
    let windowed = format!(
        "{FEED_FORWARD}; output_norm.weight 128; blk.{{0,1}}.post_{{attention,ffw}}_norm.weight 128;
         blk.{{0,1}}.attn_{{q,output}}.weight 128x128; blk.{{0,1}}.attn_{{k,v}}.weight 128x64;
         blk.{{0,1}}.attn_{{q,k}}_norm.weight 64"
    );
    let latent = format!(
        "{FEED_FORWARD}; output_norm.weight 128; blk.{{0,1}}.attn_{{q_a,output}}.weight 128x128;
         blk.{{0,1}}.attn_{{q_a,kv_a}}_norm.weight 128; blk.{{0,1}}.attn_q_b.weight 128x192;
         blk.{{0,1}}.attn_kv_a_mqa.weight 128x160; blk.{{0,1}}.attn_k_b.weight 64x128x2;
         blk.{{0,1}}.attn_v_b.weight 128x64x2"
    );
    let mamba = |layers: &str| {
        let tensors = "~in.weight 128x512; ~conv1d.weight 4x256; ~{conv1d.bias,dt.bias,d} 256;
            ~x.weight 256x520; ~dt.weight 8x256; ~a 256x256; ~out.weight 256x128; output_norm.weight 128";
        tensors.replace('~', &format!("blk.{layers}.ssm_"))
    };
    let hybrid = format!(
        "{FEED_FORWARD}; {}; blk.0.ssm_dt_norm.weight 8; blk.0.ssm_{{b,c}}_norm.weight 256;
         blk.1.attn_{{q,k,v,output}}.weight 128x128",
        mamba("0")
    );
    let state = "ssm.conv_kernel=4 ssm.inner_size=256 ssm.state_size=256 ssm.time_step_rank=8";
    let window =
        "attention.head_count_kv=1 attention.sliding_window=300 attention.sliding_window_pattern=2";
    let ranks = "attention.head_count_kv=1 attention.key_length=160 attention.value_length=128 \
        attention.key_length_mla=96 attention.value_length_mla=64 attention.q_lora_rank=128 \
        attention.kv_lora_rank=128 rope.dimension_count=32 leading_dense_block_count=2 \
        expert_feed_forward_length=32 expert_shared_count=0";
    [
        model("gemma3", window, &windowed),
        model("deepseek2", ranks, &latent),
        model("mamba", state, &mamba("{0,1}")),
        model(
            "jamba",
            &format!("{state} attention.head_count_kv=0,2"),
            &hybrid,
        ),
    ]
}

fn model(name: &str, keys: &str, tensors: &str) -> Gguf {
    let (keys, tensors) = (
        format!("{COMMON_KEYS} {keys}"),
        format!("{COMMON_TENSORS}; {tensors}"),
    );
    let epsilon = Value::Number(6, 4, 1e-5_f32.to_bits().into());
    with_tensors(name, &keys, &tensors)
        .key(&format!("{name}.attention.layer_norm_rms_epsilon"), epsilon)
        .key("tokenizer.ggml.model", Value::text("none"))
}

/// In MiB, for buffers of one kind.
fn logged(log: &str, kind: &str) -> f64 {
    let label = format!("{kind} buffer size =");
    let sizes = log.split(&label).skip(1).map(|rest| {
        let size = rest.split_whitespace().next().unwrap();
        size.parse::<f64>().unwrap()
    });
    sizes.sum()
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn the_cache_and_the_state_are_what_llama_cpp_allocates() {
    for (index, model) in models().iter().enumerate() {
        let home = Home::with_model(model);
        for (ours, theirs) in [
            ("-c 5000", "-c 5000 -npl 1"),
            ("-c 8k --ubatch-size 1024", "-c 8192 -npl 1 -ub 1024"),
            ("-c 8k --swa-full", "-c 8192 -npl 1 --swa-full"),
            ("-c 8k --parallel 3", "-c 8192 -npl 3"),
            ("-c 8k --parallel 4 --kv-unified", "-c 8192 -npl 4 -kvu"),
            ("-c 8k --kv-type q8_0", "-c 8192 -npl 1 -ctk q8_0 -ctv q8_0"),
        ] {
            let mut command = Command::new(llama::program("llama-batched-bench"));
            command.arg("-m").arg(home.path("m.gguf"));
            command.args("-t 1 -npp 1 -ntg 1".split(' ').chain(theirs.split(' ')));
            let log = llama::log_of_loading(&mut command, 1).join("\n");
            let cache = home.inspect(&format!("m.gguf {ours}"))["kv_cache"].take();
            for (key, kind) in [("size_bytes", "KV"), ("recurrent_bytes", "RS")] {
                let stated = cache[key].as_f64().unwrap() / f64::from(1 << 20);
                let taken = logged(&log, kind);
                assert!(
                    (stated - taken).abs() < 0.011,
                    "model {index}, {ours}: {stated} MiB of {kind} for {taken}"
                );
            }
        }
    }
}
