//! `hf:` sources, against a stand-in for the hub.

use std::process::Command;

use serde_json::json;
use tokenroof_model::Reader;
use tokenroof_testkit::models::mixture;

use crate::server::{Reply, Request, Server};
use crate::support::{Home, Run, assert_says, safetensors, split};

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
    for source in [
        "hf:me/tiny@refs/pr/1",
        "hf:me/tiny/m.gguf@refs/pr/1",
        "hf://models/me/tiny@refs/pr/1/m.gguf",
        &format!("{}/me/tiny/blob/refs/pr/1/m.gguf", hub.url),
        &format!("{}/me/tiny/tree/refs%2Fpr%2F1", hub.url),
    ] {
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

/// Puts `files` in a cache as the main revision of `me/tiny`.
fn cached(home: Home, cache: &str, files: &[&str]) -> Home {
    let folder = format!("{cache}/models--me--tiny");
    let add =
        |home: Home, file| home.file(&format!("{folder}/snapshots/abc/{file}"), mixture().bytes());
    let home = home.file(&format!("{folder}/refs/main"), "abc");
    files.iter().fold(home, add)
}

#[test]
fn a_draft_is_never_read_in_place_of_the_model() {
    let files = models(&["m-Q8_0.gguf", "mtp-m-Q8_0.gguf", "eagle3-m-F16.gguf"]);
    let hub = Server::start(repository("main", files), |_| Reply::File);
    let home = cached(
        client_of(&hub),
        ".cache/huggingface/hub",
        &["mtp-m-Q8_0.gguf"],
    );
    for source in ["hf:me/tiny", "hf:me/tiny:Q8_0"] {
        let listed = home.run(&format!("dump --wide {source}")).succeeds();
        assert!(listed.out.ends_with(",m-Q8_0.gguf\n"), "{}", listed.out);
    }
    home.run("dump hf:me/tiny:F16").fails(&["no model there"]);
    home.run("dump hf:me/tiny/eagle3-m-F16.gguf").succeeds();
}

#[test]
fn the_public_hubs_addresses_lead_to_the_endpoint_with_the_token() {
    let hub = Server::start(repository("main", models(&["m.gguf"])), |_| Reply::File);
    // It would catch any request that left for the public hub.
    let proxy = Server::start([], |_| Reply::Silence);
    let home = client_of(&hub).set("HF_TOKEN", TOKEN);
    let home = home.set("https_proxy", &proxy.url);
    for address in [
        "hf.co/me/tiny",
        "huggingface.co/me/tiny/blob/main/m.gguf",
        "hf.co/me/tiny/resolve/main/m.gguf?download=true",
    ] {
        home.run(&format!("dump https://{address}")).succeeds();
    }
    assert_eq!(tokens(&hub), vec![Some(format!("Bearer {TOKEN}")); 4]);
    assert!(proxy.requests().is_empty());
    home.run("dump hf.co/me/tiny").fails(&["write hf:me/tiny"]);
    home.run("dump hf://datasets/me/tiny/m.gguf")
        .fails(&["no repository of a model"]);
}

#[test]
fn the_variables_of_llama_cpp_and_transformers_are_followed() {
    let hub = Server::start(repository("main", models(&["m.gguf"])), |_| Reply::File);
    let home = Home::new().set("MODEL_ENDPOINT", &format!("{}/", hub.url));
    home.run("dump hf:me/tiny").succeeds();
    let home = home.set("TRANSFORMERS_OFFLINE", "1");
    home.run("dump hf:me/tiny")
        .fails(&["unset TRANSFORMERS_OFFLINE"]);
    let home = cached(home.set("LLAMA_CACHE", "llama"), "llama", &["m-Q4.gguf"]);
    let home = cached(home, ".cache/huggingface/hub", &["m-Q8.gguf"]);
    for tag in ["Q4", "Q8"] {
        home.run(&format!("dump hf:me/tiny:{tag}")).succeeds();
    }
    assert_eq!(hub.requests().len(), 2);
}

#[test]
fn a_stale_index_is_passed_over_if_the_repositorys_own_shards_are_all_there() {
    let index = r#"{"weight_map":{"a":"model-1-of-3.safetensors","b":"model-3-of-3.safetensors"}}"#;
    let shard = |number, tensor| {
        let name = format!("4bit/model-{number}-of-2.safetensors");
        (name, safetensors(&[(tensor, "F32", 4, &[1])]))
    };
    let index = ("4bit/model.safetensors.index.json".to_owned(), index.into());
    let mut files = vec![index, shard(1, "a"), shard(2, "b")];
    let hub = Server::start(repository("main", files.clone()), |_| Reply::File);
    for source in [
        "hf:me/tiny",
        &format!("hf:me/tiny/{}", files[0].0),
        &format!("{}/me/tiny/resolve/main/{}", hub.url, files[0].0),
    ] {
        let listed = client_of(&hub).run(&format!("dump {source}")).succeeds();
        assert_says(&listed.err, &["tensors: 2", "index names other files"]);
    }
    files.pop();
    let hub = Server::start(repository("main", files), |_| Reply::File);
    client_of(&hub)
        .run("dump hf:me/tiny")
        .fails(&["2-of-2.safetensors: this shard is missing"]);
}

const TO_LIST: &str = "TOKENROOF_TEST_LIST";

/// The library takes its settings from the environment, so the next test runs again to call it.
fn list(home: &Home, source: &str) -> String {
    let model = home.command("");
    let settings = model.get_envs().map(|(name, value)| (name, value.unwrap()));
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .current_dir(home.path(""))
        .env_clear()
        .envs(settings);
    command.args(["--nocapture", "a_repository_lists_its_models"]);
    let run = Run::of(command.env(TO_LIST, source)).succeeds();
    run.err.trim_end().replace('\n', " ")
}

#[test]
fn a_repository_lists_its_models_on_the_hub_or_else_in_the_cache() {
    if let Some(source) = std::env::var_os(TO_LIST) {
        let reader = Reader::new().all_shards(true);
        for source in reader
            .list(source)
            .inspect_err(|it| eprintln!("{it}"))
            .unwrap_or_default()
        {
            reader.open(&source).unwrap();
            eprintln!("{}", source.display());
        }
        return;
    }
    let mut files = models(&["m-Q4.gguf", "m-UD-Q4.gguf", "mmproj.gguf", "mtp-m-Q4.gguf"]);
    let in_folder = |(name, bytes)| (format!("Q8/{name}"), bytes);
    files.extend(split(2, 1, 64).into_iter().map(in_folder));
    let served = [
        repository("main", files),
        repository("v1", models(&["m.gguf"])),
    ];
    let hub = Server::start(served.concat(), |_| Reply::File);
    let with_cache = |hub| cached(client_of(hub), ".cache/huggingface/hub", &["m-Q4.gguf"]);
    let (home, first) = (with_cache(&hub), "hf:me/tiny/m-Q4.gguf");
    let (small, large) = (
        format!("{first} hf:me/tiny/m-UD-Q4.gguf"),
        "hf:me/tiny/Q8/m-00001-of-00002.gguf",
    );
    assert_eq!(list(&home, "hf:me/tiny"), format!("{large} {small}"));
    assert_eq!(list(&home, "hf:me/tiny:Q4"), small);
    assert_eq!(
        list(&home, &format!("{}/me/tiny/tree/main/Q8", hub.url)),
        large
    );
    assert_eq!(list(&home, "hf:me/tiny@v1"), "hf:me/tiny/m.gguf@v1");
    assert_says(&list(&home, "hf:me/other"), &["not found"]);

    let asked = hub.requests().len();
    assert_eq!(list(&home.set("HF_HUB_OFFLINE", "1"), "hf:me/tiny"), first);
    assert_eq!(hub.requests().len(), asked);
    let failing = Server::start([], |_| Reply::Status(503, "Retry-After: 0".to_owned()));
    assert_eq!(list(&with_cache(&failing), "hf:me/tiny"), first);
}
