//! One model's steps of one phase.

use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_stats::Distribution;
use tokenroof_trace::{Access, Info, Phase, Timer};

use super::breakdown::{Breakdown, Share, Tally};
use super::kernels::{self, KernelShare};
use super::order::FileOrder;
use super::{entry, grow, grow_measured, per_second, ratio};
use crate::cost::{Cost, Holder, Label};
use crate::handover::Handover;
use crate::outliers::Sifted;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PhaseSummary {
    pub phase: Phase,
    pub steps: u64,
    /// Without drafted tokens that were not delivered.
    pub tokens: u64,
    pub rejected_tokens: u64,
    pub prompt_tokens: u64,
    /// Inside the decoding calls, which is what llama.cpp's own figure counts.
    pub time_ns: u64,
    /// With drafting, over all the time, and not `time_ns` alone.
    pub tokens_per_second: Option<f64>,
    pub median_step_ns: u64,
    pub p95_step_ns: u64,
    /// The part of `time_ns` outside the graph: building it, inputs and outputs.
    pub overhead_ns: Option<u64>,
    /// The part of `time_ns` inside the graph that no operator's time covers.
    pub untimed_ns: u64,
    /// The parts of `untimed_ns` in which weights went to a GPU, and in which it and the CPU waited
    /// for each other. `None` unless a GPU's operators were timed.
    pub upload_ns: Option<u64>,
    pub waiting_ns: Option<u64>,
    /// Of the middle step. A first step also waits for its kernels to be compiled.
    #[serde(skip)]
    pub(crate) median_waiting_ns: Option<u64>,
    /// By back end and timer, the steps in which operators were not timed by the host's clock.
    pub timers: BTreeMap<String, BTreeMap<Timer, u64>>,
    /// From one generating step to the next, outside `time_ns`: sampling, printing, serving.
    pub between_steps_ns: Option<u64>,
    pub weight_bytes: u64,
    pub kv_bytes: u64,
    /// The part of `weight_bytes` that was sent to a GPU.
    pub uploaded_bytes: u64,
    /// Whether unseen routing makes `weight_bytes` a lower bound.
    pub partial: bool,
    pub weight_bytes_per_token: Option<f64>,
    /// Weights and KV cache over `time_ns`.
    pub bytes_per_second: Option<f64>,
    /// Of the machine's memory bandwidth, if the CPU read every byte.
    pub share_of_limit: Option<f64>,
    pub flops_per_second: Option<f64>,
    /// Whether every operator ran on the CPU.
    pub cpu_only: bool,
    pub major_faults: Option<u64>,
    pub disk_bytes: Option<u64>,
    pub file_order: FileOrder,
    pub by_op: Vec<Share<String>>,
    pub by_kernel: Vec<KernelShare>,
    pub by_component: Vec<Share<String>>,
    /// By the weights' type; `None` for operators without weights.
    pub by_type: Vec<Share<Option<String>>>,
    pub by_layer: Vec<Share<Option<u32>>>,
    pub by_backend: Vec<Share<String>>,
    /// As `by_component`, with what each label stands for.
    #[serde(skip)]
    pub(crate) by_holder: Vec<Share<(Holder, String)>>,
}

#[derive(Clone, Default)]
pub(super) struct PhaseTally {
    /// The figures that are plain sums.
    sums: PhaseSummary,
    step_times: Distribution,
    waits: Distribution,
    graph_ns: u64,
    drafting_ns: u64,
    by_label: Vec<Tally>,
    /// The most that a step had, whose limits no kernel can pass.
    threads: Option<u32>,
}

impl PhaseSummary {
    /// Of its own time and that between its steps together.
    pub fn share_between_steps(&self) -> Option<f64> {
        let between_ns = self.between_steps_ns?;
        ratio(between_ns, between_ns.saturating_add(self.time_ns))
    }

    /// What neither an operator, nor an upload, nor a wait accounts for.
    pub fn unexplained_ns(&self) -> u64 {
        self.untimed_ns.saturating_sub(
            self.upload_ns
                .unwrap_or(0)
                .saturating_add(self.waiting_ns.unwrap_or(0)),
        )
    }

    /// Several of its shares as one.
    pub fn total<'a, Key: 'a>(&self, shares: impl Iterator<Item = &'a Share<Key>>) -> Share<()> {
        let tally = Tally::sum(shares.map(|share| &share.tally));
        Share::new((), tally, self.time_ns)
    }
}

