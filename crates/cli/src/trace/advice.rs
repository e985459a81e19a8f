//! Why a command left nothing to record, and what to run instead.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tokenroof_probe::spool::FOLDER_VARIABLE;
use tokenroof_trace::record::{Reach, Recording};

/// In a stripped program too, ggml's assertions name its source files.
const GGML_MARK: &[u8] = b"ggml-backend.cpp";
/// A program with GPU kernels inside can be larger; the mark comes before them.
const MAX_SEARCHED_BYTES: u64 = 128 << 20;

const OLLAMA: &str = "`ollama run` and its like are only clients of a server. Stop the server, start it with `tokenroof trace -o run.trace -- ollama serve`, and run the client in another terminal";
const CONTAINER: &str = "a container's programs do not inherit the probe. Trace inside it: `docker run -v \"$(command -v tokenroof)\":/tokenroof -v \"$PWD\":/out --entrypoint /tokenroof IMAGE trace -o /out/run.trace -- PROGRAM ARGUMENTS`";
const SUDO: &str = "sudo and its like remove the probe from the environment. Put them first: `sudo tokenroof trace ...`";
const STATIC: &str = "this program has ggml linked into it, where the probe cannot reach. Use a build with libggml-base.so beside it, such as a release of llama.cpp's, or build with -DBUILD_SHARED_LIBS=ON";
const UNKNOWN: &str = "the command never called a shared ggml library. Trace the program that loads the model, not a client of it. A wrapper must pass LD_PRELOAD on, and a static llama.cpp must be rebuilt with -DBUILD_SHARED_LIBS=ON";

pub(super) fn nothing_recorded(command: &[OsString], recording: &Recording) -> String {
    let names = |programs: &[&str]| {
        (command.iter()).any(|word| {
            programs
                .iter()
                .any(|program| Path::new(word).ends_with(program))
        })
    };
    let cause = match recording.reach {
        Reach::Library if !recording.info.notices.is_empty() => "see the warning above",
        Reach::Library if recording.status.success() => {
            "the command used ggml but ran no model. Give it a prompt or a request while it is traced"
        }
        Reach::Library => "the command ended before it ran a model; see its messages above",
        _ if names(&["docker", "podman", "nerdctl", "docker-compose"]) => CONTAINER,
        _ if names(&["ollama"]) && !names(&["serve"]) => OLLAMA,
        _ if names(&["sudo", "doas", "pkexec"]) => SUDO,
        _ if locate(Path::new(&command[0])).is_some_and(|program| holds_ggml(&program)) => STATIC,
        _ if !recording.status.success() => {
            "the command failed before it reached ggml; see its messages above"
        }
        _ => UNKNOWN,
    };
    format!("nothing was recorded: {cause}")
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
