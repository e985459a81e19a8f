//! `hf:` sources, against a stand-in for the hub.

use serde_json::json;
use tokenroof_testkit::models::mixture;

use crate::server::{Reply, Request, Server};
use crate::support::{Home, assert_says, safetensors, split};

const TOKEN: &str = "hf_NotToBeSeen";

/// The paths at which the hub serves `files` as `me/tiny`, and their list.
fn repository(revision: &str, files: Vec<(String, Vec<u8>)>) -> Vec<(String, Vec<u8>)> {
    let names: Vec<_> = files
        .iter()
        .map(|(name, _)| json!({ "rfilename": name }))
        .collect();
    let listing = json!({ "siblings": names }).to_string().into_bytes();
    let served = |(name, bytes): (String, _)| {
        (
            format!("me/tiny/resolve/{revision}/{}", name.replace(' ', "%20")),
            bytes,
        )
    };
    let listing = (format!("api/models/me/tiny/revision/{revision}"), listing);
    files.into_iter().map(served).chain([listing]).collect()
}

fn models(names: &[&str]) -> Vec<(String, Vec<u8>)> {
    names
        .iter()
        .map(|name| (name.to_string(), mixture().bytes()))
        .collect()
}

fn client_of(hub: &Server) -> Home {
    Home::new().set("HF_ENDPOINT", &hub.url)
}

fn tokens(server: &Server) -> Vec<Option<String>> {
    let token = |request: Request| request.headers.get("authorization").cloned();
    server.requests().into_iter().map(token).collect()
}

#[test]
fn a_repository_with_several_models_names_them_and_each_can_be_chosen() {
    let mut files = models(&[
        "m-Q6_K.gguf",
        "m-Q6_K_L.gguf",
        "a b.gguf",
        "mmproj-f16.gguf",
    ]);
    files.extend(
        split(2, 1, 64)
            .into_iter()
            .map(|(name, bytes)| (format!("Q8_0/{name}"), bytes)),
    );
    let hub = Server::start(repository("main", files), |_| Reply::File);
    let home = client_of(&hub);
    home.run("dump hf:me/tiny").fails(&[
        "4 models",
        "m-Q6_K_L.gguf",
        "such as hf:me/tiny/Q8_0/m-00001-of-00002.gguf",
    ]);
    home.run("dump hf:me/tiny:Q2_K")
        .fails(&["no model there has this name", "m-Q6_K.gguf"]);
    for (source, file) in [
        ("hf:me/tiny/m-Q6_K_L.gguf", "m-Q6_K_L.gguf"),
        ("hf:me/tiny:q6_k", "m-Q6_K.gguf"),
        ("hf:me/tiny/Q8_0", "m-00002-of-00002.gguf"),
        ("hf://me/tiny@main/mmproj-f16.gguf", "mmproj-f16.gguf"),
        (
            &format!("{}/me/tiny/blob/main/a%20b.gguf", hub.url),
            "a b.gguf",
        ),
    ] {
        assert!(
            home.run(&format!("dump --wide {source}"))
                .succeeds()
                .out
                .ends_with(&format!(",{file}\n")),
            "{source}"
        );
    }
    for wrong in ["hf:tiny", "hf:me/tiny/../x.gguf", "hf:me/tiny@"] {
        home.run(&format!("dump {wrong}"))
            .fails(&["write hf:OWNER/REPO"]);
    }
}

#[test]
fn a_revision_may_have_slashes() {
    let hub = Server::start(repository("refs%2Fpr%2F1", models(&["m.gguf"])), |_| {
        Reply::File
    });
    for source in ["hf:me/tiny@refs/pr/1", "hf:me/tiny/m.gguf@refs/pr/1"] {
        client_of(&hub).run(&format!("dump {source}")).succeeds();
    }
}

#[test]
fn sharded_safetensors_are_found_with_or_without_a_listing() {
    let files = vec![
        (
            "model.safetensors.index.json".to_owned(),
            br#"{"weight_map":{"a":"x.safetensors","b":"y.safetensors"}}"#.to_vec(),
        ),
        (
            "x.safetensors".to_owned(),
            safetensors(&[("a", "F32", 4, &[1])]),
        ),
        (
            "y.safetensors".to_owned(),
            safetensors(&[("b", "F32", 4, &[1])]),
        ),
        (
            "config.json".to_owned(),
            br#"{"model_type":"llama"}"#.to_vec(),
        ),
    ];
    let mut served = repository("main", files);
    for _ in 0..2 {
        let hub = Server::start(served.clone(), |_| Reply::File);
        assert_says(
            &client_of(&hub).run("dump hf:me/tiny").succeeds().err,
            &["architecture: llama", "tensors: 2"],
        );
        served.pop();
    }
}

