//! The four formats.

use serde_json::json;

use crate::support::*;

#[test]
fn text_shows_times_noise_gaps_and_what_the_mean_leaves_out() {
    let folder = Folder::with(&[
        (
            "a",
            &[
                timed("A", "own", "cos", 100.0),
                timed("A", "own", "sin", 40.0),
                timed("A", "own", "exp", 20.0),
            ],
        ),
        (
            "b",
            &[
                timed("B", "own", "cos", 25.0),
                timed("B", "own", "sin", 40.0),
                failed("B", "own", "exp"),
            ],
        ),
    ]);
    let text = folder.stdout("a b");
    for part in [
        "case A (us) ± roof B (us) ± roof speed-up hardware software",
        "cos 100.00 1.0% 10% 25.00 1.0% 40% 4.00x 1.00x 4.00x",
        "sin 40.00 1.0% 25% 40.00 1.0% 25% ~1.00x",
        "geometric mean 2.00x 1.00x 2.00x",
        "The mean for B covers 2 cases and leaves out exp (failed in B).",
        "A could win back 130 us: cos 69%, sin 23%, exp 7.7%.",
        "exp failed in B own: out of memory",
    ] {
        assert_has(&text, part);
    }
    assert_eq!(
        folder.json("a b")["tables"][0]["columns"][1]["mean"]["left_out"],
        json!([{"case": 2, "operator": "exp", "reason": "failed", "in_baseline": false}])
    );
}

fn stacks() -> Folder {
    let [a, b] = two_stacks();
    let folder = Folder::with(&[("a", &a), ("b", &b)]);
    folder.write("table", TABLE);
    folder
}

#[test]
fn markdown_takes_the_plain_call_and_else_the_eager_one() {
    let folder = stacks();
    let table = folder.stdout("a b --format markdown --names HPU,GPU");
    assert_has(
        &table,
        "| Params | dtype | batch_size | dim_size | HPU (us) | GPU (us) |",
    );
    assert_has(
        &table,
        "| 300.00 | 60.00 | Note: HPU: plain, ±1.0%. GPU: plain, ±1.0%.",
    );
    assert_has(&table, "| 110.00 | 55.00 | Note: HPU: eager,");
    assert_has(
        &folder.stdout("a b --format markdown --provider best"),
        "| 100.00 | 20.00 |",
    );
    assert_has(
        &folder.stdout("table b --format markdown --provider eager --provider plain"),
        "| Left (us) | Right (us) | B eager (us) | B plain (us) |",
    );
}

#[test]
fn text_labels_cases_by_what_differs_and_marks_a_missing_or_wrong_one() {
    let mut wider = timed("B", "own", "cos", 7.0);
    wider["arguments"]["dim_size"] = json!(501);
    let mut wrong = timed("A", "own", "sin", 1.0);
    wrong["check"]["status"] = json!("fail");
    let records = [timed("A", "own", "cos", 100.0), wrong, wider];
    let text = Folder::with(&[("a", &records)]).stdout("a");
    assert_has(&text, "cos dim_size=500 100.00 1.0% 10% -");
    assert_has(&text, "cos dim_size=501 - 7.00");
    assert_has(&text, "sin failed -");
    assert_has(&text, "sin failed in A own: its output was wrong");
}

#[test]
fn json_has_the_figures_that_the_flags_chose() {
    let folder = stacks();
    let flags = "--provider tokenroof,eager --baseline b --names ,GPU --peak GPU=1TB/s";
    let columns = &folder.json(&format!("a b {flags}"))["tables"][0]["columns"];
    assert_eq!(columns[0]["device"], "GPU");
    assert_eq!(columns[0]["providers"], json!(["tokenroof", "eager"]));
    assert_near(&columns[0]["results"][0]["roofline_us"], 1.0);
    assert_eq!(columns[0]["results"][0]["roofline_source"], "datasheet");
    assert_eq!(columns[1]["results"][0]["roofline_source"], "measured");
    for (key, cos, sin) in [
        ("speedup", 0.2, 0.5),
        ("hardware", 0.1, 0.1),
        ("software", 2.0, 5.0),
    ] {
        assert_near(&columns[1]["results"][0][key], cos);
        assert_near(&columns[1]["mean"][key], f64::sqrt(cos * sin));
    }
    assert_eq!(columns[1]["win_back"][0]["operator"], "sin");
    assert_near(&columns[1]["win_back"][0]["time_us"], 100.0);
    assert_near(&columns[1]["win_back"][1]["share"], 90.0 / 190.0);

    let columns = &folder.json("table b --provider eager")["tables"][0]["columns"];
    let quoted = &columns[1]["results"][0];
    assert_eq!(
        [&quoted["note"], &quoted["status"]],
        ["61.504", "unchecked"]
    );
    assert!(quoted["roofline_us"].is_null() && quoted["hardware"].is_null());
    assert_eq!(quoted["noise"], "unknown");
    assert_eq!(
        columns[2]["mean"]["left_out"],
        json!([{"case": 1, "operator": "sin", "reason": "missing", "in_baseline": true}])
    );
}

