//! Which results meet, and the figures worked out from them.

use serde_json::{Value, json};

use crate::support::*;

/// Each table as `DEVICE:PROVIDER+PROVIDER DEVICE:PROVIDER`.
fn layout(comparison: &Value) -> Vec<String> {
    let each = |list: &Value, show: &dyn Fn(&Value) -> String| -> Vec<String> {
        list.as_array().unwrap().iter().map(show).collect()
    };
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let column = |column: &Value| {
        format!(
            "{}:{}",
            text(&column["device"]),
            each(&column["providers"], &text).join("+")
        )
    };
    each(&comparison["tables"], &|table| {
        each(&table["columns"], &column).join(" ")
    })
}

fn two_stacks() -> Folder {
    let folder = Folder::with(&[
        (
            "a",
            &[
                timed("A", "eager", "cos", 100.0),
                timed("A", "plain", "cos", 300.0),
                timed("A", "eager", "sin", 110.0),
            ],
        ),
        (
            "b",
            &[
                timed("B", "tokenroof", "cos", 20.0),
                timed("B", "plain", "cos", 60.0),
                timed("B", "eager", "cos", 50.0),
                timed("B", "eager", "sin", 55.0),
            ],
        ),
    ]);
    folder.write("table", TABLE);
    folder
}

#[test]
fn like_providers_pair_and_no_result_is_hidden() {
    let folder = two_stacks();
    assert_eq!(
        layout(&folder.json("a b")),
        [
            "A:eager B:eager",
            "A:plain B:plain",
            "A:eager B:tokenroof+eager"
        ]
    );
    assert_eq!(layout(&folder.json("b")), ["B:tokenroof B:plain B:eager"]);
    assert_eq!(
        layout(&folder.json("table b")),
        [
            "Left: Right: B:plain+eager",
            "Left: Right: B:tokenroof+eager",
            "B:tokenroof B:plain B:eager"
        ]
    );
}

#[test]
fn the_user_chooses_providers_names_and_baseline() {
    let folder = two_stacks();
    let layout = |arguments| layout(&folder.json(arguments));
    assert_eq!(
        layout("a b --provider Plain --names ,GPU"),
        ["A:plain GPU:plain"]
    );
    assert_eq!(
        layout("a b --provider best --baseline b"),
        ["B:tokenroof+eager A:eager"]
    );
    assert_eq!(
        layout("b --baseline eager"),
        ["B:eager B:tokenroof B:plain"]
    );
    assert_has(
        &folder.compare("a b --provider tokenroof").stderr,
        "warning: A is left out",
    );
}

