//! `OWNER/REPO[/FILE][@REVISION]`, and which of a repository's files it means.

use std::fmt;

use crate::Error;
use crate::diagnostic::Fault;
use crate::place::stays_inside;
use crate::reader::choice;

pub(super) struct Name<'a> {
    pub(super) repository: &'a str,
    /// A file or a folder in the repository, or nothing.
    pub(super) path: &'a str,
    /// As in llama.cpp's `OWNER/REPO:Q4_K_M`.
    quantisation: Option<&'a str>,
    pub(super) revision: &'a str,
}

impl<'a> Name<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, Fault> {
        let (rest, revision) = text.rsplit_once('@').unwrap_or((text, "main"));
        let (rest, quantisation) = match rest.split_once(':') {
            Some((rest, quantisation)) => (rest, Some(quantisation)),
            None => (rest, None),
        };
        let rest = rest.trim_end_matches('/');
        let (repository, path) = match rest.match_indices('/').nth(1) {
            Some((at, _)) => (&rest[..at], &rest[at + 1..]),
            None => (rest, ""),
        };
        // `hf://OWNER/REPO@REVISION/FILE` is how Hugging Face's own tools order it.
        let (path, revision) = match revision.split_once('/') {
            Some((revision, file)) if path.is_empty() && choice::is_model_file(file) => {
                (file, revision)
            }
            _ => (path, revision),
        };
        let sound = repository.contains('/') && stays_inside(rest) && stays_inside(revision);
        if !sound || !(path.is_empty() || stays_inside(path)) {
            return Err(Fault::invalid(
                "write hf:OWNER/REPO, with /FILE and @REVISION after it if needed",
            ));
        }
        Ok(Self {
            repository,
            path,
            quantisation,
            revision,
        })
    }

    pub(super) fn is_file(&self) -> bool {
        choice::is_model_file(self.path)
    }

    pub(super) fn is_whole_repository(&self) -> bool {
        self.path.is_empty() && self.quantisation.is_none()
    }

    /// The file that the model begins with, among all `files` of the repository.
    pub(super) fn choose(&self, files: &[String]) -> Result<String, Error> {
        if files.iter().any(|file| file == self.path) {
            return Ok(self.path.to_owned());
        }
        let folder = match self.path {
            "" => String::new(),
            path => format!("{path}/"),
        };
        let inside = files.iter().filter_map(|file| file.strip_prefix(&folder));
        let inside = Vec::from_iter(inside.filter(|file| stays_inside(file)).map(str::to_owned));
        let mut models = choice::models(&inside);
        let all = models.join(", ");
        if let Some(quantisation) = self.quantisation {
            models.retain(|file| has_word(file, quantisation));
        }
        if models.is_empty() && !self.is_whole_repository() {
            let others = match all.is_empty() {
                true => format!("hf:{}", self.repository),
                false => format!("one of {all:.2000}"),
            };
            let message = format!("no model there has this name; try {others}");
            return Err(Fault::not_found(message).at(self));
        }
        let spell = |file: &str| {
            let name = Name {
                path: &format!("{folder}{file}"),
                quantisation: None,
                ..*self
            };
            name.to_string()
        };
        let file = choice::only(&models, "repository", spell).map_err(|fault| fault.at(self))?;
        Ok(format!("{folder}{file}"))
    }
}

/// `Q6_K` is a word of `model-Q6_K.gguf`, and not of `model-Q6_K_L.gguf`.
fn has_word(file: &str, word: &str) -> bool {
    let spaced = |text: &str| format!("-{}-", text.to_ascii_lowercase().replace(['.', '/'], "-"));
    spaced(file).contains(&spaced(word))
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "hf:{}", self.repository)?;
        if !self.path.is_empty() {
            write!(formatter, "/{}", self.path)?;
        }
        if let Some(quantisation) = self.quantisation {
            write!(formatter, ":{quantisation}")?;
        }
        if self.revision != "main" {
            write!(formatter, "@{}", self.revision)?;
        }
        Ok(())
    }
}
