//! The report's tables.

use tokenroof_analysis::summary::{KernelShare, ModelSummary, Overlap, PhaseSummary, Share, ratio};
use tokenroof_llama::redact::file_name;
use tokenroof_trace::Phase;
use tokenroof_units::{billions, bytes, counted, duration, number, percent, whole};

use super::Traced;
use crate::figures::{activity, kernel_name};
use crate::table::{Grid, render};

const ROWS_OF_A_GROUP: usize = 5;
const ROWS_OF_LAYERS: usize = 4;
const ROWS_OF_CONTEXTS: usize = 8;
const ABSENT: &str = "-";
const NOT_MEASURED: &str = "not measured";
/// A smaller share of a phase's time that belongs to no operator is not shown.
const LEAST_OUTSIDE: f64 = 0.005;

type TimeOf = fn(&PhaseSummary) -> Option<u64>;
const OUTSIDE: [(&str, TimeOf); 4] = [
    ("uploading weights", |phase| phase.upload_ns),
    ("between CPU and GPU", |phase| phase.waiting_ns),
    ("untimed", |phase| Some(phase.unexplained_ns())),
    ("outside the graph", |phase| phase.overhead_ns),
];

pub(super) fn most_rows(everything: bool, when_brief: usize) -> usize {
    if everything { usize::MAX } else { when_brief }
}

fn shown(value: Option<f64>, spell: impl Fn(f64) -> String) -> String {
    value.map_or_else(|| ABSENT.to_owned(), spell)
}

