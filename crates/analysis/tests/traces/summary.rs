//! A summary's times and bytes, against figures worked out by hand.

use serde_json::{Value, json};
use tokenroof_testkit::tiny::{TOKEN_BYTES, Tiny, change_nodes, change_weights, table};
use tokenroof_trace::{Extent, Miss, Phase, Rows, Step, Timing};

use crate::{assert_near, entry, figures, summarize};

fn phase<'a>(report: &'a Value, name: &str) -> &'a Value {
    entry(&report["models"][0]["phases"], "phase", name)
}

#[test]
fn speed_and_bandwidth_count_the_whole_decoding_call() {
    let report = figures(&Tiny::usual());
    let generate = phase(&report, "generate");
    assert_eq!(
        (&generate["steps"], &generate["time_ns"]),
        (&json!(2), &json!(2500))
    );
    assert_near(&generate["tokens_per_second"], 800_000.0);
    assert_near(&generate["weight_bytes_per_token"], TOKEN_BYTES as f64);
    assert_near(&generate["bytes_per_second"], 16_232.0 / 1250e-9);
    assert_near(&generate["share_of_limit"], 16_232.0 / 25_000.0);
    assert_near(&phase(&report, "prompt")["tokens_per_second"], 2_400_000.0);
    assert_eq!(report["models"][0]["first_token_ns"], 7300);
}

#[test]
fn a_prompt_reads_each_chosen_expert_once_and_its_last_layer_only_the_outputs() {
    let report = figures(&Tiny::usual());
    let layers = &phase(&report, "prompt")["by_layer"];
    assert_eq!(layers[0]["weight_bytes"], 3 * 128 + 12_800);
    assert_eq!(layers[1]["weight_bytes"], 128 + 3 * 512);
    assert_eq!(layers[2]["weight_bytes"], 128 + 2 * 512);
}

#[test]
fn fused_nodes_share_one_time_and_tied_embeddings_are_charged_by_use() {
    let report = figures(&Tiny::usual());
    let generate = phase(&report, "generate");
    let fused = entry(&generate["by_op"], "key", "RMS_NORM+MUL");
    assert_eq!(
        (&fused["time_ns"], &fused["weight_bytes"]),
        (&json!(80), &json!(512))
    );
    let component = |name| entry(&generate["by_component"], "key", name);
    assert_eq!(component("Token Embeddings")["weight_bytes"], 256);
    assert_eq!(component("Output Projection")["weight_bytes"], 25_600);
    assert_near(
        &component("Output Projection")["share_of_time"],
        490.0 / 1250.0,
    );
    assert_eq!(component("KV Cache")["kv_bytes"], 2000);
}

#[test]
fn flash_attention_on_the_cpu_reads_only_the_cells_that_are_filled() {
    let kv_bytes = |change: fn(&mut Step)| {
        let mut trace = Tiny::default();
        let step = trace.step(Phase::Generate, &[(0, 9, [0, 1]), (1, 4, [0, 1])]);
        // Two streams of 125 cells, in the 500 bytes that each layer's attention sees.
        change_nodes(step, |node, _| node.sources[0].dims = [1, 125, 1, 2]);
        change(step);
        phase(&figures(&trace), "generate")["kv_bytes"].clone()
    };
    assert_eq!(kv_bytes(|_| ()), 2 * (10 + 5) * 2);
    assert_eq!(kv_bytes(|step| step.batch[0].position = 9000), 1000);
    assert_eq!(kv_bytes(|step| step.batch.clear()), 1000);
}

