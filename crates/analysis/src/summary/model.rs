//! Everything that one model's steps add up to.

use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_trace::{Access, Info, Load, Miss, ModelFile, Phase};

use super::depth::{DepthSpeed, DepthTally};
use super::experts::{ExpertTally, Experts};
use super::phase::{PhaseSummary, PhaseTally};
use super::{grow, grow_measured, per_second, sum};
use crate::cost::{Cost, Holder, Label};
use crate::outliers::Sifted;
use crate::serving::{Served, Serving, Speculation};
use crate::usage::TensorUse;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ModelSummary {
    /// The model's number in the trace, as in the exported tables.
    pub model: u32,
    /// Whether these steps proposed tokens. With MTP, one model has an entry of each kind.
    pub is_draft: bool,
    pub name: Option<String>,
    pub architecture: Option<String>,
    pub files: Vec<ModelFile>,
    /// The tensors' sizes added up.
    pub size_bytes: u64,
    pub loads: Vec<Load>,
    /// The time of making its first context.
    pub context_ns: Option<u64>,
    pub context_use: Option<ContextUse>,
    pub serving: Option<Serving>,
    pub speculation: Option<Speculation>,
    /// From the start of the command to the first output.
    pub first_token_ns: Option<u64>,
    /// From the first step after warm-up to that output.
    pub first_prompt_ns: Option<u64>,
    pub phases: Vec<PhaseSummary>,
    /// The phases again, apart for each context and number of threads, as llama-bench's tests are.
    pub contexts: Vec<ContextSpeed>,
    pub by_depth: Vec<DepthSpeed>,
    pub experts: Option<Experts>,
    /// `None` if some weights could not be joined to the file.
    pub never_read: Option<NeverRead>,
    pub resident: Option<Resident>,
    /// Bytes of tensors that came from disk during steps; `None` if that could not be observed.
    pub missed_bytes: Option<u64>,
    pub tensors: Vec<TensorUse>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ContextSpeed {
    pub context: u32,
    pub pid: u32,
    pub phase: Phase,
    pub threads: Option<u32>,
    /// The first position that these steps ran.
    pub depth: Option<u32>,
    pub steps: u64,
    pub tokens: u64,
    pub time_ns: u64,
    pub tokens_per_second: Option<f64>,
}

/// How much of its largest context a model needed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ContextUse {
    pub length: u32,
    pub kv_bytes: u64,
    pub slots: u32,
    /// The most tokens that one sequence held.
    pub deepest: u32,
}

/// The bytes of the model's files in the page cache, over the steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Resident {
    pub least_bytes: u64,
    pub most_bytes: u64,
    pub last_bytes: u64,
}

/// Bytes that no counted step can have read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct NeverRead {
    pub bytes: u64,
    pub whole_tensors: u64,
    pub whole_tensor_bytes: u64,
    pub expert_bytes: u64,
    /// Mostly rows of embeddings. A lower bound unless their numbers were recorded.
    pub row_bytes: u64,
}

impl ModelSummary {
    pub fn phase(&self, phase: Phase) -> Option<&PhaseSummary> {
        self.phases.iter().find(|summary| summary.phase == phase)
    }

    /// Generation, or else the phase that took longest.
    pub fn main_phase(&self) -> Option<&PhaseSummary> {
        let phases = self.phases.iter();
        phases.max_by_key(|phase| (phase.phase == Phase::Generate, phase.time_ns))
    }
}

#[derive(Clone, Default)]
pub(super) struct ModelTally {
    phases: BTreeMap<Phase, PhaseTally>,
    contexts: BTreeMap<(u32, Phase, Option<u32>), ContextSpeed>,
    depths: DepthTally,
    deepest: Option<u32>,
    experts: ExpertTally,
    first_step_ns: Option<u64>,
    first_token_ns: Option<u64>,
    resident: Option<Resident>,
    missed_bytes: Option<u64>,
}

