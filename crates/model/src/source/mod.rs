//! From what a user names to the file that a model begins with.

mod choice;
mod folder;
mod foreign;
#[cfg(feature = "remote")]
mod http;
mod hub;
mod ollama;
mod place;

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::diagnostic::Fault;
use crate::{Error, ErrorKind, Model, Reader};
pub(crate) use foreign::not_a_model;
pub(crate) use place::Place;

pub(crate) fn open(reader: Reader, source: &OsStr) -> Result<Model, Error> {
    let (path, text) = (Path::new(source), source.to_string_lossy());
    let after = |prefix: &str| {
        let (start, rest) = text.split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix).then_some(rest)
    };
    if text == "-" {
        reader.read(&Place::Stdin)
    } else if path.is_dir() {
        let file = folder::only_model(path).map_err(|fault| fault.at(&text))?;
        reader.all_shards(true).read(&Place::Path(file))
    } else if path.exists() {
        reader.read(&Place::Path(path.to_owned()))
    } else if let Some(name) = after("hf:") {
        hub::open(reader, name.trim_start_matches("//"))
    } else if after("https://").or(after("http://")).is_some() {
        hub::open_url(reader, &text)
    } else if let Some(name) = after("ollama:") {
        let blob = ollama::find(name.trim_start_matches("//")).map_err(|fault| fault.at(&text))?;
        reader.read(&Place::Path(blob))
    } else if let Some(blob) = ollama::find_if_installed(&text) {
        reader.read(&Place::Path(blob.map_err(|fault| fault.at(&text))?))
    } else if let Some(advice) = other_meaning(&text) {
        Err(Fault::not_found(format!("no such file; {advice}")).at(&text))
    } else {
        reader.read(&Place::Path(path.to_owned()))
    }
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

/// Whether a name from a file or a server is safe to join to a folder or a URL.
pub(crate) fn stays_inside(name: &str) -> bool {
    !name.contains(['\\', ':']) && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// An environment variable, unless it is blank.
fn setting(name: &str) -> Option<String> {
    Some(env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn path_setting(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
    match path.strip_prefix("~") {
        Ok(rest) => Some(env::home_dir()?.join(rest)),
        Err(_) => Some(path),
    }
}

fn invalid(message: impl Into<String>) -> Fault {
    Fault::new(ErrorKind::InvalidSource, message)
}
