//! Where one file is, and the settings that tell where to look.

#[cfg(feature = "remote")]
pub(crate) mod http;

use std::env;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use crate::ErrorKind;
use crate::diagnostic::Fault;

pub(crate) enum Place {
    Path(PathBuf),
    Stdin,
    #[cfg(feature = "remote")]
    Remote(http::Remote),
}

/// A file from its start, and its length unless it is a stream.
type Opened = (Box<dyn Read>, Option<u64>);

impl Place {
    /// How messages name the file.
    pub(crate) fn location(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            Self::Stdin => "stdin".to_owned(),
            #[cfg(feature = "remote")]
            Self::Remote(remote) => remote.url.to_string(),
        }
    }

    /// The name without its folder.
    pub(crate) fn name(&self) -> String {
        let location = self.location();
        let name = Path::new(&location).file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    pub(crate) fn sibling(&self, name: &str) -> Option<Self> {
        match self {
            Self::Path(path) => Some(Self::Path(path.with_file_name(name))),
            Self::Stdin => None,
            #[cfg(feature = "remote")]
            Self::Remote(remote) => Some(Self::Remote(remote.sibling(name))),
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::Path(_) | Self::Stdin)
    }

    pub(crate) fn open(&self) -> Result<Opened, Fault> {
        match self {
            Self::Path(path) => {
                let file = File::open(path)?;
                let metadata = file.metadata()?;
                Ok((Box::new(file), metadata.is_file().then_some(metadata.len())))
            }
            Self::Stdin if io::stdin().is_terminal() => Err(Fault::invalid(
                "this is a terminal; pipe a model into the command",
            )),
            Self::Stdin => Ok((Box::new(io::stdin()), redirected_len())),
            #[cfg(feature = "remote")]
            Self::Remote(remote) => {
                let download = remote.download(http::Extent::Header)?;
                let len = download.len();
                Ok((Box::new(download), len))
            }
        }
    }

    /// The whole of a small text file, without any byte order mark.
    pub(crate) fn text(&self, max_bytes: u64) -> Result<String, Fault> {
        let stream = match self {
            #[cfg(feature = "remote")]
            Self::Remote(remote) => Box::new(remote.download(http::Extent::Whole)?),
            _ => self.open()?.0,
        };
        let mut bytes = Vec::new();
        if stream.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
            let message = format!(
                "the file is longer than the limit of {max_bytes} bytes; check that it is the right one"
            );
            return Err(Fault::new(ErrorKind::Corrupt, message));
        }
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }
}

/// Whether a name from a file or a server is safe to join to a folder or a URL.
pub(crate) fn stays_inside(name: &str) -> bool {
    !name.contains(['\\', ':']) && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// An environment variable, unless it is blank.
pub(crate) fn setting(name: &str) -> Option<String> {
    Some(env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) fn path_setting(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
    match path.strip_prefix("~") {
        Ok(rest) => Some(env::home_dir()?.join(rest)),
        Err(_) => Some(path),
    }
}

/// The bytes left on standard input, if a file was redirected there.
#[cfg(unix)]
fn redirected_len() -> Option<u64> {
    use std::io::Seek;
    use std::os::fd::AsFd;

    let mut file = File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    let metadata = file.metadata().ok().filter(std::fs::Metadata::is_file)?;
    metadata.len().checked_sub(file.stream_position().ok()?)
}

#[cfg(not(unix))]
fn redirected_len() -> Option<u64> {
    None
}
