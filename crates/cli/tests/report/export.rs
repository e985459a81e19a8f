//! The exported tables, read back by us and by the formats' own libraries.

use std::process::Command;
use std::{env, fs};

use tokenroof_testkit::synthetic::Synthetic;
use tokenroof_testkit::tiny::{TOKEN_BYTES, Tiny};
use tokenroof_trace::{Miss, Timing};

use crate::tiny::Saved;
use crate::{Folder, columns};

const TABLES: [(&str, &str); 6] = [
    (
        "accesses",
        "step,phase,time_ns,op,tensor_name,expert_id,file_offset,size_bytes,layer_id,component_type,",
    ),
    (
        "tensors",
        "tensor_name,file_offset,size_bytes,layer_id,component_type,n_dims,dim0,dim1,dim2,dim3,accesses,bytes_read,",
    ),
    ("experts", "step,token,layer_id,rank,expert_id,"),
    ("ops", "step,time_ns,duration_ns,op,name,backend,"),
    (
        "steps",
        "step,phase,tokens,time_ns,duration_ns,outputs,major_faults,disk_bytes,resident_bytes,",
    ),
    (
        "misses",
        "step,time_ns,tensor_name,expert_id,file_offset,size_bytes,",
    ),
];

/// The usual trace, whose last step missed an expert and did not time its output.
fn trace() -> Tiny {
    let mut trace = Tiny::usual();
    let step = &mut trace.steps[3];
    step.disk_bytes = Some(4096);
    step.timings[11] = Timing::NotMeasured;
    step.misses = Some(vec![Miss {
        model: 0,
        tensor: 2,
        expert: Some(2),
        file_offset: 14_000,
        bytes: 256,
    }]);
    trace
}

#[test]
fn every_table_begins_with_the_promised_columns() {
    let folder = trace().saved();
    for (table, header) in TABLES {
        let arguments = format!("export t.trace --table {table}");
        assert!(folder.output(&arguments).starts_with(header), "{table}");
        assert!(!folder.rows(&arguments).is_empty(), "{table}");
    }
}

#[test]
fn accesses_and_tensors_join_to_dump() {
    let folder = trace().saved();
    let slices = folder.rows("dump m.gguf --experts --wide");
    let listed = columns(
        &slices,
        "tensor_name expert file_offset size_bytes layer_id",
    );
    let mut accesses = folder.rows("export t.trace --table accesses --steps 2");
    let sizes = accesses
        .iter()
        .map(|row| row["size_bytes"].parse::<u64>().unwrap());
    assert_eq!(sizes.sum::<u64>(), TOKEN_BYTES);
    assert_eq!(
        columns(&[accesses.remove(0)], "op size_bytes extent"),
        ["GET_ROWS 128 unnamed_rows"]
    );
    for access in columns(
        &accesses,
        "tensor_name expert_id file_offset size_bytes layer_id",
    ) {
        assert!(listed.contains(&access), "{access}");
    }
    let tensors = folder.output("export t.trace --table tensors");
    let dump = folder.output("dump m.gguf");
    assert_eq!(tensors.lines().count(), dump.lines().count());
    assert!((tensors.lines().zip(dump.lines())).all(|(ours, dump)| ours.starts_with(dump)));
    let used = columns(
        &folder.rows("export t.trace --table tensors"),
        "accesses bytes_read",
    );
    assert_eq!([&used[0], &used[2], &used[9]], ["6 39040", "7 1792", "0 0"]);
}

#[test]
fn the_last_layers_choices_belong_to_the_output_token() {
    let rows = trace()
        .saved()
        .rows("export t.trace --table experts --steps 1");
    let found = columns(&rows, "layer_id token position rank expert_id");
    assert_eq!(
        found[4..],
        ["0 2 2 0 1", "0 2 2 1 0", "1 2 2 0 1", "1 2 2 1 0"]
    );
}

#[test]
fn what_was_not_measured_is_empty_and_not_zero() {
    let folder = trace().saved();
    let ops = folder.rows("export t.trace --table ops --steps 3-");
    let ops = columns(&ops, "op time_ns duration_ns timing weight_bytes");
    let expected = [
        "RMS_NORM 8910 20 measured 128",
        "MUL 8910  fused ",
        "MUL_MAT 9410  not_measured 12800",
    ];
    assert_eq!([&ops[1], &ops[2], &ops[11]], expected);
    let steps = folder.rows("export t.trace --table steps");
    assert_eq!(columns(&steps, "step disk_bytes"), ["1 ", "2 ", "3 4096"]);
    assert!(
        folder
            .run("export t.trace --table misses")
            .err
            .contains("was not observed")
    );
}

#[test]
fn warm_up_and_further_runs_come_on_request() {
    let rows = trace()
        .saved()
        .rows("export t.trace t.trace --table steps --warmup --steps 0-1");
    let expected = ["0 0 warmup", "0 1 prompt", "1 0 warmup", "1 1 prompt"];
    assert_eq!(columns(&rows, "run step phase"), expected);
}

