//! The two readers, on clean files, on files as people save them, and on damaged ones.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tokenroof_ops::{operators, workload};
use tokenroof_results::read::{self, Entry, ReadError, ResultSet};
use tokenroof_results::record::{FORMAT_VERSION, Record, Targets};
use tokenroof_results::resume::Finished;

const TABLE: &str = "\
# Timings

## softmax op

| Params| dtype | batch_size | dim_size | Käfer (us) | B (us) |
|-|-|-|-|-|-|
| Value | float32 | 4 | 8 | 12.50  | 3.25 (4.125)  |
| Value | float32 | 4 | 16 | failed | - |
";

fn parse(content: impl AsRef<[u8]>) -> Result<ResultSet, ReadError> {
    read::parse(Path::new("file"), content.as_ref())
}

fn entries(content: impl AsRef<[u8]>) -> Vec<Entry> {
    parse(content).unwrap().entries
}

fn error(content: impl AsRef<[u8]>) -> String {
    parse(content).unwrap_err().to_string()
}

fn time(entry: &Entry) -> Option<f64> {
    Some(entry.record.targets.as_ref()?.latency_us)
}

fn record(device: &str, latency_us: f64) -> Record {
    Record {
        sku_name: device.into(),
        op_name: "cos".into(),
        provider: "tokenroof".into(),
        targets: Some(Targets {
            latency_us,
            ..Targets::default()
        }),
        format_version: FORMAT_VERSION,
        ..Record::default()
    }
}

fn json_lines(records: &[Record]) -> String {
    let line = |record| serde_json::to_string(record).unwrap() + "\n";
    records.iter().map(line).collect()
}

fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
        text.replace('\n', "\r").into(),
        format!("\n{}", text.replace('\n', " \n\n  ")).into(),
        text.trim_end().into(),
        format!("# A title\n{text}").into(),
        format!("Measured on Monday\n\n{text}").into(),
    ]
}

#[test]
fn a_table_gives_an_entry_for_each_filled_time_cell() {
    let run = parse(TABLE).unwrap();
    assert!(run.is_table);
    let [first, second, failed] = &run.entries[..] else {
        panic!("{:?}", run.entries);
    };
    assert_eq!(first.record.sku_name, "Käfer");
    assert_eq!(first.record.op_name, "softmax");
    assert_eq!(
        json!(first.record.arguments),
        json!({"dtype": "float32", "batch_size": 4, "dim_size": 8})
    );
    assert_eq!(
        [first, second, failed].map(time),
        [Some(12.5), Some(3.25), None]
    );
    assert_eq!(second.note.as_deref(), Some("4.125"));
    assert!(failed.record.error.is_some());
}

#[test]
fn a_table_reads_the_same_however_it_is_typed() {
    let edits = [
        ("## softmax op", "### **Softmax** OP"),
        ("## softmax op", "## softmax"),
        ("Params", "PARAMS"),
        ("(us)", "(\u{b5}s)"),
        ("|-|-|-|-|-|-|", "| :-- | --- | --- | --- | --: | --: |"),
        ("|-|-|-|-|-|-|\n", ""),
        ("batch_size", "batch\\_size"),
        ("12.50", "**12.50**"),
        ("| Value", "| | | | | | |\nValue"),
        ("| - |", "| N/A |"),
        ("| - |\n", "| - |\n\n| a | b |\n|-|-|\n| 1 | 2 |\n"),
        ("# Timings", "```\n| Value | 1 |\n```"),
    ];
    for (old, new) in edits {
        assert_eq!(entries(TABLE.replace(old, new)), entries(TABLE), "{new}");
    }
    assert_eq!(
        time(&entries(TABLE.replace("12.50", "1,012.50"))[0]),
        Some(1012.5)
    );
}

fn latin_1(text: &str) -> Vec<u8> {
    text.chars().map(|letter| letter as u8).collect()
}

