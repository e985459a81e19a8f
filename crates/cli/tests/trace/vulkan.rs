//! A GPU back end, on Mesa's software Vulkan.

use std::collections::BTreeSet;

use tokenroof_trace::{Phase, Place, Step, Timing};

use crate::agreement::check_routing;
use crate::llama::{self, on_vulkan};
use crate::support::{completion, record_unchanged};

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
fn a_model_on_the_gpu_has_its_routing_but_no_operator_times() {
    let trace = check_routing(&llama::tiny_model(), ["4", "99", "^$"], on_vulkan);
    for step in trace.counted() {
        assert_eq!(experts_in(step, 0), (Place::Device, "Vulkan0"));
        for (node, &timing) in step.graph.nodes.iter().zip(&step.timings) {
            assert_eq!(timing == Timing::NotMeasured, node.backend == "Vulkan0");
        }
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
    assert_eq!(experts_in(token, 1), (Place::Mapped, "CPU"));
    assert_eq!(experts_in(token, 2), (Place::Device, "Vulkan0"));
    assert_eq!(trace.routing_lines().lines().count(), 4 * llama::LAYERS);
}
