//! The worker as a process: nothing of it outlives us, however we end.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::backend::Failure;

/// Reads the worker's process group, waits for its own input to close, which even our death by
/// SIGKILL brings about, and clears up. TERM comes first so that compilers delete half-written files.
#[cfg(unix)]
const GUARD: &str = r#"trap '' HUP INT TERM
read -r group; read -r _
if [ -n "$group" ] && kill -s TERM -- "-$group"; then sleep 0.1; kill -s KILL -- "-$group"; fi
rm -rf -- "$1""#;

/// The name and text of each file in `python/`.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/python_files.rs"));
const TAIL_BYTES: usize = 4096;

pub(super) struct Process {
    child: Child,
    guard: Option<Child>,
    /// The end of what it has printed, and the thread that collects it.
    tail: Arc<Mutex<Vec<u8>>>,
    listener: JoinHandle<()>,
    _folder: TempDir,
}

impl Process {
    pub(super) fn start(
        python: &Path,
        echo: Option<fn(&[u8])>,
    ) -> Result<(Self, ChildStdin, ChildStdout), Failure> {
        let unwritable = |error: io::Error| {
            Failure(format!(
                "cannot set the worker up in {} ({error}); point TMPDIR at a writable folder",
                std::env::temp_dir().display()
            ))
        };
        let folder = tempfile::Builder::new()
            .prefix("tokenroof-")
            .tempdir()
            .map_err(unwritable)?;
        let mut command = Command::new(python);
        command
            .arg(folder.path().join("start.py"))
            .env("PYTHONUNBUFFERED", "1")
            .env_remove("PYTHONSAFEPATH")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut guard = guard(&mut command, folder.path()).map_err(|error| {
            Failure(format!(
                "cannot run /bin/sh, which clears up after the worker ({error})"
            ))
        })?;
        let started = unpack(folder.path()).map_err(unwritable).and_then(|()| {
            command.spawn().map_err(|error| {
                Failure(format!(
                    "cannot run {} ({error}); name a Python that has PyTorch with --python",
                    python.display()
                ))
            })
        });
        let mut child = started.inspect_err(|_| release(&mut guard))?;
        if let Some(lifeline) = guard.as_mut().and_then(|guard| guard.stdin.as_mut()) {
            // Should the guard be gone, the worker still ends when its own input closes.
            let _ = writeln!(lifeline, "{}", child.id());
        }
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let tail = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&tail);
        let listener = thread::spawn(move || listen(stderr, &shared, echo));
        let process = Self {
            child,
            guard,
            tail,
            listener,
            _folder: folder,
        };
        Ok((process, stdin, stdout))
    }

    /// Gives it `grace` to end by itself, then ends it and all that it started.
    /// Returns its status if it did end by itself.
    pub(super) fn end(&mut self, grace: Duration) -> Option<ExitStatus> {
        let mut status = None;
        wait_for(grace, || {
            status = self.child.try_wait().ok().flatten();
            status.is_some()
        });
        release(&mut self.guard);
        // These fail only if it has ended.
        let _ = self.child.kill();
        wait_for(Duration::from_secs(5), || {
            !matches!(self.child.try_wait(), Ok(None))
        });
        status
    }

    /// The last line that it printed.
    pub(super) fn last_words(&self) -> Option<String> {
        wait_for(Duration::from_secs(1), || self.listener.is_finished());
        let tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(&tail);
        let line = text.lines().map(str::trim).rfind(|line| !line.is_empty())?;
        Some(line.chars().take(200).collect())
    }

    /// Keeps earlier warnings from being taken for the cause of a later crash.
    pub(super) fn forget_words(&self) {
        self.tail
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clear();
    }
}

impl Drop for Process {
    /// Its input has been closed, so it is handing its device back.
    fn drop(&mut self) {
        self.end(Duration::from_secs(10));
    }
}

fn unpack(folder: &Path) -> io::Result<()> {
    SOURCES.iter().try_for_each(|(name, text)| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)
    })
}

/// Each gets a process group of its own, so that Ctrl-C reaches only us.
#[cfg(unix)]
fn guard(worker: &mut Command, folder: &Path) -> io::Result<Option<Child>> {
    use std::os::unix::process::CommandExt;

    worker.process_group(0);
    Command::new("/bin/sh")
        .args(["-c", GUARD, "tokenroof-guard"])
        .arg(folder)
        .env(
            "PATH",
            std::env::var("PATH").unwrap_or_default() + ":/usr/bin:/bin",
        )
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .map(Some)
}

#[cfg(not(unix))]
fn guard(_: &mut Command, _: &Path) -> io::Result<Option<Child>> {
    Ok(None)
}

fn release(guard: &mut Option<Child>) {
    if let Some(mut guard) = guard.take() {
        // Waiting closes its input first.
        let _ = guard.wait();
    }
}

fn listen(mut stderr: ChildStderr, tail: &Mutex<Vec<u8>>, echo: Option<fn(&[u8])>) {
    let mut piece = [0; TAIL_BYTES];
    while let Ok(len @ 1..) = stderr.read(&mut piece) {
        if let Some(echo) = echo {
            echo(&piece[..len]);
        }
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend(&piece[..len]);
        let surplus = tail.len().saturating_sub(TAIL_BYTES);
        tail.drain(..surplus);
    }
}

fn wait_for(patience: Duration, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < patience {
        thread::sleep(Duration::from_millis(5));
    }
}
