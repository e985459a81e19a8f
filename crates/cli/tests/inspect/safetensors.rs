//! safetensors models, single and sharded.

use std::process::Command;
use std::{env, fs};

use serde_json::{Value as Json, json};
use tokenroof_testkit::gguf::Gguf;

use crate::support::{Home, Run, assert_says, framed, safetensors};

/// Runs one job of oracles.py in `home`, and returns what it printed.
fn oracle(home: &Home, job: &str) -> String {
    let python = env::var_os("TOKENROOF_TEST_PYTHON").unwrap_or("python3".into());
    let arguments = ["-c", include_str!("oracles.py"), job];
    Run::of(
        Command::new(python)
            .current_dir(home.path(""))
            .args(arguments),
    )
    .succeeds()
    .out
}

fn tensors(home: &Home, arguments: &str) -> Vec<Json> {
    let listed = home
        .run(&format!("dump --format json {arguments}"))
        .succeeds()
        .json();
    assert_eq!(listed["warnings"], json!([]));
    listed["tensors"].as_array().unwrap().clone()
}

fn labels(home: &Home, arguments: &str) -> Vec<String> {
    let label = |tensor: &Json| {
        format!(
            "{} {}",
            tensor["layer_id"],
            tensor["component_type"].as_str().unwrap()
        )
    };
    tensors(home, arguments).iter().map(label).collect()
}

fn named(names: &[&str]) -> Vec<u8> {
    safetensors(
        &names
            .iter()
            .map(|name| (*name, "F32", 4, &[1][..]))
            .collect::<Vec<_>>(),
    )
}

#[test]
#[ignore = "needs the safetensors library; scripts/test runs it"]
fn every_tensor_has_the_type_shape_and_bytes_that_the_library_reads() {
    let home = Home::new();
    let expected: Json = serde_json::from_str(&oracle(&home, "tensors")).unwrap();
    let entry = |tensor: &Json| {
        let file = fs::read(home.path(tensor["file"].as_str().unwrap())).unwrap();
        let [offset, size] =
            ["file_offset", "size_bytes"].map(|key| tensor[key].as_u64().unwrap() as usize);
        let facts = json!([
            tensor["file"],
            tensor["type"],
            tensor["dims"],
            file[offset..][..size]
        ]);
        (tensor["tensor_name"].as_str().unwrap().to_owned(), facts)
    };
    let sources = [
        ".",
        "model.safetensors.index.json",
        "--all-shards model-00002-of-00002.safetensors",
    ];
    for source in sources {
        assert_eq!(
            tensors(&home, source).iter().map(entry).collect::<Json>(),
            expected
        );
    }
    home.run("inspect --check .").succeeds();
}

#[test]
#[ignore = "needs gguf-py; scripts/test runs it"]
fn a_name_has_the_layer_and_label_of_the_name_that_gguf_py_converts_it_to() {
    let home = Home::new();
    let pairs = oracle(&home, "names");
    let (original, converted): (Vec<_>, Vec<_>) = pairs
        .lines()
        .filter_map(|line| line.split_once(' '))
        .unzip();
    assert!(original.len() > 70);
    let converted = converted
        .iter()
        .fold(Gguf::new(), |model, name| model.f32(name, &[1]));
    let home = home
        .file("a", named(&original))
        .file("b", converted.bytes());
    let expected = home.run("dump b").succeeds().out;
    let expected = expected
        .lines()
        .skip(1)
        .map(|row| row.split(',').collect::<Vec<_>>()[3..5].join(" "));
    for ((name, found), expected) in original.iter().zip(labels(&home, "a")).zip(expected) {
        assert!(
            found == expected && !found.ends_with("Other"),
            "{name}: {found}, not {expected}"
        );
    }
}

#[test]
fn labels_follow_the_rest_of_the_model_and_pass_over_quantisers_suffixes() {
    let cases = [
        (
            "model.layers.1.post_attention_layernorm.weight",
            "1 Post Attention Norm",
        ),
        (
            "model.layers.1.post_feedforward_layernorm.weight",
            "1 Post FFN Norm",
        ),
        (
            "model.layers.2.mlp.experts.17.up_proj.weight_scale_inv",
            "2 MoE Expert 17",
        ),
        (
            "model.layers.2.mlp.experts.gate_up_proj_blocks",
            "2 MoE Experts Gate Up",
        ),
        (
            "language_model.model.layers.3.self_attn.k_proj.qweight",
            "3 Attention K",
        ),
        (
            "base_model.model.model.layers.4.mlp.up_proj.lora_A.weight",
            "4 FFN Up",
        ),
        (
            "vision_tower.vision_model.encoder.layers.5.mlp.fc1.bias",
            "5 Vision FFN Up",
        ),
        (
            "multi_modal_projector.linear_1.weight",
            "-1 Multimodal Projector",
        ),
        ("model.layers.6.novelty.weight", "6 Other"),
    ];
    let home = Home::new().file("m", named(&cases.map(|(name, _)| name)));
    assert_eq!(labels(&home, "m"), cases.map(|(_, label)| label));
}

