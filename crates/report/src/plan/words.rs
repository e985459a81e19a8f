//! The sentences of a plan's advice and prediction.

use tokenroof_analysis::plan::{
    Caveat, Estimate, Gpu, GpuMemory, Outcome, Plan, Prediction, Split, Verdict,
};
use tokenroof_units::{bytes, counted, listed, percent, significant, size, size_at_least, whole};

const IN_MACHINE: &str = "memory in the machine";

pub(super) fn range(estimate: Estimate, spell: impl Fn(f64) -> String) -> String {
    format!("{} to {}", spell(estimate.low), spell(estimate.high))
}

pub(super) fn machine<'a>(
    memory: Option<u64>,
    gpus: impl Iterator<Item = &'a Gpu>,
) -> Option<String> {
    let gpus = gpus.map(|gpu| {
        let (name, memory) = (
            gpu.name.as_deref().unwrap_or("a GPU"),
            size(gpu.memory_bytes),
        );
        match gpu.memory_kind {
            GpuMemory::Free => format!("{name} with {memory} free"),
            GpuMemory::Whole => name.to_owned(),
            GpuMemory::Unified => format!("{name}, which may take {memory} of it"),
        }
    });
    let memory = memory.map(|memory| format!("{} of memory", size(memory)));
    let parts = Vec::from_iter(memory.into_iter().chain(gpus));
    (!parts.is_empty()).then(|| listed(&parts))
}

/// How the context is divided, if there are several slots.
pub(super) fn slots(outcome: &Outcome) -> Option<String> {
    let (slots, each) = (outcome.slots, outcome.slot_context?);
    (slots > 1).then(|| match outcome.slot_context == outcome.context {
        true => format!("The {slots} slots share the context."),
        false => format!(
            "Each of the {slots} slots gets {} tokens of the context.",
            whole(each)
        ),
    })
}

pub(super) fn brief_placement(outcome: &Outcome) -> String {
    let Some(split) = outcome
        .split
        .as_ref()
        .filter(|split| split.gpu_layers() > 0)
    else {
        return "all on the CPU".to_owned();
    };
    let on_gpu = split.layers - split.first_gpu_layer;
    match split.first_gpu_expert_layer {
        _ if split.is_whole() => "all on the GPU".to_owned(),
        kept if on_gpu == split.layers => {
            format!("experts of {} on the CPU", counted(kept.into(), "layer"))
        }
        _ => format!("{on_gpu} of {} layers on the GPU", split.layers),
    }
}

fn placement(split: &Split) -> String {
    let on_gpu = split.layers - split.first_gpu_layer;
    let kept = split.first_gpu_expert_layer - split.first_gpu_layer;
    let layers = match on_gpu {
        0 if split.output_on_gpu => return "Only the output layer fits the GPU.".to_owned(),
        0 => return "Not even one layer fits the GPU beside its buffers.".to_owned(),
        _ if on_gpu == split.layers => format!("all {on_gpu} layers"),
        _ => format!("{on_gpu} of {} layers", split.layers),
    };
    let gpu = match split
        .layers_by_gpu
        .iter()
        .filter(|&&layers| layers > 0)
        .count()
    {
        _ if split.layers_by_gpu.len() == 1 => "the GPU",
        1 => "one of the GPUs",
        _ => "the GPUs",
    };
    match kept {
        0 => format!("Put {layers} on {gpu}."),
        _ if kept == on_gpu => format!("Put {layers} on {gpu}, but keep all experts on the CPU."),
        _ => format!("Put {layers} on {gpu}, but keep the experts of the first {kept} on the CPU."),
    }
}

