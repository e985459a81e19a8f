//! What can be wrong with a file: errors stop the reading, warnings do not.

use std::{fmt, io};

/// Why a model could not be read. Displays the file, the cause and what to do next.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file could not be opened or read.
    Io(io::ErrorKind),
    /// The file is something else, such as a Git LFS pointer or a web page.
    NotAModel,
    /// The format's version is unknown.
    Unsupported,
    /// The file ends inside its header.
    Truncated,
    /// The header makes no sense, or passes one of the reader's limits.
    Corrupt,
    /// A split model lacks a shard, or its shards do not belong together.
    Shards,
    /// The source holds several models, and one must be named.
    Ambiguous,
    /// The source is misspelt, or a setting that it needs is.
    InvalidSource,
    /// The server wants a token, or refuses the one given.
    Denied,
    /// The server could not be reached, or its answer could not be used.
    Network,
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.kind == ErrorKind::Io(io::ErrorKind::NotFound)
    }

    pub(crate) fn into_warning(self, kind: WarningKind) -> Warning {
        let message = self.message;
        Warning { kind, message }
    }
}

/// An [`Error`] that has yet to be told which file it is about.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.1)]
pub(crate) struct Fault(Box<(ErrorKind, String)>);

impl Fault {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    #[cold]
    pub(crate) fn corrupt(cause: impl fmt::Display) -> Self {
        let message =
            format!("the header is corrupt: {cause}; download or convert the model again");
        Self::new(ErrorKind::Corrupt, message)
    }

    #[cold]
    pub(crate) fn truncated(len: u64, detail: &str) -> Self {
        let message = format!(
            "the file is truncated: it ends inside its header, after {len} bytes{detail}; finish \
             or repeat the download"
        );
        Self::new(ErrorKind::Truncated, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Io(io::ErrorKind::NotFound), message)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidSource, message)
    }

    pub(crate) fn at(self, location: impl fmt::Display) -> Error {
        let (kind, message) = (self.0.0, format!("{location}: {self}"));
        Error { kind, message }
    }
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        // A remote file's reader has already said what went wrong.
        let cause = match cause.downcast::<Self>() {
            Ok(fault) => return fault,
            Err(cause) => cause,
        };
        let message = match cause.kind() {
            io::ErrorKind::NotFound => "no such file; check the path".to_owned(),
            _ => format!("cannot read the file: {cause}"),
        };
        Self::new(ErrorKind::Io(cause.kind()), message)
    }
}

/// Something amiss in a file that could be listed all the same. Displays the file and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    kind: WarningKind,
    message: String,
}

/// The kinds of [`Warning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WarningKind {
    /// The file is GGUF version 1 or 2.
    OldVersion,
    /// A metadata key appears more than once.
    RepeatedKey,
    /// A tensor name appears more than once.
    RepeatedTensor,
    /// A tensor name is not UTF-8.
    InvalidName,
    /// Some sizes could not be calculated from the type; see [`SizeSource`](crate::SizeSource).
    InexactSize,
    /// Tensors overlap, or bytes other than padding belong to no tensor.
    SizeMismatch,
    /// The header is whole, but the file ends before its tensors do.
    MissingData,
    /// A shard of the set is not there, so its tensors are not listed.
    MissingShard,
    /// The size that the header states for a tensor is not that of its type and shape.
    WrongSize,
    /// The `config.json` beside a safetensors file could not be used.
    InvalidConfig,
    /// A safetensors index describes other files than those that were read, and was passed over.
    StaleIndex,
}

impl Warning {
    /// The kind of problem.
    pub fn kind(&self) -> WarningKind {
        self.kind
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// Collects the warnings about one file.
pub(crate) struct Warnings<'a> {
    location: &'a str,
    pub(crate) list: Vec<Warning>,
}

impl<'a> Warnings<'a> {
    pub(crate) fn about(location: &'a str) -> Self {
        Self {
            location,
            list: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, kind: WarningKind, message: String) {
        let message = format!("{}: {message}", self.location);
        self.list.push(Warning { kind, message });
    }

    /// One warning for any number of like cases, so that a bad file cannot flood the terminal.
    pub(crate) fn add_first<T>(
        &mut self,
        kind: WarningKind,
        cases: impl IntoIterator<Item = T>,
        describe: impl FnOnce(T) -> String,
    ) {
        let mut cases = cases.into_iter();
        let Some(first) = cases.next() else { return };
        let message = match cases.count() {
            0 => describe(first),
            more => format!("{} (and {more} more like it)", describe(first)),
        };
        self.add(kind, message);
    }
}
