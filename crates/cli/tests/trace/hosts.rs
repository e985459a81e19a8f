//! The ways in which people run llama.cpp.

use std::fs;

use tokenroof_trace::{Extent, Phase};

use crate::llama;
use crate::support::{
    PROMPT, TOKENROOF, TRACE, Trace, after_script, command, completion, record, succeed, text,
    tracing, wrap,
};

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn llama_bench_has_a_context_for_each_test_and_its_warm_ups_do_not_count() {
    let mut bench = command(
        llama::program("llama-bench"),
        "-t 1 -p 12 -n 3 -r 2 -ub 8 -m",
    );
    let (trace, _) = record("", bench.arg(llama::tiny_model()));
    let shape = |phase| {
        Vec::from_iter(
            trace
                .in_phase(phase)
                .iter()
                .map(|step| (step.context, step.tokens, step.outputs)),
        )
    };
    assert_eq!(shape(Phase::Warmup), [(0, 8, 0), (0, 4, 1), (1, 1, 1)]);
    assert_eq!(shape(Phase::Prompt), [(0, 8, 0), (0, 4, 1)].repeat(2));
    assert_eq!(shape(Phase::Generate), [(1, 1, 1); 6]);
    assert_eq!((trace.info.loads.len(), trace.info.models.len()), (1, 1));
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn llama_cli_is_traced_without_its_trial_run() {
    let mut cli = command(
        llama::program("llama-cli"),
        "-t 1 -c 256 -n 3 --ignore-eos --single-turn -p Hello -m",
    );
    let (trace, _) = record("", cli.arg(llama::tiny_model()));
    trace.assert_joined();
    let counted: Vec<_> = trace
        .counted()
        .map(|step| (step.phase, step.tokens > 2))
        .collect();
    assert_eq!(
        counted,
        [
            (Phase::Prompt, true),
            (Phase::Generate, false),
            (Phase::Generate, false)
        ]
    );
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_draft_model_with_the_same_tensor_names_joins_to_its_own_file() {
    let folder = llama::folder();
    let draft = folder.path().join("draft.gguf");
    llama::write_model(&draft, &["--seed", "2"]);
    let options = "-t 1 -c 256 -n 6 -p ab --temp 0 --spec-type draft-simple --spec-draft-n-max 3 --spec-draft-p-min 0";
    let mut speculative = command(llama::program("llama-speculative-simple"), options);
    let (trace, _) = record(
        "",
        speculative
            .arg("-m")
            .arg(llama::tiny_model())
            .arg("-md")
            .arg(&draft),
    );
    trace.assert_joined();
    let path_of = |context: usize| {
        &trace.info.models[trace.info.contexts[context].model as usize].files[0].path
    };
    assert_eq!([path_of(0), path_of(1)], [&llama::tiny_model(), &draft]);
    let generated = trace.in_phase(Phase::Generate);
    assert!(
        generated
            .iter()
            .any(|step| (step.context, step.tokens) == (1, 1))
    );
    assert!(
        generated
            .iter()
            .any(|step| (step.context, step.tokens) == (0, 4))
    );
    let roles = trace.info.contexts.iter().map(|context| context.is_draft);
    assert_eq!(Vec::from_iter(roles), [Some(false), Some(true)]);
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_split_model_joins_to_each_shard() {
    let folder = llama::folder();
    llama::write_model(&folder.path().join("m.gguf"), &["--tensors-a-shard", "12"]);
    let first = folder.path().join("m-00001-of-00003.gguf");
    let (trace, _) = record("", &completion(&first, 2));
    trace.assert_joined();
    let expected =
        tokenroof_trace::ModelTable::from(&tokenroof_model::Model::open_all_shards(first).unwrap());
    assert_eq!(trace.info.models[0].tensors, expected.tensors);
    let len = expected.files.iter().map(|file| file.len).sum();
    assert_eq!(trace.steps.last().unwrap().resident_bytes, len);
}

#[test]
#[ignore = "needs llama-cpp-python; scripts/test runs it"]
fn llama_cpp_python_is_traced_also_in_a_forked_process() {
    let script = "import llama_cpp, os, sys
model = llama_cpp.Llama(sys.argv[1], n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False)
child = os.fork()
if child:
    assert os.wait()[1] == 0
print(model('ab', max_tokens=3 if child else 5, temperature=0)['choices'][0]['text'])";
    let mut python = command(llama::tool("TOKENROOF_TEST_LLAMA_PYTHON"), "-c");
    let (trace, traced) = record("", python.arg(script).arg(llama::tiny_model()));
    assert_eq!(traced, text(&succeed(&mut python).stdout));
    trace.assert_joined();
    let mut generated = [0; 2];
    for step in trace.in_phase(Phase::Generate) {
        generated[trace.info.contexts[step.context as usize].process as usize] += 1;
    }
    generated.sort_unstable();
    assert_eq!(generated, [2, 4]);
    assert_eq!(trace.routing_lines().lines().count(), 8 * llama::LAYERS);
    assert_eq!(trace.info.processes[0].flags, None);
}

#[test]
#[ignore = "needs llama-cpp-python; scripts/test runs it"]
fn steps_are_kept_after_a_host_closes_its_descriptors_and_ends_without_cleaning_up() {
    let script = "import llama_cpp, os, sys, time
model = llama_cpp.Llama(sys.argv[1], n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False)
os.closerange(3, 1024)
time.sleep(1)
model('ab', max_tokens=5, temperature=0)
os._exit(0)";
    let mut python = command(llama::tool("TOKENROOF_TEST_LLAMA_PYTHON"), "-c");
    let (trace, _) = record("", python.arg(script).arg(llama::tiny_model()));
    assert_eq!(trace.in_phase(Phase::Generate).len(), 4);
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_wrapper_may_run_several_programs_and_its_status_is_passed_on() {
    let folder = llama::folder();
    let wrapper = after_script(
        "\"$@\" --no-mmap 3>&1; \"$@\"; exit 7",
        &completion(&llama::tiny_model(), 2),
    );
    // The loader cannot be given a path with a space in it.
    let mut traced = tracing(folder.path(), "", &wrapper);
    let output = traced
        .env("XDG_CACHE_HOME", folder.path().join("my cache"))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(7));
    let trace = Trace::read(folder.path());
    trace.assert_joined();
    assert_eq!(
        (trace.info.processes.len(), trace.info.models.len()),
        (2, 1)
    );
    let is_mapped = Vec::from_iter(
        trace
            .in_phase(Phase::Generate)
            .iter()
            .map(|step| step.resident_bytes.is_some()),
    );
    assert_eq!(is_mapped, [false, true]);
    assert_eq!(trace.info.end.unwrap().exit_code, Some(7));
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn the_prompt_and_its_tokens_are_stored_only_on_request() {
    let mut command = completion(&llama::tiny_model(), 2);
    command.args(["--hf-token", "hf_secret"]);
    let (private, _) = record("", &command);
    let everything = format!("{:?} {:?}", private.info, private.steps);
    assert!(!everything.contains(PROMPT) && !everything.contains("hf_secret"));
    assert!(private.steps.iter().all(|step| step.rows.is_empty()));

    let (open, _) = record("--record-tokens", &command);
    let facts = format!("{:?}", open.info);
    assert!(facts.contains(PROMPT) && !facts.contains("hf_secret"));
    let prompt = open.in_phase(Phase::Prompt)[0];
    let (rows, vocabulary) = (
        &prompt.rows[0],
        [' '].into_iter().chain('a'..='z').chain('A'..='Z'),
    );
    let letter = |&row: &u32| vocabulary.clone().nth(row as usize - 259).unwrap();
    assert_eq!(
        rows.numbers[1..]
            .iter()
            .map(letter)
            .collect::<String>()
            .trim(),
        PROMPT
    );
    assert_eq!(
        prompt.graph.nodes[rows.node as usize]
            .weights()
            .next()
            .unwrap()
            .1
            .extent,
        Extent::Rows
    );
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn the_machine_is_measured_and_a_trace_replaces_the_last() {
    let folder = llama::folder();
    let model = folder.path().join("m.gguf");
    llama::write_model(&model, &["--width", "384"]);
    fs::write(folder.path().join(TRACE), crate::failures::OLDER).unwrap();
    let mut trace = command(TOKENROOF, &format!("trace -o {TRACE}"));
    trace
        .current_dir(&folder)
        .env("XDG_CACHE_HOME", folder.path());
    succeed(&mut wrap(trace, &completion(&model, 1)));
    let info = Trace::read(folder.path()).info;
    let speeds = info.end.unwrap().speeds;
    assert!(speeds.memory_bytes_per_second > Some(0.0));
    for speed in [
        speeds.disk_bytes_per_second,
        speeds.disk_scattered_bytes_per_second,
        speeds.disk_latency_ns,
    ] {
        assert!(speed > Some(0.0));
    }
    assert!(info.run.machine.memory_bytes > Some(0) && !info.run.machine.cpu_features.is_empty());
}
