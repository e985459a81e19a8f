//! Why a command left nothing to record.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tokenroof_probe::spool::FOLDER_VARIABLE;

use super::{Reach, Recording};
use crate::Obstacle;

/// In a stripped program too, ggml's assertions name its source files.
const GGML_MARK: &[u8] = b"ggml-backend.cpp";
/// A program with GPU kernels inside can be larger; the mark comes before them.
const MAX_SEARCHED_BYTES: u64 = 128 << 20;

pub fn obstacle(command: &[OsString], recording: &Recording) -> Obstacle {
    let names = |programs: &[&str]| {
        let mut paths = command.iter().map(Path::new);
        paths.any(|path| programs.iter().any(|program| path.ends_with(program)))
    };
    let program = command.first().and_then(|name| locate(Path::new(name)));
    match recording.reach {
        Reach::Library if !recording.info.notices.is_empty() => Obstacle::Noticed,
        Reach::Library if recording.status.success() => Obstacle::RanNoModel,
        Reach::Library => Obstacle::FailedBeforeModel,
        _ if names(&["docker", "podman", "nerdctl", "docker-compose"]) => Obstacle::Container,
        _ if names(&["ollama"]) && !names(&["serve"]) => Obstacle::OllamaClient,
        _ if names(&["sudo", "doas", "pkexec"]) => Obstacle::Sudo,
        _ if program.is_some_and(|program| holds_ggml(&program)) => Obstacle::StaticGgml,
        _ if !recording.status.success() => Obstacle::FailedBeforeGgml,
        _ => Obstacle::Unknown,
    }
}

fn locate(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return Some(program.to_owned());
    }
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

fn holds_ggml(program: &Path) -> bool {
    let mut bytes = Vec::new();
    let read =
        File::open(program).and_then(|file| file.take(MAX_SEARCHED_BYTES).read_to_end(&mut bytes));
    let holds = |mark: &[u8]| bytes.windows(mark.len()).any(|part| part == mark);
    read.is_ok()
        && bytes.starts_with(b"\x7fELF")
        && holds(GGML_MARK)
        // tokenroof holds the mark in order to look for it.
        && !holds(FOLDER_VARIABLE.as_bytes())
}