#[test]
fn markdown_takes_the_plain_call_and_else_the_eager_one() {
    let folder = two_stacks();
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
fn runs_of_the_same_devices_meet_device_by_device() {
    let second_card = with(timed("A", "own", "cos", 9.0), "backend", json!("cuda:1"));
    let run = [timed("A", "own", "cos", 100.0), second_card];
    let folder = Folder::with(&[("old/r.jsonl", &run), ("new/r.jsonl", &run)]);
    assert_eq!(
        layout(&folder.json("old/r.jsonl new/r.jsonl")),
        ["old cpu:own new cpu:own", "old cuda:1:own new cuda:1:own"]
    );
}

#[test]
fn a_gap_splits_into_hardware_and_software() {
    let faster = |operator, time_us| at_bandwidth(timed("B", "own", operator, time_us), 400.0);
    let folder = Folder::with(&[
        (
            "a",
            &[
                timed("A", "own", "cos", 100.0),
                timed("A", "own", "sin", 40.0),
                timed("A", "own", "exp", 15.0),
            ],
        ),
        (
            "b",
            &[
                faster("cos", 12.5),
                faster("sin", 20.0),
                failed("B", "own", "exp"),
            ],
        ),
    ]);
    let column = &folder.json("a b")["tables"][0]["columns"][1];
    for (key, cos, mean) in [
        ("speedup", 8.0, 4.0),
        ("hardware", 4.0, 4.0),
        ("software", 2.0, 1.0),
    ] {
        assert_near(&column["results"][0][key], cos);
        assert_near(&column["mean"][key], mean);
    }
    assert_eq!(
        column["mean"]["left_out"],
        json!([{"case": 2, "operator": "exp", "reason": "failed", "in_baseline": false}])
    );
    assert_eq!(column["win_back"][0]["operator"], "sin");
    assert_near(&column["win_back"][0]["time_us"], 17.5);
    assert_near(&column["win_back"][1]["share"], 10.0 / 27.5);

    let result = &folder.json("a b --peak b=1TB/s")["tables"][0]["columns"][1]["results"][0];
    assert_near(&result["hardware"], 10.0);
    assert_near(&result["software"], 0.8);
    assert_eq!(result["roofline_source"], "datasheet");
}

#[test]
fn a_datasheet_without_a_matrix_peak_leaves_the_measured_one() {
    let mut product = timed("A", "own", "product", 4000.0);
    product["targets"]["calc_flops"] = json!(2e9);
    product["roofline"]["limits"]["matrix_peak(TOP/s)"] = json!(1.0);
    let folder = Folder::with(&[("a", &[product])]);
    for (limits, floor_us, source) in [
        ("1TB/s", 2000.0, "measured"),
        ("1TB/s,4TOP/s", 500.0, "datasheet"),
    ] {
        let comparison = folder.json(&format!("a --peak A={limits}"));
        let result = &comparison["tables"][0]["columns"][0]["results"][0];
        assert_near(&result["roofline_us"], floor_us);
        assert_eq!(result["roofline_source"], source);
    }
}

#[test]
fn a_tables_figure_gets_a_ratio_and_nothing_made_up() {
    let folder = two_stacks();
    let columns = &folder.json("table b --provider tokenroof")["tables"][0]["columns"];
    assert_eq!(columns[1]["results"][0]["note"], "61.504");
    assert_eq!(columns[1]["results"][0]["status"], "unchecked");
    assert!(columns[1]["results"][0]["roofline_us"].is_null());
    let ours = &columns[2]["results"][0];
    assert_near(&ours["speedup"], 20.0);
    assert_eq!(ours["noise"], "unknown");
    assert!(ours["hardware"].is_null());

    // Its work is known from the operator: 500 x 500 values of two bytes, read and written.
    let left = &folder.json("table --peak left=10GB/s")["tables"][0]["columns"][0];
    assert_near(&left["results"][0]["roofline_us"], 100.0);
    assert_eq!(left["results"][0]["roofline_source"], "datasheet");
}

#[test]
fn a_time_well_under_its_roofline_is_a_warning() {
    let folder = Folder::with(&[(
        "a",
        &[timed("A", "own", "cos", 5.0), timed("A", "own", "sin", 9.5)],
    )]);
    assert_has(
        &folder.compare("a").stderr,
        "warning: A beats its roofline in cos:",
    );
}

#[test]
fn a_wrong_output_has_no_time_even_if_the_line_holds_one() {
    let mut wrong = timed("A", "quick", "cos", 1.0);
    wrong["check"]["status"] = json!("fail");
    let folder = Folder::with(&[("a", &[wrong, timed("A", "slow", "cos", 90.0)])]);
    assert_has(&folder.stdout("a"), "cos failed 90.00");
    assert_eq!(layout(&folder.json("a --provider best")), ["A:slow"]);
}

#[test]
fn the_fastest_are_not_shown_again_where_one_provider_is_the_fastest() {
    let own = |device| timed(device, "tokenroof", "cos", 20.0);
    let folder = Folder::with(&[
        ("a", &[own("A")]),
        ("b", &[own("B"), timed("B", "eager", "cos", 50.0)]),
    ]);
    assert_eq!(
        layout(&folder.json("a b")),
        ["A:tokenroof B:tokenroof", "B:tokenroof B:eager"]
    );
}
