//! `tokenroof diff` on traces, as text and JSON.

pub(crate) mod kernels;
pub(crate) mod requests;
pub(crate) mod words;

use serde_json::{Value, json};
use tokenroof_analysis::diff::{
    Cause, Difference, PhaseDifference, Row, RowName, Slowdown, Times, Verdict,
};
use tokenroof_llama::redact::{file_name, without_folders};
use tokenroof_trace::Phase;
use tokenroof_units::{counted, decimals, percent, whole};

use crate::figures::{by_how_much, kernel_name, paragraph};
use crate::trace::notice;
use crate::{markdown, table};

const BRIEF_ROWS: usize = 6;

/// The one that says most comes first.
pub(crate) fn verdicts(difference: &Difference) -> Vec<String> {
    let felt = difference.requests.as_ref();
    let felt = felt.and_then(|it| Some((it.figures.first()?.verdict, requests::verdict(it)?)));
    let is_felt = felt
        .as_ref()
        .is_some_and(|(verdict, _)| *verdict == Verdict::Real);
    // Beside a change that users feel, "no real change" in a step's time would read as the answer.
    let phases = difference
        .phases
        .iter()
        .filter(|it| !is_felt || it.verdict == Verdict::Real);
    // What a mixed step costs a token follows from how the requests happened to meet.
    let is_chance = |it: &&PhaseDifference| it.phase == Phase::Mixed && is_felt;
    let phases = phases.filter(|it| !is_chance(it));
    let phases = phases.map(|phase| (phase.verdict, words::verdict(phase)));
    let mut all: Vec<_> = felt.into_iter().chain(phases).collect();
    all.sort_by_key(|(verdict, _)| *verdict);
    all.into_iter().map(|(_, text)| text).collect()
}

pub fn document(difference: &Difference) -> Value {
    let mut document = json!(difference);
    for (index, phase) in difference.phases.iter().enumerate() {
        let entry = &mut document["phases"][index];
        entry["text"] = words::verdict(phase).into();
        for (index, change) in phase.changes.iter().enumerate() {
            entry["changes"][index]["text"] = words::change(change, phase.phase).into();
        }
        for (index, cause) in phase.causes.iter().enumerate() {
            entry["causes"][index]["text"] = words::cause_name(cause).into();
        }
    }
    document["notices"] = difference.notices.iter().map(notice).collect();
    document["kind"] = "traces".into();
    document["verdict"] = verdicts(difference).into_iter().next().into();
    document["caveats"] = words::caveats(difference).into();
    document
}

/// A line for each thing that fails `--fail-slower`.
pub fn failures(difference: &Difference, allowed: f64) -> Vec<String> {
    let slower = |it: Slowdown| {
        let what = it.kernel.map_or("B".to_owned(), kernel_name);
        let (how, phase) = (by_how_much(it.change), words::subject(it.phase));
        format!(
            "{what} is {how} in {phase}, and {} is allowed",
            percent(allowed)
        )
    };
    let lacks = difference.unmatched_phases.contains(&Phase::Generate);
    let lacks = lacks.then(|| "only one of the runs generated tokens, so they cannot be judged; record both to their end".to_owned());
    Vec::from_iter(
        difference
            .slowdowns(allowed)
            .into_iter()
            .map(slower)
            .chain(lacks),
    )
}

/// What the gate let pass only because one run a side cannot tell.
pub fn doubts(difference: &Difference, allowed: f64) -> Vec<String> {
    let doubt = |it: Slowdown| {
        let (how, phase) = (by_how_much(it.change), words::subject(it.phase));
        format!(
            "B is {how} in {phase}, which may be the machine's drift; to find out, record more runs and add them with --also-a and --also-b"
        )
    };
    difference.doubts(allowed).map(doubt).collect()
}

#[derive(Clone, Copy)]
struct Style {
    paragraph: fn(&str) -> String,
    table: fn(&[&str], &[Vec<String>], usize) -> String,
    /// A side by the path of its trace.
    name: fn(&str) -> &str,
}

/// Without `everything`, only the first phase has tables, and only their largest rows.
pub fn text(difference: &Difference, everything: bool) -> String {
    let style = Style {
        paragraph,
        table: |header, rows, text_columns| table::render(header, rows, text_columns),
        name: |path| path,
    };
    written(difference, everything, style)
}

fn shareable(text: &str) -> String {
    without_folders(text, [].into_iter())
}

/// The same for a pull request, without the folders of any file.
pub fn markdown(difference: &Difference, everything: bool) -> String {
    let style = Style {
        paragraph: |text| markdown::escaped(&shareable(text)) + "\n\n",
        table: |header, rows, text_columns| {
            let rows = rows
                .iter()
                .map(|row| Vec::from_iter(row.iter().map(|it| shareable(it))));
            markdown::table(header, &Vec::from_iter(rows), text_columns)
        },
        name: file_name,
    };
    written(difference, everything, style)
        .replace("\n\n\n", "\n\n")
        .trim_end()
        .to_owned()
        + "\n"
}