/// What a phase's figures are divided by, and the headings of a time and of bytes so divided.
fn unit(phase: &PhaseSummary) -> (u64, [&'static str; 2]) {
    match phase.tokens {
        0 => (phase.steps, ["Per step", "Read/step"]),
        tokens => (tokens, ["Per token", "Read/token"]),
    }
}

fn read(share: &Share<()>, count: u64) -> String {
    let amount = ratio(share.weight_bytes.saturating_add(share.kv_bytes), count);
    let bound = if share.partial { ">" } else { "" };
    shown(amount.filter(|&read| read > 0.0), |read| {
        format!("{bound}{}", bytes(read))
    })
}

pub(crate) fn phases(model: &ModelSummary) -> Grid {
    let rows = model.phases.iter().map(|phase| {
        vec![
            phase.phase.name().to_owned(),
            whole(phase.steps),
            whole(phase.tokens),
            shown(phase.tokens_per_second, number),
            duration(phase.median_step_ns as f64),
            read(&phase.total(phase.by_op.iter()), phase.tokens),
            shown(phase.bytes_per_second, billions),
            shown(phase.share_of_limit, percent),
        ]
    });
    let header = [
        "Phase",
        "Steps",
        "Tokens",
        "Tokens/s",
        "Median step",
        "Read/token",
        "GB/s",
        "Of limit",
    ];
    Grid::new(&header, rows.collect())
}

/// Empty unless a phase was seen at several depths. In brief, generation is shown for the one
/// number of sequences that was seen at most depths.
pub(super) fn depths(model: &ModelSummary, everything: bool) -> String {
    let groups = model
        .by_depth
        .chunk_by(|a, b| (a.phase, a.sequences) == (b.phase, b.sequences));
    let of_phase = |phase| groups.clone().filter(move |group| group[0].phase == phase);
    let widest = |phase| of_phase(phase).rev().max_by_key(|group| group.len());
    let mut chosen = match everything {
        true => Vec::from_iter(groups.clone()),
        false => [Phase::Prompt, Phase::Generate]
            .into_iter()
            .filter_map(widest)
            .collect(),
    };
    chosen.retain(|group| group.len() > 1 || everything && model.serving.is_some());
    let rows = chosen.into_iter().flatten().map(|speed| {
        vec![
            speed.phase.name().to_owned(),
            format!("{} to {}", whole(speed.from), whole(speed.to - 1)),
            speed.sequences.to_string(),
            whole(speed.tokens),
            shown(speed.tokens_per_second, number),
        ]
    });
    let rows: Vec<_> = rows.collect();
    let header = [
        "By depth",
        "Positions",
        "At once",
        "Tokens",
        "Tokens/s each",
    ];
    if rows.is_empty() {
        String::new()
    } else {
        render(&header, &rows, 1)
    }
}

pub(super) fn contexts_text(model: &ModelSummary, everything: bool) -> String {
    let shown_rows = most_rows(everything, ROWS_OF_CONTEXTS);
    let Some(mut text) = contexts(model, shown_rows).map(Grid::text) else {
        return String::new();
    };
    if let more @ 1.. = model.contexts.len().saturating_sub(shown_rows) {
        text += &format!("and {more} more, which --all lists\n");
    }
    text
}

/// `None` unless a phase's figure mixes several contexts or thread counts.
pub(crate) fn contexts(model: &ModelSummary, shown_rows: usize) -> Option<Grid> {
    if model.contexts.len() == model.phases.len() {
        return None;
    }
    let has_tokens = model.contexts.iter().any(|it| it.tokens > 0);
    let rows = model.contexts.iter().take(shown_rows).map(|speed| {
        let [amount, pace] = match has_tokens {
            true => [whole(speed.tokens), shown(speed.tokens_per_second, number)],
            false => [whole(speed.steps), duration(speed.time_ns as f64)],
        };
        vec![
            speed.phase.name().to_owned(),
            speed.context.to_string(),
            shown(speed.depth.map(f64::from), |depth| depth.to_string()),
            speed.pid.to_string(),
            shown(speed.threads.map(f64::from), |threads| threads.to_string()),
            amount,
            pace,
        ]
    });
    let rows: Vec<_> = rows.collect();
    let header = [
        "By context",
        "Context",
        "Depth",
        "Process",
        "Threads",
        if has_tokens { "Tokens" } else { "Steps" },
        if has_tokens { "Tokens/s" } else { "Time" },
    ];
    Some(Grid::new(&header, rows))
}

/// The time that belongs to no operator.
pub(crate) fn outside(phase: &PhaseSummary) -> Option<Grid> {
    let (count, [time_heading, _]) = unit(phase);
    let row = |(name, time_ns): (&str, TimeOf)| {
        let share = ratio(time_ns(phase)?, phase.time_ns).filter(|&it| it >= LEAST_OUTSIDE)?;
        let each = shown(ratio(time_ns(phase)?, count), duration);
        Some(vec![name.to_owned(), percent(share), each])
    };
    let rows = Vec::from_iter(OUTSIDE.into_iter().filter_map(row));
    (!rows.is_empty()).then(|| Grid::new(&["In no operator", "Time", time_heading], rows))
}

/// One phase by operator, component and layer, with the prompt's shares of time beside it.
pub(super) fn breakdown(model: &ModelSummary, phase: &PhaseSummary, everything: bool) -> String {
    let prompt = model
        .phase(Phase::Prompt)
        .filter(|&it| it.phase != phase.phase);
    let mut rows = Rows {
        phase,
        prompt,
        rows: Vec::new(),
    };
    let most = most_rows(everything, ROWS_OF_A_GROUP);
    let name = |key: &String| key.clone();
    rows.ranked("By operator", |phase| &phase.by_op, name, most);
    for (name, time_ns) in OUTSIDE {
        rows.outside(name, time_ns);
    }
    let more = most.saturating_add(2);
    rows.ranked("By component", |phase| &phase.by_component, name, more);
    rows.layers(most_rows(everything, ROWS_OF_LAYERS));
    if phase.by_backend.len() > 1 {
        rows.ranked("By back end", |phase| &phase.by_backend, name, most);
    }
    if everything {
        let name = |key: &Option<String>| key.as_deref().unwrap_or("no weights").to_owned();
        rows.ranked("By type", |phase| &phase.by_type, name, most);
    }
    let (_, [time_heading, read_heading]) = unit(phase);
    let title = format!("In {}", activity(phase.phase));
    let mut header = vec![
        &*title,
        "Time",
        time_heading,
        read_heading,
        "GB/s",
        "Of limit",
    ];
    header.extend(prompt.map(|_| "Prompt"));
    render(&header, &rows.rows, 1)
}

/// `None` unless some kernel has a roofline.
pub(crate) fn kernels(phase: &PhaseSummary, everything: bool) -> Option<Grid> {
    let (count, [time_heading, _]) = unit(phase);
    let per_token = |time_ns: Option<f64>| shown(time_ns.map(|it| it / count as f64), duration);
    let row = |kernel: &KernelShare| {
        let (time_ns, roofline) = (kernel.share.time_ns.map(|it| it as f64), kernel.roofline);
        let bound = roofline.map(|it| if it.is_arithmetic { "peak" } else { "read" });
        vec![
            kernel_name(&kernel.share.key),
            per_token(time_ns),
            shown(roofline.map(|it| it.fraction), percent),
            bound.unwrap_or(ABSENT).to_owned(),
            per_token(
                time_ns
                    .zip(roofline)
                    .map(|(time_ns, it)| (time_ns - it.time_ns).max(0.0)),
            ),
        ]
    };
    let kernels = phase
        .by_kernel
        .iter()
        .take(most_rows(everything, ROWS_OF_A_GROUP));
    let title = format!("Kernels in {}", activity(phase.phase));
    let header = [&title, time_heading, "Roofline", "Bound", "Could save"];
    let has_roofline = kernels.clone().any(|kernel| kernel.roofline.is_some());
    has_roofline.then(|| Grid::new(&header, kernels.map(row).collect()))
}

struct Rows<'a> {
    phase: &'a PhaseSummary,
    prompt: Option<&'a PhaseSummary>,
    rows: Vec<Vec<String>>,
}

