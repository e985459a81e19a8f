//! From what a user names to the file that a model begins with.

use std::ffi::OsStr;
use std::path::Path;

use super::{Reader, choice, folder, hub, ollama};
use crate::diagnostic::Fault;
use crate::place::Place;
use crate::{Error, Model};

pub(super) fn open(reader: Reader, source: &OsStr) -> Result<Model, Error> {
    let (path, text) = (Path::new(source), source.to_string_lossy());
    let after = |prefix: &str| {
        let (start, rest) = text.split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix).then_some(rest)
    };
    let file = if text == "-" {
        return reader.read(&Place::Stdin);
    } else if path.is_dir() {
        folder::only_model(path)
    } else if path.exists() {
        Ok(path.to_owned())
    } else if let Some(name) = after("hf:") {
        return hub::open(reader, name.trim_start_matches("//"));
    } else if after("https://").or(after("http://")).is_some() {
        return hub::open_url(reader, &text);
    } else if let Some(name) = after("ollama:") {
        ollama::find(name.trim_start_matches("//"))
    } else if let Some(blob) = ollama::find_if_installed(&text) {
        blob
    } else if let Some(advice) = other_meaning(&text) {
        Err(Fault::not_found(format!("no such file; {advice}")))
    } else {
        Ok(path.to_owned())
    };
    let reader = reader.all_shards(reader.all_shards || path.is_dir());
    reader.read(&Place::Path(file.map_err(|fault| fault.at(&text))?))
}

/// Advice on a name that is no file, if it does not look meant as one.
fn other_meaning(name: &str) -> Option<String> {
    if choice::is_model_file(name) || name.starts_with(['.', '/', '~']) {
        return None;
    }
    match name.split('/').count() {
        1 if name.contains(':') => {
            Some("check the path, or for a model of Ollama's, `ollama list`".to_owned())
        }
        2 => Some(format!(
            "check the path, or for a repository on Hugging Face, write hf:{name}"
        )),
        _ => None,
    }
}