fn written(difference: &Difference, everything: bool, style: Style) -> String {
    let paragraph = style.paragraph;
    let sides = [("A", &difference.a), ("B", &difference.b)];
    let sides = sides.map(|(side, names)| {
        let names = Vec::from_iter(names.iter().map(|path| (style.name)(path)));
        paragraph(&format!("{side}: {}", names.join(", ")))
    });
    let verdicts = verdicts(difference).into_iter().map(|it| paragraph(&it));
    let mut sections = vec![sides.concat(), verdicts.collect()];
    sections.extend(
        (difference.requests.as_ref())
            .map(|it| (style.table)(&requests::HEADER, &requests::rows(it), 1)),
    );
    let phases = difference.phases_with_tokens();
    for phase in phases.take(if everything { usize::MAX } else { 1 }) {
        sections.extend(details(phase, everything, style));
    }
    let caveats = words::caveats(difference);
    sections.push(caveats.iter().map(|text| paragraph(text)).collect());
    sections.join("\n")
}

fn details(phase: &PhaseDifference, everything: bool, style: Style) -> Vec<String> {
    let mut sections = Vec::new();
    if !phase.changes.is_empty() {
        let rows = phase.changes.iter().map(|change| {
            let [a, b] = [&change.a, &change.b].map(|side| words::value(change.aspect, side));
            vec![words::aspect(change.aspect).to_owned(), a, b]
        });
        let header = ["What differs", "A", "B"];
        sections.push((style.table)(&header, &rows.collect::<Vec<_>>(), 3));
    }
    sections.push((style.paragraph)(&format!(
        "Milliseconds a token in {}, over {} of A and {} of B. A star marks a change beyond noise.",
        words::subject(phase.phase),
        counted(phase.a_tokens, "token"),
        whole(phase.b_tokens)
    )));
    let cause_row = |cause: &Cause| (words::cause_name(cause), cause.times);
    let causes = phase.causes.iter().map(cause_row);
    sections.push(times_table("Cause", causes.collect(), phase.times, style));
    let is_other_code = kernels::change_of_code(phase).is_some();
    if everything || is_other_code || phase.by_kernel.iter().any(|kernel| kernel.real) {
        sections.push((style.table)(
            &kernels::HEADER,
            &kernels::rows(phase, everything),
            1,
        ));
    }
    let tables = &phase.tables;
    let named = |row: &&Row| matches!(row.name, RowName::Named(_));
    let backends = tables.by_backend.iter().filter(named).count();
    let changed = phase.verdict != Verdict::Noise;
    for (title, rows, telling) in [
        ("Operator", &tables.by_op, true),
        ("Component", &tables.by_component, changed),
        ("Back end", &tables.by_backend, changed && backends > 1),
        ("Layer", &tables.by_layer, changed),
    ] {
        if everything || telling {
            let rows = rows.iter().map(|it| (words::row_name(&it.name), it.times));
            let rows = Vec::from_iter(rows);
            let rows = if everything { rows } else { largest(rows) };
            sections.push(times_table(title, rows, phase.times, style));
        }
    }
    sections
}

/// The largest changes, and one row for the rest, so that the table still adds up.
fn largest(mut rows: Vec<(String, Times)>) -> Vec<(String, Times)> {
    rows.sort_by(|a, b| b.1.change_ms.abs().total_cmp(&a.1.change_ms.abs()));
    if rows.len() > BRIEF_ROWS + 1 {
        let others = rows.split_off(BRIEF_ROWS);
        let sum = |of: fn(&Times) -> f64| others.iter().map(|row| of(&row.1)).sum();
        let times = Times {
            a_ms: sum(|times| times.a_ms),
            b_ms: sum(|times| times.b_ms),
            change_ms: sum(|times| times.change_ms),
            noise_ms: f64::NAN,
            ..Times::default()
        };
        rows.push((format!("{} others", others.len()), times));
    }
    rows
}

fn times_table(title: &str, mut rows: Vec<(String, Times)>, total: Times, style: Style) -> String {
    rows.push(("Total".to_owned(), total));
    let digits = decimals(total.a_ms.min(total.b_ms), 4).min(4);
    let cells = |(name, times): (String, Times)| {
        let noise = (!times.noise_ms.is_nan()).then(|| format!("±{:.digits$}", times.noise_ms));
        vec![
            name,
            format!("{:.digits$}", times.a_ms),
            format!("{:.digits$}", times.b_ms),
            format!("{:+.digits$}", times.change_ms),
            noise.unwrap_or_default(),
            if times.real { "*" } else { "" }.to_owned(),
        ]
    };
    let header = [title, "A", "B", "Change", "Noise", ""];
    (style.table)(&header, &rows.into_iter().map(cells).collect::<Vec<_>>(), 1)
}