impl Rows<'_> {
    fn ranked<Key: PartialEq>(
        &mut self,
        title: &str,
        shares: fn(&PhaseSummary) -> &Vec<Share<Key>>,
        name: impl Fn(&Key) -> String,
        most: usize,
    ) {
        self.rows.push(vec![title.to_owned()]);
        let all = shares(self.phase);
        let folds = all.len() > most.saturating_add(1);
        let named = if folds { &all[..most] } else { all };
        for share in named {
            self.row(&name(&share.key), shares, |key| *key == share.key);
        }
        if named.len() < all.len() {
            let others = counted((all.len() - named.len()) as u64, "other");
            self.row(&others, shares, |key| {
                named.iter().all(|share| share.key != *key)
            });
        }
    }

    fn layers(&mut self, most: usize) {
        let layers: Vec<_> = self.phase.by_layer.iter().filter_map(|it| it.key).collect();
        if layers.is_empty() {
            return;
        }
        self.rows.push(vec!["By layer".to_owned()]);
        for span in layers.chunks(layers.len().div_ceil(most).max(1)) {
            let (first, last) = (span[0], span[span.len() - 1]);
            let name = match first == last {
                true => first.to_string(),
                false => format!("{first} to {last}"),
            };
            let is_inside =
                |key: &Option<u32>| key.is_some_and(|key| (first..=last).contains(&key));
            self.row(&name, |phase| &phase.by_layer, is_inside);
        }
        if layers.len() < self.phase.by_layer.len() {
            self.row("outside the layers", |it| &it.by_layer, Option::is_none);
        }
    }

    /// One row for all the shares that `belongs` picks.
    fn row<Key>(
        &mut self,
        name: &str,
        shares: fn(&PhaseSummary) -> &Vec<Share<Key>>,
        belongs: impl Fn(&Key) -> bool,
    ) {
        let total = |phase: &PhaseSummary| {
            let picked = shares(phase).iter().filter(|share| belongs(&share.key));
            phase.total(picked)
        };
        let share = total(self.phase);
        let mut row = vec![
            format!("  {name}"),
            time_share(&share),
            shown(self.per_token(share.time_ns), duration),
            read(&share, unit(self.phase).0),
            shown(share.bytes_per_second, billions),
            shown(share.share_of_limit, percent),
        ];
        row.extend(self.prompt.map(|prompt| time_share(&total(prompt))));
        self.rows.push(row);
    }

    /// Time that belongs to no operator, if it is enough to show.
    fn outside(&mut self, name: &str, time_ns: TimeOf) {
        let share = |phase: &PhaseSummary| ratio(time_ns(phase)?, phase.time_ns);
        let phases = [self.phase].into_iter().chain(self.prompt);
        if phases.filter_map(share).all(|share| share < LEAST_OUTSIDE) {
            return;
        }
        let mut row = vec![
            format!("  {name}"),
            shown(share(self.phase), percent),
            shown(self.per_token(time_ns(self.phase)), duration),
        ];
        row.resize(6, ABSENT.to_owned());
        row.extend(self.prompt.map(|prompt| shown(share(prompt), percent)));
        self.rows.push(row);
    }

    fn per_token(&self, time_ns: Option<u64>) -> Option<f64> {
        ratio(time_ns?, unit(self.phase).0)
    }
}

fn time_share(share: &Share<()>) -> String {
    match share.share_of_time {
        Some(part) if share.untimed_runs > 0 => format!(">{}", percent(part)),
        None if share.untimed_runs > 0 => NOT_MEASURED.to_owned(),
        part => shown(part, percent),
    }
}

/// A row for each trace's hot experts, and a column for each trace that they are scored on.
pub(super) fn hot_experts(traces: &[Traced], overlaps: &[Overlap]) -> String {
    let mut compared: Vec<_> = overlaps.iter().map(|pair| pair.chosen_on).collect();
    compared.dedup();
    let rows = compared.iter().map(|&chosen_on| {
        let cells = compared.iter().map(|&scored_on| {
            let mut pairs = overlaps.iter();
            match pairs.find(|pair| (pair.chosen_on, pair.scored_on) == (chosen_on, scored_on)) {
                None => "other model".to_owned(),
                Some(pair) if chosen_on == scored_on => percent(pair.coverage),
                Some(pair) => format!("{} ({})", percent(pair.coverage), percent(pair.shared)),
            }
        });
        let name = format!("{}: {}", chosen_on + 1, file_name(&traces[chosen_on].path));
        [name].into_iter().chain(cells).collect()
    });
    let mut header = vec!["Hot experts of".to_owned()];
    header.extend(compared.iter().map(|trace| format!("In {}", trace + 1)));
    render(&header, &rows.collect::<Vec<_>>(), 1)
}
