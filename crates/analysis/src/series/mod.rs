//! A trace step by step, for pictures. Totals cover every step; details are kept for an even
//! sample, so that memory and the page stay bounded.

mod reads;
mod sample;

use std::collections::BTreeMap;
use std::sync::Arc;

use reads::Patterns;
pub use reads::{Chosen, Pattern, Reads};
pub use sample::Sample;
use serde::Serialize;
use tokenroof_trace::{Graph, Info, ModelTable, Phase, Step};

use crate::cost::{Cost, Costs, Label};

const MOST_STEPS: usize = 1 << 15;
/// In experts chosen: 10,000 tokens that take 8 in each of 60 layers fit.
const MOST_READS: usize = 5_600_000;
/// A miss takes about as much room in a page as this many choices.
const MISS_WEIGHT: usize = 6;
const MOST_NODES: usize = 1 << 16;

pub struct Series {
    /// By the model's number in the trace.
    pub models: BTreeMap<u32, ModelSeries>,
    /// What the costs in the timelines point to.
    pub labels: Vec<Label>,
}

pub struct ModelSeries {
    pub table: ModelTable,
    pub steps: Sample<StepFigures>,
    pub patterns: Vec<Pattern>,
    pub reads: Sample<Reads>,
    pub timelines: Sample<Timeline>,
    /// By tensor, for those that pack experts.
    pub slices: BTreeMap<u32, Slices>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct StepFigures {
    /// The step's number, as in the exported tables.
    pub step: u64,
    pub phase: Phase,
    pub tokens: u32,
    pub time_ns: u64,
    pub duration_ns: u64,
    pub overhead_ns: Option<u64>,
    pub major_faults: Option<u64>,
    pub disk_bytes: Option<u64>,
    pub resident_bytes: Option<u64>,
}

pub struct Timeline {
    pub step: u64,
    pub graph: Arc<Graph>,
    pub costs: Vec<Cost>,
}

/// By expert, up to the last that has a count.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Slices {
    pub accesses: Vec<u64>,
    pub disk_bytes: Vec<u64>,
}

/// Takes the steps of one trace, and counts those that [`crate::summary::Summarizer`] does.
pub struct Recorder {
    includes_warmup: bool,
    traces: usize,
    next_number: u64,
    costs: Costs,
    chosen: Vec<Chosen>,
    models: BTreeMap<u32, Tally>,
    /// By model and tensor.
    slices: Vec<Vec<Slices>>,
}

struct Tally {
    /// Each phase is sampled by itself, so that a lone prompt step is never lost.
    ordinals: BTreeMap<Phase, u64>,
    patterns: Patterns,
    steps: Sample<StepFigures>,
    reads: Sample<Reads>,
    timelines: Sample<Timeline>,
}

impl Recorder {
    /// `traces` is the number of those that share a page, and so its room.
    pub fn new(includes_warmup: bool, traces: usize) -> Self {
        Self {
            includes_warmup,
            traces: traces.max(1),
            next_number: 0,
            costs: Costs::default(),
            chosen: Vec::new(),
            models: BTreeMap::new(),
            slices: Vec::new(),
        }
    }

    /// Takes every step, in order, warm-up included.
    pub fn add(&mut self, step: &Step, info: &Info) {
        let number = self.next_number;
        self.next_number += 1;
        if step.phase == Phase::Load || (step.phase == Phase::Warmup && !self.includes_warmup) {
            return;
        }
        let new_models = info.models[self.slices.len()..].iter();
        (self.slices).extend(new_models.map(|model| vec![Slices::default(); model.tensors.len()]));
        for miss in step.misses.iter().flatten() {
            let slices = &mut self.slices[miss.model as usize][miss.tensor as usize];
            if let Some(expert) = miss.expert {
                add_at(&mut slices.disk_bytes, expert, miss.bytes);
            }
        }
        let model = info.contexts[step.context as usize].model;
        let tally = (self.models.entry(model)).or_insert_with(|| Tally::new(self.traces));

        let pattern = tally.patterns.number(step, model);
        reads::choose(step, &mut self.chosen);
        for (tensors, chosen) in tally.patterns.all[pattern].routed.iter().zip(&self.chosen) {
            for &tensor in tensors {
                let accesses = &mut self.slices[model as usize][tensor as usize].accesses;
                (chosen.experts.iter()).for_each(|&expert| add_at(accesses, expert, 1));
            }
        }

        let next = tally.ordinals.entry(step.phase).or_default();
        let ordinal = std::mem::replace(next, *next + 1);
        tally.steps.offer(ordinal, || (figures(number, step), 1));
        tally.reads.offer(ordinal, || {
            let misses = step.misses.iter().flatten();
            let reads = Reads {
                step: number,
                pattern,
                routing: self.chosen.clone(),
                misses: misses.filter(|miss| miss.model == model).copied().collect(),
            };
            let choices = reads.routing.iter().map(|each| 1 + each.experts.len());
            let weight = 4 + choices.sum::<usize>() + MISS_WEIGHT * reads.misses.len();
            (reads, weight)
        });
        tally.timelines.offer(ordinal, || {
            let timeline = Timeline {
                step: number,
                graph: Arc::clone(&step.graph),
                costs: self.costs.of(step, info).0.to_vec(),
            };
            (timeline, 1 + step.graph.nodes.len())
        });
    }

    /// `info` is the source's after its last step.
    pub fn finish(mut self, info: &Info) -> Series {
        let models = self.models.into_iter().map(|(model, tally)| {
            let slices = (0..).zip(std::mem::take(&mut self.slices[model as usize]));
            let is_used =
                |slices: &Slices| !(slices.accesses.is_empty() && slices.disk_bytes.is_empty());
            let series = ModelSeries {
                table: info.models[model as usize].clone(),
                steps: tally.steps,
                patterns: tally.patterns.all,
                reads: tally.reads,
                timelines: tally.timelines,
                slices: slices.filter(|(_, slices)| is_used(slices)).collect(),
            };
            (model, series)
        });
        Series {
            models: models.collect(),
            labels: self.costs.labels().to_vec(),
        }
    }
}

impl Tally {
    fn new(traces: usize) -> Self {
        Self {
            ordinals: BTreeMap::new(),
            patterns: Patterns::default(),
            steps: Sample::new(MOST_STEPS),
            reads: Sample::new(MOST_READS / traces),
            timelines: Sample::new(MOST_NODES / traces),
        }
    }
}

fn figures(number: u64, step: &Step) -> StepFigures {
    StepFigures {
        step: number,
        phase: step.phase,
        tokens: step.tokens,
        time_ns: step.time_ns,
        duration_ns: step.duration_ns,
        overhead_ns: step.overhead_ns,
        major_faults: step.major_faults,
        disk_bytes: step.disk_bytes,
        resident_bytes: step.resident_bytes,
    }
}

fn add_at(counts: &mut Vec<u64>, index: u32, amount: u64) {
    let index = index as usize;
    if counts.len() <= index {
        counts.resize(index + 1, 0);
    }
    counts[index] = counts[index].saturating_add(amount);
}
