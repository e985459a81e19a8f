//! `OWNER/REPO[/FILE][@REVISION]`, and which of a repository's files it means.

use std::fmt;

use crate::Error;
use crate::diagnostic::Fault;
use crate::place::stays_inside;
use crate::reader::choice;

const USUAL_REVISION: &str = "main";
/// What the hub holds besides models. No owner has these names.
const OTHER_KINDS: [&str; 4] = ["datasets", "spaces", "kernels", "buckets"];

pub(crate) struct Name {
    /// With any quantisation, as in llama.cpp's `OWNER/REPO:Q4_K_M`.
    pub(crate) repository: String,
    /// A file or a folder in the repository.
    pub(crate) path: Option<String>,
    pub(crate) revision: Option<String>,
}

impl Name {
    /// Takes apart what follows `hf:`, however unsound it is.
    pub(crate) fn split(text: &str) -> Self {
        let (is_uri, text) = (text.starts_with("//"), text.trim_start_matches("//"));
        let text = without_kind(text.trim_end_matches('/'));
        let (head, tail) = after_slashes(text, 2);
        // `OWNER/REPO@REVISION/FILE` is how Hugging Face's own tools order it.
        let (repository, path, revision) = if let Some((repository, _)) = head.split_once('@') {
            let rest = &text[repository.len() + 1..];
            match revision_first(rest) {
                (revision, path) if is_uri || path.is_some_and(choice::is_model_file) => {
                    (repository, path, revision)
                }
                _ => (repository, None, rest),
            }
        } else {
            let ending = tail.and_then(|tail| tail.rsplit_once('@'));
            // A file may have an @ in its name.
            match ending.filter(|(_, revision)| !choice::is_model_file(revision)) {
                Some((path, revision)) => (head, Some(path.trim_end_matches('/')), revision),
                None => (head, tail, USUAL_REVISION),
            }
        };
        match path.and_then(|path| path.split_once(':')) {
            Some((path, tag)) => Self::new(&format!("{repository}:{tag}"), Some(path), revision),
            None => Self::new(repository, path, revision),
        }
    }

    /// The route, such as `blob`, and the name in a path on the hub's site.
    #[cfg(feature = "remote")]
    pub(super) fn of_address(address: &str) -> Option<(Option<&str>, Self)> {
        let decode = crate::place::http::url::decode;
        let (repository, rest) = after_slashes(without_kind(address.trim_end_matches('/')), 2);
        let (owner, _) = repository.split_once('/')?;
        if OTHER_KINDS.contains(&owner) || choice::is_model_file(repository) {
            return None;
        }
        let (route, (revision, path)) = match rest.map(|rest| rest.split_once('/')) {
            Some(parts) => (Some(parts?.0), revision_first(parts?.1)),
            None => (None, (USUAL_REVISION, None)),
        };
        let path = path.map(decode);
        let name = Self::new(&decode(repository), path.as_deref(), &decode(revision));
        Some((route, name))
    }

    fn new(repository: &str, path: Option<&str>, revision: &str) -> Self {
        let revision = revision.replace("%2F", "/").replace("%2f", "/");
        Self {
            repository: repository.to_owned(),
            path: path.filter(|path| !path.is_empty()).map(str::to_owned),
            revision: (revision != USUAL_REVISION).then_some(revision),
        }
    }

    /// One that is safe to join to a folder or a URL.
    pub(crate) fn checked(
        repository: String,
        path: Option<String>,
        revision: Option<String>,
    ) -> Result<Self, Error> {
        let name = Self {
            repository,
            path,
            revision,
        };
        let parts = [name.id(), name.revision()].into_iter();
        let is_sound = parts.chain(name.path.as_deref()).all(stays_inside);
        let advice = match name.id().split_once('/') {
            Some((owner, _)) if OTHER_KINDS.contains(&owner) => {
                "this is no repository of a model; give the file's URL, with /resolve/ in it"
            }
            Some(_) if is_sound => return Ok(name),
            _ => "write hf:OWNER/REPO, with /FILE and @REVISION after it if needed",
        };
        Err(Fault::invalid(advice).at(name))
    }

