//! However tokenroof ends, no process and no temporary file stays behind.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use tokenroof_testkit::signal::kill;

use crate::Bench;

/// Starts a child, as a compiler would be, then hangs without letting Python see any signal.
const STUCK: &str = "subprocess.Popen(['sh', '-c', 'trap \"\" TERM; mktemp && touch stuck && sleep 1000'])\nsum(range(1 << 62))";

/// The live processes that work in `folder`.
fn processes_in(folder: &Path) -> usize {
    let all = fs::read_dir("/proc").unwrap().flatten();
    all.filter(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == folder))
        .count()
}

#[track_caller]
fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "{what}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn ctrl_c_and_sigkill_leave_nothing_but_the_finished_results() {
    for signal in ["INT", "KILL"] {
        let mut bench = Bench::new("sin cos --backend torch:cpu --provider eager -o kept.jsonl")
            .cos("mine", STUCK);
        let folder = bench.folder.path().canonicalize().unwrap();
        let temporary = folder.join("tmp dir");
        fs::create_dir(&temporary).unwrap();
        let files = || fs::read_dir(&temporary).unwrap().count();
        let command = bench
            .command
            .env("TMPDIR", &temporary)
            .stdout(Stdio::null())
            .process_group(0);
        let mut child = command.spawn().unwrap();
        eventually("the provider runs", || folder.join("stuck").exists());
        assert!(processes_in(&folder) >= 4 && files() > 0);

        // To the whole group, as a terminal sends it.
        assert!(kill(signal, child.id(), true));
        eventually("all processes end", || processes_in(&folder) == 0);
        assert!(!child.wait().unwrap().success());
        assert_eq!(files(), 0);
        assert_eq!(
            fs::read_to_string(folder.join("kept.jsonl"))
                .unwrap()
                .lines()
                .count(),
            1
        );
    }
}
