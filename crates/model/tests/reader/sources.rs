//! Telling sources apart, and listing their models.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use tokenroof_model::{ErrorKind, Reader, Source};

#[test]
fn a_name_on_the_hub_is_split_in_each_of_its_spellings() {
    for (text, parts) in [
        ("hf:me/tiny@main", "me/tiny"),
        ("hf://models/me/tiny/", "me/tiny"),
        ("hf:me/tiny:Q8_0@v1", "me/tiny:Q8_0 @v1"),
        ("hf:me/tiny/big:Q8_0", "me/tiny:Q8_0 /big"),
        ("hf:me/tiny@fix/typo", "me/tiny @fix/typo"),
        (
            "hf:me/tiny/a/m.gguf@fix/typo",
            "me/tiny /a/m.gguf @fix/typo",
        ),
        ("hf:me/tiny/m@2.gguf", "me/tiny /m@2.gguf"),
        ("hf://me/tiny@fix%2Ftypo/Q8_0", "me/tiny /Q8_0 @fix/typo"),
        ("hf://me/tiny@refs/pr/1", "me/tiny @refs/pr/1"),
        (
            "HF://me/tiny@refs/pr/1/a/m.gguf",
            "me/tiny /a/m.gguf @refs/pr/1",
        ),
    ] {
        let Source::Hub {
            repository,
            file,
            revision,
        } = Source::of(text.as_ref())
        else {
            panic!("{text}");
        };
        let marked = |mark, part: Option<String>| part.map(|part| format!(" {mark}{part}"));
        let rest = [marked('/', file), marked('@', revision)];
        let rest = String::from_iter(rest.into_iter().flatten());
        assert_eq!(repository + &rest, parts);
    }
}

#[test]
fn other_sources_are_told_apart() {
    let name = "me/tiny:1b".to_owned();
    for (text, source) in [
        ("-", Source::Stdin),
        (".", Source::Path),
        ("absent.gguf", Source::Path),
        ("https://host.invalid/me/tiny", Source::Url),
        ("ollama://me/tiny:1b", Source::Ollama { name }),
    ] {
        assert_eq!(Source::of(text.as_ref()), source);
    }
}

/// What a folder of empty `files` lists.
fn listed(files: &str) -> Result<String, ErrorKind> {
    let folder = TempDir::new().unwrap();
    for path in files.split_whitespace().map(|it| folder.path().join(it)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    let sources = Reader::new().list(folder.path()).map_err(|it| it.kind())?;
    let name = |source| {
        let path = PathBuf::from(source);
        let name = path.strip_prefix(&folder).unwrap().to_str().unwrap();
        name.replace('\\', "/")
    };
    Ok(Vec::from_iter(sources.into_iter().map(name)).join(" "))
}

#[test]
fn a_folder_lists_each_model_once_and_no_companion_of_one() {
    for (files, models) in [
        (
            "m-Q4.gguf Q8/m-2-of-2.gguf Q8/m-1-of-2.gguf mmproj-f16.gguf imatrix.gguf .old/m.gguf",
            "Q8/m-1-of-2.gguf m-Q4.gguf",
        ),
        (
            "m-MTP-Q8.gguf mtp-m.gguf eagle3-m.gguf dflash-m.gguf drafts/dspark-m.gguf",
            "m-MTP-Q8.gguf",
        ),
        ("mtp-m.gguf mmproj.gguf", "mtp-m.gguf"),
        ("mmproj.gguf", "mmproj.gguf"),
        (
            "a/model.safetensors.index.json a/model-1-of-1.safetensors a/consolidated.safetensors \
             a/original/model.safetensors ab/model.safetensors ab/model.safetensors.index.json",
            "a/model.safetensors.index.json ab/model.safetensors",
        ),
    ] {
        assert_eq!(listed(files).unwrap(), models);
    }
    assert_eq!(listed("README.md"), Err(ErrorKind::NotAModel));
}

#[test]
fn a_source_of_one_model_is_listed_as_it_was_given() {
    for source in [
        "m-2-of-2.gguf",
        "-",
        "https://host.invalid/m.gguf?key=1",
        "hf://me/tiny@main/m.gguf",
        "ollama:tiny",
    ] {
        assert_eq!(Reader::new().list(source).unwrap(), [source]);
    }
}