#[test]
fn the_config_gives_the_experts_in_use_and_the_kv_cache() {
    let model = safetensors(&[
        ("model.embed_tokens.weight", "BF16", 2, &[10, 64]),
        (
            "model.layers.0.self_attn.k_proj.qweight",
            "I32",
            4,
            &[8, 32],
        ),
        ("model.layers.0.self_attn.k_proj.scales", "F16", 2, &[1, 32]),
        (
            "model.layers.0.mlp.experts.down_proj",
            "BF16",
            2,
            &[4, 8, 64],
        ),
    ]);
    let config = "\u{feff}{\r\n\"model_type\": \"x\", \"limit\": [0, Infinity], \"quantization_config\": {\"bits\": 4},
        \"text_config\": {\"num_hidden_layers\": 1, \"hidden_size\": 64, \"num_attention_heads\": 4,
        \"num_key_value_heads\": 2, \"num_experts_per_tok\": 1}}";
    let home = Home::new()
        .file("model.safetensors", model)
        .file("config.json", config);
    let found = home.inspect(". --context 256");
    assert_eq!(found["parameters"], 640 + 2048 + 2048);
    assert_eq!(found["bytes_per_token"], 1280 + 128 + 1024 + 64 + 4096 / 4);
    assert_eq!(found["kv_cache"]["size_bytes"], 256 * 2 * 32 * 2);
    let slices = tensors(&home, "--experts .").split_off(3);
    assert_eq!(
        (slices.len(), &slices[3]["dims"], &slices[3]["size_bytes"]),
        (4, &json!([64, 8]), &json!(1024))
    );

    let listed = home.file("config.json", "{").run("dump .").succeeds();
    assert_says(
        &listed.err,
        &["warning: ./config.json: this is no JSON object"],
    );
}

#[test]
fn a_set_is_found_by_its_names_or_its_index_and_must_be_whole() {
    let home = Home::new()
        .file("m-00000-of-000001.safetensors", named(&["a"]))
        .file("m-00001-of-000001.safetensors", named(&["b"]));
    assert_eq!(tensors(&home, ".").len(), 2);
    let index = |home: Home, file: &str| {
        let map = json!({ "weight_map": { "a": "m-00000-of-000001.safetensors", "c": file } });
        home.file("m.safetensors.index.json", map.to_string())
    };
    let mut home = home;
    for (file, words) in [
        ("m-00001-of-000001.safetensors", "it lacks c"),
        (
            "absent.safetensors",
            "absent.safetensors: this shard is missing",
        ),
        ("../m.safetensors", "outside its folder"),
    ] {
        home = index(home, file);
        home.run("dump .").fails(&[words]);
    }
}

#[test]
fn a_bad_header_is_refused_and_an_unknown_type_is_listed() {
    let entry = |fields: &str| framed(&format!(r#"{{"t":{{"dtype":"F3",{fields}}}}}"#), 3);
    let deep = format!(r#""shape":{:?},"data_offsets":[0,0]"#, [1; 17]);
    for (bytes, words) in [
        (named(&["t"])[..20].to_vec(), "truncated"),
        (
            [&(1_u64 << 31).to_le_bytes()[..], b"{"].concat(),
            "over safetensors' limit",
        ),
        (framed("{} x", 0), "corrupt"),
        (
            entry(r#""shape":[1],"data_offsets":[3,0]"#),
            "from byte 3 to byte 0",
        ),
        (
            entry(r#""shape":[1],"data_offsets":[0,18446744073709551615]"#),
            "lies from byte 0",
        ),
        (entry(r#""shape":[-1],"data_offsets":[0,3]"#), "corrupt"),
        (entry(&deep), "limit of 16 dimensions"),
    ] {
        Home::new().file("m", bytes).run("dump m").fails(&[words]);
    }
    let home = Home::new().file("m", entry(r#""shape":[8],"data_offsets":[0,3]"#));
    let tensor = &tensors(&home, "m")[0];
    assert_eq!(
        json!([tensor["type"], tensor["size_bytes"], tensor["size_source"]]),
        json!(["F3", 3, "offsets"])
    );
}

fn with_config(config: &str) -> Json {
    let tensors = [
        "model.embed_tokens.weight",
        "model.layers.0.self_attn.k_proj.weight",
    ];
    let home = Home::new().file("model.safetensors", named(&tensors));
    home.file("config.json", config)
        .inspect("model.safetensors")
}

#[test]
fn whole_numbers_of_a_config_count_however_they_are_written() {
    let cache = |context: &str, heads: &str| {
        let config = format!(
            r#"{{"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 48,
                "num_attention_heads": 6, "max_position_embeddings": {context},
                "num_key_value_heads": {heads}}}"#
        );
        with_config(&config)["kv_cache"]["size_bytes"].take()
    };
    for (context, heads) in [("8192", "3"), ("8192.0", "3.0"), ("8.192e3", r#""3""#)] {
        assert_eq!(cache(context, heads), 8192 * 3 * 8 * 2 * 2, "{heads}");
    }
    assert_eq!(cache("8192", "2.5"), Json::Null);
}

#[test]
fn a_bare_nan_changes_no_string_of_a_config() {
    let config = r#"{"a": "Infinity-Instruct \"NaN\" \\", "b": [NaN, -Infinity], "NaN": "NaN"}"#;
    let metadata = with_config(config)["metadata"].take();
    assert_eq!(metadata["config.a"], "Infinity-Instruct \"NaN\" \\");
    assert_eq!(metadata["config.NaN"], "NaN");
}
