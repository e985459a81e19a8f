//! The report on a terminal, and what it says of files that are no traces.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tokenroof_testkit::synthetic::Synthetic;
use tokenroof_testkit::tiny::Tiny;

use crate::tiny::Saved;
use crate::{Folder, says};

fn synthetic() -> Vec<u8> {
    let mut bytes = Vec::new();
    Synthetic::default().write(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_model_of_real_shape_fits_80_columns_and_all_lists_every_layer() {
    let folder = Folder::new().with("s.trace", synthetic());
    let text = folder.output("report s.trace");
    assert!(text.lines().count() <= 70, "{text}");
    assert!(
        text.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
    assert!(
        says(&text, "18 to 23") && says(&text, "This trace is synthetic"),
        "{text}"
    );
    let everything = folder.output("report s.trace --all");
    assert_eq!(everything.matches("\n  17 ").count(), 2, "{everything}");
}

#[test]
fn names_cannot_steer_the_terminal() {
    let mut trace = Tiny::usual();
    trace.models[0].tensors[0].name = "\x1b[2Jembd".into();
    trace.models[0].tensors[0].component = "\x1b[31m".into();
    trace.machine.cpu = "\x07".into();
    let text = trace.saved().output("report t.trace");
    assert!(
        text.contains("\\u{1b}[2Jembd") && !text.contains(['\x1b', '\x07']),
        "{text}"
    );
}

#[test]
fn a_trace_that_is_cut_off_empty_or_all_warm_up_says_so() {
    let mut trace = Tiny::usual();
    trace.ends = false;
    assert!(says(
        &trace.saved().output("report t.trace"),
        "The trace has no end"
    ));
    trace.steps.truncate(1);
    assert!(says(
        &trace.saved().output("report t.trace"),
        "only warm-up (1 step); add --warmup"
    ));
    trace.steps.clear();
    assert!(says(
        &trace.saved().output("report t.trace"),
        "The trace has no steps"
    ));
}

#[test]
fn a_gzipped_trace_reads_as_the_plain_one() {
    let trace = Tiny::usual();
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    zipped.write_all(&trace.bytes()).unwrap();
    let folder = Folder::new().with("t.trace", zipped.finish().unwrap());
    assert_eq!(folder.json("t.trace"), trace.saved().json("t.trace"));
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let folder = Folder::new()
        .with("empty", "")
        .with("notes", "text\n".repeat(999));
    for (file, cause) in [
        ("m.gguf", "this is a model"),
        ("empty", "holds no records"),
        ("notes", "this is not a trace"),
        ("absent", "check the path"),
        (".", "check the path"),
    ] {
        for command in ["report", "export"] {
            let message = folder.failure(&format!("{command} {file}"));
            assert!(
                message.contains(&format!("{file}: ")) && message.contains(cause),
                "{message}"
            );
        }
    }
}

#[test]
fn json_has_each_trace_with_its_sentences_and_warm_up_only_if_asked() {
    let folder = Tiny::usual().saved();
    let document = folder.json("t.trace t.trace --warmup");
    let trace = &document["traces"][1];
    assert_eq!(trace["models"][0]["phases"][0]["phase"], "warmup");
    let finding = crate::entry(&trace["findings"], "kind", "below_limit");
    assert!(finding["text"].as_str().unwrap().contains("would allow"));
    assert_eq!(document["hot_experts"][1]["shared"], 1.0);
    let plain = &folder.json("t.trace")["traces"][0];
    assert_eq!(plain["models"][0]["phases"][0]["phase"], "prompt");
}