#[test]
fn a_name_cannot_become_a_formula() {
    let mut trace = trace();
    trace.models[0].tensors[0].name = "=1+1,\"x\"".into();
    assert_eq!(
        trace.saved().rows("export t.trace")[0]["tensor_name"],
        "'=1+1,\"x\""
    );
}

#[test]
fn a_failed_export_loses_nothing() {
    let mut damaged = trace();
    damaged.steps[3].context = 9;
    let old = trace().saved().output("export t.trace --table steps");
    let folder = (trace().saved().with("bad.trace", damaged.bytes())).with("old.csv", &old);
    assert!(
        folder
            .failure("export t.trace bad.trace -o old.csv")
            .contains("bad.trace: ")
    );
    assert!(
        folder
            .failure("export t.trace -o ./t.trace")
            .contains("also an input")
    );
    assert!(
        folder
            .failure("export t.trace -o no/out.csv")
            .contains("no/out.csv")
    );
    assert_eq!(
        fs::read(folder.0.path().join("old.csv")).unwrap(),
        old.as_bytes()
    );
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 4);
    for wrong_call in [
        "--format perfetto --table ops",
        "--steps 9-3",
        "-o x.json",
        "-o x.csv.gz",
    ] {
        assert_eq!(
            folder.run(&format!("export t.trace {wrong_call}")).status,
            Some(2)
        );
    }
}

#[test]
fn a_trace_without_an_end_is_exported_with_a_warning() {
    let mut cut = trace();
    assert!(!cut.saved().run("export t.trace").err.contains("cut off"));
    cut.ends = false;
    assert!(cut.saved().run("export t.trace").err.contains("cut off"));
}

/// Enough accesses for two of Parquet's row groups, and to fill a pipe.
fn with_long_trace(folder: Folder) -> Folder {
    let mut bytes = Vec::new();
    let long = Synthetic {
        generated_tokens: 200,
        ..Synthetic::default()
    };
    long.write(&mut bytes).unwrap();
    folder.with("long.trace", bytes)
}

#[test]
#[cfg(unix)]
fn a_closed_pipe_ends_quietly() {
    let folder = with_long_trace(Folder::new());
    for format in ["csv", "parquet", "perfetto"] {
        let script = "set -o pipefail; \"$0\" export long.trace --format $1 | head -c 1 >/dev/null";
        let done =
            folder.execute(Command::new("bash").args(["-c", script, crate::PROGRAM, format]));
        assert_eq!((done.status, &*done.err), (Some(0), ""), "{format}");
    }
}

fn python(folder: &Folder, arguments: &[&str]) -> String {
    let python = env::var_os("TOKENROOF_TEST_PYTHON").unwrap_or("python3".into());
    let script = ["-c", include_str!("readers.py")];
    let done = folder.execute(Command::new(python).args(script).args(arguments));
    assert_eq!(done.status, Some(0), "{}", done.err);
    done.out
}

#[test]
#[ignore = "needs pyarrow; scripts/test runs it"]
fn pyarrow_reads_the_same_rows_from_parquet_as_from_csv() {
    let folder = with_long_trace(trace().saved());
    let mut jobs = Vec::from(TABLES.map(|(table, _)| (table, format!("t.trace --table {table}"))));
    jobs.push(("long", "long.trace".into()));
    jobs.push(("none", "long.trace --table misses".into()));
    let mut arguments = vec!["tables"];
    for (name, job) in &jobs {
        folder.output(&format!("export {job} -o {name}.csv"));
        folder.output(&format!("export {job} -o {name}.parquet"));
        arguments.push(name);
    }
    assert_eq!(python(&folder, &arguments), "38 10 16 36 3 1 140298 0\n");
}

#[test]
#[ignore = "needs Perfetto's Python package; scripts/test runs it"]
fn the_timeline_decodes_with_perfettos_own_schema() {
    let folder = trace().saved();
    folder.output("export t.trace --steps 3 -o t.pftrace");
    let events = python(&folder, &["timeline", "t.pftrace"]);
    let events: Vec<_> = events.lines().collect();
    let track = "run 0, t.trace, process 77/context 0, m.gguf";
    assert_eq!(events.len(), 11, "{events:#?}");
    assert_eq!(
        events[0],
        format!("{track}/steps generate 8900 1000 step=3 tokens=1 outputs=1")
    );
    let product = "MUL_MAT_ID 8960 100 name=node_4 layer=0 weight=blk.0.ffn_up_exps.weight \
        weight_bytes=512 experts=[2, 1]";
    assert_eq!(events[4], format!("{track}/operators {product}"));
    assert_eq!(
        events[10],
        format!("{track}/disk bytes of the step 8900 4096 UNIT_SIZE_BYTES")
    );
}
