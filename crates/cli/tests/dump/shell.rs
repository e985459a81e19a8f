//! The listing in pipelines.

use std::io;
use std::process::Command;

use crate::{PROGRAM, dump, run, saved, small_model};

fn shell(script: &str) -> String {
    let directory = saved(&small_model());
    let script = format!("\"$0\" m.gguf > structure.csv && {script}");
    let done = run(Command::new("sh")
        .current_dir(&directory)
        .env("LC_ALL", "C")
        .args(["-c", &script, PROGRAM]));
    assert_eq!(done.status, Some(0), "{}", done.err);
    done.out
}

#[test]
fn awk_counts_the_tensors_of_each_layer() {
    let counts = shell("cat structure.csv | awk -F',' '{print $4}' | sort | uniq -c");
    assert_eq!(
        counts.split_whitespace().collect::<Vec<_>>(),
        ["1", "-1", "2", "0", "1", "layer_id"]
    );
}

#[test]
fn sort_finds_the_largest_tensors() {
    let sorted = shell("cat structure.csv | sort -t',' -k3 -n -r | head -10");
    let sizes: Vec<_> = sorted
        .lines()
        .filter_map(|line| line.split(',').nth(2))
        .collect();
    assert_eq!(sizes, ["680", "408", "256", "size_bytes"]);
}

#[test]
fn awk_sums_the_sizes() {
    let total =
        shell("cat structure.csv | awk -F',' '{sum+=$3} END {print sum/1024/1024/1024 \" GB\"}'");
    assert_eq!(total, "1.2517e-06 GB\n");
}

#[test]
fn a_model_can_come_through_a_pipe() {
    assert_eq!(
        shell("cat m.gguf | \"$0\" /dev/stdin"),
        shell("cat structure.csv")
    );
}

#[test]
fn a_closed_pipe_ends_quietly() {
    // One listing fails at its last flush, the other in the middle of its rows.
    for file in [
        small_model(),
        small_model().f32("blk.1.ffn_up_exps.scale", &[4096]),
    ] {
        let directory = saved(&file);
        for format in ["csv", "json"] {
            let args = ["--experts", "--format", format, "m.gguf"];
            let (reader, writer) = io::pipe().unwrap();
            drop(reader);
            let closed = run(Command::new(PROGRAM)
                .current_dir(&directory)
                .args(args)
                .stdout(writer));
            assert_eq!(
                (closed.status, closed.err),
                (Some(0), dump(&directory, &args).err)
            );
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let directory = saved(&small_model());
    for format in ["csv", "json"] {
        let full = std::fs::File::options()
            .write(true)
            .open("/dev/full")
            .unwrap();
        let failed = run(Command::new(PROGRAM)
            .current_dir(&directory)
            .args(["--format", format, "m.gguf"])
            .stdout(full));
        assert_eq!(failed.status, Some(1));
        assert!(
            failed.err.contains("error: cannot write the listing"),
            "{}",
            failed.err
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_terabyte_of_100_000_tensors_dumps_within_64_mib() {
    let add = |model: crate::Gguf, at| model.f32(&format!("blk.{at}.ffn_up.weight"), &[2048, 1280]);
    let header = (0..100_000).fold(crate::Gguf::new(), add).header();
    let directory = tempfile::TempDir::new().unwrap();
    let file = std::fs::File::create(directory.path().join("m.gguf")).unwrap();
    io::Write::write_all(&mut &file, &header).unwrap();
    let data: u64 = 100_000 * 4 * 2048 * 1280;
    file.set_len(header.len().next_multiple_of(32) as u64 + data)
        .unwrap();
    let listed = run(Command::new("sh").current_dir(&directory).args([
        "-c",
        "ulimit -d 65536 && exec \"$0\" m.gguf",
        PROGRAM,
    ]));
    assert_eq!(
        (listed.status, listed.out.lines().count()),
        (Some(0), 100_001),
        "{}",
        listed.err
    );
    assert!(listed.err.contains(&format!("{data} bytes")) && !listed.err.contains("warning"));
}
