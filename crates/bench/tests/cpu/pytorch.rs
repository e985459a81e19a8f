//! Our kernels' outputs against PyTorch's, with none of our references in between.

use std::process::Command;
use std::{env, fs};

use serde_json::{Map, Value, json};
use tokenroof_bench::backend::cpu::run_once;
use tokenroof_ops::tensor::Tensors;

use crate::{cases, cpus, sprinkle};

const LINES: [&str; 14] = [
    "cos batch_size=1,3 dim_size=1,33,1000",
    "sin batch_size=1,3 dim_size=1,33,1000",
    "exp batch_size=1,3 dim_size=1,33,1000",
    "gather src_batch_size=1,9 dst_batch_size=1,14 dim_size=33",
    "scatter src_batch_size=1,9 dst_batch_size=4,14 dim_size=33",
    "index_add src_batch_size=1,9 dst_batch_size=4,14 dim_size=33",
    "softmax batch_size=1,19 dim_size=1,33,1000",
    "topk batch_size=1,19 dim_size=33,1000 k=1,16",
    "rotary_embedding mode=decode batch_size=2 q_seq_len=1,5 cache_len=900 kv_head_num=2 rope_offset=3 rope_dim=6,80",
    "head_rms_norm num_tokens=1,7 norm_head_start=2 norm_head_num=5 head_dim=7,128",
    "store_kv_cache mode=decode batch_size=2 q_seq_len=1,19 cache_len=3 kv_head_num=2 head_dim=7,128",
    "moe_scatter_dynamic_quant num_tokens=8,90 rank=3 num_shared_experts=0,1 sp_size=2 hidden_size=7,1000",
    "moe_swiglu_dynamic_quant num_tokens=8,90 num_shared_experts=0,1 hidden_size=7,1000",
    "moe_quant_group_gemm num_tokens=8,130 hidden_size=1,1001 new_hidden_size=1,45",
];

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn outputs_agree_on_small_odd_and_awkward_cases() {
    let (mut runs, mut bytes, cpus) = (Vec::new(), Vec::new(), cpus());
    let mut store = |tensors: &Tensors| -> Map<String, Value> {
        let entries = tensors.0.iter().map(|tensor| {
            let start = bytes.len();
            bytes.extend_from_slice(tensor.bytes());
            (
                tensor.name.to_owned(),
                json!([tensor.dtype.name(), tensor.shape, start, bytes.len()]),
            )
        });
        entries.collect()
    };
    for line in LINES {
        let key = if line.contains("gemm") {
            "dst_dtype"
        } else {
            "dtype"
        };
        for case in cases(&format!("{line} {key}=float32,float16,bfloat16")) {
            for gap in [None, Some(41), Some(1999)] {
                let mut data = case.generate().unwrap();
                if let Some(gap) = gap {
                    sprinkle(&mut data, gap);
                }
                if gap == Some(41) && ["cos", "sin"].contains(&case.operator.name) {
                    // Angles on both sides of where the fast path ends, and far beyond.
                    let angles = &mut data.inputs.0[0];
                    (0..angles.element_count())
                        .for_each(|at| angles.set(at, angles.at(at) * 1.03_f64.powi(at as i32)));
                }
                let results: Vec<_> = cpus
                    .iter()
                    .map(|cpu| store(&run_once(cpu, &case, &data).unwrap()))
                    .collect();
                runs.push(json!({
                    "op": case.operator.name, "args": case.arguments,
                    "inputs": store(&data.inputs), "before": store(&data.outputs), "results": results,
                }));
            }
        }
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("runs.json"),
        Value::from(runs.clone()).to_string(),
    )
    .unwrap();
    fs::write(folder.path().join("tensors.bin"), bytes).unwrap();

    let python = env::var_os("TOKENROOF_TEST_PYTHON").unwrap_or("python3".into());
    let done = Command::new(python)
        .current_dir(&folder)
        .args(["-c", include_str!("pytorch.py")])
        .output()
        .unwrap();
    assert!(
        done.status.success(),
        "{}",
        String::from_utf8_lossy(&done.stderr)
    );
    assert_eq!(
        String::from_utf8_lossy(&done.stdout).trim(),
        format!("{} agree", runs.len() * cpus.len())
    );
}