    /// `OWNER/REPO`.
    pub(super) fn id(&self) -> &str {
        self.repository.split(':').next().unwrap_or_default()
    }

    fn quantisation(&self) -> Option<&str> {
        Some(self.repository.split_once(':')?.1)
    }

    pub(super) fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or(USUAL_REVISION)
    }

    pub(super) fn file(&self) -> Option<&str> {
        self.path.as_deref().filter(|it| choice::is_model_file(it))
    }

    pub(super) fn is_whole_repository(&self) -> bool {
        self.path.is_none() && self.quantisation().is_none()
    }

    /// The name of one file of the same repository and revision.
    pub(crate) fn of_file(&self, file: &str) -> Self {
        Self::new(self.id(), Some(file), self.revision())
    }

    /// The files that the models of this name begin with, among all `files` of the repository.
    pub(super) fn models(&self, files: &[String]) -> Result<Vec<String>, Error> {
        if let Some(file) = files.iter().find(|file| self.path.as_ref() == Some(file)) {
            return Ok(vec![file.clone()]);
        }
        let folder = self.path.as_ref().map(|path| format!("{path}/"));
        let folder = folder.unwrap_or_default();
        let inside = files.iter().filter_map(|file| file.strip_prefix(&folder));
        let inside = Vec::from_iter(inside.filter(|file| stays_inside(file)).map(str::to_owned));
        let mut models = choice::models(&inside);
        let all = models.join(", ");
        if let Some(quantisation) = self.quantisation() {
            models.retain(|file| has_word(file, quantisation));
        }
        if !models.is_empty() {
            return Ok(Vec::from_iter(models.iter().map(|it| folder.clone() + it)));
        }
        if self.is_whole_repository() {
            return Err(choice::no_model("repository").at(self));
        }
        let others = match all.is_empty() {
            true => format!("hf:{}", self.id()),
            false => format!("one of {all:.2000}"),
        };
        Err(Fault::not_found(format!("no model there has this name; try {others}")).at(self))
    }

    /// The file that the one model of this name begins with.
    pub(super) fn choose(&self, files: &[String]) -> Result<String, Error> {
        let models = self.models(files)?;
        let models = Vec::from_iter(models.iter().map(String::as_str));
        let file = choice::only(&models, "repository", |it| self.of_file(it).to_string());
        file.map(str::to_owned).map_err(|fault| fault.at(self))
    }
}

/// `models/OWNER/REPO` is the long form of `OWNER/REPO`.
fn without_kind(text: &str) -> &str {
    let short = text.strip_prefix("models/");
    short.filter(|rest| rest.contains('/')).unwrap_or(text)
}

/// What is before the `count`th slash, and what is after it if there is one.
fn after_slashes(text: &str, count: usize) -> (&str, Option<&str>) {
    match text.match_indices('/').nth(count - 1) {
        Some((at, _)) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

/// Splits `REVISION[/PATH]`. Only the hub's special revisions, such as `refs/pr/1`, have slashes.
fn revision_first(text: &str) -> (&str, Option<&str>) {
    after_slashes(text, if text.starts_with("refs/") { 3 } else { 1 })
}

/// `Q6_K` is a word of `model-Q6_K.gguf`, and not of `model-Q6_K_L.gguf`.
fn has_word(file: &str, word: &str) -> bool {
    let spaced = |text: &str| format!("-{}-", text.to_ascii_lowercase().replace(['.', '/'], "-"));
    spaced(file).contains(&spaced(word))
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "hf:{}", self.id())?;
        let parts = [
            ('/', self.path.as_deref()),
            (':', self.quantisation()),
            ('@', self.revision.as_deref()),
        ];
        for (mark, part) in parts {
            if let Some(part) = part {
                write!(formatter, "{mark}{part}")?;
            }
        }
        Ok(())
    }
}
