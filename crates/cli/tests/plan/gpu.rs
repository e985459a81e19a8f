use serde_json::Value as Json;
use tokenroof_trace::Fact;

use crate::support::assert_says;
use crate::traces::{Trace, home, json};

const KV_BYTES: u64 = 32 << 20;
const CURRENT: &str =
    "-ngl=LLAMA_ARG_N_GPU_LAYERS --n-cpu-moe=LLAMA_ARG_N_CPU_MOE -ot --fit -c=LLAMA_ARG_CTX_SIZE";

fn traced_with(flags: &str) -> Trace {
    let command = [
        "nice",
        "-c",
        "llama-server",
        "-ngl",
        "0",
        "--cpu-moe",
        "-t",
        "2",
    ];
    Trace::new(1).program(&command, flags).facts(|fact| {
        if let Fact::Context(context) = fact {
            context.kv_buffers.insert("CPU".into(), KV_BYTES);
        }
    })
}

#[test]
fn only_flags_of_the_traced_build_are_advised() {
    let [current, patterns, old] = [CURRENT, "-ngl -ot -c", "-ngl -c"].map(traced_with);
    let home = home([&current, &patterns, &old]);
    let advice =
        |name| json(&home, &format!("plan {name} --ram 1GB --vram 280MB"))["advice"].take();
    assert_eq!(
        advice("a")["command_line"],
        "nice -c llama-server -t 2 -m synthetic.gguf -ngl 5 --n-cpu-moe 2 -c 4096"
    );
    assert_eq!(
        advice("a")["environment_line"],
        "LLAMA_ARG_N_GPU_LAYERS=5 LLAMA_ARG_N_CPU_MOE=2 LLAMA_ARG_CTX_SIZE=4096"
    );
    assert_eq!(
        advice("b")["flags_line"],
        r#"-ngl 5 -ot "blk\\.(0|1)\\.ffn_.*exps=CPU" -c 4096"#
    );
    assert_eq!(advice("b")["environment_line"], Json::Null);
    // Such a build keeps the output on the host, so the GPU needs room to upload it.
    assert_eq!(advice("c")["flags_line"], "-ngl 2 -c 4096");
}

#[test]
fn a_larger_cache_pushes_experts_off_the_gpu_and_is_never_guessed() {
    let larger = traced_with(CURRENT).facts(|fact| {
        if let Fact::Context(context) = fact {
            context.kv_buffers.insert("CPU".into(), 2 * KV_BYTES);
        }
    });
    let home = home([&larger]);
    let plan = json(&home, "plan a --ram 1GB --vram 280MB");
    assert_eq!(plan["gpu"]["kv_bytes"], 2 * KV_BYTES);
    assert_eq!(plan["advice"]["flags_line"], "-ngl 5 --n-cpu-moe 4 -c 4096");
    // Only the header tells whether the cache grows with the context.
    home.run("plan a --context 8k").fails(&["--model"]);
}

#[test]
fn a_speed_with_a_gpu_needs_its_bandwidth_and_is_marked() {
    let home = home([&traced_with(CURRENT)]);
    let text = |more| {
        home.run(&format!("plan a --vram 280MB --ram 1GB{more}"))
            .succeeds()
            .out
    };
    assert_says(&text(""), &["No speed is predicted without --gpu-speed"]);
    assert_says(
        &text(" --gpu-speed 1TB/s"),
        &["Predicted:", "not validated"],
    );
}