#[test]
fn another_encoding_keeps_its_figures_with_a_warning_or_is_refused() {
    let run = parse(latin_1(TABLE)).unwrap();
    assert!(
        run.entries
            .iter()
            .map(time)
            .eq(entries(TABLE).iter().map(time))
    );
    assert_eq!(run.entries[0].record.sku_name, "K\u{fffd}fer");
    let warning = run.warnings[0].to_string();
    assert!(warning.starts_with("file: line 5 has bytes that are not UTF-8"));

    let micro = error(latin_1(&TABLE.replace("B (us)", "B (\u{b5}s)")));
    assert!(
        micro.contains("line 5: `B (\u{fffd}s)` is not UTF-8"),
        "{micro}"
    );
    let grouped = error(latin_1(&TABLE.replace("12.50", "1\u{a0}012.50")));
    assert!(grouped.contains("is not a time"), "{grouped}");
    let unmarked = Vec::from_iter(TABLE.encode_utf16().flat_map(u16::to_le_bytes));
    assert!(error(unmarked).contains("is not text in UTF-8"));
}

#[test]
fn resuming_never_rewrites_bytes_that_did_not_decode() {
    let resumed = |bytes: &[u8]| Finished::parse(Path::new("file"), bytes).map(|(_, kept)| kept);
    let (good, foreign) = (record("A", 1.0).line(), record("Käfer", 1.0).line());
    for text in [format!("{good}{foreign}"), format!("{good}# café")] {
        let message = resumed(&latin_1(&text)).unwrap_err().to_string();
        assert!(message.contains("line 2 has bytes that are not UTF-8"));
    }
    let torn = &foreign.as_bytes()[..=foreign.find('ä').unwrap()];
    assert_eq!(resumed(&[good.as_bytes(), torn].concat()).unwrap(), good);
}

#[test]
fn a_table_reads_the_same_from_a_spreadsheet() {
    let with_commas = TABLE.replace('.', ",");
    assert_eq!(entries(&with_commas), entries(TABLE));
    for separator in [";", "\t"] {
        let cells = with_commas.replace('|', separator);
        assert_eq!(entries(cells), entries(TABLE), "{separator}");
    }
    assert_eq!(entries(TABLE.replace('|', ",")), entries(TABLE));
    let in_one_column = TABLE.lines().map(|line| format!("\"{line}\";;\n"));
    assert_eq!(entries(in_one_column.collect::<String>()), entries(TABLE));
    let under_prose = format!("Params, shapes and times\n{TABLE}");
    assert_eq!(entries(under_prose), entries(TABLE));
}

const SHEET: &str = "\
sku_name,op_name,provider,arg_type,dim_size,q_lens,latency(us),io_bytes(B),mem_bw(GB/s),kernels
Card,cos,base,default,1024,,155.492,4096.0,0.026,[]
Card,cos,base,default,,\"[1, 2]\",20.5,4096,0.2,[]
";

#[test]
fn another_tools_csv_reads_the_same_however_it_is_saved() {
    let clean = entries(SHEET);
    assert_eq!(
        clean.iter().map(time).collect::<Vec<_>>(),
        [Some(155.492), Some(20.5)]
    );
    assert_eq!(json!(clean[0].record.arguments)["dim_size"], 1024);
    assert_eq!(json!(clean[1].record.arguments)["q_lens"], json!([1, 2]));
    assert_eq!(clean[0].record.targets.as_ref().unwrap().io_bytes, 4096.0);

    let german = (SHEET.replace(',', ";").replace('.', ","))
        .replace("1; 2", "1, 2")
        .replace("1024", "1.024")
        .replace("latency(us)", "LATENCY(US)");
    for saved in as_saved(SHEET)
        .into_iter()
        .chain(as_saved(&format!("sep=;\n{german};;;\n")))
    {
        assert_eq!(entries(saved), clean);
    }
    let message = error(SHEET.replace("\nCard", "\n\nCard").replace("20.5", "20,5"));
    assert!(
        message.contains("line 5: the row has 11 cells"),
        "{message}"
    );
}

