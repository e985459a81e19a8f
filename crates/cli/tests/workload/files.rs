//! How workloads expand.

use serde_json::{Value, json};

use crate::{Folder, lines};

const GATHER: &str = r#"{"cases": [
    {"__note": "a comment", "arg_type": "default", "dtype": ["float32", "bfloat16"],
     "src_batch_size.dst_batch_size": [[4, 2], [8, 6, "surplus"]], "src_batch_size": 1, "dim_size": 16},
    {"arg_type": ["default"], "dtype": [], "dim_size": [1]}
]}"#;

const GATHER_CASES: &str = "\
gather dtype=float32 src_batch_size=4 dst_batch_size=2 dim_size=16
gather dtype=float32 src_batch_size=8 dst_batch_size=6 dim_size=16
gather dtype=bfloat16 src_batch_size=4 dst_batch_size=2 dim_size=16
gather dtype=bfloat16 src_batch_size=8 dst_batch_size=6 dim_size=16
";

#[test]
fn a_workload_reads_the_same_in_every_layout_and_however_it_is_saved() {
    let folder = Folder::with(&[]);
    let windows = format!("\u{feff}{}", GATHER.replace('\n', "\r\n\r\n"));
    let sheet = "My cases;;\r\n\r\nTask_Name;DTYPE;src_batch_size;dst_batch_size;dim_size\r\n\
                 gather;float32;4;2;16\r\n;;;;\r\nGather;FP32;8;6;16,0\r\n\
                 gather;bfloat16;4;2;16\r\ngather;\"bfloat16\";8;6;16\r\n";
    let files: [(&str, Vec<u8>); 7] = [
        ("gather.json", GATHER.into()),
        ("any.json", GATHER.replace("cases", "gather").into()),
        ("Gather.JSON", GATHER.to_uppercase().into()),
        ("gather.json", format!("My cases\n{GATHER}").into()),
        (
            "gather.json",
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        ("gather.json", windows.into()),
        ("any.csv", sheet.into()),
    ];
    for (at, (name, content)) in files.iter().enumerate() {
        folder.write(&format!("{at}/deep/{name}"), content);
        let ran = folder.run(&format!("bench --workload {at} --list"));
        assert_eq!(
            (ran.out.as_str(), ran.err.as_str()),
            (GATHER_CASES, ""),
            "{at}"
        );
    }
}

#[test]
fn operators_and_settings_narrow_a_workload() {
    let other = r#"{"cases": [{"dtype": "float32", "batch_size": 1, "dim_size": 2}]}"#;
    let folder = Folder::with(&[("w/gather.json", GATHER), ("w/cos.json", other)]);
    let ran = folder.run("bench gather --workload w --list --set dtype=f32");
    assert_eq!(ran.out, GATHER_CASES[..ran.out.len()]);
    assert_eq!(ran.out.lines().count(), 2);
    let swept = folder.run("bench --workload w --list --set dim_size=3,5");
    assert_eq!(swept.out.lines().count(), 10);
    folder
        .run("bench gater --workload w")
        .ends(2, "did you mean `gather`?");
    folder
        .run("bench --workload w --set dimsize=1")
        .ends(2, "did you mean `dim_size`?");
}

#[test]
fn what_cannot_run_is_named_before_the_rest_runs() {
    let shape = json!([{"dtype": ["float32", "float64"], "batch_size": 2, "dim_size": 8}]);
    let pair = json!([{"dtype": "float32", "world_size": 2, "batch_size": 2, "dim_size": 8}]);
    let workload = json!({"cos": shape, "tele\u{1b}port": shape, "all_reduce": pair});
    let folder = Folder::with(&[
        ("w/all.json", &workload.to_string()),
        ("w/later.json", r#"{"to_be_implemented": true}"#),
        ("w/info.json", r#"{"backend": "GPU"}"#),
    ]);
    let list = folder.run("bench --workload w --list").out;
    assert_eq!(
        (list.lines().count(), list.matches("# skipped").count()),
        (5, 3)
    );
    assert!(!list.contains('\u{1b}'));
    let list = lines(&folder.run("bench --workload w --list --format json").out);
    assert_eq!(list[0]["arguments"]["dim_size"], 8);
    assert!(list[0].get("skipped").is_none() && list[1]["skipped"].is_string());
    let ran = (folder.run("bench --workload w --max-time 0 --format json"))
        .ends(0, "port (2 cases)")
        .ends(0, "skipping 1 case: cos: dtype must be")
        .ends(0, "skipping 1 case: all_reduce needs several ranks")
        .ends(0, "later.json: holds no cases")
        .ends(0, "info.json: not a workload");
    assert_eq!(lines(&ran.out).len(), 1);
    let sheet = "task_name;dtype;batch_size;dim_size\ncos;f32;1;16.384";
    folder.write("sheet.csv", sheet);
    let list = folder.run("bench --workload sheet.csv --list").out;
    assert!(list.ends_with("dim_size=16384\n"), "{list}");
    folder.run("bench all_reduce").ends(1, "no case can run");
}

#[test]
fn a_bad_workload_is_refused_with_its_place() {
    let wide: Value = (0..70)
        .map(|key| (key.to_string(), json!([1, 2])))
        .collect();
    let heavy = json!({"long": "x".repeat(100_000), "step": Vec::from_iter(0..1000)});
    for (content, message) in [
        ("{\"cases\": [\n{\"a\": 1,}]}", "trailing comma at line 2"),
        (
            "{\"cases\": [{}, {\"a.b\": [[1, 2], [3]]}]}",
            "group 2 of cos: entry 2 of `a.b` needs 2",
        ),
        ("{\"cases\": 3}", "cos: its groups are not a list"),
        (
            "{\"op_name\": \"cos\"}\n{}",
            "give it to `tokenroof compare`",
        ),
        ("task_name,k\ncos,1,2", "line 2: the row has 3 cells"),
        ("", "is not a workload"),
        (
            &json!({"cases": [wide]}).to_string(),
            "limit of 100000 cases",
        ),
        (
            &json!({"cases": [heavy]}).to_string(),
            "67.1 MB written out",
        ),
    ] {
        let ran = Folder::with(&[("cos.json", content)]).run("bench --workload cos.json");
        assert_eq!(ran.ends(1, "error: cos.json: ").ends(1, message).out, "");
    }
    let folder = Folder::with(&[("w/notes.txt", "")]);
    folder
        .run("bench --workload w")
        .ends(1, "w: holds no workload");
    folder
        .run("bench --workload absent")
        .ends(1, "error: absent: ");
}
