//! Makes the inputs, and runs the tests in `crates/report/page/tests` on them.

use std::path::Path;
use std::process::Command;

use tokenroof_testkit::served::{Server, order};
use tokenroof_testkit::synthetic::Synthetic;
use tokenroof_trace::{Phase, Stop};

use crate::{llama, traces};

const TOKENROOF: &str = env!("CARGO_BIN_EXE_tokenroof");

#[test]
#[ignore = "needs Node.js, Chromium, Firefox and llama.cpp; scripts/test runs it"]
fn every_page_works_in_chromium_and_firefox() {
    let folder = llama::folder();
    write_inputs(folder.path());
    for (browser, files) in [("chromium", None), ("firefox", Some("tests/firefox.js"))] {
        let status = Command::new("node")
            .args(["--test", "--test-concurrency=2", "--test-reporter=spec"])
            .args(files)
            .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../report/page"))
            .env("TOKENROOF", TOKENROOF)
            .env("TOKENROOF_TEST_BROWSER", browser)
            .env("TOKENROOF_TEST_INPUTS", folder.path())
            .env("TOKENROOF_TEST_MODEL", llama::tiny_model())
            .status()
            .expect("Node.js is installed");
        assert!(status.success(), "in {browser}");
    }
}

fn write_inputs(folder: &Path) {
    let file = |name: &str| folder.join(name);
    let small = traces::small();
    traces::write(&file("plain.trace"), small, |_| {});
    traces::write(&file("slow.trace"), small, traces::on_one_thread);
    traces::write(&file("gpu.trace"), small, traces::unobserved);
    traces::write(&file("offloaded.trace"), small, traces::offloaded);
    traces::write_loaded(&file("cold.trace"), 100_000_000, traces::cold);
    for (name, load_ns) in [("before", 100_000_000), ("after", 9_000_000_000)] {
        std::fs::create_dir(file(name)).unwrap();
        traces::write_loaded(&file(name).join("run.trace"), load_ns, |_| {});
    }
    traces::write(&file("paused.trace"), small, |step| {
        step.stop = Some(Stop::During)
    });
    traces::write(&file("paused-prompt.trace"), small, |step| {
        step.stop = (step.phase == Phase::Prompt).then_some(Stop::During);
    });
    let other_text = Synthetic { seed: 2, ..small };
    traces::write(&file("disk.trace"), other_text, traces::with_a_miss);
    let long = Synthetic {
        generated_tokens: 10_000,
        ..Synthetic::default()
    };
    traces::write(&file("long.trace"), long, |_| {});
    let wide = Synthetic {
        layers: 60,
        experts: 256,
        generated_tokens: 300,
        ..Synthetic::default()
    };
    traces::write(&file("wide.trace"), wide, |_| {});
    let orders = [
        order(1, 20, 100),
        order(2, 20, 100),
        order(300, 1500, 5),
        order(400, 9, 9),
    ];
    for (name, batch) in [("server.trace", 2048), ("smooth.trace", 128)] {
        let server = Server {
            batch,
            ..Server::new(3, orders)
        };
        std::fs::write(file(name), server.trace().bytes()).unwrap();
    }
    let completion = "-t 1 -n 12 --ignore-eos -no-cnv -p hello";
    record(&file("real.trace"), "llama-completion", completion);
    record(&file("tests.trace"), "llama-bench", "-t 1 -p 0 -n 4,8 -r 1");
    std::fs::copy(llama::tiny_model(), file("tiny.gguf")).unwrap();
    llama::write_model(&file("dense.gguf"), &["--experts", "0"]);
}

fn record(path: &Path, program: &str, flags: &str) {
    let mut command = Command::new(TOKENROOF);
    command.args(["trace", "--no-speeds", "-o"]).arg(path);
    command.arg("--").arg(llama::program(program));
    command.arg("-m").arg(llama::tiny_model());
    command.args(flags.split(' '));
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
}
