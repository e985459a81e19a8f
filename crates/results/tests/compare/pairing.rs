//! Which results meet, and the figures worked out from them.

use serde_json::json;
use tokenroof_results::compare::LimitSource::{Datasheet, Measured};
use tokenroof_results::compare::{
    Choice, Column, Comparison, Noise, Options, Peak, RatioTable, Warning, compare,
};
use tokenroof_results::read::ResultSet;
use tokenroof_testkit::results::{TABLE, at_bandwidth, failed, timed, two_stacks, with};

use crate::{assert_near, compared, parsed, run};

/// Each table as `DEVICE:PROVIDER+PROVIDER DEVICE:PROVIDER`.
fn layout(comparison: &Comparison) -> Vec<String> {
    let column = |column: &Column| {
        let device = &comparison.devices[column.device].name;
        format!("{device}:{}", column.providers().join("+"))
    };
    let table = |table: &RatioTable| Vec::from_iter(table.columns.iter().map(column)).join(" ");
    comparison.tables.iter().map(table).collect()
}

fn stacks(names: &str) -> Vec<ResultSet> {
    let [a, b] = two_stacks();
    let read = |name| match name {
        "a" => run(name, &a),
        "b" => run(name, &b),
        _ => parsed(name, TABLE),
    };
    names.split(' ').map(read).collect()
}

fn changed(runs: impl Into<Vec<ResultSet>>, change: impl FnOnce(&mut Options)) -> Comparison {
    let mut options = Options::default();
    change(&mut options);
    compare(runs.into(), &options).unwrap()
}

fn only(provider: &str) -> Vec<Choice> {
    vec![Choice::Providers(vec![provider.to_owned()])]
}

fn peak(device: &str, gb_per_s: f64, tera_ops_per_s: Option<f64>) -> Vec<(String, Peak)> {
    let peak = Peak {
        gb_per_s,
        matrix_tera_ops_per_s: tera_ops_per_s,
    };
    vec![(device.to_owned(), peak)]
}

#[test]
fn like_providers_pair_and_no_result_is_hidden() {
    let tables = |names| layout(&compared(stacks(names)));
    assert_eq!(
        tables("a b"),
        [
            "A:eager B:eager",
            "A:plain B:plain",
            "A:eager B:tokenroof+eager"
        ]
    );
    assert_eq!(tables("b"), ["B:tokenroof B:plain B:eager"]);
    assert_eq!(
        tables("table b"),
        [
            "Left: Right: B:plain+eager",
            "Left: Right: B:tokenroof+eager",
            "B:tokenroof B:plain B:eager"
        ]
    );
}

#[test]
fn the_user_chooses_providers_names_and_baseline() {
    let named = changed(stacks("a b"), |options| {
        options.choices = only("Plain");
        options.names = vec![String::new(), "GPU".into()];
    });
    assert_eq!(layout(&named), ["A:plain GPU:plain"]);
    let best = changed(stacks("a b"), |options| {
        options.choices = only("best");
        options.baseline = Some("b".into());
    });
    assert_eq!(layout(&best), ["B:tokenroof+eager A:eager"]);
    let lone = changed(stacks("b"), |it| it.baseline = Some("eager".into()));
    assert_eq!(layout(&lone), ["B:eager B:tokenroof B:plain"]);
    let one_sided = changed(stacks("a b"), |it| it.choices = only("tokenroof"));
    assert_eq!(one_sided.warnings, [Warning::LeftOut(0)]);
}

#[test]
fn runs_of_the_same_devices_meet_device_by_device() {
    let second_card = with(timed("A", "own", "cos", 9.0), "backend", json!("cuda:1"));
    let records = [timed("A", "own", "cos", 100.0), second_card];
    let runs = ["old/r.jsonl", "new/r.jsonl"].map(|name| run(name, &records));
    assert_eq!(
        layout(&compared(runs)),
        ["old cpu:own new cpu:own", "old cuda:1:own new cuda:1:own"]
    );
}

#[test]
fn a_gap_splits_into_hardware_and_software() {
    let a = [("cos", 100.0), ("sin", 40.0), ("exp", 15.0)];
    let a = a.map(|(operator, time_us)| timed("A", "own", operator, time_us));
    let faster = |operator, time_us| at_bandwidth(timed("B", "own", operator, time_us), 400.0);
    let b = [
        faster("cos", 12.5),
        faster("sin", 20.0),
        failed("B", "own", "exp"),
    ];
    let runs = || [run("a", &a), run("b", &b)];
    let comparison = compared(runs());
    let column = &comparison.tables[0].columns[1];
    let pair = column.pair.as_ref().unwrap();
    for (ratio, speedup, software) in [(pair.ratios[&0], 8.0, 2.0), (pair.mean.unwrap(), 4.0, 1.0)]
    {
        assert_near(ratio.speedup, speedup);
        assert_near(ratio.hardware, 4.0);
        assert_near(ratio.software, software);
    }
    let left_out = pair
        .left_out
        .iter()
        .map(|it| (it.case, it.failed, it.in_baseline));
    assert_eq!(Vec::from_iter(left_out), [(2, true, false)]);
    let win_back = column.win_back(&comparison.cases);
    assert_eq!(win_back[0].operator, "sin");
    assert_near(win_back[0].time_us, 17.5);
    assert_near(win_back[1].share, 10.0 / 27.5);

    let by_datasheet = changed(runs(), |it| it.peaks = peak("b", 1000.0, None));
    let column = &by_datasheet.tables[0].columns[1];
    assert_near(column.ratio(0).unwrap().hardware, 10.0);
    assert_near(column.ratio(0).unwrap().software, 0.8);
    assert_eq!(column.cells[&0].floor.unwrap().source, Datasheet);
}