impl ModelTally {
    pub(super) fn add(
        &mut self,
        sifted: &Sifted,
        costs: &[Cost],
        accesses: &[Access],
        info: &Info,
    ) {
        let step = &sifted.step;
        if !sifted.is_outlier {
            let phase = self.phases.entry(step.phase).or_default();
            phase.add(sifted, costs, accesses, info);
            let key = (step.context, step.phase, step.threads);
            let context = self.contexts.entry(key).or_default();
            (context.context, context.phase, context.threads) = key;
            context.pid = info.processes[info.context_of(step).process as usize].pid;
            context.steps += 1;
            grow(&mut context.tokens, sifted.tokens.into());
            grow(&mut context.time_ns, step.call_ns() + sifted.drafting_ns);
            context.depth = context
                .depth
                .or(step.batch.first().map(|token| token.position));
            self.depths.add(sifted);
        }
        let ends = step
            .batch
            .iter()
            .map(|token| token.position.saturating_add(1));
        self.deepest = self.deepest.max(ends.max());
        self.experts.add(step, info);
        if step.phase != Phase::Warmup {
            self.first_step_ns.get_or_insert(step.called_ns());
            if step.outputs > 0 {
                self.first_token_ns.get_or_insert(step.end_ns());
            }
        }
        if let Some(bytes) = step.resident_bytes {
            self.resident = Some(Resident {
                least_bytes: self.resident.map_or(bytes, |it| it.least_bytes.min(bytes)),
                most_bytes: self.resident.map_or(bytes, |it| it.most_bytes.max(bytes)),
                last_bytes: bytes,
            });
        }
        let missed = |misses: &Vec<Miss>| sum(misses.iter().map(|miss| miss.bytes));
        grow_measured(&mut self.missed_bytes, step.misses.as_ref().map(missed));
    }

    pub(super) fn finish(
        self,
        (model, is_draft): (u32, bool),
        served: Served,
        tensors: Vec<TensorUse>,
        labels: &[Label],
        info: &Info,
    ) -> ModelSummary {
        let table = &info.models[model as usize];
        let finish = |(phase, tally): (_, PhaseTally)| tally.finish(phase, labels, info);
        let mut phases: Vec<_> = self.phases.into_iter().map(finish).collect();
        // Looking n-grams up and checking them takes time outside any step.
        if let Some(speed) = served.speculation.and_then(|it| it.tokens_per_second)
            && let Some(generation) = phases.iter_mut().find(|it| it.phase == Phase::Generate)
        {
            generation.tokens_per_second = Some(speed);
        }
        let own_contexts = self
            .contexts
            .keys()
            .map(|key| &info.contexts[key.0 as usize]);
        let context_ns = own_contexts.clone().find_map(|context| context.making_ns);
        let context_use = own_contexts
            .max_by_key(|context| context.length)
            .and_then(|context| {
                let used_slots = served.serving.as_ref().map(|serving| serving.slots);
                Some(ContextUse {
                    length: context.length?,
                    kv_bytes: sum(context.kv_buffers.values().copied()),
                    slots: context.slots.or(used_slots).unwrap_or(1),
                    deepest: self.deepest?,
                })
            });
        let mut contexts: Vec<_> = self.contexts.into_values().collect();
        for speed in &mut contexts {
            speed.tokens_per_second = per_second(speed.tokens, speed.time_ns);
        }
        let mut shares = phases.iter().flat_map(|phase| &phase.by_holder);
        let all_joined = shares.all(|share| share.key.0 != Holder::UnknownWeight);
        let loads = info.loads.iter().filter(|load| load.model == model);
        let first_prompt = self.first_token_ns.zip(self.first_step_ns);
        ModelSummary {
            model,
            is_draft,
            context_ns,
            context_use,
            serving: served.serving,
            speculation: served.speculation,
            by_depth: self.depths.finish(),
            name: table.name.clone(),
            architecture: table.architecture.clone(),
            files: table.files.clone(),
            size_bytes: sum(tensors.iter().map(|tensor| tensor.size_bytes)),
            loads: loads.cloned().collect(),
            first_token_ns: self.first_token_ns,
            first_prompt_ns: first_prompt.map(|(end, start)| end.saturating_sub(start)),
            phases,
            contexts,
            experts: self.experts.finish(),
            never_read: all_joined.then(|| NeverRead::of(&tensors)),
            resident: self.resident,
            missed_bytes: self.missed_bytes,
            tensors,
        }
    }
}

impl NeverRead {
    fn of(tensors: &[TensorUse]) -> Self {
        let mut unread = Self::default();
        for tensor in tensors.iter().filter(|tensor| tensor.never_read_bytes > 0) {
            unread.whole_tensors += u64::from(tensor.accesses == 0);
            let kind = match tensor {
                TensorUse { accesses: 0, .. } => &mut unread.whole_tensor_bytes,
                _ if tensor.packs_experts => &mut unread.expert_bytes,
                _ => &mut unread.row_bytes,
            };
            grow(kind, tensor.never_read_bytes);
            grow(&mut unread.bytes, tensor.never_read_bytes);
        }
        unread
    }
}