pub(super) fn recommendation(plan: &Plan) -> String {
    let outcome = &plan.outcome;
    let ram = match plan.ram_given {
        true => size(outcome.ram_bytes),
        false => format!(
            "the {} that the usable memory leaves",
            size(outcome.ram_bytes)
        ),
    };
    let weights = outcome.gpu.map_or("The weights", |_| "The CPU's weights");
    let verdict = match outcome.advice.verdict {
        Verdict::Fits { .. } if outcome.host.weight_bytes == 0 => {
            "No weights are left to the CPU.".to_owned()
        }
        Verdict::Fits {
            share_of_limit,
            near_the_limit,
        } => {
            let weights = format!("{weights}, {},", size(outcome.host.weight_bytes));
            let fits = match plan.memory_bytes {
                None if outcome.host.total_bytes > outcome.ram_bytes => format!(
                    "{weights} are within the {ram} that --ram gives them, but the KV cache and \
                     buffers come on top, so the machine needs {}. To plan for a machine's whole \
                     memory, give --memory.",
                    size_at_least(outcome.memory_needed_bytes)
                ),
                _ => format!("{weights} fit in {ram}."),
            };
            match share_of_limit.map(|share| percent(share.min(1.0))) {
                Some(share) if near_the_limit => format!(
                    "{fits} This run is already near the limit: it reads them at {share} of the \
                     memory's speed. Only fewer bytes or faster memory would gain much."
                ),
                Some(share) => format!(
                    "{fits} They are read at {share} of the memory's speed, so other settings may \
                     gain more than memory can: `tokenroof plan --try -- COMMAND` times some."
                ),
                None => fits,
            }
        }
        Verdict::Run { ram_to_fit_bytes } => format!(
            "{weights} need {} and do not fit in {ram}. Start llama.cpp under `tokenroof run`, \
             which keeps the dense weights and the hot experts, and fetches the others as they \
             are chosen.",
            size_at_least(ram_to_fit_bytes)
        ),
        Verdict::TooSmall {
            ram_to_run_bytes,
            ram_to_fit_bytes,
            memory_to_run_bytes,
            memory_to_fit_bytes,
            vram_to_fit_bytes,
        } => {
            let share =
                outcome.ram_bytes as f64 / ram_to_run_bytes.unwrap_or(ram_to_fit_bytes) as f64;
            let (of, to_run, to_fit) = match plan.ram_given {
                true => ("RAM", ram_to_run_bytes, ram_to_fit_bytes),
                false => (IN_MACHINE, memory_to_run_bytes, memory_to_fit_bytes),
            };
            let smaller = percent((share * 100.0).floor() / 100.0);
            let vram = vram_to_fit_bytes.map(size_at_least);
            let ways = [
                to_run.map(|ram| format!("{} of {of} under `tokenroof run`", size_at_least(ram))),
                Some(format!("{} of {of} for all of them", size_at_least(to_fit))),
                vram.map(|vram| format!("{vram} of GPU memory beside this RAM")),
                (share >= 0.25).then(|| format!("a quantisation of {smaller} of this size")),
            ];
            format!(
                "Nothing fits: in {ram}, even weights that every token reads would come from disk. \
                 What would: {}.",
                Vec::from_iter(ways.into_iter().flatten()).join("; or ")
            )
        }
    };
    let verdict = verdict + &smaller_buffers(plan).unwrap_or_default();
    match &outcome.split {
        Some(split) => format!("{} {verdict}", placement(split)),
        None => verdict,
    }
}

/// Where the KV cache is what crowds the weights out of the machine's memory.
fn smaller_buffers(plan: &Plan) -> Option<String> {
    let outcome = &plan.outcome;
    let buffers = size(outcome.host.buffer_bytes());
    let lacking = outcome.host.weight_bytes.saturating_sub(outcome.ram_bytes);
    let remedy = match outcome.advice.context_to_fit {
        Some(context) => {
            format!("everything fits with --context {context}, and a smaller --kv-type allows more")
        }
        None if !plan.ram_given && (1..outcome.host.kv_bytes).contains(&lacking) => {
            "a smaller --context or --kv-type takes less".to_owned()
        }
        None => return None,
    };
    Some(format!(
        " The KV cache and compute buffers take {buffers}: {remedy}."
    ))
}

pub(super) fn prediction(plan: &Plan) -> String {
    let prediction = &plan.outcome.prediction;
    let disk = prediction.disk_bytes;
    let spelt = |speed: Estimate| {
        format!(
            "{} tokens a second ({})",
            significant(speed.expected),
            range(speed, significant)
        )
    };
    let mut text = match (
        prediction.tokens_per_second,
        prediction.tokens_per_second_when_empty,
    ) {
        (Some(full), Some(empty)) => format!(
            "Predicted: {} with the context empty, and {} with it full.",
            spelt(empty),
            significant(full.expected)
        ),
        (Some(speed), None) => format!("Predicted: {}.", spelt(speed)),
        (None, _) if plan.caveats.contains(&Caveat::BuildLacksAvx2) => {
            "No speed is predicted for your llama.cpp, which lacks AVX2.".to_owned()
        }
        (None, _) => lacking_speeds(prediction),
    };
    if let Some(speed) = prediction.prompt_tokens_per_second {
        text += &format!(" A prompt is read at {}.", spelt(speed));
    }
    if plan.caveats.contains(&Caveat::SpeedsOfThisMachine) {
        text += " That is with this machine's CPU.";
    }
    if disk.expected > 0.0 {
        text += &format!(" Predicted from disk: {} a token", bytes(disk.expected));
        text += &match bytes(disk.low) == bytes(disk.high) {
            true => ".".to_owned(),
            false => format!(" ({}).", range(disk, bytes)),
        };
    }
    let traced = plan.traced_tokens_per_second;
    if let Some(speed) = traced.filter(|speed| speed.is_finite()).map(significant) {
        text += &format!(" Measured in the trace: {speed} tokens a second.");
    }
    text
}

pub(super) fn lacking_speeds(prediction: &Prediction) -> String {
    let needs = [
        (prediction.cpu_seconds, "--memory-speed"),
        (prediction.gpu_seconds, "--gpu-speed"),
        (prediction.disk_seconds, "--disk-speed"),
    ];
    let lacking = needs.iter().filter(|need| need.0.is_none());
    match &*listed(&Vec::from_iter(lacking.map(|need| need.1.to_owned()))) {
        "" => "No speed can be predicted.".to_owned(),
        flags => format!("No speed is predicted without {flags}."),
    }
}
