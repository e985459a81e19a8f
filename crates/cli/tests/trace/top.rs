//! `tokenroof top`, with and without a terminal.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::json;
use tokenroof_testkit::served::{self, order};

use crate::llama;
use crate::served::Server;
use crate::support::{TOKENROOF, TRACE, command, completion, succeed, text, wrap};

fn top(arguments: &str) -> Command {
    let mut top = command(TOKENROOF, &format!("top --interval 0.1 {arguments}"));
    top.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        .env_remove("LLAMA_API_KEY");
    top
}

/// Gives the exit status. The limit is only there so that a broken test ends.
fn in_terminal(arguments: &str, inner: &Command) -> String {
    let mut driver = command("timeout", "120");
    driver
        .arg(llama::tool("TOKENROOF_TEST_PYTHON"))
        .args(["-c", include_str!("terminal.py")])
        .args(arguments.split(' '));
    text(&succeed(&mut wrap(driver, inner)).stdout)
        .trim()
        .to_owned()
}

fn failure(top: &mut Command) -> String {
    let output = top.output().unwrap();
    assert!(!output.status.success());
    text(&output.stderr)
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_terminal_of_any_size_is_drawn_and_given_back_and_may_hang_up() {
    let folder = llama::folder();
    let server = served::Server::new(
        3,
        [order(1, 20, 100), order(2, 20, 100), order(300, 1500, 5)],
    );
    std::fs::write(folder.path().join(TRACE), server.trace().bytes()).unwrap();
    let mut top = top(TRACE);
    top.current_dir(&folder);
    for arguments in ["80 24 froze quit", "200 60 1,500 quit", "30 5 ended quit"] {
        assert_eq!(in_terminal(arguments, &top), "0");
    }
    assert!(["0", "1"].contains(&in_terminal("80 24 Slots hang-up", &top).as_str()));
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_command_is_traced_and_ends_with_the_view() {
    let folder = llama::folder();
    let mut lines = top(&format!("-o {TRACE} --"));
    lines.current_dir(&folder);
    let shown = text(&succeed(&mut wrap(lines, &completion(&llama::tiny_model(), 8))).stdout);
    assert!(
        shown.contains("ended: ") && !shown.contains("Once upon"),
        "{shown}"
    );
    assert!(folder.path().join(TRACE).exists());

    let socket = folder.path().join("server.sock");
    let mut server = top("--");
    server
        .arg(llama::program("llama-server"))
        .args(["-t", "1", "-c", "512", "--host"]);
    server
        .arg(socket.file_name().unwrap())
        .arg("-m")
        .arg(llama::tiny_model())
        .current_dir(&folder);
    assert_eq!(in_terminal("80 24 disk quit", &server), "0");
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_trace_is_followed_through_its_shortening_to_its_end() {
    let mut server = Server::start_with("--max-size 200kB", "-np 2");
    let mut following = top(TRACE)
        .current_dir(&server.folder)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(following.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    for turn in 1..=8 {
        server.complete(json!(format!("{turn}ab")), 150);
        lines
            .find(|line| line.contains(&format!(", {turn} request")))
            .unwrap();
    }
    server.stop();
    let last = lines.filter(|line| !line.starts_with(' ')).last().unwrap();
    assert!(
        last.contains("ended: ") && last.contains("0 of 2 slots busy, 8 requests"),
        "{last}"
    );
    assert!(following.wait().unwrap().success());
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_running_server_is_asked_with_its_key() {
    let server = Server::start("-np 3 --metrics --api-key secret");
    let address = format!("http://127.0.0.1:{}/v1/", server.port);
    assert!(failure(&mut top(&address)).contains("LLAMA_API_KEY"));
    let shown =
        text(&succeed(top(&format!("-n 3 {address}")).env("LLAMA_API_KEY", "secret")).stdout);
    assert!(
        shown.contains("0 of 3 slots busy, 0 in the queue"),
        "{shown}"
    );
}

#[test]
fn what_cannot_be_watched_is_refused() {
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    assert!(
        failure(&mut top(&format!("http://{closed}"))).contains("check that llama-server runs")
    );
    assert!(!failure(&mut top(&format!("http://me:secret@{closed}"))).contains("secret"));
    assert!(failure(&mut top("absent.trace")).contains("absent.trace"));
    assert!(failure(&mut top("Cargo.toml")).contains("Cargo.toml"));
}
