//! Which Python runs the worker, and which providers it offers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use tokenroof_ops::params::{ParamError, unknown};

use crate::backend::Failure;

const BUILT_IN: [&str; 3] = ["eager", "compile", "plain"];
const IN_ENVIRONMENT: &[&str] = &["bin/python", "Scripts/python.exe", "python.exe"];
const ON_PATH: &[&str] = if cfg!(windows) {
    &["python3.exe", "python.exe"]
} else {
    &["python3", "python"]
};

#[derive(Clone, Debug)]
pub struct Settings {
    /// An interpreter, or an environment's folder. The active environment's if `None`.
    pub python: Option<PathBuf>,
    /// All built-in providers run unless some are named. Files are added to them.
    pub providers: Vec<Provider>,
    /// How long one request may take before the worker counts as hung.
    pub timeout: Duration,
    /// Times every device by the host's clock between two waits, the one timer that all have.
    pub by_host_clock: bool,
    /// Is given what the worker prints, from another thread.
    pub echo: Option<fn(&[u8])>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            python: None,
            providers: Vec::new(),
            timeout: Duration::from_secs(300),
            by_host_clock: false,
            echo: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Provider {
    BuiltIn(&'static str),
    File(ProviderFile),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ProviderFile {
    name: String,
    path: String,
}

impl std::str::FromStr for Provider {
    type Err = ParamError;

    fn from_str(text: &str) -> Result<Self, ParamError> {
        if let Some(name) = BUILT_IN.iter().find(|it| it.eq_ignore_ascii_case(text)) {
            return Ok(Self::BuiltIn(name));
        }
        let path = Path::new(text);
        let is_path = path.is_file() || path.extension().is_some() || text.contains('/');
        match path.file_stem().filter(|_| is_path) {
            Some(stem) => Ok(Self::File(ProviderFile {
                name: stem.to_string_lossy().into_owned(),
                path: text.to_owned(),
            })),
            None => Err(unknown(
                "provider",
                text,
                BUILT_IN.into_iter().chain(["FILE.py"]),
            )),
        }
    }
}

impl Settings {
    pub(super) fn built_in(&self) -> Vec<&'static str> {
        let named = |name: &&'static str| self.providers.contains(&Provider::BuiltIn(name));
        let all = !BUILT_IN.iter().any(named);
        let chosen = BUILT_IN.into_iter().filter(|name| all || named(name));
        chosen.collect()
    }

    pub(super) fn files(&self) -> Result<Vec<&ProviderFile>, Failure> {
        let mut files: Vec<&ProviderFile> = Vec::new();
        for provider in &self.providers {
            let Provider::File(file @ ProviderFile { name, path }) = provider else {
                continue;
            };
            if files.contains(&file) {
                continue;
            }
            if !Path::new(path).is_file() {
                return Err(Failure(format!(
                    "there is no file {path}; give --provider a Python file"
                )));
            }
            let mut taken = BUILT_IN
                .into_iter()
                .chain(files.iter().map(|file| file.name.as_str()));
            if taken.any(|other| other.eq_ignore_ascii_case(name)) {
                return Err(Failure(format!(
                    "{path} would be a second provider called `{name}`; rename the file"
                )));
            }
            files.push(file);
        }
        Ok(files)
    }

    pub(crate) fn interpreter(&self) -> Result<PathBuf, Failure> {
        let first_in = |folder: &Path, files: &[&str]| {
            let mut paths = files.iter().map(|file| folder.join(file));
            paths.find(|path| path.is_file())
        };
        let inside = |folder: &Path| first_in(folder, IN_ENVIRONMENT);
        if let Some(given) = &self.python {
            return Ok(inside(given).unwrap_or_else(|| given.clone()));
        }
        let active = ["VIRTUAL_ENV", "CONDA_PREFIX"]
            .into_iter()
            .filter_map(std::env::var_os)
            .filter(|folder| !folder.is_empty())
            .find_map(|folder| inside(folder.as_ref()));
        let on_path = || {
            let path = std::env::var_os("PATH")?;
            std::env::split_paths(&path).find_map(|folder| first_in(&folder, ON_PATH))
        };
        active.or_else(on_path).ok_or_else(|| {
            Failure("found no Python; activate an environment that has PyTorch, or name its Python with --python".to_owned())
        })
    }
}
