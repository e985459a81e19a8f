//! `--model` as CSV: ours, the fork's, and as spreadsheets save them.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use tokenroof_trace::fork::table_from_csv;

use crate::fork::seeded;
use crate::fork_records::Fork;
use crate::{Folder, columns};

const HEADER: &str =
    "tensor_name,file_offset,size_bytes,layer_id,component_type,n_dims,dim0,dim1,dim2,dim3";

/// Offsets from the data section, four bytes for each element, and one label for all.
fn forks_own() -> String {
    let tensors = tokenroof_testkit::tiny::table().tensors;
    let rows = tensors.iter().map(|tensor| {
        let (name, offset) = (&tensor.name, tensor.offset - tensors[0].offset);
        let size = 4 * tensor.dims.iter().product::<u64>();
        let [a, b, c] = [0, 1, 2].map(|axis| tensor.dims.get(axis).unwrap_or(&0));
        format!(
            "{name},{offset},{size},-1,Other,{},{a},{b},{c},0\n",
            tensor.dims.len()
        )
    });
    format!("{HEADER}\n{}", rows.collect::<String>())
}

/// Semicolons between the cells, and `spell` for each number.
fn respelled(csv: &str, spell: fn(u64) -> String) -> String {
    let cell = |cell: &str| cell.parse().map_or(cell.to_owned(), spell);
    let rows = csv
        .lines()
        .map(|row| Vec::from_iter(row.split(',').map(cell)).join(";") + "\r\n");
    rows.collect()
}

#[test]
fn every_spelling_of_the_table_gives_what_the_model_itself_gives() {
    let mut folder = Folder::new().with("f.bin", Fork::new(256).usual());
    let ours = folder.output("dump m.gguf");
    let grouped = |number| match number {
        ..1000 => format!("{number}"),
        _ => format!("{}.{:03}", number / 1000, number % 1000),
    };
    let utf16 = format!("\u{feff}{}", ours.replace(',', "\t"));
    let variants = [
        ours.clone().into_bytes(),
        folder.output("dump m.gguf --experts --wide").into(),
        forks_own().into(),
        forks_own().replacen("Other", "Other\0", 1).into(),
        ours.replace(',', "|").into(),
        respelled(&ours, |number| {
            format!("{:.8E}", number as f64).replace('E', "E+0")
        })
        .into(),
        format!(
            "\u{feff}{}",
            respelled(&ours, |number| format!("{number},00"))
        )
        .into(),
        format!(
            "My model;;\r\n;;\r\n{};;\r\nTotal;9;9\r\n",
            respelled(&ours, grouped)
        )
        .into(),
        (ours
            .replace(HEADER, &HEADER.to_uppercase().replace('_', " "))
            .replace('\n', " \n\n"))
        .into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let tables = |folder: &Folder, model: &str| {
        let tensors = folder.rows(&format!("export f.bin --model {model} --table tensors"));
        let names = "tensor_name file_offset size_bytes layer_id component_type dim2 bytes_read";
        (
            columns(&tensors, names),
            folder.output(&format!("export f.bin --model {model}")),
        )
    };
    let expected = tables(&folder, "m.gguf");
    for (index, variant) in variants.iter().enumerate() {
        folder = folder.with("m.csv", variant);
        assert_eq!(tables(&folder, "m.csv"), expected, "variant {index}");
    }
}

#[test]
fn a_table_that_lost_digits_columns_or_rows_is_refused_with_the_place() {
    for (csv, cause) in [
        (
            format!("{HEADER}\na,1.38E+10,4,0,x,1,1,0,0,0"),
            "line 2: file_offset is \"1.38E+10\"",
        ),
        (
            format!("{HEADER}\na,64,4,0,x,1,1\nb,96"),
            "line 3: size_bytes is empty",
        ),
        (
            format!("{HEADER}\na,64,4,0,x,1,1\na,64,4,0,x,1,1"),
            "line 3: a is listed twice",
        ),
        (
            "tensor_name,size_bytes\na,4".into(),
            "the column file_offset is missing",
        ),
        (HEADER.into(), "no rows"),
        ("<html>".into(), "neither a GGUF file nor a CSV"),
    ] {
        let message = table_from_csv("m.csv", csv.as_bytes())
            .unwrap_err()
            .to_string();
        assert!(
            message.starts_with("m.csv: ") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn a_damaged_table_is_refused_or_its_tensors_do_not_overlap() {
    let changes = prop::collection::vec((any::<Index>(), "[0-9]{0,12}|[,;\n\".E-]"), 1..4);
    let (config, accepted) = (seeded(), Cell::new(0));
    let outcome = TestRunner::new(config.clone()).run(&changes, |changes| {
        let mut csv = forks_own();
        for (place, text) in changes {
            let at = place.index(csv.len());
            csv.replace_range(at..=at, &text);
        }
        let Ok(table) = table_from_csv("m.csv", csv.as_bytes()) else {
            return Ok(());
        };
        accepted.set(accepted.get() + 1);
        for first in &table.tensors {
            let mut later = (table.tensors.iter()).filter(|it| it.offset > first.offset);
            prop_assert!(later.all(|second| first.offset + first.size <= second.offset));
        }
        Ok(())
    });
    outcome.unwrap();
    assert!((config.cases / 4..config.cases).contains(&accepted.get()));
}
