//! Users' provider files: good ones, wrong ones, and ones that take the worker down.

use std::fs;

use crate::{Bench, RIGHT};

const COS: &str = "cos --backend torch:cpu --provider eager";

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn the_documented_provider_runs_beside_our_kernels_with_its_precision_labelled() {
    let manual = include_str!("../../../../docs/devices.md");
    let example = manual
        .split("```python\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let saved_on_windows = format!("\u{feff}{}", example.replace('\n', "\r\n"));
    let words = "softmax --backend cpu --backend torch:cpu --provider PLAIN --set dim_size=99";
    let outcome = Bench::new(words)
        .file("my kernels", &saved_on_windows)
        .run();
    assert_eq!(
        (outcome.status, outcome.lines().len()),
        (Some(0), 3),
        "{}",
        outcome.err
    );
    let (ours, plain) = (
        outcome.timed("softmax", "tokenroof"),
        outcome.timed("softmax", "plain"),
    );
    assert_eq!(ours["sku_name"], plain["sku_name"]);
    assert!(
        plain["machine"]["versions"]["torch"].is_string()
            && plain["method"].get("reduced_precision").is_none()
    );
    assert_eq!(
        outcome.timed("softmax", "my kernels")["method"]["reduced_precision"],
        "bfloat16"
    );
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn the_worker_obeys_the_thread_count_and_rotates_through_copies() {
    let count = "seen.append(t['src'].data_ptr())\nif len(seen) == 600: print(len(set(seen)), 'copies on', torch.get_num_threads())";
    let outcome = Bench::new(&format!("{COS} --threads 3 --set dim_size=8 --show-worker"))
        .env("OMP_WAIT_POLICY", "ACTIVE")
        .cos("counter", &format!("{count}\n{RIGHT}"))
        .run();
    outcome.timed("cos", "counter");
    assert!(outcome.err.contains("256 copies on 3"), "{}", outcome.err);
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn a_faulty_provider_gets_a_reason_and_no_time() {
    let outcome = Bench::new(COS)
        .cos("wrong", &format!("{RIGHT}\nt['dst'][2, 5] = 7"))
        .cos("idle", "pass")
        .cos("typo", "t['source']")
        .cos("quitter", "raise SystemExit(0)")
        .cos("greedy", "torch.empty(1 << 60, dtype=torch.int8)")
        .cos("unsupported", "t['src'] & t['src']")
        .cos("misshapen", "return {'dst': t['src'][0]}")
        .file("forgetful", "def cos(case): pass")
        .cos("returns", "return {'dst': t['src'].cos()}")
        .run();
    outcome.failed(
        "wrong",
        &["wrong output: dst[2, 5] is 7", "wrong elements: 1)"],
    );
    assert_eq!(outcome.record("cos", "wrong")["check"]["status"], "fail");
    outcome.failed("idle", &["wrong elements: 3072"]);
    outcome.failed(
        "typo",
        &[
            "typo.py:4: ",
            "no tensor `source`, only src, dst",
            "--show-worker",
        ],
    );
    outcome.failed("quitter", &["SystemExit"]);
    outcome.failed("greedy", &["out of memory", "--set"]);
    outcome.failed(
        "unsupported",
        &["not supported on this device", "BFloat16", "--set dtype"],
    );
    outcome.failed("misshapen", &["`dst`", "[3, 1024]"]);
    outcome.failed("forgetful", &["returned NoneType"]);
    outcome.timed("cos", "eager");
    outcome.timed("cos", "returns");
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn a_provider_that_would_spoil_the_others_times_is_stopped() {
    let spin =
        "def spin():\n    while True: pass\nthreading.Thread(target=spin, daemon=True).start()";
    let outcome = Bench::new(COS)
        .cos("scribbler", &format!("{RIGHT}\nt['src'].zero_()"))
        .cos("spinner", &format!("{spin}\n{RIGHT}"))
        .cos("innocent", RIGHT)
        .run();
    outcome.failed("scribbler", &["changed its input `src`"]);
    outcome.failed("spinner", &["a thread kept running"]);
    outcome.timed("cos", "innocent");
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn a_worker_killed_in_mid_case_costs_only_that_provider_and_case() {
    // The check and the warm-up make fewer calls than this, so it dies among the samples.
    let late = "seen.append(1)\nif len(seen) == 1800: os.kill(os.getpid(), 9)";
    let second_form = "import os\nfrom tokenroof_torch import Form\ndef die(t):\n    print('last words')\n    os._exit(3)\n\
                       def cos(case): return [Form(lambda t: {'dst': t['src'].cos()}, 'a'), Form(die, 'b')]";
    let mut bench = Bench::new(
        "exp cos sin --backend torch:cpu --provider eager --set dim_size=8 -o kept.jsonl",
    )
    .cos("killed", &format!("{late}\n{RIGHT}"));
    let outcome = bench.run();
    outcome.failed(
        "killed",
        &["the PyTorch worker ended", "SIGKILL", "ran out of memory"],
    );
    for operator in ["exp", "cos", "sin"] {
        outcome.timed(operator, "eager");
    }
    assert_eq!(
        fs::read_to_string(bench.folder.path().join("kept.jsonl")).unwrap(),
        outcome.out
    );
    Bench::new(COS)
        .file("half", second_form)
        .run()
        .failed("half", &["exit status: 3", "`last words`"]);
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn a_hung_worker_is_stopped_and_the_rest_goes_on() {
    let outcome = Bench::new(&format!("sin {COS} --timeout 10"))
        .cos("hung", "time.sleep(1000)")
        .run();
    outcome.failed("hung", &["no answer in 10s", "raise --timeout"]);
    outcome.timed("cos", "eager");
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn a_sample_that_compiles_is_no_sample() {
    let recompile = "seen.append(1)\nif len(seen) == 1800: torch.compile(lambda x: x + 1, backend='eager')(t['src'])";
    let outcome = Bench::new(&format!("{COS} --set dim_size=8"))
        .cos("late", &format!("{recompile}\n{RIGHT}"))
        .run();
    outcome.failed("late", &["compiled again during a sample"]);
}

#[test]
#[ignore = "needs PyTorch and a C++ compiler; scripts/test runs it"]
fn compile_is_refused_where_it_would_be_eager_scalar_or_impossible() {
    let mut obstacles = vec![
        ("TORCHDYNAMO_DISABLE", "1", "ran the code eagerly"),
        ("CXX", "no-such-compiler", "C++ compiler"),
    ];
    if cfg!(target_arch = "x86_64") {
        obstacles.push(("ATEN_CPU_CAPABILITY", "default", "scalar code"));
    }
    for (variable, value, cause) in obstacles {
        let outcome = Bench::new("cos --backend torch:cpu")
            .env(variable, value)
            .run();
        outcome.failed("compile", &[cause, variable]);
        outcome.timed("cos", "eager");
    }
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn an_unusable_file_is_refused_before_any_case() {
    for (text, cause) in [
        ("def cos(case:", "mine.py is not valid Python"),
        ("\nimport no_such_kernels", "mine.py:2: ModuleNotFoundError"),
        (
            "from torch import cos\ndef sofmax(case): pass",
            "mine.py implements no operator",
        ),
    ] {
        Bench::new(COS)
            .file("mine", text)
            .run()
            .refused(1, &[cause]);
    }
}

#[test]
fn a_wrong_provider_flag_is_refused_without_python() {
    let run = |words: &str| Bench::with_python("unused", words);
    run("cos --provider eager")
        .run()
        .refused(2, &["--backend torch:cpu"]);
    run(&format!("{COS} --provider compiled"))
        .run()
        .refused(2, &["did you mean `compile`?"]);
    run(&format!("{COS} --provider absent.py"))
        .run()
        .refused(1, &["no file absent.py"]);
    run(COS)
        .file("plain", "")
        .run()
        .refused(1, &["plain.py", "rename the file"]);
}
