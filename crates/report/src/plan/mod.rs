//! `tokenroof plan`, as text and JSON.

pub mod choice;
mod gains;
mod lines;
mod notes;
pub mod trial;
mod words;

use serde_json::{Value, json};
use tokenroof_analysis::cache::Strategy;
use tokenroof_analysis::plan::{Caveat, Curve, Footprint, Outcome, Plan, Verdict};
use tokenroof_llama::flags::Knob;
use tokenroof_units::{bytes, counted, duration, percent, significant, size, whole};

use self::lines::Lines;
pub use self::notes::caveat;
pub(crate) use self::notes::notes;

use crate::figures::{LINE_WIDTH, paragraph, wrapped};
use crate::{model_notes, table};

pub fn document(plan: &Plan) -> Value {
    let mut document = json!(plan);
    document["kind"] = "plan".into();
    document["run_policy"] = Strategy::of_run().name().into();
    document["prediction"]["text"] = words::prediction(plan).into();
    Lines::of_outcome(&plan.outcome).add_to(&mut document["advice"], words::recommendation(plan));
    for (index, gain) in plan.gains.iter().enumerate() {
        let sentence = gains::sentence(gain, &plan.outcome);
        Lines::of_outcome(&gain.outcome).add_to(&mut document["gains"][index]["advice"], sentence);
    }
    let gpus = plan.outcome.gpus.iter().map(|it| &it.gpu);
    document["machine"] = words::machine(plan.memory_bytes, gpus).into();
    document["memory_notes"] = memory_notes(plan).into();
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
    let outcome = &plan.outcome;
    let context = outcome
        .context
        .map(|tokens| format!(", with a context of {}", whole(tokens)));
    let machine = words::machine(plan.memory_bytes, outcome.gpus.iter().map(|it| &it.gpu));
    let machine = machine.map_or_else(String::new, |machine| format!(", for {machine}"));
    let is_failure = |caveat: &&Caveat| matches!(caveat, Caveat::Unanswered { complaint: Some(_) });
    let failure = plan
        .caveats
        .iter()
        .find(is_failure)
        .map(notes::caveat)
        .unwrap_or_default();
    let title = format!(
        "{name}: {bytes}{}, from {source}{machine}.",
        context.unwrap_or_default()
    );
    let sections = [
        paragraph(&title),
        paragraph(&failure),
        paragraph(&words::recommendation(plan)) + &Lines::of_outcome(outcome).text(),
        paragraph(&words::prediction(plan)),
        gain_list(plan),
        time_table(plan),
        memory_table(plan) + &paragraph(&memory_notes(plan).join(" ")),
        curve_table(plan),
        notes(plan)
            .iter()
            .filter(|&text| *text != failure)
            .map(|text| paragraph(text))
            .collect(),
    ];
    Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty())).join("\n")
}

fn gain_list(plan: &Plan) -> String {
    let sentences = plan
        .gains
        .iter()
        .map(|gain| gains::sentence(gain, &plan.outcome));
    let items = String::from_iter(sentences.map(|text| wrapped("  ", &text, 4, LINE_WIDTH)));
    match items.is_empty() {
        true => items,
        false => format!("The changes that would gain most, with the context full:\n{items}"),
    }
}

fn time_table(plan: &Plan) -> String {
    let (times, speeds) = (&plan.outcome.prediction, &plan.speeds);
    let own_speed = match &plan.outcome.gpus[..] {
        [only] => only.gpu.bytes_per_second,
        _ => None,
    };
    let parts = [
        ("CPU", times.cpu_seconds, speeds.memory_bytes_per_second),
        (
            "GPU",
            times.gpu_seconds,
            speeds.gpu_bytes_per_second.or(own_speed),
        ),
        ("Disk", times.disk_seconds, speeds.disk_bytes_per_second),
    ];
    let time = |seconds: f64| duration(seconds * 1e9);
    let rows = Vec::from_iter(parts.into_iter().filter_map(|(name, seconds, speed)| {
        let seconds = seconds.filter(|seconds| seconds.expected > 0.0)?;
        let speed = speed.map_or_else(String::new, |speed| format!("{}/s", bytes(speed)));
        let range = words::range(seconds, time);
        Some(vec![name.to_owned(), time(seconds.expected), range, speed])
    }));
    let title = match plan.traces {
        0 => "A token's time, context full",
        _ => "A token's time",
    };
    let header = [title, "Predicted", "Range", "Bandwidth"];
    match rows.is_empty() {
        true => String::new(),
        false => table::render(&header, &rows, 1),
    }
}

