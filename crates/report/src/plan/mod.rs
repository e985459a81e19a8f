//! `tokenroof plan`, as text and JSON.

pub mod trial;
mod words;

use serde_json::{Value, json};
use tokenroof_analysis::cache::{Policy, Strategy};
use tokenroof_analysis::plan::{Curve, Footprint, Plan};
use tokenroof_units::{bytes, counted, duration, percent, significant, size, whole};
use words::Lines;

use crate::figures::paragraph;
use crate::table;

pub fn document(plan: &Plan) -> Value {
    let mut document = json!(plan);
    document["kind"] = "plan".into();
    document["run_policy"] = Policy::default().name().into();
    document["prediction"]["text"] = words::prediction(plan).into();
    add_advice(
        &mut document["advice"],
        words::recommendation(plan),
        &Lines::of_plan(plan),
    );
    document["notes"] = words::caveats(plan).into();
    document
}

fn add_advice(advice: &mut Value, text: String, lines: &Lines) {
    advice["text"] = text.into();
    if let (Some(advice), Value::Object(lines)) = (advice.as_object_mut(), json!(lines)) {
        advice.extend(lines);
    }
}

pub fn text(plan: &Plan) -> String {
    let name = (plan.model_path.as_deref().or(plan.model_name.as_deref())).unwrap_or("The model");
    let source = match plan.traces {
        0 => "its header alone".to_owned(),
        traces => format!(
            "{} in {}",
            counted(plan.generated_tokens, "generated token"),
            counted(traces as u64, "trace")
        ),
    };
    let context = plan
        .context
        .map(|tokens| format!(", with a context of {}", whole(tokens)));
    let title = format!(
        "{name}: {}{}, from {source}.",
        size(plan.model_bytes),
        context.unwrap_or_default()
    );
    let sections = [
        paragraph(&title),
        paragraph(&words::recommendation(plan)) + &Lines::of_plan(plan).text(),
        paragraph(&words::prediction(plan)),
        time_table(plan),
        memory_table(plan),
        curve_table(plan),
        words::caveats(plan)
            .iter()
            .map(|text| paragraph(text))
            .collect(),
    ];
    Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty())).join("\n")
}

fn time_table(plan: &Plan) -> String {
    let (prediction, speeds) = (&plan.prediction, &plan.speeds);
    let parts = [
        (
            "CPU",
            prediction.cpu_seconds,
            speeds.memory_bytes_per_second,
        ),
        ("GPU", prediction.gpu_seconds, speeds.gpu_bytes_per_second),
        (
            "Disk",
            prediction.disk_seconds,
            speeds.disk_bytes_per_second,
        ),
    ];
    let time = |seconds: f64| duration(seconds * 1e9);
    let rows = parts.into_iter().filter_map(|(name, seconds, speed)| {
        let seconds = seconds.filter(|seconds| seconds.expected > 0.0)?;
        let speed = speed
            .map(|speed| format!("{}/s", bytes(speed)))
            .unwrap_or_default();
        Some(vec![
            name.to_owned(),
            time(seconds.expected),
            words::range(seconds, time),
            speed,
        ])
    });
    let rows: Vec<_> = rows.collect();
    let header = ["A token's time", "Predicted", "Range", "Bandwidth"].map(String::from);
    if rows.is_empty() {
        String::new()
    } else {
        table::render(&header, &rows, 1)
    }
}

fn memory_table(plan: &Plan) -> String {
    let row = |name: &str, side: Footprint| {
        let amounts = [
            side.weight_bytes,
            side.kv_bytes,
            side.compute_bytes,
            side.total_bytes,
        ];
        Vec::from_iter([name.to_owned()].into_iter().chain(amounts.map(size)))
    };
    let weight_bytes = plan.host.weight_bytes.min(plan.ram_bytes);
    let host = Footprint {
        weight_bytes,
        total_bytes: plan.host.total_bytes - (plan.host.weight_bytes - weight_bytes),
        ..plan.host
    };
    let mut rows = vec![row("RAM", host)];
    rows.extend(plan.gpu.map(|gpu| row("GPU", gpu)));
    let header = [
        "Memory",
        "Weights",
        "KV cache",
        "Compute (estimated)",
        "Total",
    ];
    table::render(&header.map(String::from), &rows, 1)
}

/// Every other point of the curves, with the budget among them.
fn curve_table(plan: &Plan) -> String {
    let run = Strategy::Online(Policy::default());
    let at = |curves: &[Curve], index: usize, mark: &str| {
        let own = curves
            .iter()
            .find(|curve| curve.policy == run)?
            .points
            .get(index)?;
        let share = own.ram_bytes as f64 / plan.host.weight_bytes as f64;
        let mut row = vec![format!("{mark}{}", size(own.ram_bytes)), percent(share)];
        let megabytes = |curve: &Curve| significant(curve.points[index].disk_bytes_per_token / 1e6);
        row.extend(curves.iter().map(megabytes));
        row.push(own.tokens_per_second.map(significant).unwrap_or_default());
        (share < 1.0).then_some((own.ram_bytes, row))
    };
    let points = plan.curves.first().map_or(0, |curve| curve.points.len());
    let rows = (1..points)
        .step_by(2)
        .filter_map(|index| at(&plan.curves, index, ""));
    let rows = rows.filter(|row| row.0.abs_diff(plan.ram_bytes) > plan.host.weight_bytes / 100);
    let mut rows: Vec<_> = rows.chain(at(&plan.at_budget, 0, "> ")).collect();
    if rows.is_empty() {
        return String::new();
    }
    rows.sort_by_key(|row| row.0);
    let mut header = vec!["RAM".to_owned(), "Share".to_owned()];
    header.extend(plan.curves.iter().map(|curve| policy_name(curve.policy)));
    header.push("Tokens/s".to_owned());
    let title = format!(
        "Megabytes from disk for each generated token, by policy. `tokenroof run` uses {}, and the \
         speed is predicted for that. Belady's rule knows the future.",
        policy_name(run)
    );
    let rows: Vec<_> = rows.into_iter().map(|row| row.1).collect();
    paragraph(&title) + &table::render(&header, &rows, 0)
}

pub(crate) fn policy_name(policy: Strategy) -> String {
    match policy {
        Strategy::PlainLru => "Plain LRU".to_owned(),
        Strategy::Online(policy) => policy.name().to_uppercase(),
        Strategy::HotSet => "Hot set".to_owned(),
        Strategy::Belady => "Belady".to_owned(),
    }
}
