//! The report's figures that are said in a sentence, each under a short heading.

use std::cmp::Reverse;

use tokenroof_analysis::summary::{ModelSummary, Summary, ratio};
use tokenroof_analysis::usage::TensorUse;
use tokenroof_llama::redact::file_name;
use tokenroof_trace::Phase;
use tokenroof_units::{bytes, counted, duration, listed, percent, size, whole};

use crate::figures::activity;

const EXAMPLES: usize = 3;

fn time(nanoseconds: u64) -> String {
    duration(nanoseconds as f64)
}

fn joined<const N: usize>(parts: [Option<String>; N], separator: &str) -> Option<String> {
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(separator))
}

fn named(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

/// A heading, and what there is to say under it.
pub(crate) type Entry = (&'static str, Option<String>);

pub(crate) fn opening(summary: &Summary, of: &ModelSummary) -> [Entry; 2] {
    let role = if of.is_draft { "Draft" } else { "Model" };
    let start = start(of).filter(|_| !summary.left_out.start);
    [(role, Some(model(of))), ("Start", start)]
}

pub(crate) fn details(summary: &Summary, model: &ModelSummary) -> [Entry; 7] {
    [
        ("Pace", pace(summary, model)),
        ("Hot", hot(model)),
        ("Cold", cold(model)),
        ("Experts", experts(model)),
        ("Reuse", reuse(model)),
        ("Order", order(model)),
        ("Disk", Some(disk(model))),
    ]
}

pub(crate) fn program(summary: &Summary) -> Option<String> {
    let process = summary.processes.first();
    let Some(process) = process.filter(|first| first.program.is_some()) else {
        return named(&summary.recorder).map(|recorder| format!("recorded by {recorder}"));
    };
    let contexts = summary.models.iter().flat_map(|model| &model.contexts);
    let threads = contexts.filter_map(|speed| speed.threads);
    let range = threads.clone().min().zip(threads.max());
    let threads = range.map(|(least, most)| match counted(most.into(), "thread") {
        threads if least == most => threads,
        threads => format!("{least} to {threads}"),
    });
    let processes = summary.processes.len();
    let parts = [
        process.program.clone(),
        process.build.clone(),
        threads,
        (processes > 1).then(|| format!("{processes} processes")),
    ];
    joined(parts, ", ")
}

pub(crate) fn machine(summary: &Summary) -> Option<String> {
    let (machine, limits) = (&summary.machine, &summary.limits);
    let rate = |what: &str, rate: Option<f64>| Some(format!("{what} {}/s", bytes(rate?)));
    let cores = machine.physical_cores.map(|it| counted(it.into(), "core"));
    let rates = [
        rate("reads memory at", limits.memory_bytes_per_second),
        rate("disk at", limits.disk_bytes_per_second),
    ];
    let limit = machine.memory_limit_bytes.map(size);
    let parts = [
        joined([named(&machine.cpu), cores], ", "),
        joined(rates, ", "),
        limit.map(|limit| format!("memory limited to {limit}")),
    ];
    joined(parts, "; ")
}

/// `None` unless it cost a hundredth of the time.
pub(crate) fn contention(summary: &Summary) -> Option<String> {
    let contention = summary.contention?;
    let part = |share: f64, text: String| (share >= 0.01).then_some(text);
    let (waiting, stolen) = (contention.waiting_share, contention.stolen_share);
    let parts = [
        part(
            waiting,
            format!(
                "threads waited for a CPU {} of their time",
                percent(waiting)
            ),
        ),
        part(
            stolen,
            format!("the virtual machine's host withheld {}", percent(stolen)),
        ),
    ];
    joined(parts, "; ")
}

pub(super) fn model(model: &ModelSummary) -> String {
    if model.files.is_empty() && model.tensors.is_empty() {
        return "not from a GGUF file".to_owned();
    }
    let file = model.files.first().map(|file| file_name(&file.path));
    let tensors = counted(model.tensors.len() as u64, "tensor");
    let parts = [
        file.or(model.name.as_deref()).map(str::to_owned),
        model.architecture.clone(),
        Some(format!("{} in {tensors}", size(model.size_bytes))),
        (model.files.len() > 1).then(|| counted(model.files.len() as u64, "file")),
    ];
    joined(parts, ", ").unwrap_or_default()
}

pub(super) fn start(model: &ModelSummary) -> Option<String> {
    // Without a load, the trace's clock did not start with the command.
    let load = model.loads.first()?;
    let mut text = format!("loaded in {}", time(load.duration_ns));
    if let Some(read @ 1..) = load.disk_bytes {
        text += &format!(" with {} from disk", size(read));
    }
    if let Some(making_ns) = model.context_ns {
        text += &format!("; context made in {}", time(making_ns));
    }
    if let Some((at, prompt)) = model.first_token_ns.zip(model.first_prompt_ns) {
        let (at, prompt) = (time(at), time(prompt));
        text += &format!("; first token at {at}, {prompt} after its prompt began");
    }
    Some(text)
}

pub(super) fn pace(summary: &Summary, model: &ModelSummary) -> Option<String> {
    let phase = model.main_phase().filter(|phase| phase.steps > 1)?;
    let (activity, slowest) = (activity(phase.phase), time(phase.p95_step_ns));
    let mut text = format!("95% of the steps in {activity} take at most {slowest}");
    if let Some(share @ 0.001..) = phase.share_between_steps() {
        let share = percent(share);
        text += &format!("; a further {share} of the time passes between steps");
    }
    if summary.idle_ns >= 100_000_000 {
        let idle = time(summary.idle_ns);
        text += &format!("; {idle} idle or setting up is not counted");
    }
    Some(text)
}

/// The tensors with the most of `amount`, each with its part of the whole.
fn leaders(model: &ModelSummary, amount: fn(&TensorUse) -> u64) -> Option<String> {
    let mut tensors: Vec<_> = model.tensors.iter().filter(|it| amount(it) > 0).collect();
    tensors.sort_by_key(|&tensor| Reverse(amount(tensor)));
    let total: f64 = tensors.iter().map(|&tensor| amount(tensor) as f64).sum();
    let leaders = tensors.iter().take(EXAMPLES).map(|&tensor| {
        let share = percent(amount(tensor) as f64 / total);
        format!("{} ({share})", tensor.name)
    });
    named(&leaders.collect::<Vec<_>>().join(", "))
}

pub(super) fn hot(model: &ModelSummary) -> Option<String> {
    let leaders = leaders(model, |tensor| tensor.bytes_read)?;
    let partial = model.tensors.iter().any(|tensor| tensor.partial);
    let known = if partial { " known to be" } else { "" };
    Some(format!("of all weight bytes{known} read: {leaders}"))
}

pub(super) fn cold(model: &ModelSummary) -> Option<String> {
    let Some(unread) = model.never_read else {
        let reason = "not known, since some weights could not be joined to the file";
        return (!model.tensors.is_empty()).then(|| reason.into());
    };
    let part =
        |amount: u64, what: &str| (amount > 0).then(|| format!("{} in {what}", size(amount)));
    let untouched = model.tensors.iter().filter(|tensor| tensor.accesses == 0);
    let largest = untouched.max_by_key(|tensor| tensor.never_read_bytes);
    let largest = largest.map(|tensor| format!(" such as {}", tensor.name));
    let tensors = counted(unread.whole_tensors, "whole tensor") + &largest.unwrap_or_default();
    let parts = [
        part(unread.row_bytes, "embedding rows"),
        part(unread.expert_bytes, "experts"),
        part(unread.whole_tensor_bytes, &tensors),
    ];
    let partial = model.tensors.iter().any(|tensor| tensor.partial);
    let Some(parts) = joined(parts, ", ") else {
        return Some(match partial {
            true => "no byte is known to have gone unread".into(),
            false => "nothing: every tensor was read".into(),
        });
    };
    let is_bound = partial || unread.row_bytes > 0;
    let bound = if is_bound { "at least " } else { "" };
    let size = size(unread.bytes);
    let share = percent(ratio(unread.bytes, model.size_bytes)?);
    Some(format!("{bound}{size} ({share}) never read: {parts}"))
}

pub(super) fn experts(model: &ModelSummary) -> Option<String> {
    let experts = model.experts.as_ref()?;
    let Some(hot_share) = experts.hot_share else {
        return Some("the trace does not have every choice".into());
    };
    let mut all = Vec::new();
    for router in &experts.routers {
        all.extend((0..).zip(&router.counts).map(|entry| (router, entry)));
    }
    all.sort_by_key(|&(_, (_, &count))| Reverse(count));
    all.truncate(EXAMPLES);
    let hottest = all.into_iter().filter_map(|(router, (expert, &count))| {
        let share = percent(ratio(count, router.tokens)?);
        Some(format!("{expert} in layer {} ({share})", router.layer?))
    });
    let hottest = named(&listed(&hottest.collect::<Vec<_>>()));
    let never = experts.never_chosen.map(whole);
    let is_partial = experts.incomplete_routings > 0;
    let seen = if is_partial { " seen" } else { "" };
    let parts = [
        Some(format!(
            "each layer's hottest quarter takes {} of the {} choices{seen}",
            percent(hot_share),
            whole(experts.choices)
        )),
        never.map(|never| format!("{never} of {} never chosen", whole(experts.count))),
        hottest.map(|hottest| format!("hottest, by share of tokens: {hottest}")),
    ];
    joined(parts, "; ")
}

pub(super) fn reuse(model: &ModelSummary) -> Option<String> {
    let reuse = &model.experts.as_ref()?.reuse;
    let shares = reuse.iter().rev();
    let shares = shares.map(|it| format!("{} in {}", percent(it.share), activity(it.phase)));
    Some(format!(
        "of the previous token's experts, a token keeps {}; chance gives {}",
        listed(&shares.collect::<Vec<_>>()),
        percent(reuse.last()?.chance)
    ))
}

pub(super) fn order(model: &ModelSummary) -> Option<String> {
    let order = model.main_phase()?.file_order;
    Some(format!(
        "{} of accesses start where the last ended, {} jump forward and {} back; a run is {} on \
         average",
        percent(order.sequential_share?),
        percent(ratio(order.forward_jumps, order.followers())?),
        percent(ratio(order.backward_jumps, order.followers())?),
        bytes(order.mean_run_bytes?)
    ))
}

pub(super) fn disk(model: &ModelSummary) -> String {
    let measured = model.phases.iter().any(|phase| phase.disk_bytes.is_some());
    let reads = model.phases.iter().rev().filter_map(|phase| {
        let read = phase.disk_bytes.filter(|&read| read > 0)?;
        let per_token = ratio(read, phase.tokens).filter(|_| phase.phase == Phase::Generate);
        let per_token = per_token.map(|read| format!("{} a token", bytes(read)));
        let faults = phase.major_faults.map(|it| counted(it, "major fault"));
        let details = joined([per_token, faults], ", ").map(|details| format!("({details})"));
        let read = format!("{} in {}", size(read), activity(phase.phase));
        joined([Some(read), details], " ")
    });
    let reads = named(&listed(&reads.collect::<Vec<_>>()));
    let resident = model.resident.map(|resident| {
        let (least, most) = (size(resident.least_bytes), size(resident.most_bytes));
        match least == most {
            true => format!("{most} of the model resident"),
            false => format!("{least} to {most} of the model resident"),
        }
    });
    let parts = [
        reads.or(measured.then(|| "no reads during steps".into())),
        resident,
        leaders(model, |tensor| tensor.disk_bytes).map(|most| format!("most missed: {most}")),
    ];
    joined(parts, "; ").unwrap_or_else(|| "not measured".into())
}
