//! Why a command leaves nothing to record, found out while it runs if that can be.

use std::collections::{BTreeSet, HashMap};
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use tokenroof_probe::spool::FOLDER_VARIABLE;

use super::{Reach, library};
use crate::{Info, Obstacle};

/// In a stripped program too, ggml's assertions name its source files.
const GGML_MARK: &str = "ggml-backend.c";
const DIFFUSION_MARK: &str = "stable-diffusion.cpp";
/// Only libraries with one of these in their names are searched, since others can be gigabytes.
const HOSTS: [&str; 4] = ["llama", "kobold", "whisper", "diffusion"];
/// They run the word after them.
const WRAPPERS: [&str; 6] = ["sh", "bash", "env", "time", "nice", "nohup"];
/// A program with GPU kernels inside can be larger; the mark comes before them.
const MAX_SEARCHED_BYTES: u64 = 128 << 20;
/// A program that can be traced has called ggml by then.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Scout {
    program: PathBuf,
    arguments: Vec<OsString>,
    /// What each program or library that was searched holds.
    files: HashMap<PathBuf, Option<Obstacle>>,
    /// With the time since which it has been seen.
    suspected: Option<(Obstacle, Instant)>,
    last_seen: Option<Obstacle>,
    is_told: bool,
}

impl Scout {
    pub(super) fn new(command: &Command) -> Self {
        Self {
            program: command.get_program().into(),
            arguments: command.get_args().map(OsString::from).collect(),
            files: HashMap::new(),
            suspected: None,
            last_seen: None,
            is_told: false,
        }
    }

    /// For as long as no process has called ggml. It gives an obstacle once.
    pub(super) fn look(&mut self, command: u32) -> Option<Obstacle> {
        let family = family(command);
        let seen = self
            .in_command()
            .or_else(|| family.iter().find_map(|&pid| self.in_process(pid)));
        // A script may start a server and then its client.
        let has_server = || family.iter().any(|&pid| is_ollama_server(&words_of(pid)));
        let seen = seen.filter(|&it| it != Obstacle::OllamaClient || !has_server());
        if seen != self.suspected.map(|(obstacle, _)| obstacle) {
            self.suspected = seen.map(|obstacle| (obstacle, Instant::now()));
        }
        self.last_seen = seen.or(self.last_seen);
        let (obstacle, since) = self.suspected?;
        (since.elapsed() >= PATIENCE && !std::mem::replace(&mut self.is_told, true))
            .then_some(obstacle)
    }

    /// Once the command has ended.
    pub(super) fn explain(
        mut self,
        reach: Reach,
        info: &Info,
        status: ExitStatus,
    ) -> Option<Obstacle> {
        Some(match reach {
            Reach::Steps => return None,
            Reach::Library if !info.notices.is_empty() => Obstacle::Noticed,
            Reach::Library if status.success() => Obstacle::RanNoModel,
            Reach::Library => Obstacle::FailedBeforeModel,
            Reach::Nothing => {
                let (known, program) =
                    (self.in_command().or(self.last_seen), locate(&self.program));
                known
                    .or_else(|| self.in_file(&program?))
                    .unwrap_or(match status.success() {
                        _ if file_name(&self.program) == "ollama" => Obstacle::RanNoModel,
                        true => Obstacle::Unknown,
                        false => Obstacle::FailedBeforeGgml,
                    })
            }
        })
    }

    fn in_command(&self) -> Option<Obstacle> {
        let words = [self.program.as_os_str()]
            .into_iter()
            .chain(self.arguments.iter().map(OsString::as_os_str));
        let is_lead =
            |word: &&str| word.contains('=') || WRAPPERS.contains(&file_name(word.as_ref()));
        let words = words
            .filter_map(|word| word.to_str())
            .skip_while(is_lead)
            .map(str::to_owned);
        by_name(&Vec::from_iter(words))
    }

    fn in_process(&mut self, pid: u32) -> Option<Obstacle> {
        let process = PathBuf::from(format!("/proc/{pid}"));
        if let Some(obstacle) = by_name(&words_of(pid)) {
            return Some(obstacle);
        }
        let program = fs::read_link(process.join("exe")).ok()?;
        let maps = fs::read_to_string(process.join("maps")).ok()?;
        let mapped = BTreeSet::from_iter(
            maps.lines()
                .filter_map(|line| Some(Path::new(&line[line.find('/')?..]))),
        );
        if mapped
            .iter()
            .any(|path| file_name(path).starts_with("libggml"))
        {
            let has_probe = mapped.iter().any(|path| library::is_probe(path));
            return (!has_probe).then_some(Obstacle::ProbeRemoved);
        }
        // A library's ggml may yet be reached, but not if it has opened a model unheard.
        let open = fs::read_dir(process.join("fd"))
            .ok()?
            .flatten()
            .filter_map(|it| fs::read_link(it.path()).ok());
        let is_model = |path: &Path| {
            path.extension()
                .is_some_and(|it| it == "gguf" || it == "llamafile")
        };
        let has_model =
            mapped.iter().copied().any(is_model) || open.into_iter().any(|it| is_model(&it));
        let libraries = mapped
            .into_iter()
            .filter(|path| has_model && HOSTS.iter().any(|it| file_name(path).contains(it)));
        [&*program]
            .into_iter()
            .chain(libraries)
            .find_map(|path| self.in_file(path))
    }

    fn in_file(&mut self, path: &Path) -> Option<Obstacle> {
        // Ollama has ggml inside itself, but loads the CPU's kernels from a library.
        if file_name(path) == "ollama" || file_name(path).ends_with(".gguf") || !path.is_file() {
            return None;
        }
        *self.files.entry(path.to_owned()).or_insert_with(|| {
            let mut bytes = Vec::new();
            File::open(path)
                .ok()?
                .take(MAX_SEARCHED_BYTES)
                .read_to_end(&mut bytes)
                .ok()?;
            // tokenroof holds the marks in order to look for them.
            let has_ggml = || holds(&bytes, GGML_MARK) && !holds(&bytes, FOLDER_VARIABLE);
            match &bytes[..] {
                [b'M', b'Z', ..] if has_ggml() => Some(Obstacle::Llamafile),
                [0x7f, b'E', b'L', b'F', ..] if has_ggml() => {
                    Some(match holds(&bytes, DIFFUSION_MARK) {
                        true => Obstacle::StaticDiffusion,
                        false => Obstacle::StaticGgml,
                    })
                }
                _ => None,
            }
        })
    }
}

/// Of a program that has another one do the work.
fn by_name(words: &[String]) -> Option<Obstacle> {
    match file_name(words.first()?.as_ref()) {
        "docker" | "podman" | "nerdctl" | "docker-compose" => Some(Obstacle::Container),
        "ollama" if !is_ollama_server(words) => Some(Obstacle::OllamaClient),
        "sudo" | "doas" | "pkexec" => Some(Obstacle::Sudo),
        _ => None,
    }
}

fn is_ollama_server(words: &[String]) -> bool {
    matches!(words, [program, command, ..]
        if file_name(program.as_ref()) == "ollama" && ["serve", "start", "runner"].contains(&command.as_str()))
}

fn words_of(pid: u32) -> Vec<String> {
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    line.split_terminator('\0').map(str::to_owned).collect()
}

fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

fn holds(bytes: &[u8], mark: &str) -> bool {
    memchr::memmem::find(bytes, mark.as_bytes()).is_some()
}

/// A process and all below it.
fn family(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let children = Vec::from_iter(lists).join(" ");
    let children = children
        .split_whitespace()
        .filter_map(|child| child.parse().ok());
    [pid].into_iter().chain(children.flat_map(family)).collect()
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
