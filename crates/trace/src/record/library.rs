//! Puts the embedded probe where the loader can find it.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use tokenroof_probe::LIBRARY;

use super::system;

const PRELOAD_VARIABLE: &str = "LD_PRELOAD";

pub(super) struct Library {
    path: PathBuf,
    _in_memory: Option<File>,
}

impl Library {
    /// A file in the cache folder also serves programs that start after the launcher has ended.
    pub(super) fn install() -> io::Result<Self> {
        if let Some(path) = cache_folder().and_then(|folder| install_in(&folder)) {
            return Ok(Self {
                path,
                _in_memory: None,
            });
        }
        let (mut file, path) = system::file_in_memory("tokenroof-probe")?;
        file.write_all(LIBRARY)?;
        Ok(Self {
            path,
            _in_memory: Some(file),
        })
    }

    /// After the user's own libraries, some of which must come first.
    pub(super) fn preload(&self, command: &mut Command) {
        let mut list = match command.get_envs().find(|it| it.0 == PRELOAD_VARIABLE) {
            Some((_, given)) => given.unwrap_or_default().to_owned(),
            None => env::var_os(PRELOAD_VARIABLE).unwrap_or_default(),
        };
        if !list.is_empty() {
            list.push(":");
        }
        list.push(&self.path);
        command.env(PRELOAD_VARIABLE, list);
    }
}

fn cache_folder() -> Option<PathBuf> {
    let absolute = |name| Some(PathBuf::from(env::var_os(name)?)).filter(|it| it.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    // The loader splits its list at spaces and colons, and expands what follows a dollar.
    let plain = !cache.to_string_lossy().contains([' ', ':', '$']);
    plain.then(|| cache.join("tokenroof"))
}

fn install_in(folder: &Path) -> Option<PathBuf> {
    fs::create_dir_all(folder).ok()?;
    // Whoever else could write there could run code in the traced program.
    let owner = folder.metadata().ok()?;
    if owner.uid() != geteuid().as_raw() || owner.permissions().mode() & 0o002 != 0 {
        return None;
    }
    let path = folder.join(format!("probe-{:08x}.so", crc32fast::hash(LIBRARY)));
    if !fs::read(&path).is_ok_and(|bytes| bytes == LIBRARY) {
        let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
        file.write_all(LIBRARY).ok()?;
        file.persist(&path).ok()?;
    }
    let mount = statvfs(&path).ok()?.f_flag;
    (!mount.contains(StatVfsMountFlags::NOEXEC)).then_some(path)
}

/// Whether a mapping with this path is the probe, from a folder or from memory.
pub(super) fn is_probe(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("probe-") || name.contains("tokenroof-probe")
}
