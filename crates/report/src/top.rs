//! What `top` shows: the parts of a screen, and the same in one line.

use tokenroof_analysis::live::{Live, LiveSlot};
use tokenroof_analysis::polled::Polled;
use tokenroof_llama::redact::file_name;
use tokenroof_units::{bytes, counted, duration, number, percent, whole};

use crate::figures::activity;
use crate::text::for_terminal;
use crate::trace::{finding, prose, serving};

const ABSENT: &str = "-";

/// Its text is safe for a terminal.
#[derive(Clone, Debug, Default)]
pub struct Screen {
    pub title: String,
    pub state: String,
    /// Each with its heading.
    pub facts: Vec<(&'static str, String)>,
    pub tokens_per_second: f64,
    pub slot_header: Vec<&'static str>,
    /// With whether the slot is at work.
    pub slots: Vec<(bool, Vec<String>)>,
    pub shares_title: String,
    pub shares: Vec<(String, f64)>,
    pub findings: Vec<String>,
    /// The last line that the command printed.
    pub output: Option<String>,
    pub line: String,
}

impl Screen {
    pub fn add_output(&mut self, warnings: &[String], last_line: Option<&str>) {
        let warnings = warnings
            .iter()
            .map(|warning| safe(format!("Warning: {warning}.")));
        self.findings.splice(..0, warnings);
        self.output = last_line.map(safe);
    }
}

fn safe(text: impl AsRef<str>) -> String {
    for_terminal(text.as_ref()).into_owned()
}

fn shown<T>(value: Option<T>, spell: impl Fn(T) -> String) -> String {
    value.map_or_else(|| ABSENT.to_owned(), spell)
}

fn time(nanoseconds: u64) -> String {
    duration(nanoseconds as f64)
}

fn clock(seconds: u64) -> String {
    format!(
        "{}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

fn present<const N: usize>(
    facts: [(&'static str, Option<String>); N],
) -> Vec<(&'static str, String)> {
    facts
        .into_iter()
        .filter_map(|(heading, text)| Some((heading, safe(text?))))
        .collect()
}

fn speeds(generated: Option<f64>, prompt: Option<f64>) -> String {
    format!(
        "{} tokens/s, {} prompt tokens/s",
        shown(generated, number),
        shown(prompt, number)
    )
}

/// For the time before there is anything to show.
pub fn waiting(title: &str, state: &str) -> Screen {
    Screen {
        title: safe(title),
        state: safe(state),
        line: safe(state),
        ..Screen::default()
    }
}

pub fn of_trace(live: &Live, has_ended: bool) -> Screen {
    let summary = &live.summary;
    let model = summary.models.first();
    let served = model.and_then(|model| model.serving.as_ref());
    let program = summary
        .processes
        .first()
        .and_then(|it| it.program.as_deref());
    let file = model
        .and_then(|model| model.files.first())
        .map(|file| file_name(&file.path));
    let doing = match live.quiet_ns {
        _ if has_ended => "ended".to_owned(),
        _ if model.is_none() => "waiting for a first prompt".to_owned(),
        Some(quiet_ns) => format!("no step for {} s", quiet_ns / 1_000_000_000),
        None => "running".to_owned(),
    };
    let speeds = speeds(
        Some(live.tokens_per_second),
        Some(live.prompt_tokens_per_second),
    );
    let disk = format!("{}/s from disk", bytes(live.disk_bytes_per_second));
    let requests = served.map(|served| {
        let first = served.felt_first_token_ns.map(|it| {
            format!(
                "; first token in {}, at worst {}",
                time(it.median),
                time(it.most)
            )
        });
        let cached = served
            .cached_share
            .map(|share| format!("; {} cached", percent(share)));
        whole(served.requests) + &first.unwrap_or_default() + &cached.unwrap_or_default()
    });
    let busy = served.map(|served| {
        let busy = live.slots.iter().filter(|slot| slot.is_active).count();
        format!(
            ", {busy} of {} busy, {}",
            counted(served.slots.into(), "slot"),
            counted(served.requests, "request")
        )
    });
    let shares = live.recent.iter().flat_map(|phase| &phase.by_component);
    let mut shares: Vec<_> = shares
        .filter_map(|it| Some((safe(&it.key), it.share_of_time?)))
        .collect();
    if let Some(phase) = live.recent.as_ref().filter(|phase| !phase.cpu_only) {
        shares.push((
            phase
                .waiting_ns
                .map_or("not timed (GPU)", |_| "between CPU and GPU")
                .into(),
            phase.untimed_ns as f64 / phase.time_ns.max(1) as f64,
        ));
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    }
    let clock = clock(live.now_ns / 1_000_000_000);
    Screen {
        title: safe(Vec::from_iter(program.into_iter().chain(file)).join(", ")),
        line: format!(
            "{clock} {doing}: {speeds}{}, {disk}",
            busy.unwrap_or_default()
        ),
        state: format!("{doing}, {clock}"),
        facts: present([
            (
                if has_ended { "At last" } else { "Now" },
                Some(format!("{speeds}, {disk}")),
            ),
            ("Requests", requests),
            ("Stalls", served.and_then(serving::stalls)),
            (
                "Drafts",
                model
                    .and_then(|it| it.speculation.as_ref())
                    .map(serving::drafts),
            ),
            ("CPUs", prose::contention(summary)),
        ]),
        tokens_per_second: live.tokens_per_second,
        slot_header: vec![
            "Slot", "State", "Prompt", "Cached", "Reply", "Tokens/s", "Queue", "First", "Max gap",
        ],
        slots: live.slots.iter().map(traced_slot).collect(),
        shares_title: shown(live.recent.as_ref(), |it| {
            format!("Time in {}", activity(it.phase))
        }),
        shares,
        findings: live.findings.iter().map(finding).map(safe).collect(),
        output: None,
    }
}

fn state(is_busy: bool, generated_tokens: Option<u64>) -> String {
    let state = match generated_tokens {
        _ if !is_busy => "idle",
        None => "busy",
        Some(0) => "prompt",
        Some(_) => "reply",
    };
    state.to_owned()
}

fn traced_slot(&LiveSlot { request, is_active }: &LiveSlot) -> (bool, Vec<String>) {
    let cells = vec![
        request.sequence.to_string(),
        state(is_active, Some(request.generated_tokens)),
        whole(request.prompt_tokens),
        whole(request.cached_tokens),
        whole(request.generated_tokens),
        shown(request.ns_per_token(), serving::speed),
        shown(request.queue_ns, time),
        shown(request.first_token_ns, time),
        shown(request.longest_gap_ns, time),
    ];
    (is_active, cells)
}

/// `trouble` says why the server has not answered since, if it has not.
pub fn of_server(address: &str, polled: &Polled, trouble: Option<&str>) -> Screen {
    let (slots, metrics) = (polled.reading.slots.as_deref(), polled.reading.metrics);
    let speeds = match trouble {
        Some(_) => speeds(None, None),
        None => speeds(polled.tokens_per_second, polled.prompt_tokens_per_second),
    };
    let busy = slots.map(|slots| {
        let busy = slots.iter().filter(|slot| slot.is_busy).count();
        format!("{busy} of {} busy", counted(slots.len() as u64, "slot"))
    });
    let busy = busy.or(metrics
        .and_then(|it| it.busy_slots)
        .map(|count| format!("{count} busy")));
    let queued = metrics
        .and_then(|it| it.queued_requests)
        .map(|count| format!("{count} in the queue"));
    let load = Vec::from_iter(busy.into_iter().chain(queued)).join(", ");
    let total = |tokens: Option<f64>, seconds: Option<f64>| {
        let speed = seconds.filter(|&it| it > 0.0).zip(tokens);
        let speed = speed.map(|(seconds, tokens)| {
            format!(", at {} a second for a request", number(tokens / seconds))
        });
        Some(
            counted(tokens? as u64, "token")
                + " in the server's totals"
                + &speed.unwrap_or_default(),
        )
    };
    let cached = metrics
        .and_then(|it| it.cached_tokens)
        .map(|it| format!("{} reused", counted(it as u64, "prompt token")));
    let drafts = metrics.and_then(|it| {
        it.accepted_tokens
            .zip(it.drafted_tokens.filter(|&count| count > 0.0))
    });
    let drafts = drafts.map(|(accepted, drafted)| {
        format!(
            "{} of the drafted tokens accepted",
            percent(accepted / drafted)
        )
    });
    let rows = slots
        .into_iter()
        .flatten()
        .zip(&polled.slot_speeds)
        .map(|(slot, &speed)| {
            let counts = [
                slot.prompt_tokens,
                slot.cached_tokens,
                slot.generated_tokens,
            ];
            let mut cells = vec![
                slot.id.to_string(),
                state(slot.is_busy, slot.generated_tokens),
            ];
            cells.extend(counts.map(|count| shown(count, whole)));
            cells.extend([shown(speed, number), shown(slot.context, whole)]);
            (slot.is_busy, cells)
        });
    let hints = [
        slots
            .is_none()
            .then_some("The server does not show its slots; start it with --slots."),
        metrics
            .is_none()
            .then_some("For the queue and for totals, start the server with --metrics."),
        Some("For stalls, operators and findings, start it with `tokenroof top -- COMMAND`."),
    ];
    let state = safe(trouble.unwrap_or("running"));
    Screen {
        title: safe(address),
        line: format!(
            "{} {state}: {speeds}, {load}",
            clock(polled.reading.time.as_secs())
        ),
        state,
        facts: present([
            ("Now", Some(speeds)),
            ("Load", Some(load)),
            (
                "Replies",
                metrics.and_then(|it| total(Some(it.generated_tokens), it.generating_seconds)),
            ),
            (
                "Prompts",
                metrics.and_then(|it| total(it.prompt_tokens, it.prompt_seconds)),
            ),
            ("Cache", cached),
            ("Drafts", drafts),
        ]),
        tokens_per_second: polled
            .tokens_per_second
            .filter(|_| trouble.is_none())
            .unwrap_or(0.0),
        slot_header: vec![
            "Slot", "State", "Prompt", "Cached", "Reply", "Tokens/s", "Context",
        ],
        slots: rows.collect(),
        findings: hints.into_iter().flatten().map(str::to_owned).collect(),
        ..Screen::default()
    }
}
