//! The timing rules, against `mock/`: work runs only once it is launched and waited for, and takes
//! 10 us on a pretend clock, on which each wait takes 100.

use serde_json::Value;

use crate::{Bench, MOCK_PYTHON, Outcome, RIGHT};

const DEFERRED: &str =
    "import pretend\npretend.submit(pretend.timed(lambda: torch.cos(t['src'], out=t['dst'])))";

fn deferred(words: &str) -> Bench {
    Bench::with_python(MOCK_PYTHON, &format!("cos {words}")).cos("deferred", DEFERRED)
}

#[track_caller]
fn took_ten_microseconds(outcome: &Outcome) -> Value {
    let record = outcome.timed("cos", "deferred");
    let time = record["targets"]["latency(us)"].as_f64().unwrap();
    assert!((9.99..10.1).contains(&time), "{record}");
    record
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn lazy_gaudi_gets_a_mark_step_for_each_call_and_no_compile_provider() {
    let outcome = deferred("--backend torch:hpu --set dim_size=8")
        .env("PT_HPU_LAZY_MODE", "1")
        .run();
    let record = took_ten_microseconds(&outcome);
    assert_eq!(
        (&record["method"]["mode"], &record["sku_name"]),
        (&"lazy".into(), &"GAUDI2".into())
    );
    let providers: Vec<Value> = outcome
        .lines()
        .iter()
        .map(|line| line["provider"].clone())
        .collect();
    assert_eq!(providers, ["eager", "plain", "deferred"]);
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn gaudi_is_eager_by_default_and_compiles_with_its_own_back_end() {
    let outcome =
        deferred("--backend torch:hpu:1 --provider compile --set dim_size=8 --show-worker").run();
    assert_eq!(took_ten_microseconds(&outcome)["method"]["mode"], "eager");
    assert_eq!(
        outcome.timed("cos", "compile")["method"]["mode"],
        "compiled"
    );
    assert!(
        outcome.err.contains("using card 1") && outcome.err.contains("compiled by hpu_backend")
    );
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn cuda_is_timed_in_a_graph_and_goes_on_after_running_out_of_memory() {
    let outcome = deferred("--backend torch:cuda --provider plain --set dim_size=333,8")
        .env("PRETEND_CUDA", "1")
        .run();
    outcome.failed("deferred", &["out of memory", "--set"]);
    let second_case = Outcome {
        out: outcome.out.lines().skip(2).collect::<Vec<_>>().join("\n"),
        ..outcome
    };
    let record = took_ten_microseconds(&second_case);
    assert_eq!(
        (&record["method"]["timer"], &record["machine"]["isa"]),
        (&"CUDA events in a graph".into(), &"sm_90".into())
    );
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn on_cuda_a_wait_for_the_host_is_labelled_and_work_outside_the_graph_fails() {
    let outcome = deferred("--backend torch:cuda --provider plain --set dim_size=8")
        .cos("waits", &format!("{DEFERRED}\npretend.read_back()"))
        .cos(
            "outside",
            &format!("{RIGHT}\nimport pretend\npretend.submit(pretend.timed(int))"),
        )
        .env("PRETEND_CUDA", "1")
        .run();
    took_ten_microseconds(&outcome);
    let waits = outcome.timed("cos", "waits");
    assert_eq!(waits["method"]["timer"], "CUDA events");
    assert!(waits["targets"]["latency(us)"].as_f64().unwrap() > 100.0);
    outcome.failed("outside", &["its first run was right"]);
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn a_device_number_past_the_last_is_refused() {
    deferred("--backend torch:hpu:2")
        .run()
        .refused(1, &["there is no device 2", "torch:hpu:1"]);
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn an_operator_that_gaudi_would_run_on_the_host_fails_with_the_way_to_allow_it() {
    let sorting = deferred("--backend torch:hpu --provider plain --set dim_size=8");
    let outcome = sorting
        .cos("sorts", "t['src'].flatten().sort(stable=True)")
        .run();
    outcome.failed("sorts", &["on the host", "PT_HPU_PLACE_ON_CPU"]);
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn a_gpu_can_be_timed_as_a_gaudi_is() {
    let timer = |backend| {
        let bench = deferred(&format!(
            "--backend {backend} --host-timer --provider plain --set dim_size=8"
        ));
        took_ten_microseconds(&bench.env("PRETEND_CUDA", "1").run())["method"]["timer"].clone()
    };
    assert_eq!(timer("torch:cuda"), timer("torch:hpu"));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs PyTorch and a C++ compiler; scripts/test runs it"]
fn a_gpus_clocks_are_recorded_without_those_of_throttled_samples() {
    let nvml = r#"
        #include <cstring>
        static unsigned readings;
        extern "C" {
        int nvmlInit_v2() { return 0; }
        int nvmlDeviceGetHandleByUUID(const char* name, void**) { return strcmp(name, "GPU-1-2"); }
        int nvmlDeviceGetCurrentClocksThrottleReasons(void*, long* why) { return *why = ++readings % 7 ? 4 : 1, 0; }
        int nvmlDeviceGetClockInfo(void*, int kind, int* clock) { return *clock = kind == 2 ? 3000 : readings % 7 ? 900 : 1800, 0; }
        }
    "#;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("nvml.cpp"), nvml).unwrap();
    let mut compiler = std::process::Command::new("c++");
    compiler.args("-shared -fPIC nvml.cpp -o libnvidia-ml.so.1".split(' '));
    assert!(compiler.current_dir(&folder).status().unwrap().success());
    let bench =
        deferred("--backend torch:cuda --provider plain --set dim_size=8").env("PRETEND_CUDA", "1");
    let outcome = bench
        .env("LD_LIBRARY_PATH", folder.path().to_str().unwrap())
        .run();
    let clocks = &took_ten_microseconds(&outcome)["clocks"];
    let expected = if clocks["includes_throttled"] == true {
        900.0
    } else {
        1800.0
    };
    assert_eq!(
        [&clocks["core(MHz)"], &clocks["memory(MHz)"]],
        [expected, 3000.0]
    );
    assert!(clocks["throttled_samples"].as_u64() >= Some(4));
}
