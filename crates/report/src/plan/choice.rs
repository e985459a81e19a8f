//! The ranked table of several files, as text and JSON.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tokenroof_analysis::plan::{Choice, Estimate, Row, Trade, Verdict};
use tokenroof_units::{counted, significant, size, whole};

use super::lines::Lines;
use super::notes::caveat as note;
use super::words;
use crate::figures::paragraph;
use crate::table;
use crate::text::for_terminal;

pub fn document(choice: &Choice) -> Value {
    let mut document = json!(choice);
    document["kind"] = "choice".into();
    document["machine"] = words::machine(choice.memory_bytes, choice.gpus.iter()).into();
    document["text"] = headline(choice).into();
    for (index, row) in choice.rows.iter().enumerate() {
        let entry = &mut document["rows"][index];
        entry["placement"] = placement(row).into();
        Lines::of_row(&row.outcome).add_to(&mut entry["advice"], placement(row));
        entry["advice"]["line"] = Lines::of_row(&row.outcome).brief().into();
    }
    document["notes"] = notes(choice).into();
    document
}

pub fn text(choice: &Choice) -> String {
    let commands = (1..).zip(&choice.rows).filter_map(|(number, row)| {
        let line = Lines::of_row(&row.outcome).brief()?;
        Some(format!("{number:<3}{}\n", for_terminal(&line)))
    });
    let key = "Speeds are predicted tokens a second: generation with the context empty and full, and a \
               prompt of 512 tokens. A row that trades quality for speed has under 8 bits a weight and fewer than \
               another file of its model, or a quantised KV cache.";
    let sections = [
        paragraph(&title(choice)),
        paragraph(&headline(choice)),
        ranking(choice),
        commands.collect(),
        [key.to_owned()]
            .iter()
            .chain(&notes(choice))
            .map(|text| paragraph(text))
            .collect(),
    ];
    Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty())).join("\n")
}

fn title(choice: &Choice) -> String {
    let files = BTreeSet::from_iter(choice.rows.iter().map(|row| &row.file));
    let machine = words::machine(choice.memory_bytes, choice.gpus.iter());
    let machine = machine.map(|machine| format!(", for {machine}"));
    format!(
        "{}{}.",
        counted(files.len() as u64, "file"),
        machine.unwrap_or_default()
    )
}

fn headline(choice: &Choice) -> String {
    let Some(finest) = choice.finest_row else {
        return "None of these can run on this machine. A shorter --context takes less memory, and a plan for one file says how much it needs.".to_owned();
    };
    let described = |index: usize| {
        let row = &choice.rows[index];
        let speed = row.outcome.prediction.tokens_per_second_when_empty;
        let speed = speed.map(|it| format!(", at {} tokens a second", significant(it.expected)));
        format!(
            "row {}, {}{}",
            index + 1,
            row.file,
            speed.unwrap_or_default()
        )
    };
    let (first, whole) = (&choice.rows[0].outcome, choice.finest_row_on_gpus);
    let standing = match first.advice.verdict {
        Verdict::Fits { .. } => "fits",
        _ => "can run from disk",
    };
    let mut text = format!("The best quality that {standing} is {}.", described(finest));
    if let Some(whole) = whole.filter(|&whole| whole != finest) {
        text += &format!(" The best that is all on the GPU is {}.", described(whole));
    }
    match first.prediction.tokens_per_second {
        None => text,
        Some(_) if whole.unwrap_or(finest) == 0 => text + " That is also the fastest.",
        Some(_) => text + &format!(" The fastest is {}.", described(0)),
    }
}

fn placement(row: &Row) -> String {
    let placed = words::brief_placement(&row.outcome);
    match row.outcome.advice.verdict {
        Verdict::Fits { .. } => placed,
        Verdict::Run { .. } => format!("{placed}, experts from disk"),
        Verdict::TooSmall { .. } => "does not fit".to_owned(),
    }
}

fn ranking(choice: &Choice) -> String {
    let mut header = vec![
        "#",
        "File",
        "KV type",
        "Placement",
        "Trades",
        "Bits",
        "Context",
        "RAM",
    ];
    header.extend((!choice.gpus.is_empty()).then_some("GPU"));
    header.extend(["Empty", "Full", "Prompt"]);
    let rows = (1..).zip(&choice.rows).map(|(number, row): (u32, _)| {
        let (outcome, speeds) = (&row.outcome, &row.outcome.prediction);
        let trades = Vec::from_iter(row.trades.iter().map(|trade| match trade {
            Trade::Weights => "weights",
            Trade::KvCache => "cache",
        }));
        let is_too_small = matches!(outcome.advice.verdict, Verdict::TooSmall { .. });
        let ram = if is_too_small {
            u64::MAX
        } else {
            outcome.ram_bytes
        };
        let mut cells = vec![
            number.to_string(),
            row.file.clone(),
            outcome.kv_types.to_string(),
            placement(row),
            trades.join(", "),
            format!("{:.2}", row.bits_per_weight),
            outcome.context.map(whole).unwrap_or_default(),
            size(outcome.host.weight_bytes.min(ram) + outcome.host.buffer_bytes()),
        ];
        let on_gpus = outcome
            .gpus
            .iter()
            .map(|gpu| size(gpu.footprint.total_bytes));
        cells.extend(on_gpus.reduce(|first, next| format!("{first} + {next}")));
        let speed = |speed: Option<Estimate>| {
            speed
                .filter(|_| !is_too_small)
                .map(|it| significant(it.expected))
        };
        let speeds = [
            speeds.tokens_per_second_when_empty,
            speeds.tokens_per_second,
            speeds.prompt_tokens_per_second,
        ];
        cells.extend(speeds.map(|it| speed(it).unwrap_or_default()));
        cells
    });
    table::render(&header, &Vec::from_iter(rows), 5)
}

/// A file's own are given once, and those that all files share without their names.
pub(crate) fn notes(choice: &Choice) -> Vec<String> {
    let mut notes = Vec::from_iter(choice.caveats.iter().map(note));
    for row in &choice.rows {
        let (outcome, is_timed) = (
            &row.outcome,
            row.outcome.prediction.tokens_per_second.is_some(),
        );
        let lacking = format!(
            "Where speeds are blank: {}",
            words::lacking_speeds(&outcome.prediction)
        );
        if !is_timed
            && !matches!(outcome.advice.verdict, Verdict::TooSmall { .. })
            && !notes.contains(&lacking)
        {
            notes.push(lacking);
        }
        for caveat in &row.caveats {
            let text = match choice.rows.iter().all(|row| row.caveats.contains(caveat)) {
                true => note(caveat),
                false => format!("{}: {}", row.file, note(caveat)),
            };
            if !notes.contains(&text) {
                notes.push(text);
            }
        }
    }
    notes
}
