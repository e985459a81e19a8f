//! The fork's traces, in both record sizes.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tokenroof_analysis::summary::Summarizer;
use tokenroof_report::trace::{Traced, text};
use tokenroof_trace::Source;
use tokenroof_trace::fork::{Layout, Reader};

use crate::fork_records::Fork;
use crate::{Folder, columns, entry, says, tiny};

fn saved(fork: Fork) -> Folder {
    Folder::new().with("f.bin", fork.usual())
}

#[test]
fn both_sizes_give_the_same_steps_and_tensors() {
    for record_len in [256, 1024] {
        let folder = saved(Fork::new(record_len));
        let steps = folder.rows("export f.bin --model m.gguf --table steps --warmup");
        let expected = [
            "warmup 2 0 800 18496",
            "prompt 3 1000 1000 ",
            "generate 1 2000 1000 16320",
            "generate 1 3000 800 16320",
        ];
        assert_eq!(
            columns(&steps, "phase tokens time_ns duration_ns weight_bytes"),
            expected
        );
        let tensors = folder.rows("export f.bin --model m.gguf --table tensors --steps 3");
        let expected = [
            "12928", "0", "512", "512", "0", "512", "512", "1088", "128", "128",
        ];
        assert_eq!(columns(&tensors, "bytes_read"), expected);
    }
}

#[test]
fn only_the_experts_that_were_recorded_are_named() {
    let long = saved(Fork::new(1024));
    let experts = long.rows("export f.bin --model m.gguf --table experts --steps 1");
    let expected = ["0 0 0", "0 0 1", "1 2 0", "1 2 1"];
    assert_eq!(columns(&experts, "layer_id token expert_id"), expected);
    let report = long.json("f.bin --model m.gguf")["traces"][0].take();
    let experts = &report["models"][0]["experts"];
    assert_eq!(
        (
            &experts["incomplete_routings"],
            &experts["reuse"][0]["share"]
        ),
        (&json!(1), &json!(0.5))
    );
    assert!(says(
        &report["caveats"].to_string(),
        "the others are not known"
    ));

    let short = saved(Fork::new(256));
    assert!(
        short
            .rows("export f.bin --model m.gguf --table experts")
            .is_empty()
    );
    let accesses = short.rows("export f.bin --model m.gguf --steps 3");
    assert_eq!(
        columns(&accesses, "expert_id size_bytes extent")[1],
        "-1 512 unnamed_experts"
    );
}

#[test]
fn cut_names_that_nothing_tells_apart_are_reported_and_not_guessed() {
    let mut fork = Fork::new(256);
    fork.knows_offsets = false;
    let report = saved(fork).json("f.bin --model m.gguf")["traces"][0].take();
    let model = &report["models"][0];
    let accesses = |name| &entry(&model["tensors"], "tensor_name", name)["accesses"];
    assert_eq!(accesses("blk.1.attn_output.weight"), 3);
    assert_eq!(accesses("blk.1.post_attention_norm.weight"), 0);
    assert!(model["never_read"].is_null());
    let caveats = report["caveats"].to_string();
    assert!(
        caveats.contains("ambiguous") && caveats.contains("blk.1.post_attentio"),
        "{caveats}"
    );
}

#[test]
fn a_trace_of_the_experts_alone_claims_no_times_and_no_unread_tensors() {
    let mut fork = Fork::new(1024);
    fork.only_experts = true;
    let report = saved(fork).json("f.bin --model m.gguf")["traces"][0].take();
    let generate = entry(&report["models"][0]["phases"], "phase", "generate");
    assert_eq!(generate["steps"], 2);
    assert!(entry(&generate["by_op"], "key", "MUL_MAT_ID")["time_ns"].is_null());
    assert!(generate["bytes_per_second"].is_null() && report["models"][0]["never_read"].is_null());
}

#[test]
fn what_is_amiss_in_the_model_is_told_even_if_the_command_then_fails() {
    let mut longer = tiny::gguf().bytes();
    longer.extend([0; 4096]);
    let folder = saved(Fork::new(1024)).with("longer.gguf", longer);
    for command in ["report", "export", "diff", "plan"] {
        let said = folder.failure(&format!("{command} f.bin absent --model longer.gguf"));
        assert!(said.contains("warning: longer.gguf: "), "{said}");
        assert!(said.contains("error: absent: "), "{said}");
    }
}

#[test]
fn a_missing_or_wrong_model_is_refused_and_a_cut_file_is_read() {
    let mut other = tiny::gguf();
    for tensor in &mut other.tensors {
        (tensor.dims[0], tensor.size) = (2 * tensor.dims[0], 2 * tensor.size);
    }
    let cut = &Fork::new(1024).usual()[..20 * 1024 + 99];
    let folder = (saved(Fork::new(256)).with("other.gguf", other.bytes())).with("cut.bin", cut);
    assert!(folder.failure("report f.bin").contains("add --model"));
    assert!(
        folder
            .failure("report f.bin --model absent.csv")
            .contains("absent.csv")
    );
    assert!(
        folder
            .failure("report f.bin --model other.gguf")
            .contains("another model")
    );
    assert!(says(
        &folder.output("report cut.bin --model m.gguf"),
        "ends within a record"
    ));
}

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_record_size_is_told_from_any_start(long: bool, skipped in 0..36_usize, kept in 1..9_usize) {
        let (record_len, layout) = if long { (1024, Layout::Long) } else { (256, Layout::Short) };
        let bytes = Fork::new(record_len).usual();
        let end = (skipped + kept).min(36) * record_len;
        prop_assert_eq!(Layout::of(&bytes[skipped * record_len..end]), Some(layout));
    }

    #[test]
    fn damaged_records_give_a_report_or_an_error(
        long: bool,
        changes in prop::collection::vec((0..36_usize, any::<Index>(), any::<u8>()), 1..4),
    ) {
        let (record_len, layout) = if long { (1024, Layout::Long) } else { (256, Layout::Short) };
        let mut bytes = Fork::new(record_len).usual();
        for (record, place, value) in changes {
            // Padding is most of a record, and a change there is simply refused.
            let record = &mut bytes[record * record_len..][..record_len];
            let filled: Vec<_> = (0..record_len).filter(|&at| at < 24 || record[at] != 0).collect();
            record[*place.get(&filled)] = value;
        }
        let mut reader = Reader::new("f", &*bytes, layout, tokenroof_testkit::tiny::table()).unwrap();
        let mut summarizer = Summarizer::new(true);
        while let Ok(Some(step)) = reader.next_step() {
            summarizer.add(&step, reader.info());
        }
        let traced = Traced { path: "f".into(), summary: summarizer.snapshot(reader.info()) };
        let text = text(&[traced], true);
        prop_assert!(!text.contains("NaN") && !text.contains(" inf"), "{}", text);
    }
}