impl PhaseTally {
    pub(super) fn add(
        &mut self,
        sifted: &Sifted,
        costs: &[Cost],
        accesses: &[Access],
        info: &Info,
    ) {
        let (step, sums) = (&sifted.step, &mut self.sums);
        self.threads = self.threads.max(step.threads);
        sums.steps += 1;
        grow(&mut sums.tokens, sifted.tokens.into());
        grow(
            &mut sums.rejected_tokens,
            (step.tokens - sifted.tokens).into(),
        );
        grow(&mut self.drafting_ns, sifted.drafting_ns);
        grow(&mut sums.prompt_tokens, step.prompt_tokens.into());
        grow(&mut sums.time_ns, step.call_ns());
        grow_measured(&mut sums.overhead_ns, step.overhead_ns);
        grow_measured(&mut sums.between_steps_ns, sifted.gap_ns);
        grow_measured(&mut sums.major_faults, step.major_faults);
        grow_measured(&mut sums.disk_bytes, step.disk_bytes);
        let handover = Handover::of(step);
        grow_measured(&mut sums.upload_ns, handover.map(|it| it.upload_ns));
        grow_measured(&mut sums.waiting_ns, handover.map(|it| it.waiting_ns));
        handover.inspect(|it| self.waits.add(it.waiting_ns));
        for (backend, timer) in &step.timers {
            *sums
                .timers
                .entry(backend.clone())
                .or_default()
                .entry(*timer)
                .or_default() += 1;
        }
        sums.file_order.add(accesses, info);
        self.step_times.add(step.call_ns());
        grow(&mut self.graph_ns, step.duration_ns);
        for cost in costs {
            entry(&mut self.by_label, cost.label).add(cost);
        }
    }

    pub(super) fn finish<'a>(self, phase: Phase, labels: &'a [Label], info: &Info) -> PhaseSummary {
        let limit = info.memory_speed().filter(|&limit| limit >= 1.0);
        let (time_ns, tokens) = (self.sums.time_ns, self.sums.tokens);
        let all = Tally::sum(self.by_label.iter());
        let against_limit = |(label, tally): (&'a Label, Tally)| {
            (label, tally.against(info.memory_speed_of(&label.backend)))
        };
        let tallies = labels.iter().zip(self.by_label).map(against_limit);
        let breakdown = Breakdown {
            tallies: tallies.filter(|(_, tally)| tally.runs > 0).collect(),
            phase_ns: time_ns,
        };
        let cpu_only = breakdown.tallies.iter().all(|(label, _)| label.is_on_cpu());
        // If timed operators fill the steps, any other lies outside them, as the fork's last does.
        let bytes = match all.time_ns > 0 && all.time_ns == self.graph_ns {
            true => all.timed_bytes,
            false => all.weight_bytes.saturating_add(all.kv_bytes),
        };
        let rate = per_second(bytes, time_ns).filter(|_| !all.partial);
        let flops = per_second(1, time_ns).map(|rate| rate * all.flops);
        PhaseSummary {
            phase,
            tokens_per_second: per_second(tokens, time_ns.saturating_add(self.drafting_ns))
                .filter(|_| tokens > 0),
            median_step_ns: self.step_times.median().unwrap_or(0),
            median_waiting_ns: self.waits.median(),
            p95_step_ns: self.step_times.percentile(95).unwrap_or(0),
            untimed_ns: self.graph_ns.saturating_sub(all.time_ns),
            weight_bytes: all.weight_bytes,
            kv_bytes: all.kv_bytes,
            uploaded_bytes: all.uploaded_bytes,
            partial: all.partial,
            weight_bytes_per_token: ratio(all.weight_bytes, tokens),
            bytes_per_second: rate,
            share_of_limit: rate
                .zip(limit.filter(|_| cpu_only))
                .map(|(rate, limit)| rate / limit),
            flops_per_second: flops.filter(|&rate| rate > 0.0),
            cpu_only,
            by_op: breakdown.ranked(|label| label.op.clone()),
            by_kernel: kernels::of(&breakdown, phase, kernels::speeds_of(self.threads, info)),
            by_component: breakdown.ranked(|label| label.component.clone()),
            by_holder: breakdown.ranked(|label| (label.holder, label.component.clone())),
            by_type: breakdown.ranked(|label| label.data_type.clone()),
            by_layer: breakdown.by(|label| label.layer),
            by_backend: breakdown.ranked(|label| label.backend.clone()),
            ..self.sums
        }
    }
}
