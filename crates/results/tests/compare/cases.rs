//! How cases join.

use std::fs;

use serde_json::json;
use tokenroof_results::compare::{Flag, Warning};
use tokenroof_results::read::read;
use tokenroof_testkit::results::{lines, timed, with};

use crate::{assert_near, compared, parsed, run};

#[test]
fn cases_join_whatever_their_spelling_and_order() {
    let spelled = json!({"DIM_SIZE": "500", "batch_size": 500.0, "Dtype": "BFloat16"});
    let spelled = with(timed("B", "own", "COS", 50.0), "arguments", spelled);
    let mut wider = timed("B", "own", "cos", 7.0);
    wider["arguments"]["dim_size"] = json!(501);
    let first = run("a", &[timed("A", "own", "cos", 100.0)]);
    let comparison = compared([first, run("b", &[spelled, wider])]);
    let sizes = comparison.cases.iter().map(|it| &it.arguments["dim_size"]);
    assert_eq!(Vec::from_iter(sizes), [500, 501]);
    let columns = &comparison.tables[0].columns;
    assert_near(columns[1].ratio(0).unwrap().speedup, 2.0);
    assert!(columns[0].cell(1).is_none());
    assert_near(columns[1].cell(1).unwrap().median_us(), 7.0);
}

#[test]
fn cases_join_with_defaults_filled_in() {
    let brief = json!({
        "dtype": "bfloat16", "q_seq_len": 16, "cache_len": 0,
        "q_head_num": 2, "kv_head_num": 1, "head_dim": 8, "rope_dim": 8,
    });
    let full = with(brief.clone(), "rope_offset", json!(0));
    let full = with(full, "mode", json!("prefill"));
    let case = |device, arguments| {
        let record = timed(device, "own", "rotary_embedding", 20.0);
        with(record, "arguments", arguments)
    };
    let cases = compared([run("a", &[case("A", brief), case("B", full)])]).cases;
    assert_eq!((cases.len(), &cases[0].flag), (1, &None));
}

#[test]
fn a_row_with_another_operators_parameters_is_flagged_and_not_matched() {
    let real = json!({
        "dtype": "bfloat16", "dst_dtype": "int8", "q_seq_len": 16, "cache_len": 0,
        "q_head_num": 2, "kv_head_num": 1, "head_dim": 8,
    });
    let real = with(timed("A", "own", "store_kv_cache", 20.0), "arguments", real);
    let table = parsed("table", tokenroof_testkit::results::MISLABELLED_TABLE);
    let comparison = compared([table, run("a", &[real])]);
    let flags = Vec::from_iter(comparison.cases.iter().map(|case| case.flag.clone()));
    assert_eq!(flags, [Some(Flag::ParametersOf("head_rms_norm")), None]);
    let ours = &comparison.tables[0].columns[1];
    assert!(ours.cell(1).is_some() && ours.ratio(1).is_none());
}

#[test]
fn a_folder_is_one_run() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("info.json"), "{}").unwrap();
    let files = ["cos", "sin"].map(|operator| {
        let file = folder.path().join(operator).join("base.jsonl");
        fs::create_dir(file.parent().unwrap()).unwrap();
        fs::write(&file, lines(&[timed("A", "base", operator, 20.0)])).unwrap();
        file
    });
    let whole = compared([read(folder.path()).unwrap()]);
    assert_eq!((whole.devices.len(), whole.cases.len()), (1, 2));
    let apart = compared(files.map(|file| read(&file).unwrap()));
    assert_eq!(apart.warnings, [Warning::NoCaseInCommon]);
}

#[test]
fn the_last_result_of_a_repeated_case_counts() {
    let twice = [20.0, 30.0].map(|time_us| timed("A", "own", "cos", time_us));
    let comparison = compared([run("a", &twice)]);
    assert_near(comparison.overview[0].cells[&0].median_us(), 30.0);
    assert_eq!(comparison.warnings, [Warning::Repeats("a".into(), vec![0])]);
}
