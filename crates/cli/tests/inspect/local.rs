//! Folders, standard input and the Ollama store.

use std::fs::File;

use serde_json::json;
use tokenroof_testkit::gguf::{Gguf, Value};
use tokenroof_testkit::models::mixture;

use crate::support::{Home, Run, assert_says, framed, safetensors, split};

#[test]
fn a_folder_gives_its_one_model_with_every_shard() {
    let add = |home: Home, (name, bytes)| home.file(&format!("d/Q8/{name}"), bytes);
    let home = split(2, 1, 64).into_iter().fold(Home::new(), add);
    let home = home.file("d/mmproj-f16.gguf", "").file("d/Q8/._m.gguf", "");
    let expected = home
        .run("dump --all-shards d/Q8/m-00002-of-00002.gguf")
        .succeeds()
        .out;
    for folder in ["d", "d/Q8"] {
        assert_eq!(home.run(&format!("dump {folder}")).succeeds().out, expected);
    }
    let home = home.file("d/Q4/other.GGUF", "").file("empty/README.md", "");
    home.run("dump d").fails(&[
        "2 models: Q4/other.GGUF, Q8/m-00001-of-00002.gguf",
        "such as d/Q4/other.GGUF",
    ]);
    home.run("dump empty")
        .fails(&["no .gguf or .safetensors file"]);
}

#[test]
fn a_later_shard_is_labelled_by_the_first_ones_architecture() {
    let first = Gguf::new()
        .key("general.architecture", Value::text("wan"))
        .shard(1, 2, 1);
    let second = Gguf::new().shard(2, 2, 1).f32("blocks.0.modulation", &[8]);
    let home = Home::new()
        .file("m-00001-of-00002.gguf", first.bytes())
        .file("m-00002-of-00002.gguf", second.bytes());
    assert_says(&home.run("dump .").succeeds().out, &["Diffusion Model"]);
}

#[test]
fn standard_input_reads_like_the_file() {
    let bytes = mixture().bytes();
    let home = Home::new().file("m.gguf", &bytes[..bytes.len() - 5]);
    let redirected = Run::of(
        home.command("dump -")
            .stdin(File::open(home.path("m.gguf")).unwrap()),
    );
    assert_eq!(redirected.out, home.run("dump m.gguf").succeeds().out);
    if cfg!(unix) {
        assert_says(
            &redirected.err,
            &["stdin: the file is truncated", "need 5 more"],
        );
    }
    home.run("dump -").fails(&["stdin: the file is empty"]);
}

#[test]
fn ollama_names_lead_to_the_weights_in_the_store() {
    let manifest = |digest: &str| {
        let layer = |kind, digest| json!({ "mediaType": format!("application/vnd.ollama.image.{kind}"), "digest": digest });
        json!({ "layers": [layer("template", "sha256:00"), layer("model", digest)] }).to_string()
    };
    let home = Home::with_model(&mixture())
        .set("OLLAMA_MODELS", "store")
        .file("store/blobs/sha256-ab", mixture().bytes())
        .file(
            "store/manifests/registry.ollama.ai/library/tiny/latest",
            manifest("sha256:ab"),
        )
        .file(
            "store/manifests/registry.ollama.ai/me/tiny/1B",
            manifest("sha256:ab"),
        )
        .file("store/manifests/hf.co/me/tiny/Q8_0", manifest("sha256:ab"))
        .file(
            "store/manifests/registry.ollama.ai/library/tiny/astray",
            manifest("../../m.gguf"),
        )
        .file(
            "store/manifests/registry.ollama.ai/library/tiny/cloud",
            r#"{"layers":null}"#,
        );
    let expected = home.run("dump m.gguf").succeeds().out;
    for name in [
        "ollama:tiny",
        "tiny:latest",
        "tiny",
        "ollama:me/Tiny:1b",
        "hf.co/me/tiny:Q8_0",
    ] {
        assert_eq!(
            home.run(&format!("dump {name}")).succeeds().out,
            expected,
            "{name}"
        );
    }
    home.run("dump ollama:tiny:7b")
        .fails(&["no such model in store", "ollama pull tiny:7b"]);
    home.run("dump ollama:tiny:astray")
        .fails(&["manifest is corrupt"]);
    home.run("dump ollama:tiny:cloud").fails(&["no GGUF file"]);
    home.run("dump me/other")
        .fails(&["no such file", "write hf:me/other"]);
}

/// A matrix of 64 by 128 as Ollama packs it: in integers, or with `group` 16 in NVFP4.
fn packed(module: &str, bits: u64, group: u64) -> Vec<u8> {
    let mut parts = vec![("", "U32", 4, 128 * bits / 32)];
    parts.extend(match group {
        16 => vec![(".scale", "U8", 1, 8)],
        _ => [".scale", ".bias"]
            .map(|end| (end, "BF16", 2, 128 / group))
            .into(),
    });
    let (mut header, mut end) = (
        json!({ "__metadata__": { "group_size": group.to_string() } }),
        0,
    );
    for (suffix, dtype, bytes, columns) in parts {
        let range = [end, end + 64 * columns * bytes];
        header[format!("{module}.weight{suffix}")] =
            json!({ "dtype": dtype, "shape": [64, columns], "data_offsets": range });
        end = range[1];
    }
    framed(&header.to_string(), end as usize)
}

#[test]
fn ollamas_safetensors_models_are_read_from_their_layers_without_the_draft() {
    let plain = |name| safetensors(&[(name, "BF16", 2, &[10, 128])]);
    let config = br#"{"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 128}"#;
    let layers = [
        ("tensor", "embed", plain("model.embed_tokens.weight")),
        ("tensor", "up", packed("model.layers.0.mlp.up_proj", 4, 64)),
        (
            "tensor",
            "gate",
            packed("model.layers.0.mlp.gate_proj", 8, 32),
        ),
        ("tensor", "head", packed("lm_head", 4, 16)),
        ("tensor", "draft.embed", plain("draft.embed.weight")),
        ("json", "draft/config.json", b"{}".to_vec()),
        ("json", "config.json", config.to_vec()),
    ];
    let (mut home, mut manifest) = (Home::new().set("OLLAMA_MODELS", "store"), Vec::new());
    for (number, (kind, name, bytes)) in layers.iter().enumerate() {
        home = home.file(&format!("store/blobs/sha256-{number}"), bytes);
        let (kind, digest) = (
            format!("application/vnd.ollama.image.{kind}"),
            format!("sha256:{number}"),
        );
        manifest.push(json!({ "mediaType": kind, "name": name, "digest": digest }));
    }
    for (tag, layers) in [("mlx", &manifest[..]), ("image", &manifest[..6])] {
        let path = format!("store/manifests/registry.ollama.ai/library/tiny/{tag}");
        home = home.file(&path, json!({ "layers": layers }).to_string());
    }
    let found = home.inspect("tiny:mlx");
    assert_eq!(found["architecture"], "llama");
    assert_eq!(found["parameters"], 10 * 128 + 3 * 64 * 128);
    home.run("dump tiny:image").fails(&["image models"]);
    std::fs::remove_file(home.path("store/blobs/sha256-2")).unwrap();
    home.run("dump tiny:mlx")
        .fails(&["sha256-2 is missing; pull the model again"]);
}
