//! Ranks that meet on the loopback interface: under real torchrun, and with Slurm's variables.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};
use tokenroof_testkit::signal::kill;

use crate::{Folder, PROGRAM, Ran, lines};

fn python() -> String {
    env::var("TOKENROOF_TEST_PYTHON").unwrap_or("python3".into())
}

fn free_port() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port().to_string()
}

fn bench_words() -> String {
    let python = python();
    format!(
        "bench --workload all.json --backend torch:cpu --provider eager --python {python} --max-time 0 -o run.jsonl"
    )
}

fn collectives(world_size: Value, batch_size: Value) -> Value {
    let group = json!([{
        "world_size": world_size, "dtype": "bfloat16", "batch_size": batch_size, "dim_size": 600,
    }]);
    json!({"all_reduce": group, "all_gather": group, "reduce_scatter": group, "all_to_all": group})
}

/// Each rank leaves its process id in `pidN`.
fn torchrun(folder: &Folder, more: &str) -> Command {
    folder.write("rank.sh", r#"echo $$ > "pid$RANK"; exec "$@""#);
    let mut command = Command::new(python());
    command
        .current_dir(&folder.0)
        .args("-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1".split(' '))
        .args(["--master-port", &free_port(), "--no-python", "sh"])
        .args(["rank.sh", PROGRAM])
        .args(format!("{} {more}", bench_words()).split_whitespace());
    command
}

fn await_lines(folder: &Folder, file: &str, count: usize, job: &mut Child) {
    let start = Instant::now();
    while folder.read(file).matches('\n').count() < count {
        let is_running = job.try_wait().unwrap().is_none();
        assert!(
            is_running && start.elapsed().as_secs() < 600,
            "{}",
            folder.read("log")
        );
        thread::sleep(Duration::from_millis(5));
    }
}

fn log_to(folder: &Folder, command: &mut Command) -> Child {
    let log = fs::File::options()
        .append(true)
        .create(true)
        .open(folder.path("log"));
    command
        .stdout(Stdio::null())
        .stderr(log.unwrap())
        .spawn()
        .unwrap()
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn a_job_under_torchrun_outlives_a_killed_rank_and_is_merged() {
    let mut workload = collectives(json!(2), json!([1, 2, 5]));
    workload["moe_swiglu_dynamic_quant"] = json!([{
        "dtype": "bfloat16", "num_tokens": 8, "hidden_size": 8, "num_experts": 4, "topk": 2, "ep_size": 2,
    }]);
    let folder = Folder::with(&[("all.json", &workload.to_string())]);
    let files = ["run.rank0.jsonl", "run.rank1.jsonl"];

    let mut job = log_to(&folder, &mut torchrun(&folder, ""));
    await_lines(&folder, files[1], 2, &mut job);
    let pid = folder.read("pid1").trim().parse().unwrap();
    assert!(kill("KILL", pid, false));
    assert!(!job.wait().unwrap().success());
    let log = folder.read("log");
    assert!(
        log.contains("error: rank 0: ") && log.contains("results are in run.rank0.jsonl"),
        "{log}"
    );
    // So that the ranks differ in what they have, whenever the signal came.
    let kept = [
        folder.read(files[0]),
        folder
            .read(files[1])
            .split_inclusive('\n')
            .take(1)
            .collect(),
    ];
    assert!((1..13).contains(&lines(&kept[0]).len()));
    folder.write(files[1], &kept[1]);

    Ran::of(&mut torchrun(&folder, "--resume")).ends(0, "tokenroof compare run.jsonl");
    for (rank, (file, kept)) in files.iter().zip(kept).enumerate() {
        let text = folder.read(file);
        let records = lines(&text);
        assert!(text.starts_with(&kept) && records.len() == 13, "{text}");
        for record in &records {
            assert!(
                record["check"]["status"] == "pass" && record["rank"]["number"] == rank,
                "{record}"
            );
        }
        assert_eq!(records[12]["arguments"]["rank"], rank);
    }
    let merged = lines(
        &folder
            .run("compare run.jsonl --format json")
            .out
            .replace('\n', ""),
    )
    .remove(0);
    assert_eq!(merged["cases"].as_array().unwrap().len(), 13);
    assert_eq!(merged["devices"][0]["job"]["ranks"][1]["results"], 13);
    assert_eq!(merged["devices"][0]["job"]["incomplete"], 0);
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn tasks_with_slurms_variables_form_groups_and_notice_a_lost_one() {
    let mut workload = collectives(json!([2, 3, 4]), json!(1));
    let endless = json!({"world_size": 3, "dtype": "int8", "batch_size": Vec::from_iter(1..999), "dim_size": 3});
    workload["all_to_all"].as_array_mut().unwrap().push(endless);
    let (folder, port) = (
        Folder::with(&[("all.json", &workload.to_string())]),
        free_port(),
    );
    let mut tasks = ["0", "1", "2"].map(|task| {
        let variables = [
            ("SLURM_PROCID", task),
            ("SLURM_LOCALID", task),
            ("SLURM_STEP_NUM_TASKS", "3"),
            ("SLURM_STEP_NODELIST", "127.0.0.[1]"),
            ("MASTER_PORT", &port),
        ];
        log_to(&folder, folder.command(&bench_words()).envs(variables))
    });
    await_lines(&folder, "run.rank2.jsonl", 5, &mut tasks[2]);
    tasks[2].kill().unwrap();
    assert_eq!(
        tasks.map(|mut task| task.wait().unwrap().code()),
        [Some(1), Some(1), None]
    );
    let log = folder.read("log");
    assert!(log.contains("error: rank 1: another rank ended"), "{log}");
    assert!(
        log.contains("all_gather needs more ranks than this job's 3"),
        "{log}"
    );

    let records = lines(&folder.read("run.rank1.jsonl"));
    let bus_bytes = [1200, 1600, 600, 800, 600, 800, 600, 800];
    assert!(records.len() >= bus_bytes.len());
    for (record, bus_bytes) in records.iter().zip(bus_bytes) {
        let targets = &record["targets"];
        assert!(
            targets["algo_size(B)"] == 1200 && targets["bus_size(B)"] == bus_bytes,
            "{record}"
        );
        let [rate, time] =
            ["bus_bw(GB/s)", "latency(us)"].map(|key| targets[key].as_f64().unwrap());
        assert!((rate * time * 1e3 / f64::from(bus_bytes) - 1.0).abs() < 1e-5);
    }
}
