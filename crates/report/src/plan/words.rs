//! The sentences and the commands of a plan.

use tokenroof_analysis::plan::{Caveat, Estimate, Plan, Setting, Split, Verdict};
use tokenroof_llama::redact::BLANK;
use tokenroof_units::{bytes, counted, listed, percent, significant, size};

use crate::shell;
use crate::trace::left_out;

/// A size that is enough when it is typed back.
fn at_least(amount: u64) -> String {
    let step = 10_u64.pow(amount.max(1).ilog10().saturating_sub(2));
    size(amount.div_ceil(step).saturating_mul(step))
}

/// As `--ram` takes it: exact if a unit divides it, and otherwise rounded down.
fn argument(amount: u64) -> String {
    let units = [
        ("GiB", 1 << 30),
        ("GB", 1_000_000_000),
        ("MiB", 1 << 20),
        ("MB", 1_000_000),
    ];
    let exact = units.into_iter().find(|unit| amount.is_multiple_of(unit.1));
    let (name, unit) = exact.unwrap_or(match amount {
        ..100_000_000 => ("kB", 1000),
        _ => ("MB", 1_000_000),
    });
    format!("{}{name}", (amount / unit).max(1))
}

pub(super) fn range(estimate: Estimate, spell: impl Fn(f64) -> String) -> String {
    format!("{} to {}", spell(estimate.low), spell(estimate.high))
}

fn placement(split: Split) -> String {
    let on_gpu = split.layers - split.first_gpu_layer;
    let kept = split.first_gpu_expert_layer - split.first_gpu_layer;
    let layers = match on_gpu {
        0 if split.output_on_gpu => return "Only the output layer fits the GPU.".to_owned(),
        0 => return "Not even one layer fits the GPU beside its buffers.".to_owned(),
        _ if on_gpu == split.layers => format!("all {on_gpu} layers"),
        _ => format!("{on_gpu} of {} layers", split.layers),
    };
    match kept {
        0 => format!("Put {layers} on the GPU."),
        _ if kept == on_gpu => format!("Put {layers} on the GPU, but keep all experts on the CPU."),
        _ => {
            format!("Put {layers} on the GPU, but keep the experts of the first {kept} on the CPU.")
        }
    }
}

pub(super) fn recommendation(plan: &Plan) -> String {
    let ram = match plan.ram_given {
        true => size(plan.ram_bytes),
        false => format!("the {} that the usable memory leaves", size(plan.ram_bytes)),
    };
    let weights = if plan.gpu.is_some() {
        "The CPU's weights"
    } else {
        "The weights"
    };
    let verdict = match plan.advice.verdict {
        Verdict::Fits { .. } if plan.host.weight_bytes == 0 => {
            "No weights are left to the CPU.".to_owned()
        }
        Verdict::Fits {
            share_of_limit,
            near_the_limit,
        } => {
            let fits = format!("{weights}, {}, fit in {ram}.", size(plan.host.weight_bytes));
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
            at_least(ram_to_fit_bytes)
        ),
        Verdict::TooSmall {
            ram_to_run_bytes,
            ram_to_fit_bytes,
            memory_to_run_bytes,
            memory_to_fit_bytes,
            vram_to_fit_bytes,
        } => {
            let share = plan.ram_bytes as f64 / ram_to_run_bytes.unwrap_or(ram_to_fit_bytes) as f64;
            let (to_run, to_fit, of) = match plan.ram_given {
                true => (ram_to_run_bytes, ram_to_fit_bytes, "of RAM"),
                false => (
                    memory_to_run_bytes,
                    memory_to_fit_bytes,
                    "of memory in the machine",
                ),
            };
            let ways = [
                to_run.map(|ram| format!("{} {of} under `tokenroof run`", at_least(ram))),
                Some(format!("{} {of} for all of them", at_least(to_fit))),
                vram_to_fit_bytes
                    .map(|vram| format!("{} of GPU memory beside this RAM", at_least(vram))),
                (share >= 0.25).then(|| {
                    format!(
                        "a quantisation of {} of this size",
                        percent((share * 100.0).floor() / 100.0)
                    )
                }),
            ];
            format!(
                "Nothing fits: in {ram}, even weights that every token reads would come from disk. \
                 What would: {}.",
                Vec::from_iter(ways.into_iter().flatten()).join("; or ")
            )
        }
    };
    let verdict = verdict + &smaller_buffers(plan).unwrap_or_default();
    match plan.split {
        Some(split) => format!("{} {verdict}", placement(split)),
        None => verdict,
    }
}

