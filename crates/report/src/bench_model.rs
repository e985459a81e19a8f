//! What `bench --model` prints.

use serde_json::json;
use tokenroof_analysis::model_cases::ModelCases;
use tokenroof_analysis::step_cost::{Cost, Line, StepCost};
use tokenroof_ops::operators::ggml::GGML;
use tokenroof_ops::params::plain;
use tokenroof_results::record::Record;
use tokenroof_units::{factor, percent, significant};

use crate::bench::devices;
use crate::figures::{count, paragraph, settings};
use crate::model_notes::omissions;
use crate::{bench_trace, table};

const TEXT_COLUMNS: usize = 3;

/// Each call of each step, a line each.
pub fn list(model: &ModelCases, as_json: bool) -> String {
    let mut text = String::new();
    for step in &model.steps {
        for (call, place) in &step.calls {
            let (name, arguments) = (call.operator, &model.cases[*place].arguments);
            let (step, count, parts) = (step.name, call.count, &call.parts);
            text += &if as_json {
                json!({ "op_name": name, "arguments": arguments, "step": step, "count": count, "parts": parts }).to_string()
            } else {
                format!("{step} {count} x {name} {}", settings(arguments))
            };
            text.push('\n');
        }
    }
    text
}

pub fn json(name: &str, model: &ModelCases, steps: &[StepCost]) -> String {
    let (dtype, notes) = (model.dtype, omissions(&model.omissions));
    let summary = json!({ "model": name, "dtype": dtype, "steps": steps, "notes": notes });
    format!("{summary}\n")
}

pub fn text(name: &str, model: &ModelCases, results: &[Vec<Record>], steps: &[StepCost]) -> String {
    let notes = omissions(&model.omissions);
    let title = match model.dtype {
        Some(dtype) => format!(
            "{name}, with weights and activations in {dtype} (--set dtype=... changes that)"
        ),
        None => format!("{name}, with each weight in the file's own type"),
    };
    let mut text = paragraph(&title) + &devices(results);
    for step in steps {
        text += &match step.cached_tokens {
            0 => format!("\nA prompt of {}\n", count(step.tokens as usize, "token")),
            cached => format!("\nGenerating a token after {cached}\n"),
        };
        text += &step_table(step);
    }
    text += "\n";
    text += &paragraph(
        "Each time is the median of one call, from cold caches, times the calls in a step. The total leaves out whatever an engine spends between operators.",
    );
    let lines = steps.iter().flat_map(|step| &step.operators);
    let mut costs = lines.flat_map(|line| &line.costs);
    if costs.clone().flatten().any(|cost| !cost.stable) {
        text += "* The median had not settled at the time cap. Quieten the machine, or raise --max-time.\n";
    }
    if costs.any(Option::is_none) {
        text +=
            "- The back end lacks the operator or failed it, and so has no total and no shares.\n";
    }
    text.extend(notes.iter().map(|note| paragraph(note)));
    text
}

fn step_table(step: &StepCost) -> String {
    let mut header = ["part", "operator", "shape", "calls"]
        .map(str::to_owned)
        .to_vec();
    for (column, total) in step.totals.iter().enumerate() {
        header.extend([format!("{} (ms)", total.backend), "share".to_owned()]);
        header.extend((column > 0).then(|| "ratio".to_owned()));
    }
    let row = |line: &Line| {
        let cell = |cost: &Cost| (cost.total_us, cost.share, cost.stable);
        let cells = line.costs.iter().map(|cost| cost.as_ref().map(cell));
        let words = [
            parts(line),
            (line.arguments.get("op")).map_or(line.op_name.to_owned(), plain),
            shape(line),
            line.count.to_string(),
        ];
        words.into_iter().chain(figures(cells.collect())).collect()
    };
    let mut rows: Vec<Vec<String>> = step.operators.iter().map(row).collect();
    let foot = |name: &str| [name, "", "", ""].map(str::to_owned).into_iter();
    let totals = step.totals.iter().map(|total| total.total_us);
    let totals = totals.map(|total_us| Some((total_us?, None, true)));
    rows.push(foot("Total").chain(figures(totals.collect())).collect());
    let speeds = step.totals.iter().enumerate().flat_map(|(column, total)| {
        let speed = total.tokens_per_second.map_or("-".to_owned(), significant);
        [speed]
            .into_iter()
            .chain(vec![String::new(); if column == 0 { 1 } else { 2 }])
    });
    rows.push(foot("Tokens a second").chain(speeds).collect());
    table::render(&header, &rows, TEXT_COLUMNS)
}

/// From each back end's time, share, and whether the time had settled.
fn figures(cells: Vec<Option<(f64, Option<f64>, bool)>>) -> Vec<String> {
    let mut words = Vec::new();
    for (column, cell) in cells.iter().enumerate() {
        words.push(cell.map_or("-".to_owned(), |(time_us, _, stable)| {
            let mark = if stable { "" } else { "*" };
            format!("{mark}{}", significant(time_us / 1e3))
        }));
        words.push(cell.and_then(|cell| cell.1).map_or(String::new(), percent));
        if column > 0 {
            let ratio = cell.zip(cells[0]).map(|(own, first)| own.0 / first.0);
            words.push(ratio.map_or(String::new(), factor));
        }
    }
    words
}

/// `Attention K, V` for `Attention K` and `Attention V`.
fn parts(Line { parts, op_name, .. }: &Line) -> String {
    if parts.len() > 1
        && (["rms_norm", "layer_norm"].contains(op_name)
            || parts.iter().all(|part| part.ends_with("Norm")))
    {
        return "Norms".to_owned();
    }
    let family = parts[0].rsplit_once(' ').map_or("", |(family, _)| family);
    let mut text = parts[0].clone();
    for part in &parts[1..] {
        text.extend([", ", part.strip_prefix(family).unwrap_or(part).trim_start()]);
    }
    text
}

fn shape(line: &Line) -> String {
    const SIZES: [&str; 10] = [
        "M",
        "K",
        "N",
        "dst_batch_size",
        "num_tokens",
        "batch_size",
        "dim_size",
        "hidden_size",
        "num_experts",
        "topk",
    ];
    if GGML.iter().any(|operator| operator.name == line.op_name) {
        return format!(
            "{} {}",
            bench_trace::data_type(line),
            bench_trace::shape(line)
        );
    }
    let size = |name: &str| line.arguments.get(name).map(plain);
    if let [Some(tokens), Some(heads), Some(kv_heads), Some(dim)] =
        ["q_seq_len", "q_head_num", "kv_head_num", "head_dim"].map(size)
    {
        return format!("{tokens} x {heads}/{kv_heads} x {dim}");
    }
    let sizes: Vec<_> = SIZES.into_iter().filter_map(size).collect();
    sizes.join(" x ")
}
