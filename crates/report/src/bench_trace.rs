//! What `bench --trace` prints.

use indexmap::IndexMap;
use serde_json::json;
use tokenroof_analysis::step_cost::{Line, StepCost};
use tokenroof_ops::params::plain;
use tokenroof_results::record::Record;
use tokenroof_units::{counted, percent, significant};

use crate::bench::devices;
use crate::figures::paragraph;
use crate::table;

const TEXT_COLUMNS: usize = 3;

pub fn json(trace: &str, steps: &[StepCost]) -> String {
    format!("{}\n", json!({ "trace": trace, "steps": steps }))
}

pub fn text(trace: &str, results: &[Vec<Record>], steps: &[StepCost]) -> String {
    let mut text = paragraph(&format!(
        "The operators of {trace}, in milliseconds a token"
    )) + &devices(results);
    for step in steps {
        let share = percent(step.share_of_phase.unwrap_or(1.0));
        let (tokens, cached) = (counted(step.tokens, "token"), step.cached_tokens);
        let title = format!(
            "In {}: a step of {tokens} after {cached}. Such steps took {share} of that phase.",
            step.step
        );
        text += &format!(
            "\n{}{}{}",
            paragraph(&title),
            step_table(step),
            unreplayed(step)
        );
    }
    text + "\n"
        + &paragraph(
            "Alone, weights and the KV cache come from memory, and activations from the caches, as in a run. \
             Could save is the time in the run, or else that alone, less the roofline's.",
        )
}

fn step_table(step: &StepCost) -> String {
    let per_token = |time_us: Option<f64>| {
        time_us.map_or("-".to_owned(), |time| {
            significant(time / 1e3 / step.tokens as f64)
        })
    };
    let mut header = ["operator", "type", "shape", "calls", "in the run"]
        .map(str::to_owned)
        .to_vec();
    header.extend(
        step.totals
            .iter()
            .map(|total| format!("alone on {}", total.backend)),
    );
    header.extend(["roofline", "could save"].map(str::to_owned));
    let row = |line: &Line| {
        let first = line.costs.first().and_then(Option::as_ref);
        let mut row = vec![
            line.parts.join(", "),
            data_type(line),
            shape(line),
            line.count.to_string(),
            per_token(line.traced_us),
        ];
        row.extend(
            line.costs
                .iter()
                .map(|cost| per_token(cost.as_ref().map(|it| it.total_us))),
        );
        let reached = first.and_then(|cost| Some(cost.roofline_us? / cost.total_us));
        row.extend([
            reached.map_or("-".to_owned(), percent),
            per_token(line.savable_us),
        ]);
        row
    };
    let mut rows: Vec<_> = step.operators.iter().map(row).collect();
    let mut total = ["Total", "", "", ""].map(str::to_owned).to_vec();
    total.push(per_token(step.traced_us));
    total.extend(step.totals.iter().map(|total| per_token(total.replayed_us)));
    let savable = step.operators.iter().filter_map(|line| line.savable_us);
    total.extend([String::new(), per_token(savable.reduce(|a, b| a + b))]);
    rows.push(total);
    table::render(&header, &rows, TEXT_COLUMNS)
}

fn unreplayed(step: &StepCost) -> String {
    let mut by_name = IndexMap::<_, Option<u64>>::new();
    for it in &step.unreplayed {
        let name = it
            .refusal
            .as_ref()
            .map_or(it.name.clone(), |why| format!("{} ({why})", it.name));
        let sum = by_name.entry(name).or_insert(Some(0));
        *sum = sum.zip(it.traced_ns).map(|(sum, time_ns)| sum + time_ns);
    }
    let described = by_name.into_iter().map(|(name, time_ns)| match time_ns {
        Some(time_ns) => format!(
            "{name}, {} ms",
            significant(time_ns as f64 / 1e6 / step.tokens as f64)
        ),
        None => name,
    });
    match Vec::from_iter(described).join("; ") {
        all if all.is_empty() => all,
        all => paragraph(&format!("Not replayed, and in no total: {all}.")),
    }
}

pub(crate) fn data_type(line: &Line) -> String {
    let dtype = line.arguments.get("dtype").map(plain).unwrap_or_default();
    match line.costs.iter().flatten().any(|cost| cost.is_repacked) {
        true => format!("{dtype} repacked"),
        false => dtype,
    }
}

/// Of one of ggml's own operators.
pub(crate) fn shape(line: &Line) -> String {
    let size = |name: &str| line.arguments.get(name).map(plain).unwrap_or_default();
    let sides = |names: &[&str]| {
        let sizes = names
            .iter()
            .map(|name| size(name))
            .filter(|size| !size.is_empty());
        Vec::from_iter(sizes).join(" x ")
    };
    match line.op_name {
        "mul_mat_id" => format!(
            "{}, {} of {}",
            sides(&["M", "K", "N"]),
            size("topk"),
            size("num_experts")
        ),
        "flash_attn_ext" => format!(
            "{}, {}/{} heads",
            sides(&["M", "cells", "head_dim"]),
            size("q_head_num"),
            size("kv_head_num")
        ),
        _ => sides(&["batch", "M", "K", "N", "rows", "width"]),
    }
}