/// Where the KV cache is what crowds the weights out of the machine's memory.
fn smaller_buffers(plan: &Plan) -> Option<String> {
    let buffers = plan.host.total_bytes - plan.host.weight_bytes;
    let lacking = plan.host.weight_bytes.saturating_sub(plan.ram_bytes);
    let remedy = match plan.advice.context_to_fit {
        Some(context) => {
            format!("everything fits with --context {context}, and a smaller --kv-type allows more")
        }
        None if !plan.ram_given && (1..plan.host.kv_bytes).contains(&lacking) => {
            "a smaller --context or --kv-type takes less".to_owned()
        }
        None => return None,
    };
    Some(format!(
        " The KV cache and compute buffers take {}: {remedy}.",
        size(buffers)
    ))
}

pub(super) fn prediction(plan: &Plan) -> String {
    let prediction = &plan.prediction;
    let disk = prediction.disk_bytes;
    let mut text = match prediction.tokens_per_second {
        Some(speed) => format!(
            "Predicted: {} tokens a second ({}).",
            significant(speed.expected),
            range(speed, significant)
        ),
        None => {
            let needs = [
                (prediction.cpu_seconds, "--memory-speed"),
                (prediction.gpu_seconds, "--gpu-speed"),
                (prediction.disk_seconds, "--disk-speed"),
            ];
            let lacking = needs
                .iter()
                .filter(|need| need.0.is_none())
                .map(|need| need.1.to_owned());
            match listed(&lacking.collect::<Vec<_>>()) {
                flags if flags.is_empty() => {
                    "No speed is predicted: the trace has no times.".to_owned()
                }
                flags => format!("No speed is predicted without {flags}."),
            }
        }
    };
    if disk.expected > 0.0 {
        text += &format!(" Predicted from disk: {} a token", bytes(disk.expected));
        text += &match bytes(disk.low) == bytes(disk.high) {
            true => ".".to_owned(),
            false => format!(" ({}).", range(disk, bytes)),
        };
    }
    if let Some(speed) = plan
        .traced_tokens_per_second
        .filter(|speed| speed.is_finite())
    {
        text += &format!(
            " Measured in the trace: {} tokens a second.",
            significant(speed)
        );
    }
    text
}

/// What can be pasted. Each is `None` where there is nothing to say.
#[derive(Default, serde::Serialize)]
pub(super) struct Lines {
    pub(super) command_line: Option<String>,
    pub(super) flags_line: Option<String>,
    pub(super) environment_line: Option<String>,
}

impl Lines {
    pub(super) fn of(command: &[String], settings: &[Setting]) -> Self {
        if settings.is_empty() {
            return Self::default();
        }
        let assignments = settings.iter().map(|setting| {
            let (name, value) = setting.variable.as_ref()?;
            let is_name = name
                .chars()
                .all(|sign| sign.is_ascii_alphanumeric() || sign == '_');
            is_name.then(|| format!("{name}={}", shell::quote(value)))
        });
        Self {
            command_line: (!command.is_empty()).then(|| shell::line(command)),
            flags_line: Some(shell::line(settings.iter().flat_map(Setting::words))),
            environment_line: assignments
                .collect::<Option<Vec<_>>>()
                .map(|all| all.join(" ")),
        }
    }

