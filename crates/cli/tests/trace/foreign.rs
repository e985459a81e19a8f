//! Programs and builds that are not a usual llama.cpp.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tokenroof_trace::{Phase, Timer, Timing};

use crate::llama::{self, compile};
use crate::support::{
    TOKENROOF, TRACE, Trace, command, record, succeed, text, tracing, wait_for, wrap,
};

#[test]
#[ignore = "needs llama.cpp and a C++ compiler; scripts/test runs it"]
fn a_graph_without_a_scheduler_is_a_step_and_a_renamed_weight_is_joined_by_its_offset() {
    let folder = llama::folder();
    let program = compile(
        include_str!("own_host.cpp"),
        folder.path().join("own_host"),
        "-lggml -lggml-base",
    );
    let mut host = Command::new(program);
    host.arg(llama::tiny_model()).arg(llama::program(""));
    succeed(&mut tracing(folder.path(), "", &host));
    let trace = Trace::read(folder.path());
    assert_eq!(trace.info.notices, [""; 0]);
    let steps = trace.in_phase(Phase::Unknown);
    assert_eq!(
        Vec::from_iter(steps.iter().map(|it| it.graph.nodes[0].result.dims[1])),
        [3, 3, 5]
    );
    for step in steps {
        let names = step.graph.weights().map(|it| &trace.info.row_of(it).name);
        assert_eq!(Vec::from_iter(names), ["blk.1.attn_k.weight"]);
        assert!(step.timings.iter().all(|it| it.span().is_some()));
    }
    let report = text(&succeed(command(TOKENROOF, "report").arg(folder.path().join(TRACE))).stdout);
    assert!(
        report.contains("Per step") && report.contains("a faster kernel"),
        "{report}"
    );

    let run = succeed(&mut wrap(command(TOKENROOF, "run --ram 1GB --"), &host));
    assert!(
        text(&run.stderr).contains("no budget is kept"),
        "{}",
        text(&run.stderr)
    );
}

#[test]
#[ignore = "needs llama.cpp and a C++ compiler; scripts/test runs it"]
fn a_build_that_keeps_its_inner_calls_to_itself_has_its_times_and_routing() {
    // A program's own functions come before the probe's, as a library's do with -Bsymbolic-functions.
    let inner_calls = r#"
        #include <dlfcn.h>
        extern "C" bool ggml_cpu_extra_compute_forward(void*, void*) { return false; }
        extern "C" void ggml_compute_forward_rms_norm_mul_fused(void* worker, void* norm, void* mul) {
          void* cpu = dlopen("libggml-cpu.so.0", RTLD_LAZY);
          ((void (*)(void*, void*, void*))dlsym(cpu, __func__))(worker, norm, mul);
        }
    "#;
    let folder = llama::folder();
    let source = [include_str!("callback.cpp"), inner_calls].concat();
    let mut host = Command::new(compile(
        &source,
        folder.path().join("host"),
        "-rdynamic -lllama -lggml -lggml-base -ldl",
    ));
    host.arg(llama::tiny_model())
        .arg(llama::program(""))
        .args(["4", "0", "^$"]);
    let (trace, _) = record("", &host);
    assert_eq!(
        trace.routing_lines(),
        text(&succeed(host.arg("print")).stdout)
    );
    assert_eq!(
        trace.counted().next().unwrap().timer_of("CPU"),
        Timer::Segments
    );
    assert!(
        trace
            .counted()
            .all(|step| !step.timings.contains(&Timing::NotMeasured))
    );
}

#[test]
#[ignore = "needs Ollama; scripts/test runs it"]
fn both_of_ollamas_own_runners_give_tokens_weights_and_routing() {
    for (has_new_engine, experts) in [("0", "8"), ("1", "0")] {
        let folder = llama::folder();
        llama::write_model(&folder.path().join("model.gguf"), &["--experts", experts]);
        std::fs::write(folder.path().join("Modelfile"), "FROM ./model.gguf").unwrap();
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let ollama = |arguments| {
            let mut ollama = command(llama::tool("TOKENROOF_TEST_OLLAMA"), arguments);
            ollama.current_dir(folder.path()).env("HOME", folder.path());
            ollama
                .env("OLLAMA_HOST", address.to_string())
                .env("OLLAMA_NO_CLOUD", "1");
            ollama
                .env("OLLAMA_MODELS", folder.path().join("models"))
                .env("OLLAMA_NEW_ENGINE", has_new_engine);
            ollama
        };
        let mut server = tracing(folder.path(), "", &ollama("serve"));
        let mut server = server.stdout(Stdio::null()).spawn().unwrap();
        wait_for("Ollama", || TcpStream::connect(address).ok());
        let created = ollama("create tiny").output().unwrap();
        let request = json!({"model": "tiny", "prompt": "abc", "stream": false, "options": {"num_predict": 6, "num_thread": 1}});
        let answer = ureq::post(format!("http://{address}/api/generate")).send(request.to_string());
        let answer = answer.and_then(|mut it| it.body_mut().read_to_string());
        assert!(tokenroof_testkit::signal::kill("INT", server.id(), false));
        server.wait().unwrap();
        assert!(created.status.success(), "{}", text(&created.stderr));
        let answer: Value = serde_json::from_str(&answer.unwrap()).unwrap();

        let trace = Trace::read(folder.path());
        trace.assert_joined();
        let generated = trace.in_phase(Phase::Generate);
        assert_eq!(
            trace.in_phase(Phase::Prompt)[0].tokens,
            answer["prompt_eval_count"]
        );
        assert!((5..=6).contains(&generated.len()) && answer["eval_count"] == 6);
        let routers = if experts == "0" { 0 } else { llama::LAYERS };
        for step in generated {
            assert_eq!(
                step.routing.iter().filter(|it| it.complete).count(),
                routers
            );
            assert!(
                step.graph
                    .nodes
                    .iter()
                    .any(|it| it.result.role == tokenroof_trace::Role::KvCache)
            );
        }
    }
}