#[test]
fn a_doubtful_table_is_refused_with_its_line() {
    let edits = [
        ("12.50", "fast", "line 7: `fast` under Käfer is not a time"),
        ("12.50", "1,250", "`1,250` under Käfer may have decimals"),
        ("12.50", "NaN", "line 7: `NaN`"),
        ("12.50", "-1", "line 7: `-1`"),
        ("| 8 |", "|", "line 7: the row has 5 cells and its header 6"),
        (
            "B (us)",
            "B (ms)",
            "line 5: `B (ms)` is not in microseconds",
        ),
        ("B (us)", "Käfer (us)", "line 5: two columns are named"),
        (" (us)", "", "line 5: the table has no times"),
        (
            "## softmax op",
            "## Our own results",
            "line 7: put a heading",
        ),
    ];
    for (old, new, expected) in edits {
        let message = error(TABLE.replace(old, new));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn another_tools_line_needs_none_of_our_keys() {
    let line = json!({
        "op_name": "gemm", "sku_name": "Card", "provider": "base", "kernels": ["k"],
        "arguments": {"arg_type": "default", "M": 4},
        "targets": {"latency(us)": 7, "read_bytes(B)": 96.0, "kernels": []},
    });
    let read = entries(line.to_string());
    assert_eq!(time(&read[0]), Some(7.0));
    assert_eq!(read[0].record.format_version, 0);
}

#[test]
fn a_file_of_another_kind_is_named() {
    let good = json_lines(&[record("A", 1.0)]);
    let files = [
        (String::new(), "holds no results"),
        ("Just words.".into(), "holds no results"),
        ("GGUF\x03\0\0\0\x01".into(), "is not text"),
        ("operator,latency_us\ncos,1".into(), "is a CSV file"),
        ("\"{\"\"sku_name".into(), "a spreadsheet has put in quotes"),
        (format!("[{good}]"), "jq -c"),
        (format!("{:#}", json!(record("A", 1.0))), "jq -c"),
        ("{\"cases\": []}".into(), "line 1: not a benchmark result"),
        (format!("{good}oops\n"), "line 2: not a JSON object"),
        (
            format!("{good}{{\"sku\n{good}"),
            "line 2: the result is cut off",
        ),
        (
            format!("{good}{{\"format_version\": 99}}"),
            "line 2 has format_version 99",
        ),
    ];
    for (content, expected) in files {
        let message = error(content);
        assert!(
            message.starts_with("file: ") && message.contains(expected),
            "{message}"
        );
    }
}

fn records() -> impl Strategy<Value = Vec<Record>> {
    let one = ("\\PC{0,8}", 1..1_000_000u32)
        .prop_map(|(device, eighths)| record(&device, f64::from(eighths) / 8.0));
    prop::collection::vec(one, 2..5)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn json_lines_read_back_however_they_are_saved(records in records()) {
        for saved in as_saved(&json_lines(&records)) {
            let run = parse(saved).unwrap();
            prop_assert!(run.warnings.is_empty());
            prop_assert!(run.entries.iter().map(|entry| &entry.record).eq(&records));
        }
    }

    #[test]
    fn a_crash_at_any_byte_keeps_the_finished_lines(records in records(), cut: prop::sample::Index) {
        let (whole, last) = records.split_at(records.len() - 1);
        let last = json_lines(last);
        let torn = &last.as_bytes()[..1 + cut.index(last.len() - 2)];
        let run = parse([json_lines(whole).as_bytes(), torn].concat()).unwrap();
        prop_assert!(run.entries.iter().map(|entry| &entry.record).eq(whole));
        prop_assert_eq!(run.warnings.len(), 1);
        prop_assert!(run.warnings[0].to_string().contains("cut off"));
    }

    #[test]
    fn a_table_reads_back_however_it_is_saved(time_us in 1e-3..1e9f64) {
        let table = TABLE.replace("12.50", &time_us.to_string());
        prop_assert_eq!(time(&entries(&table)[0]), Some(time_us));
        for saved in as_saved(&table) {
            prop_assert_eq!(entries(saved), entries(&table));
        }
    }

    #[test]
    fn damage_gives_results_or_a_message(
        is_table: bool,
        damage in prop::collection::vec(
            (any::<prop::sample::Index>(), prop_oneof![any::<u8>(), prop::sample::select(&b"|\\()#\n{\"-"[..])]),
            1..8,
        ),
    ) {
        let lines = json_lines(&[record("A", 1.0), record("B", 2.0)]);
        let mut bytes = Vec::from(if is_table { TABLE } else { &lines });
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        match parse(bytes) {
            Ok(run) => prop_assert!(!run.entries.is_empty()),
            Err(error) => prop_assert!(error.to_string().starts_with("file: ")),
        }
    }
}

#[test]
fn a_table_is_never_put_under_the_operator_before_it() {
    let table = "| Params | dtype | A (us) |\n|-|-|-|\n| Value | float32 | 1.00 |\n";
    let under = |heading: &str| format!("## sin op\n\n{table}\n{heading}\n\n{table}");
    for heading in [
        "**exp op**",
        "__Exp Op:__",
        "exp op\n------",
        "exp\n===",
        "## 2. exp op",
        "### 2.1) `exp` operator ##",
        "<h2>exp op</h2>",
        "- exp",
        "Operator: exp",
    ] {
        assert_eq!(
            entries(under(heading))[1].record.op_name,
            "exp",
            "{heading}"
        );
    }
    for unknown in ["### mish", "**mish op**"] {
        assert_eq!(entries(under(unknown))[1].record.op_name, "mish");
    }
    for aside in ["Once more, on a quiet machine.", "Note: unlike exp."] {
        assert_eq!(entries(under(aside))[1].record.op_name, "sin", "{aside}");
    }
    for (unclear, cause) in [
        ("The times of exp:", "line 7: this names exp"),
        ("**mish**", "put a heading"),
        ("Other things\n---", "put a heading"),
    ] {
        assert!(error(under(unclear)).contains(cause), "{unclear}");
    }
}

#[test]
fn a_column_of_remarks_is_no_parameter() {
    for (heading, cell, is_kept) in [
        ("Remarks", "rerun", false),
        ("Speed-up", "1.5", false),
        ("B/A", "1.5x", false),
        ("Anmerkung", "sehr langsam", false),
        ("compress_ratio", "4", true),
        ("sparsity", "50%", true),
        ("routing", "round robin", true),
    ] {
        let markdown = format!(
            "## cos op\n| Params | dtype | A (us) | {heading} |\n| Value | float32 | 2 | {cell} |"
        );
        let csv = format!("op_name,{heading},dtype,latency(us)\ncos,{cell},float32,2");
        for file in [markdown, csv] {
            let arguments = entries(&file).remove(0).record.arguments;
            assert_eq!(arguments.len(), 1 + usize::from(is_kept), "{file}");
        }
        let workload = format!("task_name,dtype,{heading}\ncos,float32,{cell}");
        let workload = workload::parse(Path::new("file"), workload.as_bytes()).unwrap();
        let arguments = workload.cases().next().unwrap().arguments;
        assert_eq!(arguments.len(), 1 + usize::from(is_kept), "{heading}");
    }
}

#[test]
fn a_remark_in_a_json_workload_is_no_parameter_and_no_parameter_is_a_remark() {
    for operator in operators::ALL {
        for name in operator.param_names() {
            let table = format!("op_name,{name},latency(us)\n{},two words,2", operator.name);
            assert_eq!(entries(table)[0].record.arguments.len(), 1, "{name}");
        }
    }
    let json = r#"{"cos": [{"dtype": "float32", "batch_size": 1, "dim_size": 8, "Notes": "new"}]}"#;
    let workload = workload::parse(Path::new("file"), json.as_bytes()).unwrap();
    assert!(workload.cases().next().unwrap().resolve().is_ok());
}

#[test]
fn whole_numbers_of_a_result_may_have_a_point() {
    let line = record("A", 2.0).line();
    let pointed = line.replace("\"format_version\":1", "\"format_version\":1.0");
    assert!(pointed != line && entries(pointed) == entries(line));
}
