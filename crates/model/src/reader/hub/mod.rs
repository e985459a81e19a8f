//! Models on Hugging Face: in its local cache, else on the hub.

mod cache;
mod name;
#[cfg(feature = "remote")]
mod online;

use std::env;
use std::path::PathBuf;

use crate::diagnostic::Fault;
use crate::place::{path_setting, setting};
use crate::{Error, Model, Reader};
use name::Name;
#[cfg(feature = "remote")]
pub(super) use online::open_url;

pub(super) fn open(reader: Reader, text: &str) -> Result<Model, Error> {
    let name = Name::parse(text).map_err(|fault| fault.at(format!("hf:{text}")))?;
    let offline = !cfg!(feature = "remote") || is_set("HF_HUB_OFFLINE");
    match cache::open(reader, &name, offline) {
        Some(outcome) => outcome,
        #[cfg(feature = "remote")]
        None if !offline => online::open(reader, &name),
        None => {
            let message = "this is not in the local Hugging Face cache, and the hub is off limits; \
                           unset HF_HUB_OFFLINE, or download the model";
            Err(Fault::not_found(message).at(name))
        }
    }
}

#[cfg(not(feature = "remote"))]
pub(super) fn open_url(_: Reader, _: &str) -> Result<Model, Error> {
    let message = "this build has no network code; turn on tokenroof-model's feature `remote`";
    Err(Fault::invalid(message).at("the URL"))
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