#[test]
fn the_token_goes_to_the_hub_and_nowhere_else() {
    let hub_files = repository("main", models(&["m.gguf"]));
    let storage = Server::start(models(&["blob"]), |_| Reply::File);
    let away = format!("Location: {}/blob?signature=1", storage.url);
    let hub = Server::start(hub_files, move |request| match &*request.path {
        "/me/tiny/resolve/main/m.gguf" => Reply::Status(307, "Location: /renamed".to_owned()),
        "/renamed" => Reply::Status(302, away.clone()),
        _ => Reply::File,
    });
    let home = client_of(&hub).set("HF_TOKEN", &format!("{TOKEN}\r\n"));
    for source in ["hf:me/tiny", &format!("{}/blob", storage.url)] {
        let listed = home.run(&format!("dump --format json {source}")).succeeds();
        assert!(!format!("{listed:?}").contains(TOKEN));
    }
    assert_eq!(tokens(&hub), vec![Some(format!("Bearer {TOKEN}")); 3]);
    assert_eq!(tokens(&storage), [None, None]);
}

#[test]
fn a_stored_token_is_used_unless_that_is_turned_off() {
    let hub = Server::start(repository("main", models(&["m.gguf"])), |_| Reply::File);
    let home = client_of(&hub).file(".cache/huggingface/token", format!("{TOKEN}\n"));
    home.run("dump hf:me/tiny/m.gguf").succeeds();
    home.set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        .run("dump hf:me/tiny/m.gguf")
        .succeeds();
    assert_eq!(tokens(&hub), [Some(format!("Bearer {TOKEN}")), None]);

    let refused = client_of(&hub)
        .set("HF_TOKEN", &format!("{TOKEN}\nx"))
        .run("dump hf:me/tiny");
    assert!(!refused.fails(&["HF_TOKEN: "]).err.contains(TOKEN));
}

#[test]
fn each_refusal_comes_with_the_next_step() {
    for (status, code, words) in [
        (401, "GatedRepo", "accept its terms"),
        (401, "", "private or gated"),
        (404, "RepoNotFound", "no such repository"),
        (404, "RevisionNotFound", "no such revision"),
        (404, "EntryNotFound", "no such file"),
    ] {
        let headers = format!("X-Error-Code: {code}\r\nX-Error-Message: {TOKEN}");
        let hub = Server::start([], move |_| Reply::Status(status, headers.clone()));
        let anonymous = client_of(&hub)
            .run("dump hf:me/tiny")
            .fails(&["me/tiny", words]);
        let known = client_of(&hub)
            .set("HF_TOKEN", TOKEN)
            .run("dump hf:me/tiny/m.gguf")
            .fails(&[words]);
        assert!(!known.err.contains(TOKEN));
        if status == 401 {
            assert_says(&anonymous.err, &["set HF_TOKEN"]);
            assert_says(&known.err, &["is valid"]);
        }
    }
}

#[test]
fn the_local_cache_comes_first_if_it_has_the_whole_model() {
    let files = split(2, 1, 64);
    let hub = Server::start(repository("main", files.clone()), |_| Reply::File);
    let cached = |name: &str| format!("hf/hub/models--me--tiny/{name}");
    let shard = |home: Home, at: usize| {
        home.file(
            &cached(&format!("snapshots/abc/{}", files[at].0)),
            &files[at].1,
        )
    };
    let home = shard(
        client_of(&hub)
            .set("HF_HOME", "hf")
            .file(&cached("refs/main"), "abc"),
        0,
    );
    let expected = home.run("dump hf:me/tiny").succeeds().out;
    assert_eq!(hub.requests().len(), 3);

    let home = shard(home, 1);
    for source in ["hf:me/tiny", "hf:me/tiny@abc"] {
        assert_eq!(home.run(&format!("dump {source}")).succeeds().out, expected);
    }
    home.set("HF_HUB_OFFLINE", "1")
        .run("dump hf:me/tiny@other")
        .fails(&["not in the local", "HF_HUB_OFFLINE"]);
    assert_eq!(hub.requests().len(), 3);
}
