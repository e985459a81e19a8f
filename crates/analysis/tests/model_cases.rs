//! The cases that a model's steps come to.

use serde_json::json;
use tempfile::TempDir;
use tokenroof_analysis::model_cases::ModelCases;
use tokenroof_model::Reader;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::params::plain;
use tokenroof_testkit::checkpoint::{llama, model};

fn assert_lists(folder: &TempDir, wanted: &[&str]) -> String {
    let model = Reader::new()
        .open(folder.path().join("model.safetensors"))
        .unwrap();
    let derived = ModelCases::new(&model, 12, Some(Dtype::Float32)).unwrap();
    let mut listed = String::new();
    for step in &derived.steps {
        for (call, place) in &step.calls {
            let case = &derived.cases[*place];
            listed += &format!("\n{} {} x {}", step.name, call.count, case.operator.name);
            for (name, value) in &case.arguments {
                listed += &format!(" {name}={}", plain(value));
            }
        }
    }
    for line in wanted {
        assert!(listed.contains(line), "no `{line}` in{listed}");
    }
    listed
}

#[test]
fn a_token_runs_only_its_own_experts() {
    let experts: &[(&str, &[u64])] = &[
        ("model.layers.{}.mlp.gate.weight", &[8, 32]),
        ("model.layers.{}.mlp.experts.gate_up_proj", &[8, 48, 32]),
        ("model.layers.{}.mlp.experts.down_proj", &[8, 32, 24]),
    ];
    assert_lists(
        &llama(experts),
        &[
            "prompt 16 x gemm dtype=float32 M=3 K=24 N=32",
            "generation 8 x gemm dtype=float32 M=1 K=32 N=24",
            "prompt 2 x moe_softmax_topk dtype=float32 num_tokens=12 num_experts=8 topk=2",
            "prompt 2 x moe_gather ",
        ],
    );
}

#[test]
fn gpt2_has_layer_norms_no_rotation_and_its_matrices_the_other_way_round() {
    let config = json!({ "model_type": "gpt2", "n_layer": 2, "n_embd": 32, "n_head": 4 });
    let gpt2 = model(
        config,
        &[
            ("wte.weight", &[48, 32]),
            ("wpe.weight", &[64, 32]),
            ("h.{}.ln_1.weight", &[32]),
            ("h.{}.ln_1.bias", &[32]),
            ("h.{}.attn.c_attn.weight", &[32, 96]),
            ("h.{}.attn.c_proj.weight", &[32, 32]),
            ("h.{}.mlp.c_fc.weight", &[32, 128]),
            ("h.{}.mlp.c_proj.weight", &[128, 32]),
        ],
    );
    let wanted = [
        "2 x layer_norm",
        "2 x gelu",
        "K=32 N=96",
        "K=32 N=128",
        "K=128 N=32",
    ];
    assert!(!assert_lists(&gpt2, &wanted).contains("rotary"));
}
