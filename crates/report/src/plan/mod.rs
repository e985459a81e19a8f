//! `tokenroof plan`, as text and JSON.

mod lines;
mod notes;
pub mod trial;
mod words;

use serde_json::{Value, json};
use tokenroof_analysis::cache::Strategy;
use tokenroof_analysis::plan::{Caveat, Curve, Footprint, Plan};
use tokenroof_units::{bytes, counted, duration, percent, significant, size, whole};

use self::lines::Lines;
pub(crate) use self::notes::notes;

use crate::figures::paragraph;
use crate::{model_notes, table};

pub fn document(plan: &Plan) -> Value {
    let mut document = json!(plan);
    document["kind"] = "plan".into();
    document["run_policy"] = Strategy::of_run().name().into();
    document["prediction"]["text"] = words::prediction(plan).into();
    Lines::of_plan(plan).add_to(&mut document["advice"], words::recommendation(plan));
    for (index, caveat) in plan.caveats.iter().enumerate() {
        if let Caveat::Header(note) = caveat {
            document["caveats"][index]["text"] = model_notes::note(note).into();
        }
    }
    document["notes"] = notes(plan).into();
    document
}

pub fn text(plan: &Plan) -> String {
    let name = plan.model_path.as_deref().or(plan.model_name.as_deref());
    let (name, bytes) = (name.unwrap_or("The model"), size(plan.model_bytes));
    let tokens = counted(plan.generated_tokens, "generated token");
    let source = match plan.traces {
        0 => "its header alone",
        traces => &format!("{tokens} in {}", counted(traces as u64, "trace")),
    };
    let title = match plan.context.map(whole) {
        Some(context) => format!("{name}: {bytes}, with a context of {context}, from {source}."),
        None => format!("{name}: {bytes}, from {source}."),
    };
    let sections = [
        paragraph(&title),
        paragraph(&words::recommendation(plan)) + &Lines::of_plan(plan).text(),
        paragraph(&words::prediction(plan)),
        time_table(plan),
        memory_table(plan),
        curve_table(plan),
        notes(plan).iter().map(|text| paragraph(text)).collect(),
    ];
    Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty())).join("\n")
}

fn time_table(plan: &Plan) -> String {
    let (times, speeds) = (&plan.prediction, &plan.speeds);
    let parts = [
        ("CPU", times.cpu_seconds, speeds.memory_bytes_per_second),
        ("GPU", times.gpu_seconds, speeds.gpu_bytes_per_second),
        ("Disk", times.disk_seconds, speeds.disk_bytes_per_second),
    ];
    let time = |seconds: f64| duration(seconds * 1e9);
    let rows = Vec::from_iter(parts.into_iter().filter_map(|(name, seconds, speed)| {
        let seconds = seconds.filter(|seconds| seconds.expected > 0.0)?;
        let speed = speed.map_or_else(String::new, |speed| format!("{}/s", bytes(speed)));
        let range = words::range(seconds, time);
        Some(vec![name.to_owned(), time(seconds.expected), range, speed])
    }));
    let header = ["A token's time", "Predicted", "Range", "Bandwidth"];
    match rows.is_empty() {
        true => String::new(),
        false => table::render(&header, &rows, 1),
    }
}

fn memory_table(plan: &Plan) -> String {
    let row = |name: &str, side: Footprint, room: u64| {
        let weights = side.weight_bytes.min(room);
        let total = weights + side.buffer_bytes();
        let amounts = [weights, side.kv_bytes, side.compute_bytes, total];
        Vec::from_iter([name.to_owned()].into_iter().chain(amounts.map(size)))
    };
    let mut rows = vec![row("RAM", plan.host, plan.ram_bytes)];
    rows.extend(plan.gpu.map(|gpu| row("GPU", gpu, u64::MAX)));
    let header = [
        "Memory",
        "Weights",
        "KV cache",
        "Compute (estimated)",
        "Total",
    ];
    table::render(&header, &rows, 1)
}

/// Every other point of the curves, with the budget among them.
fn curve_table(plan: &Plan) -> String {
    let run = Strategy::of_run();
    let at = |curves: &[Curve], index: usize, mark: &str| {
        let own = curves.iter().find(|curve| curve.policy == run)?;
        let own = own.points.get(index)?;
        let share = own.ram_bytes as f64 / plan.host.weight_bytes as f64;
        let mut row = vec![format!("{mark}{}", size(own.ram_bytes)), percent(share)];
        let megabytes = |curve: &Curve| significant(curve.points[index].disk_bytes_per_token / 1e6);
        row.extend(curves.iter().map(megabytes));
        row.push(own.tokens_per_second.map(significant).unwrap_or_default());
        (share < 1.0).then_some((own.ram_bytes, row))
    };
    let points = plan.curves.first().map_or(0, |curve| curve.points.len());
    let every_other = (1..points).step_by(2);
    let rows = every_other.filter_map(|index| at(&plan.curves, index, ""));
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
