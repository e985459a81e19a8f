//! Models behind a URL.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use tokenroof_testkit::models::mixture;

use crate::server::{Reply, Request, Server};
use crate::support::{Home, assert_says, split};

const MIB: usize = 1 << 20;

fn home() -> Home {
    Home::new().set("HF_ENDPOINT", "https://hub.invalid")
}

fn one_model(decide: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    Server::start([("m.gguf".to_owned(), mixture().bytes())], decide)
}

#[test]
fn a_split_model_dumps_as_from_disk_and_moves_little_more_than_its_headers() {
    let data = 4 * MIB;
    let files = split(3, 150_000, data as u64);
    let headers: usize = files.iter().map(|(_, bytes)| bytes.len() - data).sum();
    let home = files
        .iter()
        .fold(home(), |home, (name, bytes)| home.file(name, bytes));
    let expected = home
        .run(&format!("dump --all-shards {}", files[1].0))
        .succeeds()
        .out;
    let manners: [fn(&Request) -> Reply; 4] = [
        |_| Reply::File,
        |request| match request.repeat {
            0 => Reply::Cut(50),
            1 | 3 => Reply::Cut(100_000),
            _ => Reply::File,
        },
        |request| match request.repeat % 2 {
            0 => Reply::Status(429, "Retry-After: 0".to_owned()),
            _ => Reply::File,
        },
        |request| match request.repeat {
            0 | 2 => Reply::Status(503, String::new()),
            _ => Reply::File,
        },
    ];
    for manner in manners {
        let server = Server::start(files.clone(), manner);
        let listed = home.run(&format!(
            "dump --all-shards {}/{}?download=true",
            server.url, files[1].0
        ));
        assert!(!listed.err.contains("warning"), "{}", listed.err);
        assert_eq!(listed.succeeds().out, expected);
        let sent = server.bytes_sent();
        assert!(
            (headers..=2 * headers + 3 * MIB).contains(&sent),
            "{sent} for {headers}"
        );
    }
}

#[test]
fn shards_are_asked_for_at_the_same_time() {
    let (arrived, all_here) = (Mutex::new(0), Condvar::new());
    let server = Server::start(split(5, 1, 64), move |request| {
        if request.path.contains("00001-of") {
            return Reply::File;
        }
        let mut arrived = arrived.lock().unwrap();
        *arrived += 1;
        all_here.notify_all();
        let wait =
            all_here.wait_timeout_while(arrived, Duration::from_secs(10), |arrived| *arrived < 4);
        if wait.unwrap().1.timed_out() {
            Reply::Status(400, String::new())
        } else {
            Reply::File
        }
    });
    home()
        .run(&format!(
            "dump --all-shards {}/m-00001-of-00005.gguf",
            server.url
        ))
        .succeeds();
}

#[test]
fn a_server_that_ignores_ranges_is_hung_up_on() {
    let files = split(2, 50_000, 64 * MIB as u64);
    let home = home().file(&files[0].0, &files[0].1);
    let expected = home.run(&format!("dump {}", files[0].0)).succeeds().out;
    let server = Server::start(files, |request| match request.repeat {
        1 => Reply::Cut(1000),
        _ => Reply::Whole,
    });
    let url = format!("{}/m-00001-of-00002.gguf", server.url);
    // The second run finds ranges ignored only when it comes to resume.
    for _ in 0..2 {
        assert_eq!(home.run(&format!("dump {url}")).succeeds().out, expected);
    }
    // What the sockets' buffers take counts as sent.
    let sent: Vec<_> = server
        .requests()
        .iter()
        .map(|request| request.sent)
        .collect();
    assert!(
        sent.len() == 3 && sent.iter().all(|&bytes| bytes < 32 * MIB),
        "{sent:?}"
    );
}