#[test]
fn many_devices_go_on_in_further_tables() {
    let records: Vec<_> = (0..6)
        .map(|n| timed(&format!("Card {n}"), "own", "cos", 20.0))
        .collect();
    let text = Folder::with(&[("a", &records)]).stdout("a");
    assert_has(&text, "Card 5 (us)");
    assert!(
        text.lines().all(|line| line.chars().count() <= 118),
        "{text}"
    );
}

#[test]
fn reduced_precision_is_labelled_wherever_its_time_is() {
    let method = json!({"timer": "events", "mode": "eager", "reduced_precision": "float8"});
    let folder = Folder::with(&[
        ("a", &[timed("A", "own", "cos", 10.0)]),
        (
            "b",
            &[with(timed("B", "own", "cos", 25.0), "method", method)],
        ),
    ]);
    assert_has(&folder.stdout("a b"), "25.00 (in float8)");
    assert_has(&folder.stdout("a b --format csv"), ",float8,");
    assert_has(
        &folder.stdout("a b --format json"),
        "\"reduced_precision\": \"float8\"",
    );
    assert_has(
        &folder.compare("a b --fail-slower 1%").stderr,
        "25.0 us in float8",
    );
    folder.write("table", &folder.stdout("a b --format markdown"));
    assert_has(&folder.stdout("table"), "25.00 (in float8)");
}

#[test]
fn csv_has_a_row_for_each_cell() {
    let folder = Folder::with(&[(
        "a",
        &[
            timed("A", "own", "cos", 100.0),
            timed("B", "own", "cos", 25.0),
        ],
    )]);
    assert_eq!(
        folder.stdout("a --format csv"),
        "table,operator,arguments,device,backend,provider,status,latency_us,median_low_us,\
         median_high_us,roofline_us,roofline_fraction,roofline_source,win_back_us,baseline_device,\
         baseline_provider,speedup,noise,hardware,software,reduced_precision,note,flag,error,\
         algo_gb_per_s,bus_gb_per_s,slowest_rank,outlier_ranks\n\
         1,cos,dtype=bfloat16 batch_size=500 dim_size=500,A,cpu,own,passed,100,99,101,10,0.1,\
         measured,90,,,,,,,,,,,,,,\n\
         1,cos,dtype=bfloat16 batch_size=500 dim_size=500,B,cpu,own,passed,25,24.75,25.25,10,0.4,\
         measured,15,A,own,4,beyond,1,4,,,,,,,,\n"
    );
}

#[test]
fn names_stay_text() {
    let name = "=A|<b>\u{1b}[2J";
    let folder = Folder::with(&[(
        "a",
        &[timed(name, name, "cos", 20.0), failed(name, name, name)],
    )]);
    for format in ["text", "markdown", "csv", "json"] {
        assert!(
            !folder
                .stdout(&format!("a --format {format}"))
                .contains('\u{1b}')
        );
    }
    assert_has(&folder.stdout("a --format csv"), ",'=A|<b>");
    assert_has(&folder.stdout("a --format markdown"), "| =A\\|\\<b\\>");
    assert_eq!(folder.json("a")["devices"][0]["name"], name);
}

#[test]
fn a_wild_time_is_not_taken_for_the_fastest() {
    let mut wild = timed("B", "wild", "cos", 40.0);
    wild["spread"]["median_high(us)"] = json!(90.0);
    let (a, b) = (
        [timed("A", "one", "cos", 100.0)],
        [wild, timed("B", "calm", "cos", 50.0)],
    );
    let folder = Folder::with(&[("a.jsonl", &a), ("b.jsonl", &b)]);
    let found = folder.json("a.jsonl b.jsonl --provider best");
    assert_near(&found["tables"][0]["columns"][1]["mean"]["speedup"], 2.0);
}

#[test]
fn markdown_leads_with_speed_ups_and_a_models_tokens_a_second() {
    let results = |device, times: [f64; 2]| {
        [("cos", 3, times[0]), ("sin", 1, times[1])].map(|(operator, calls, time_us)| {
            let steps = json!([{"step": "generation", "tokens": 1, "calls": calls, "of_calls": 4}]);
            with(timed(device, "own", operator, time_us), "steps", steps)
        })
    };
    let (a, b) = (results("A", [1000.0, 2000.0]), results("B", [500.0, 250.0]));
    let folder = Folder::with(&[("a.jsonl", &a), ("b.jsonl", &b), ("half.jsonl", &b[..1])]);
    let markdown = folder.stdout("a.jsonl b.jsonl --format markdown");
    for part in [
        "- **B**",
        "| cos | 2.00",
        "| Geometric mean | 4.00",
        "| generation | 200 | 571 |",
    ] {
        assert_has(&markdown, part);
    }
    let half = folder.stdout("a.jsonl half.jsonl --format markdown");
    assert_has(&half, "| generation | 200 | - |");

    let published = folder.stdout("a.jsonl b.jsonl --format published");
    assert!(published.starts_with("# Operation Performance Comparison\n\n# Basic Ops"));
    folder.write("summary.md", &markdown);
    folder.write("published.md", &published);
    assert_eq!(
        folder.json("summary.md")["tables"],
        folder.json("published.md")["tables"]
    );
}
