//! A traced command meets signals as it would untraced.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use tokenroof_testkit::signal::kill;

use crate::support::{Run, assert_says};
use crate::{home, shell, wait_until};

#[test]
fn what_was_ignored_stays_ignored_and_the_status_is_passed_on() {
    let home = home(1);
    for traps in ["", "trap '' CHLD PIPE HUP XFSZ;"] {
        let mask = |launcher| {
            let script = format!("{traps} exec {launcher} grep SigIgn /proc/self/status");
            let line = Run::of(&mut shell(&home, &script)).out;
            // Signals from 32 on are left out, since the C library keeps some for itself.
            u64::from_str_radix(line[7..].trim(), 16).unwrap() as u32 & !(1 << 31)
        };
        assert_eq!(mask("$T trace -o t --"), mask(""), "{traps}");
        let script = format!("{traps} exec $T trace -o t -- sh -c 'exit 7'");
        assert_eq!(Run::of(&mut shell(&home, &script)).status, Some(7));
    }
}

#[test]
fn a_signal_arrives_once_whether_it_went_to_tokenroof_or_to_its_group() {
    let counter = "trap 'echo >> seen' TERM; trap 'exit 0' HUP; : > seen; while :; do sleep 0.01 & wait; done";
    for (launcher, whole_group) in [("", true), ("", false), ("setsid", true)] {
        let home = home(1).file("count", counter);
        let mut trace =
            home.command(&format!("trace -o t -- env {launcher} bash count").replace("  ", " "));
        let mut trace = trace
            .process_group(0)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let seen = || fs::read(home.path("seen")).ok().map(|lines| lines.len());
        // The witness of the group's signals starts just after the command.
        let has_witness = || {
            let mut processes = fs::read_dir("/proc").unwrap().flatten();
            processes.any(|process| {
                let line = fs::read_to_string(process.path().join("stat")).unwrap_or_default();
                line.contains(&format!("(cat) S {} ", trace.id()))
            })
        };
        wait_until(|| seen().is_some() && has_witness());
        for count in 1..=2 {
            assert!(kill("TERM", trace.id(), whole_group));
            wait_until(|| seen() >= Some(count));
            thread::sleep(Duration::from_millis(300));
        }
        // Signals are passed on in order, so a copy would come before this one.
        assert!(kill("HUP", trace.id(), false));
        trace.wait().unwrap();
        assert_eq!(seen(), Some(2), "{launcher} {whole_group}");
    }
}

#[test]
fn a_signal_is_not_lost_however_early_it_comes() {
    let home = home(1);
    for delay in 0..40 {
        let mut script = shell(
            &home,
            &format!(
                "TMPDIR=$PWD $T trace -o t -- sleep 20 & for ((i = 0; i < {delay} * 60; i++)); do :; done; kill $!; wait $!"
            ),
        );
        assert_eq!(Run::of(&mut script).status, Some(128 + libc::SIGTERM));
    }
    assert_eq!(fs::read_dir(home.path("")).unwrap().count(), 2);
}

#[test]
fn one_tokenroof_inside_another_is_pointed_to_run_with_a_trace() {
    let home = home(1);
    for inner in ["run --ram 1MB", "trace -o inner"] {
        let ran = Run::of(&mut shell(
            &home,
            &format!("$T trace -o t -- $T {inner} -- true"),
        ));
        let message = ran.fails(&[]).err;
        assert_says(
            &message,
            &["`tokenroof run -o FILE`", "see its messages above"],
        );
    }
}