fn memory_table(plan: &Plan) -> String {
    let outcome = &plan.outcome;
    let mut sides = vec![("RAM".to_owned(), outcome.host, outcome.ram_bytes)];
    match outcome.gpus.len() {
        0 | 1 => sides.extend(outcome.gpu.map(|gpu| ("GPU".to_owned(), gpu, u64::MAX))),
        _ => sides.extend(
            (1..)
                .zip(&outcome.gpus)
                .map(|(number, gpu)| (format!("GPU {number}"), gpu.footprint, u64::MAX)),
        ),
    }
    let has_companions = sides.iter().any(|(_, side, _)| side.companion_bytes > 0);
    let row = |(name, side, room): (String, Footprint, u64)| {
        let weights = side.weight_bytes.min(room);
        let mut amounts = vec![weights, side.kv_bytes, side.compute_bytes];
        amounts.extend(has_companions.then_some(side.companion_bytes));
        amounts.push(weights + side.buffer_bytes());
        Vec::from_iter([name].into_iter().chain(amounts.into_iter().map(size)))
    };
    let compute = if plan.sized_by_llama_cpp {
        "Compute"
    } else {
        "Compute (estimated)"
    };
    let mut header = vec!["Memory", "Weights", "KV cache", compute];
    header.extend(has_companions.then_some("Other"));
    header.push("Total");
    table::render(&header, &Vec::from_iter(sides.into_iter().map(row)), 1)
}

fn memory_notes(plan: &Plan) -> Vec<String> {
    let saved = Some(plan.outcome.saved_prompt_bytes).filter(|&bytes| bytes > 0);
    let outcome = &plan.outcome;
    let has_others = outcome
        .gpu
        .iter()
        .chain([&outcome.host])
        .any(|side| side.companion_bytes > 0);
    let is_lowered = outcome
        .advice
        .settings
        .iter()
        .any(|it| matches!(it.knob, Knob::PromptCache | Knob::Checkpoints));
    let notes = [
        plan.sized_by_llama_cpp
            .then(|| "These sizes are from your llama.cpp.".to_owned()),
        words::slots(&plan.outcome),
        has_others.then(|| "\"Other\" is a draft, a projector or tables that are loaded whole.".to_owned()),
        is_lowered.then(|| "The advice lowers the limits on saved prompts to fit, so more prompts are computed again.".to_owned()),
        saved.map(|bytes| format!("Saved prompts can grow to another {} of RAM.", size(bytes))),
    ];
    notes.into_iter().flatten().collect()
}

/// Every other point of the curves, with the budget among them.
fn curve_table(plan: &Plan) -> String {
    let (run, outcome) = (Strategy::of_run(), &plan.outcome);
    // Policies differ only where experts come from disk.
    if !matches!(
        outcome.advice.verdict,
        Verdict::Run { .. }
            | Verdict::TooSmall {
                ram_to_run_bytes: Some(_),
                ..
            }
    ) {
        return String::new();
    }
    let at = |curves: &[Curve], index: usize, mark: &str| {
        let own = curves.iter().find(|curve| curve.policy == run)?;
        let own = own.points.get(index)?;
        let share = own.ram_bytes as f64 / outcome.host.weight_bytes as f64;
        let mut row = vec![format!("{mark}{}", size(own.ram_bytes)), percent(share)];
        let megabytes = |curve: &Curve| significant(curve.points[index].disk_bytes_per_token / 1e6);
        row.extend(curves.iter().map(megabytes));
        row.push(own.tokens_per_second.map(significant).unwrap_or_default());
        (share < 1.0).then_some((own.ram_bytes, row))
    };
    let points = plan.curves.first().map_or(0, |curve| curve.points.len());
    let every_other = (1..points).step_by(2);
    let rows = every_other.filter_map(|index| at(&plan.curves, index, ""));
    let rows =
        rows.filter(|row| row.0.abs_diff(outcome.ram_bytes) > outcome.host.weight_bytes / 100);
    let mut rows: Vec<_> = rows.chain(at(&plan.at_budget, 0, "> ")).collect();
    if rows.is_empty() {
        return String::new();
    }
    rows.sort_by_key(|row| row.0);
    let mut header = vec!["RAM".to_owned(), "Share".to_owned()];
    header.extend(plan.curves.iter().map(|curve| policy_name(curve.policy)));
    header.push(
        if plan.traces == 0 {
            "Tokens/s, full"
        } else {
            "Tokens/s"
        }
        .to_owned(),
    );
    let title = format!(
        "Megabytes from disk for each generated token, by policy. `tokenroof run` uses {}, and the \
         speed is predicted for that. Belady's rule knows the future.",
        policy_name(run)
    );
    let rows: Vec<_> = rows.into_iter().map(|row| row.1).collect();
    paragraph(&title) + &table::render(&header, &rows, 0)
}

/// The plan's command with another budget for weights, if it has one.
pub(crate) fn command_at(plan: &Plan, ram_bytes: u64) -> Option<String> {
    let has_budget = matches!(plan.outcome.advice.verdict, Verdict::Run { .. });
    let outcome = has_budget.then(|| Outcome {
        ram_bytes,
        ..plan.outcome.clone()
    })?;
    Lines::of_outcome(&outcome).command_line
}

pub(crate) fn policy_name(policy: Strategy) -> String {
    match policy {
        Strategy::PlainLru => "Plain LRU".to_owned(),
        Strategy::Online(policy) => policy.name().to_uppercase(),
        Strategy::HotSet => "Hot set".to_owned(),
        Strategy::Belady => "Belady".to_owned(),
    }
}