#[test]
fn a_datasheet_without_a_matrix_peak_leaves_the_measured_one() {
    let mut product = [timed("A", "own", "product", 4000.0)];
    product[0]["targets"]["calc_flops"] = json!(2e9);
    product[0]["roofline"]["limits"]["matrix_peak(TOP/s)"] = json!(1.0);
    for (matrix, floor_us, source) in [(None, 2000.0, Measured), (Some(4.0), 500.0, Datasheet)] {
        let runs = [run("a", &product)];
        let comparison = changed(runs, |it| it.peaks = peak("A", 1000.0, matrix));
        let floor = comparison.tables[0].columns[0].cells[&0].floor.unwrap();
        assert_near(floor.latency_us, floor_us);
        assert_eq!(floor.source, source);
    }
}

#[test]
fn a_tables_figure_gets_a_ratio_and_nothing_made_up() {
    let comparison = changed(stacks("table b"), |it| it.choices = only("tokenroof"));
    let columns = &comparison.tables[0].columns;
    let quoted = &columns[1].cells[&0];
    assert_eq!(quoted.note.as_deref(), Some("61.504"));
    assert!(quoted.record.check.is_none() && quoted.floor.is_none());
    let ours = columns[2].ratio(0).unwrap();
    assert_near(ours.speedup, 20.0);
    assert_eq!((ours.noise, ours.hardware), (Noise::Unknown, None));

    // Its work is known from the operator: 500 x 500 values of two bytes, read and written.
    let comparison = changed(stacks("table"), |it| it.peaks = peak("left", 10.0, None));
    let floor = comparison.tables[0].columns[0].cells[&0].floor.unwrap();
    assert_near(floor.latency_us, 100.0);
    assert_eq!(floor.source, Datasheet);
}

#[test]
fn a_time_well_under_its_roofline_is_a_warning() {
    let records = [timed("A", "own", "cos", 5.0), timed("A", "own", "sin", 9.5)];
    let warnings = compared([run("a", &records)]).warnings;
    assert_eq!(warnings, [Warning::AboveRoofline(0, vec![0])]);
}

#[test]
fn a_wrong_output_has_no_time_even_if_the_line_holds_one() {
    let mut wrong = timed("A", "quick", "cos", 1.0);
    wrong["check"]["status"] = json!("fail");
    let records = [wrong, timed("A", "slow", "cos", 90.0)];
    let columns = compared([run("a", &records)]).overview;
    let times = columns.iter().map(|column| column.cells[&0].median_us());
    assert_eq!(Vec::from_iter(times), [None, Some(90.0)]);
    let best = changed([run("a", &records)], |it| it.choices = only("best"));
    assert_eq!(layout(&best), ["A:slow"]);
}

#[test]
fn the_fastest_are_not_shown_again_where_one_provider_is_the_fastest() {
    let own = |device| timed(device, "tokenroof", "cos", 20.0);
    let b = run("b", &[own("B"), timed("B", "eager", "cos", 50.0)]);
    assert_eq!(
        layout(&compared([run("a", &[own("A")]), b])),
        ["A:tokenroof B:tokenroof", "B:tokenroof B:eager"]
    );
}

#[test]
fn two_accelerators_with_other_timers_get_a_warning() {
    let warns = |timers: [&str; 2]| {
        let on = |(device, timer): (&str, &str)| {
            let record = with(
                timed(device, "eager", "cos", 1.0),
                "method",
                json!({"timer": timer, "mode": ""}),
            );
            let machine =
                json!({"os": "", "arch": "", "cpu": "host", "threads": 1, "versions": {}});
            run(device, &[with(record, "machine", machine)])
        };
        let runs = Vec::from_iter(["A", "B"].into_iter().zip(timers).map(on));
        let warnings = compared(runs).warnings;
        warnings
            .iter()
            .any(|it| matches!(it, Warning::OtherTimers(_)))
    };
    assert!(warns(["events", "host clock"]) && !warns(["events"; 2]));
}