    pub(super) fn of_plan(plan: &Plan) -> Self {
        let advice = &plan.advice;
        if matches!(advice.verdict, Verdict::TooSmall { .. }) {
            return Self::default();
        }
        let mut lines = Self::of(&advice.command, &advice.settings);
        if matches!(advice.verdict, Verdict::Run { .. }) {
            let (ram, command) = (argument(plan.ram_bytes), shell::line(&advice.command));
            lines.command_line = Some(format!("tokenroof run --ram {ram} -- {command}"));
        }
        lines
    }

    pub(super) fn text(&self) -> String {
        let lines = [
            ("Command:    ", &self.command_line),
            ("Flags:      ", &self.flags_line),
            ("Environment:", &self.environment_line),
        ];
        let present = lines
            .into_iter()
            .filter_map(|(title, line)| Some((title, line.as_ref()?)));
        present
            .map(|(title, line)| format!("  {title} {line}\n"))
            .collect()
    }
}

pub(super) fn caveats(plan: &Plan) -> Vec<String> {
    let mut caveats: Vec<_> = plan.caveats.iter().map(caveat).collect();
    if Lines::of_plan(plan)
        .command_line
        .is_some_and(|line| line.contains(BLANK))
    {
        let text = "Traces and pages hold no prompts or keys, so fill in '<omitted>'. A command that you give after `--` is printed whole.";
        caveats.insert(0, text.to_owned());
    }
    caveats
}

fn caveat(caveat: &Caveat) -> String {
    let text = match caveat {
        Caveat::EvenRouting => {
            "Routing is assumed to be even. Real models have hot experts and miss less; a trace shows how much."
        }
        Caveat::Untimed => {
            "No operator was timed, so speeds follow from bandwidth alone, with the context full."
        }
        Caveat::TracedFromDisk => {
            "Nearly every traced token waited for the disk, so each layer's fastest time stands in for its usual one."
        }
        Caveat::TracedOnCopies => {
            "The trace ran on repacked or copied weights, and `tokenroof run` uses the file's own. What that costs is estimated, not measured."
        }
        Caveat::TracedDepth => {
            "Attention is taken to cost what it did in the trace, whatever the new context."
        }
        Caveat::BriefDiskReading => {
            "The traced disk was timed for only a moment. Where the model's file is, `plan` times it at length."
        }
        Caveat::BoundByPages => {
            "With a disk this fast, handling its pages is taken to be the limit. That cost was timed in a virtual machine, so yours may be nearer the top of the range."
        }
        Caveat::GpuNotValidated => {
            "Speeds with a GPU are not validated: no prediction has been checked on one."
        }
        Caveat::OtherMachine => {
            "The memory's speed is not the traced one. The cores are taken to be the same."
        }
        Caveat::FlagsAssumed => {
            "The flags are those of a current llama.cpp. Give your command after `--` to have them checked against its --help."
        }
        Caveat::ReplacesFit => {
            "These flags switch off llama.cpp's own placement (--fit), which may do as well. `tokenroof plan --try --vram SIZE` times both."
        }
        Caveat::KvUnknown => "The KV cache's size is not known, and is left out.",
        Caveat::OtherModels => {
            "Only the largest model is planned for. The others' memory and time come on top."
        }
        Caveat::Outliers(outliers) => return left_out(*outliers).unwrap_or_default(),
        Caveat::FewTokens { tokens } => {
            return format!(
                "Miss rates rest on only {}. Trace a few hundred.",
                counted(*tokens, "generated token")
            );
        }
        Caveat::NotReplayed { tokens } => {
            return format!(
                "The last {} were timed but not replayed; raise --max-accesses to include them.",
                counted(*tokens, "generated token")
            );
        }
        Caveat::UnseenRouting { steps } => {
            return format!(
                "Left out for want of their routing: {}.",
                counted(*steps, "step")
            );
        }
        Caveat::OtherSetup { trace } => {
            return format!(
                "{trace} ran with another machine, build or settings than the first trace, so only its routing is used."
            );
        }
        Caveat::Repeated { trace } => {
            return format!("{trace} repeats another trace's routing, which counts once.");
        }
        Caveat::Notice { text } => return format!("Note: {text}"),
    };
    text.to_owned()
}
