//! From what a user names to the file that a model begins with.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::hub::{self, Name};
use super::{Reader, choice, folder, ollama};
use crate::diagnostic::Fault;
use crate::place::Place;
use crate::{Error, Model};

/// What kind of thing a source names, as [`Reader::open`] understands it.
///
/// ```
/// use tokenroof_model::Source;
///
/// let source = Source::of("hf:me/tiny/Q8_0/tiny.gguf@v2".as_ref());
/// let Source::Hub { repository, file, revision } = source else { panic!() };
/// assert_eq!(repository, "me/tiny");
/// assert_eq!(file.as_deref(), Some("Q8_0/tiny.gguf"));
/// assert_eq!(revision.as_deref(), Some("v2"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A file or a folder. So is anything that has no other meaning, even if it does not exist.
    Path,
    /// Standard input.
    Stdin,
    /// A file on a web server.
    Url,
    /// A repository on Hugging Face, by an `hf:` name or by the address of one of its pages.
    Hub {
        /// `OWNER/REPO`, followed by `:QUANTISATION` if the source has one, as llama.cpp's `-hf`
        /// takes it.
        repository: String,
        /// A file or a folder in the repository.
        file: Option<String>,
        /// The branch, tag or commit, unless it is `main`.
        revision: Option<String>,
    },
    /// A model in the local Ollama store.
    Ollama {
        /// As Ollama's own commands take it, without `ollama:`.
        name: String,
    },
}

impl Source {
    /// Tells what `source` names, without the network and without checking that it can be read.
    ///
    /// This looks at the disk: a path that exists comes before any other meaning, and a name
    /// without `ollama:` is Ollama's only if its store has such a model.
    pub fn of(source: &OsStr) -> Self {
        let text = source.to_string_lossy();
        let after = |prefix: &str| {
            let (start, rest) = text.split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then_some(rest)
        };
        if text == "-" {
            Self::Stdin
        } else if Path::new(source).exists() {
            Self::Path
        } else if let Some(name) = after("hf:") {
            Self::on_hub(Name::split(name))
        } else if after("https://").or(after("http://")).is_some() {
            hub::shown_at(&text).map_or(Self::Url, Self::on_hub)
        } else if let Some(name) = after("ollama:") {
            let name = name.trim_start_matches("//").to_owned();
            Self::Ollama { name }
        } else if ollama::is_installed(&text) {
            Self::Ollama { name: text.into() }
        } else {
            Self::Path
        }
    }

    fn on_hub(name: Name) -> Self {
        Self::Hub {
            repository: name.repository,
            file: name.path,
            revision: name.revision,
        }
    }
}

pub(super) fn open(reader: Reader, source: &OsStr) -> Result<Model, Error> {
    let (path, text) = (Path::new(source), source.to_string_lossy());
    match Source::of(source) {
        Source::Path if path.is_dir() => {
            let file = folder::only_model(path).map_err(|fault| fault.at(&text))?;
            reader.all_shards(true).read(&Place::Path(file))
        }
        Source::Path => match other_meaning(&text).filter(|_| !path.exists()) {
            Some(advice) => Err(Fault::not_found(format!("no such file; {advice}")).at(&text)),
            None => reader.read(&Place::Path(path.to_owned())),
        },
        Source::Stdin => reader.read(&Place::Stdin),
        Source::Url => hub::open_url(reader, &text),
        Source::Hub {
            repository,
            file,
            revision,
        } => hub::open(reader, &Name::checked(repository, file, revision)?),
        Source::Ollama { name } => ollama::open(reader, &name, &text),
    }
}

pub(super) fn list(source: &OsStr) -> Result<Vec<OsString>, Error> {
    let path = Path::new(source);
    match Source::of(source) {
        Source::Path if path.is_dir() => {
            let files = folder::models(path).map_err(|fault| fault.at(path.display()))?;
            Ok(files.into_iter().map(OsString::from).collect())
        }
        Source::Hub {
            repository,
            file,
            revision,
        } if !file.as_deref().is_some_and(choice::is_model_file) => {
            let name = Name::checked(repository, file, revision)?;
            let spell = |file: &String| name.of_file(file).to_string().into();
            Ok(hub::list(&name)?.iter().map(spell).collect())
        }
        _ => Ok(vec![source.to_owned()]),
    }
}

/// Advice on a name that is no file, if it does not look meant as one.
fn other_meaning(name: &str) -> Option<String> {
    if choice::is_model_file(name) || name.starts_with(['.', '/', '~']) {
        return None;
    }
    let on_hub = name.split_once('/').filter(|it| hub::HOSTS.contains(&it.0));
    let name = on_hub.map_or(name, |(_, repository)| repository);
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
