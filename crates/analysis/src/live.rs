//! What a program is doing now, from the steps of a trace that is being written.

use std::collections::{BTreeMap, VecDeque};

use tokenroof_trace::{Info, Phase, Step};

use crate::findings::{self, Finding};
use crate::requests::Request;
use crate::summary::{PhaseSummary, Summarizer, Summary};

/// Speeds are means over this long, or over the last step if that took longer.
const RECENT_NS: u64 = 3_000_000_000;
/// Where the time goes is told from this many steps.
const RECENT_STEPS: usize = 24;
/// Steps reach a reader up to a second late.
const LATENESS_NS: u64 = 1_500_000_000;

#[derive(Default)]
pub struct Monitor {
    summarizer: Summarizer,
    steps: VecDeque<Step>,
    generated: i64,
    totals: Totals,
    /// The totals before each recent step, with the time at which it began.
    history: VecDeque<(u64, Totals)>,
    end_ns: u64,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    delivered: i64,
    prompt_tokens: u64,
    disk_bytes: u64,
}

pub struct Live {
    pub summary: Summary,
    pub findings: Vec<Finding>,
    /// Since the command was started.
    pub now_ns: u64,
    /// How long ago the last step ended, if that is too long for the program to be at work as before.
    pub quiet_ns: Option<u64>,
    /// Of all sequences together.
    pub tokens_per_second: f64,
    pub prompt_tokens_per_second: f64,
    pub disk_bytes_per_second: f64,
    /// The phase that took most of the latest steps.
    pub recent: Option<PhaseSummary>,
    /// The latest request of each slot that has had one.
    pub slots: Vec<LiveSlot>,
}

pub struct LiveSlot {
    pub request: Request,
    pub is_active: bool,
}

impl Monitor {
    pub fn add(&mut self, step: &Step, info: &Info) {
        self.summarizer.add(step, info);
        self.end_ns = self.end_ns.max(step.end_ns());
        if matches!(step.phase, Phase::Load | Phase::Warmup) {
            return;
        }
        self.history.push_back((step.called_ns(), self.totals));
        let is_old = |next: &(u64, _)| next.0 + RECENT_NS < self.end_ns;
        while self.history.get(1).is_some_and(is_old) {
            self.history.pop_front();
        }
        // The step before a time without any says nothing of the speed after it.
        if self
            .steps
            .back()
            .is_some_and(|last| last.end_ns() + RECENT_NS < step.called_ns())
        {
            self.history.drain(..self.history.len() - 1);
        }
        self.totals.disk_bytes = self
            .totals
            .disk_bytes
            .saturating_add(step.disk_bytes.unwrap_or(0));
        if !info.is_draft(step) {
            self.generated += i64::from(step.tokens - step.prompt_tokens);
            self.totals.prompt_tokens += u64::from(step.prompt_tokens);
            if self.steps.len() == RECENT_STEPS {
                self.steps.pop_front();
            }
            self.steps.push_back(step.clone());
        }
        self.totals.delivered = self.generated - self.summarizer.requests.rejected;
    }

    /// `since_ns` is the time since the last step came. Without it the trace has ended, and is shown
    /// as at that step.
    pub fn snapshot(&self, info: &Info, since_ns: Option<u64>) -> Live {
        let summary = self.summarizer.snapshot(info);
        let is_running = since_ns.is_some();
        let now_ns = self.end_ns.saturating_add(since_ns.unwrap_or(0));
        let last_ns = self.steps.back().map_or(0, Step::call_ns);
        let quiet_ns = Some(now_ns - self.end_ns).filter(|&it| it > LATENESS_NS + 2 * last_ns);
        let (then_ns, then) = self.history.front().copied().unwrap_or_default();
        let rate = |amount: f64| match self.end_ns.saturating_sub(then_ns) {
            span_ns @ 1.. if quiet_ns.is_none() => amount.max(0.0) * 1e9 / span_ns as f64,
            _ => 0.0,
        };
        let mut latest = Summarizer::default();
        self.steps.iter().for_each(|step| latest.add(step, info));
        let phases = latest
            .snapshot(info)
            .models
            .into_iter()
            .flat_map(|model| model.phases);
        let serving = summary
            .models
            .iter()
            .filter_map(|model| model.serving.as_ref());
        let requests = serving.flat_map(|serving| &serving.latest);
        let by_slot: BTreeMap<_, _> = requests
            .map(|it| ((it.context, it.sequence), *it))
            .collect();
        let last_step_ns = self.steps.back().map_or(0, Step::end_ns);
        let slot = |request: Request| LiveSlot {
            request,
            is_active: is_running && quiet_ns.is_none() && request.end_ns() >= last_step_ns,
        };
        Live {
            findings: findings::of(&summary),
            now_ns,
            quiet_ns,
            tokens_per_second: rate((self.totals.delivered - then.delivered) as f64),
            prompt_tokens_per_second: rate((self.totals.prompt_tokens - then.prompt_tokens) as f64),
            disk_bytes_per_second: rate((self.totals.disk_bytes - then.disk_bytes) as f64),
            recent: phases.max_by_key(|phase| phase.time_ns),
            slots: by_slot.into_values().map(slot).collect(),
            summary,
        }
    }
}
