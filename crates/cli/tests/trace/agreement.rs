//! A trace against what llama.cpp and the model's file say. `TOKENROOF_TEST_MODEL` may name a real
//! model to use in place of the tiny one.

use std::path::{Path, PathBuf};
use std::process::Command;

use tokenroof_model::Model;
use tokenroof_trace::{Phase, Role, Timing};

use crate::llama::{self, compile};
use crate::support::{Trace, completion, record, record_unchanged, succeed, text};

fn model() -> PathBuf {
    std::env::var_os("TOKENROOF_TEST_MODEL").map_or_else(llama::tiny_model, PathBuf::from)
}

/// The bytes that one token reads: one embedding row, the chosen experts and all else.
fn bytes_a_token(path: &Path, experts_a_token: u64) -> u64 {
    let model = Model::open(path).unwrap();
    let is_tied = !model
        .tensors()
        .iter()
        .any(|tensor| tensor.name == "output.weight");
    let read = |tensor: &tokenroof_model::Tensor| match tensor.name.as_str() {
        "token_embd.weight" => tensor.size / tensor.dims[1] + if is_tied { tensor.size } else { 0 },
        name if name.contains("_exps.") => tensor.size / tensor.dims[2] * experts_a_token,
        _ => tensor.size,
    };
    model.tensors().iter().map(read).sum()
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn the_text_is_unchanged_and_every_weight_is_joined_and_counted() {
    let (trace, _) = record_unchanged(&mut completion(&model(), 8));
    assert_eq!(trace.info.notices, [""; 0]);
    trace.assert_joined();
    let phases: Vec<_> = trace.steps.iter().map(|step| step.phase).collect();
    assert_eq!(phases[..3], [Phase::Load, Phase::Warmup, Phase::Prompt]);
    assert_eq!(phases[3..], [Phase::Generate; 7]);

    let (mut accesses, first_position) = (Vec::new(), trace.steps[2].tokens);
    for (step, position) in trace
        .in_phase(Phase::Generate)
        .into_iter()
        .zip(first_position..)
    {
        step.accesses(&trace.info, &mut accesses);
        let experts_a_token = step.routing.first().map_or(0, |routing| routing.per_token);
        let bytes: u64 = accesses.iter().map(|access| access.bytes).sum();
        assert_eq!(bytes, bytes_a_token(&model(), experts_a_token.into()));
        assert_eq!((step.batch[0].position, step.threads), (position, Some(1)));
        assert!(!step.timings.contains(&Timing::NotMeasured));

        // One token's keys and values are written once.
        let results = step.graph.nodes.iter().map(|node| &node.result);
        let written: u64 = results
            .filter(|result| result.role == Role::KvCache)
            .map(|result| result.bytes)
            .sum();
        let context = &trace.info.contexts[0];
        assert_eq!(
            written * u64::from(context.length.unwrap()),
            context.kv_buffers["CPU"]
        );
    }
    let process = &trace.info.processes[0];
    assert_eq!(
        process.flags.as_ref().unwrap()["--threads"].as_deref(),
        Some("LLAMA_ARG_THREADS")
    );
    assert!(process.build.is_some() && !process.cpu_features.as_ref().unwrap().is_empty());
}

/// Traces `callback.cpp`, and checks the routing against a run in which the callback prints it.
pub(crate) fn check_routing(
    model: &Path,

    arguments: [&str; 3],
    prepare: impl Fn(&mut Command),
) -> Trace {
    let folder = llama::folder();

    let mut command = Command::new(compile(
        include_str!("callback.cpp"),
        folder.path().join("callback"),
        "-lllama -lggml -lggml-base",
    ));
    prepare(command.arg(model).arg(llama::program("")).args(arguments));
    let (trace, _) = record("", &command);
    let printed = text(&succeed(command.arg("print")).stdout);
    assert!(printed.lines().count() >= 4 * llama::LAYERS);
    assert_eq!(trace.routing_lines(), printed);
    trace.assert_joined();
    trace
}

#[test]
#[ignore = "needs llama.cpp and a C++ compiler; scripts/test runs it"]
fn expert_ids_are_those_that_the_evaluation_callback_sees() {
    // From 32 tokens on, a build with BLAS gives it the matrix products.
    let trace = check_routing(&model(), ["40", "0", "^$"], |_| {});
    let prompt = trace.in_phase(Phase::Prompt)[0];
    assert_eq!(
        (prompt.tokens, prompt.outputs, prompt.threads),
        (40, 1, Some(2))
    );
    for (node, timing) in prompt.graph.nodes.iter().zip(&prompt.timings) {
        assert!(
            matches!(timing, Timing::Measured { .. }) || node.op == "MUL",
            "{node:?}"
        );
    }
}