#[test]
fn warm_up_and_loading_count_for_nothing_unless_asked() {
    let mut trace = Tiny::usual();
    let load = Step {
        phase: Phase::Load,
        duration_ns: 4000,
        ..Step::default()
    };
    trace.steps.insert(0, load);
    let model = |includes_warmup| json!(summarize(&trace, includes_warmup).models[0]);
    let (without, with) = (model(false), model(true));
    assert_eq!(without["phases"].as_array().unwrap().len(), 2);
    assert_eq!(with["phases"][0]["phase"], "warmup");
    // Only warm-up chose expert 3, and nothing reads the last three tensors.
    let unread = json!({
        "bytes": 1344 + 1024, "whole_tensors": 3, "whole_tensor_bytes": 1344,
        "expert_bytes": 1024, "row_bytes": 0,
    });
    assert_eq!(without["never_read"], unread);
    assert_eq!(with["never_read"]["expert_bytes"], 0);
}

#[test]
fn unread_rows_are_a_lower_bound_until_their_numbers_are_recorded() {
    let unread_rows = |numbers: Option<u32>| {
        let mut trace = Tiny::default();
        for position in 0..3 {
            let step = trace.step(Phase::Generate, &[(0, position, [0, 1])]);
            change_nodes(step, |node, _| {
                node.sources.retain(|_| node.op != "MUL_MAT")
            });
            step.rows.extend(numbers.map(|row| Rows {
                node: 0,
                numbers: vec![row],
            }));
        }
        figures(&trace)["models"][0]["never_read"]["row_bytes"].take()
    };
    assert_eq!(unread_rows(None), 97 * 128);
    assert_eq!(unread_rows(Some(5)), 99 * 128);
}

#[test]
fn operators_on_a_gpu_have_bytes_but_no_time_and_no_limit() {
    let mut trace = Tiny::usual();
    for step in &mut trace.steps {
        change_nodes(step, |node, timing| {
            if node.op != "GET_ROWS" {
                (node.backend, *timing) = ("Vulkan0".into(), Timing::NotMeasured);
            }
        });
    }
    let report = figures(&trace);
    let generate = phase(&report, "generate");
    assert_near(&generate["tokens_per_second"], 800_000.0);
    assert_eq!(generate["untimed_ns"], 1980);
    let product = entry(&generate["by_op"], "key", "MUL_MAT");
    assert_eq!(product["weight_bytes"], 25_600);
    for figure in [
        &product["time_ns"],
        &product["bytes_per_second"],
        &generate["share_of_limit"],
    ] {
        assert!(figure.is_null(), "{figure}");
    }
}

#[test]
fn a_server_waiting_for_requests_is_idle_and_not_slow() {
    let mut trace = Tiny::usual();
    trace.step(Phase::Prompt, &[(0, 0, [0, 1])]).time_ns += 9_000_000_000;
    trace.step(Phase::Generate, &[(0, 1, [0, 1])]);
    trace.step(Phase::Generate, &[(0, 2, [0, 1])]);
    // llama-bench starts its next repetition without a prompt.
    trace.step(Phase::Generate, &[(0, 0, [0, 1])]).time_ns += 1_000_000_000;
    let report = figures(&trace);
    assert_near(&phase(&report, "generate")["tokens_per_second"], 800_000.0);
    assert_eq!(phase(&report, "generate")["between_steps_ns"], 100);
    assert_eq!(report["idle_ns"], 10_000_000_250_u64);
}

#[test]
fn a_draft_model_is_reported_apart_and_after_the_main_one() {
    let mut trace = Tiny::default();
    trace.models.push(table());
    trace.models[0].tensors.pop();
    for position in 0..2 {
        trace.step(Phase::Generate, &[(0, position, [0, 1])]);
        let check = [(0, 2 * position, [2, 3]), (0, 2 * position + 1, [2, 3])];
        let step = trace.step(Phase::Generate, &check);
        step.context = 1;
        change_weights(step, |weight| weight.model = 1);
    }
    let report = figures(&trace);
    let [main, draft] = [0, 1].map(|index| &report["models"][index]);
    assert_eq!(
        (&main["model"], &main["phases"][0]["tokens"]),
        (&json!(1), &json!(3))
    );
    // Nothing follows the second draft to show that it was accepted.
    assert_eq!(main["phases"][0]["rejected_tokens"], 1);
    assert_eq!(main["experts"]["routers"][0]["counts"], json!([0, 0, 4, 4]));
    assert_eq!(
        draft["experts"]["routers"][0]["counts"],
        json!([2, 2, 0, 0])
    );
    assert_eq!(main["phases"][0]["between_steps_ns"], 50);
}

