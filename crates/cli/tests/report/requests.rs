//! A server's trace through `report`, `export` and `diff`, whole and in windows.

use std::process::Command;

use tempfile::TempDir;
use tokenroof_testkit::served::{Server, order};

/// Gives the exit status, and what it printed, on one line.
fn tokenroof(arguments: &str) -> (i32, String) {
    let folder = TempDir::new().unwrap();
    let burst = |at: u64| {
        [
            order(at + 1, 20, 100),
            order(at + 2, 20, 100),
            order(at + 300, 1500, 5),
        ]
    };
    for (name, batch) in [("a", 2048), ("b", 128)] {
        let server = Server {
            batch,
            ..Server::new(3, [burst(0), burst(60_000)].concat())
        };
        std::fs::write(folder.path().join(name), server.trace().bytes()).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_tokenroof"));
    let output = command
        .current_dir(&folder)
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (
        output.status.code().unwrap(),
        Vec::from_iter(text.split_whitespace()).join(" "),
    )
}

#[track_caller]
fn assert_says(arguments: &str, status: i32, words: &str) {
    let (found, text) = tokenroof(arguments);
    assert!(found == status && text.contains(words), "{found}: {text}");
}

#[test]
fn the_table_of_requests_begins_with_the_documented_columns() {
    let expected = "request,sequence,time_ns,prompt_tokens,cached_tokens,generated_tokens,first_token_ns,\
        duration_ns,longest_gap_ns,drafted_tokens,accepted_tokens,queue_ns,run,pid,context,model \
        3,0,60001000000,20,0,100,30000000,";
    assert_says("export a --table requests --from 1m", 0, expected);
}

#[test]
fn the_report_leads_with_the_requests_and_the_difference_with_the_stall() {
    let (_, text) = tokenroof("report a");
    assert!(text.find("froze 2 replies for 1.53 s").unwrap() < text.find("Phase").unwrap());
    assert_says(
        "diff a b",
        0,
        "B: b For the server's users, the longest stall of a reply went from 1.53 s to 138 ms",
    );
    assert!(!tokenroof("diff a b").1.contains("No real change"));
}

#[test]
fn a_window_chooses_the_requests_that_begin_in_it() {
    assert_says("report a", 0, "Requests 6 in");
    for window in ["--to 30s", "--from 0.5m", "--last 20"] {
        assert_says(&format!("report a {window}"), 0, "Requests 3 in");
    }
    assert_says("diff a a --to 30s --from-b 30s", 0, "No real change");
    assert_says("report a --from 0.5 --to 1.5", 0, "froze 2 replies");
    assert_says("report a --from 2h", 0, "No step begins in this window");
    assert_says("export a --from 2h", 0, "no step begins in this window");
    assert_says("report a --from 9 --to 3", 2, "--to must be later");
    assert_says("report - --last 1m", 2, "pipe");
}
