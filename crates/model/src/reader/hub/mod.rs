//! Models on Hugging Face: in its local cache, or on the hub.

mod cache;
mod name;
#[cfg(feature = "remote")]
mod online;

use std::env;
use std::path::PathBuf;

use crate::diagnostic::Fault;
use crate::place::{path_setting, setting};
use crate::{Error, Model, Reader};
pub(super) use name::Name;
pub(super) use online::{open_url, shown_at};

/// The public hub's.
pub(super) const HOSTS: [&str; 3] = ["huggingface.co", "www.huggingface.co", "hf.co"];

#[cfg(not(feature = "remote"))]
mod online {
    use super::{Error, Fault, Model, Name, Reader};

    const NO_NETWORK: &str =
        "this build has no network code; turn on tokenroof-model's feature `remote`";

    pub(super) fn open(_: Reader, name: &Name) -> Result<Model, Error> {
        Err(super::not_cached(name, NO_NETWORK))
    }

    pub(super) fn list(name: &Name) -> Result<Vec<String>, Error> {
        Err(super::not_cached(name, NO_NETWORK))
    }

    pub(crate) fn open_url(_: Reader, _: &str) -> Result<Model, Error> {
        Err(Fault::invalid(NO_NETWORK).at("the URL"))
    }

    pub(crate) fn shown_at(_: &str) -> Option<Name> {
        None
    }
}

/// The cache comes first. If its copy cannot be read, as when it lacks a shard, the hub is asked.
pub(super) fn open(reader: Reader, name: &Name) -> Result<Model, Error> {
    match (cache::open(reader, name), offline_switch()) {
        (Some(Ok(model)), _) => Ok(model),
        (Some(failure), switch) if switch.is_some() || !cfg!(feature = "remote") => failure,
        (_, Some(switch)) => Err(off_limits(name, switch)),
        (_, None) => online::open(reader, name),
    }
}

/// The hub comes first, since a cache seldom has all of a repository.
pub(super) fn list(name: &Name) -> Result<Vec<String>, Error> {
    match offline_switch() {
        Some(switch) => cache::list(name).unwrap_or_else(|| Err(off_limits(name, switch))),
        None => online::list(name)
            .or_else(|failure| cache::list(name).and_then(Result::ok).ok_or(failure)),
    }
}

/// The variable that forbids the network, if one does. The first that has a value decides.
fn offline_switch() -> Option<&'static str> {
    let mut switches = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter();
    let switch = switches.find(|switch| setting(switch).is_some())?;
    is_set(switch).then_some(switch)
}

fn off_limits(name: &Name, switch: &str) -> Error {
    let why = format!("the hub is off limits; unset {switch}, or download the model");
    not_cached(name, &why)
}

fn not_cached(name: &Name, why: &str) -> Error {
    let message = format!("this is not in the local Hugging Face cache, and {why}");
    Fault::not_found(message).at(name)
}

fn home() -> Option<PathBuf> {
    let caches =
        || path_setting("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    path_setting("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

fn is_set(switch: &str) -> bool {
    setting(switch)
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}
