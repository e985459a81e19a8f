//! A GPU back end, on Mesa's software Vulkan.

use std::collections::BTreeSet;
use std::process::Command;

use tokenroof_trace::{Phase, Place, Step, Timer, Timing};

use crate::agreement::check_routing;
use crate::llama::{self, on_vulkan};
use crate::support::{
    TOKENROOF, TRACE, Trace, command, completion, record, record_unchanged, succeed, text, tracing,
    until_whole,
};

/// Where a layer's experts were read, and by which back end.
fn experts_in(step: &Step, layer: u32) -> (Place, &str) {
    let mut nodes = step.graph.nodes.iter();
    let node = nodes
        .find(|node| node.op == "MUL_MAT_ID" && node.layer == Some(layer))
        .unwrap();
    (node.weights().next().unwrap().1.place, &node.backend)
}

#[test]
#[ignore = "needs llama.cpp, Vulkan and a C++ compiler; scripts/test runs it"]
fn a_model_on_the_gpu_has_its_routing_and_operator_times() {
    let trace = check_routing(&llama::tiny_model(), ["4", "99", "^$"], on_vulkan);
    for step in trace.counted() {
        assert_eq!(experts_in(step, 0), (Place::Device, "Vulkan0"));
        assert!(!step.timings.contains(&Timing::NotMeasured));
        assert!(matches!(
            step.timer_of("Vulkan0"),
            Timer::Timestamps | Timer::Carried
        ));
        assert_eq!(step.timer_of("CPU"), Timer::Clock);
    }
    assert_eq!(
        BTreeSet::from_iter(trace.info.contexts[0].kv_buffers.keys()),
        [&"Vulkan0".to_owned()].into()
    );
}

#[test]
#[ignore = "needs llama.cpp, Vulkan and a C++ compiler; scripts/test runs it"]
fn experts_left_on_the_host_are_uploaded_for_a_prompt_and_run_there_for_a_token() {
    let model = llama::tiny_model();
    check_routing(&model, ["4", "99", r"blk\.[01]\..*_exps"], on_vulkan);

    let mut command = completion(&model, 4);
    on_vulkan(command.args("-p ab -ngl 99 --n-cpu-moe 2 --no-warmup".split(' ')));
    let (trace, _) = record_unchanged(&mut command);
    trace.assert_joined();
    let (prompt, token) = (
        trace.in_phase(Phase::Prompt)[0],
        trace.in_phase(Phase::Generate)[0],
    );
    assert_eq!(experts_in(prompt, 0), (Place::Uploaded, "Vulkan0"));
    assert!(prompt.upload_ns > 0 && token.upload_ns == 0);
    assert_eq!(experts_in(token, 1), (Place::Mapped, "CPU"));
    assert_eq!(experts_in(token, 2), (Place::Device, "Vulkan0"));
    assert_eq!(trace.routing_lines().lines().count(), 4 * llama::LAYERS);
}

fn offloaded(tokens: usize, flags: &str) -> Command {
    let mut command = completion(&llama::tiny_model(), tokens);
    on_vulkan(
        command
            .args("-p ab -ngl 99 --no-warmup".split(' '))
            .args(flags.split_whitespace()),
    );
    command
}

#[test]
#[ignore = "needs llama.cpp and Vulkan; scripts/test runs it"]
fn timestamps_part_the_nodes_as_ggmls_own_logger_does() {
    let (folder, mut inner) = (llama::folder(), offloaded(1, ""));
    let log = text(
        &succeed(&mut tracing(
            folder.path(),
            "",
            inner.env("GGML_VK_PERF_LOGGER", "1"),
        ))
        .stderr,
    );
    // A line is like `MUL_MAT_ADD MUL_MAT_VEC f16 m=128 n=1 k=128: 3 x 5.2 us = 15.6 us`.
    let logged = |op: &str| -> usize {
        let lines = log
            .lines()
            .filter_map(|line| line.split_once(" x ")?.0.rsplit_once(": "));
        lines
            .filter(|(name, _)| name.contains(op))
            .filter_map(|(_, count)| count.parse::<usize>().ok())
            .sum()
    };
    let trace = Trace::read(folder.path());
    let nodes = trace
        .counted()
        .flat_map(|step| step.graph.nodes.iter().zip(&step.timings));
    let timed = nodes.filter(|(node, timing)| node.is_on_device() && timing.span().is_some());
    for op in ["", "MUL_MAT_ID", "FLASH_ATTN_EXT", "RMS_NORM"] {
        let count = timed
            .clone()
            .filter(|(node, _)| node.op.contains(op))
            .count();
        assert!(count > 0 && count == logged(op), "{op}: {count} in\n{log}");
    }
    let report = succeed(command(TOKENROOF, "report").arg(folder.path().join(TRACE)));
    assert!(text(&report.stdout).contains("taken from the device's timestamps"));
}

#[test]
#[ignore = "needs llama.cpp and Vulkan; scripts/test runs it"]
fn segments_change_neither_the_text_nor_the_routing_and_timing_can_be_switched_off() {
    let command = offloaded(8, "--n-cpu-moe 1");
    let [(cut, cut_text), (whole, whole_text)] = ["segments", "off"]
        .map(|timer| until_whole(|| record(&format!("--gpu-timer {timer}"), &command)));
    assert_eq!(
        (cut_text, cut.routing_lines()),
        (whole_text, whole.routing_lines())
    );
    let first = cut.in_phase(Phase::Generate)[0];
    assert_eq!(first.timer_of("Vulkan0"), Timer::Segments);
    for (node, timing) in first.graph.nodes.iter().zip(&first.timings) {
        let is_large = node.op == "MUL_MAT" || node.op == "FLASH_ATTN_EXT";
        assert!(timing.span().is_some() || !is_large, "{node:?}");
    }
    assert!(
        cut.counted()
            .all(|step| !step.timings.contains(&Timing::NotMeasured))
    );
    for step in whole.counted() {
        let mut nodes = step.graph.nodes.iter().zip(&step.timings);
        assert!(
            nodes.all(|(node, &timing)| (timing == Timing::NotMeasured) == node.is_on_device())
        );
    }
}

#[test]
#[ignore = "needs llama.cpp, Vulkan and a C++ compiler; scripts/test runs it"]
fn a_pipeline_of_gpus_is_waited_for_only_at_the_end_of_a_call() {
    // llama.cpp asks for no pipeline on software devices, so this asks in its place.
    let pipelined = r#"
        #include <dlfcn.h>
        extern "C" void* ggml_backend_sched_new(void* a, void* b, int c, long d, bool, bool f) {
          return ((decltype(&ggml_backend_sched_new))dlsym(RTLD_NEXT, __func__))(a, b, c, d, true, f);
        }
    "#;
    let folder = llama::folder();
    let library = llama::compile(
        pipelined,
        folder.path().join("pipelined.so"),
        "-shared -fPIC -ldl",
    );
    let mut command = offloaded(3, "-ub 4 -b 64 -p abcdefghij");
    command
        .env("GGML_VK_VISIBLE_DEVICES", "0,0")
        .env("LD_PRELOAD", library);
    let (trace, _) = record_unchanged(&mut command);
    let seen = |step: &Step| (step.routing.iter().all(|it| it.complete), step.timers.len());
    let in_phase = |phase| Vec::from_iter(trace.in_phase(phase).into_iter().map(seen));
    assert_eq!(in_phase(Phase::Prompt), [(false, 0), (false, 0), (true, 0)]);
    assert_eq!(in_phase(Phase::Generate), [(true, 2); 2]);
}