#[test]
fn tests_with_different_threads_are_listed_apart() {
    let mut trace = Tiny::usual();
    let step = trace.step(Phase::Generate, &[(0, 0, [0, 1])]);
    (step.threads, step.duration_ns) = (Some(1), 2250);
    let summary = summarize(&trace, false);
    let generating = summary.models[0]
        .contexts
        .iter()
        .filter(|it| it.phase == Phase::Generate);
    let speeds = generating.map(|it| (it.threads, it.tokens, it.time_ns));
    assert!(speeds.eq([(Some(1), 1, 2500), (Some(2), 2, 2500)]));
}

#[test]
fn file_order_counts_runs_and_jumps_within_steps() {
    let mut trace = Tiny::default();
    trace.models[0].tensors[4].offset += 1 << 20;
    trace.step(Phase::Generate, &[(0, 0, [0, 1])]);
    trace.step(Phase::Generate, &[(0, 1, [0, 1])]);
    // Forward over the embeddings and to the moved norm; back from that and to the output.
    let expected = json!({
        "accesses": 24, "sequential": 14, "forward_jumps": 4, "backward_jumps": 4,
        "sequential_share": 14.0 / 22.0, "mean_run_bytes": TOKEN_BYTES as f64 / 5.0,
    });
    assert_eq!(phase(&figures(&trace), "generate")["file_order"], expected);
}

#[test]
fn disk_traffic_is_charged_to_its_tensors_and_absent_where_not_measured() {
    let mut trace = Tiny::usual();
    assert!(phase(&figures(&trace), "generate")["disk_bytes"].is_null());
    let step = &mut trace.steps[3];
    (step.disk_bytes, step.major_faults, step.resident_bytes) = (Some(4096), Some(1), Some(9000));
    step.misses = Some(vec![Miss {
        model: 0,
        tensor: 2,
        expert: Some(2),
        file_offset: 14_000,
        bytes: 256,
    }]);
    let model = &summarize(&trace, false).models[0];
    let generate = model.phase(Phase::Generate).unwrap();
    assert_eq!(
        (generate.disk_bytes, generate.major_faults),
        (Some(4096), Some(1))
    );
    assert_eq!(model.resident.unwrap().most_bytes, 9000);
    assert_eq!(
        (model.missed_bytes, model.tensors[2].disk_bytes),
        (Some(256), 256)
    );
}

#[test]
fn sums_past_the_largest_number_do_not_wrap() {
    let mut trace = Tiny::default();
    trace.models[0].tensors[2].size = 1 << 47;
    let step = trace.step(Phase::Generate, &[(0, 0, [0, 1])]);
    let graph = std::sync::Arc::make_mut(&mut step.graph);
    assert!(
        graph.nodes[4]
            .weights()
            .all(|(_, weight)| weight.extent == Extent::Experts)
    );
    graph.nodes = vec![graph.nodes[4].clone(); 1024];
    step.timings = vec![Timing::NotMeasured; 1024];
    trace.steps = vec![step.clone(); 300];
    assert_eq!(
        phase(&figures(&trace), "generate")["weight_bytes"],
        u64::MAX
    );
}

#[test]
fn the_median_step_lies_between_the_two_in_the_middle() {
    let mut trace = Tiny::usual();
    trace.steps[3].duration_ns = 1200;
    let report = figures(&trace);
    assert_eq!(phase(&report, "generate")["median_step_ns"], 1350);
    assert_eq!(phase(&report, "generate")["p95_step_ns"], 1450);
}
