//! Limits on memory. The unit tests of `bench::memory` cover control groups.

use crate::support::Run;
use crate::{home, shell};

const LIMITS: [&str; 3] = [
    "ulimit -d 1024000",
    "ulimit -v 1024000",
    "export SLURM_MEM_PER_NODE=1000",
];
const LIMIT_BYTES: u64 = 1000 << 20;

#[test]
fn plan_and_bench_stay_within_a_limit() {
    let home = home(1);
    for limit in LIMITS {
        let run = |line| Run::of(&mut shell(&home, &format!("{limit}; $T {line}")));
        for line in [
            "plan m.gguf --memory-speed 9GB/s --format json",
            "plan a.trace --format json",
        ] {
            let ram = run(line).succeeds().json()["ram_bytes"].as_u64().unwrap();
            assert!(
                (LIMIT_BYTES / 2..LIMIT_BYTES).contains(&ram),
                "{limit}: {ram}"
            );
        }
        let bench = run("bench cos --threads 1 --set batch_size=16384 --set dim_size=16384");
        assert!(
            bench.status == Some(1) && bench.err.contains("needs"),
            "{bench:?}"
        );
    }
}

#[test]
fn bandwidth_is_not_measured_on_a_buffer_that_the_caches_could_hold() {
    let mebibytes = 4 * tokenroof_machine::host::cache_bytes() / (1 << 20);
    let home = home(1).set("SLURM_MEM_PER_NODE", &mebibytes.to_string());
    let inspected = home.run("inspect m.gguf --format json").succeeds();
    assert!(inspected.json()["ceiling"].is_null() && inspected.err.contains("no ceiling"));
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_trace_under_a_tight_limit_has_its_end_and_the_command_s_status() {
    let home = home(1);
    for (flag, kibibytes) in [("-v", 300_000), ("-d", 300_000), ("-d", 40_000)] {
        let script = format!(
            "ulimit -S {flag} {kibibytes}; $T trace -o t -- sh -c 'ulimit {flag} unlimited; $LLAMA -p a -n 2; exit 7'"
        );
        let ran = Run::of(&mut shell(&home, &script));
        assert_eq!(ran.status, Some(7), "{ran:?}");
        let report = home.run("report t --format json").json()["traces"][0].take();
        assert_eq!(report["exit_code"], 7);
        assert_eq!(report["machine"]["memory_limit_bytes"], kibibytes << 10);
    }
}