#[test]
fn a_failing_server_ends_in_a_message_after_a_few_tries() {
    let status = |status, headers: &str| Reply::Status(status, headers.to_owned());
    let cases = [
        (404, "", 1, "not found (HTTP 404"),
        (403, "", 1, "link is public"),
        (429, "Retry-After: 0", 6, "try again later"),
        (429, "Retry-After: 3600", 1, "try again in 3600 s"),
        (
            429,
            r#"RateLimit: "api";r=0;t=254"#,
            1,
            "try again in 255 s",
        ),
        (
            429,
            "RateLimit: \"api\";r=9;t=254\r\nRetry-After: 0",
            6,
            "later",
        ),
        (302, "Location: /m.gguf", 11, "in a circle"),
        (302, "Location: file:///m.gguf", 1, "no valid URL"),
        (206, "Content-Range: bytes 5-9/100", 1, "other bytes"),
        (200, "Content-Encoding: gzip", 1, "compresses"),
        (416, "", 1, "the file is empty"),
    ];
    for (code, headers, requests, words) in cases {
        let server = one_model(move |_| status(code, headers));
        home()
            .run(&format!("dump {}/m.gguf", server.url))
            .fails(&["/m.gguf: ", words]);
        assert_eq!(server.requests().len(), requests, "{words}");
    }
}

#[test]
fn a_silent_server_times_out() {
    let server = one_model(|_| Reply::Silence);
    let home = home().set("TOKENROOF_HTTP_TIMEOUT", "0.2");
    home.run(&format!("dump {}/m.gguf", server.url))
        .fails(&["timed out", "TOKENROOF_HTTP_TIMEOUT"]);
}

#[test]
fn a_file_that_changes_between_ranges_is_refused() {
    let server = Server::start(split(2, 50_000, 64), |request| {
        Reply::Tagged(format!("ETag: \"{}\"", request.repeat))
    });
    home()
        .run(&format!("dump {}/m-00001-of-00002.gguf", server.url))
        .fails(&["changed on the server"]);
}

#[test]
fn a_cut_off_file_and_a_missing_shard_are_found_from_afar() {
    let mut files = split(3, 1, 64);
    files.pop();
    files[1].1.pop();
    let server = Server::start(files, |_| Reply::File);
    let checked = home().run(&format!(
        "inspect --check {}/m-00001-of-00003.gguf",
        server.url
    ));
    assert_says(
        &checked.out,
        &[
            "00003-of-00003.gguf: this shard is missing",
            "00002-of-00003.gguf: the file is cut off",
        ],
    );
}

#[test]
fn a_urls_password_and_query_are_not_printed() {
    let server = one_model(|_| Reply::File);
    let address = server.url.replace("//", "//me:secret@");
    for name in ["m.gguf", "absent.gguf"] {
        let listed = home().run(&format!("dump --format json {address}/{name}?key=secret"));
        assert!(
            listed.err.contains(name) && !format!("{listed:?}").contains("secret"),
            "{listed:?}"
        );
    }
    assert!(server.requests()[0].headers["authorization"].starts_with("Basic "));
}

#[test]
fn the_proxy_is_that_of_the_scheme_unless_the_host_is_exempt() {
    for (settings, proxied) in [
        (&["http_proxy"][..], true),
        (&["ALL_PROXY"], true),
        (&["HTTPS_PROXY"], false),
        (&["HTTP_PROXY", "NO_PROXY"], false),
    ] {
        let (server, proxy) = (one_model(|_| Reply::File), one_model(|_| Reply::File));
        let set = |home: Home, name: &&str| {
            home.set(
                name,
                if *name == "NO_PROXY" {
                    "127.0.0.1"
                } else {
                    &proxy.url
                },
            )
        };
        settings
            .iter()
            .fold(home(), set)
            .run(&format!("dump {}/m.gguf", server.url))
            .succeeds();
        let idle = [&server, &proxy].map(|server| server.requests().is_empty());
        assert_eq!(idle, [proxied, !proxied], "{settings:?}");
    }
}
