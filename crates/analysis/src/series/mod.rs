//! A trace step by step, for pictures. Totals cover every step; details are kept for an even
//! sample, so that memory and the page stay bounded.

mod reads;
mod sample;

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;
pub use reads::{Chosen, Pattern, Reads};
pub use sample::Sample;
use serde::Serialize;
use tokenroof_trace::{Graph, Info, Phase, Step, Window};

use crate::cost::{Cost, Costs, Label};
use crate::tallies::{entry, grow};

const MOST_STEPS: usize = 1 << 15;
/// In experts chosen: 10,000 tokens that take 8 in each of 60 layers fit.
const MOST_READS: usize = 5_600_000;
/// A miss takes about as much room in a page as this many choices.
const MISS_WEIGHT: usize = 6;
const MOST_NODES: usize = 1 << 16;

/// Takes the steps of one trace, and counts those that a summary does. It can be read at any time.
#[derive(Default)]
pub struct Series {
    /// By the model's number in the trace, and whether the steps are a draft's.
    pub models: BTreeMap<(u32, bool), ModelSeries>,
    pub window: Window,
    /// What the process read from disk in the warm-up, where that is left out.
    pub warmup_disk_bytes: Option<u64>,
    includes_warmup: bool,
    traces: usize,
    next_number: u64,
    costs: Costs,
    /// By model and tensor.
    slices: Vec<Vec<Slices>>,
}

pub struct ModelSeries {
    pub steps: Sample<StepFigures>,
    pub patterns: IndexSet<Pattern>,
    pub reads: Sample<Reads>,
    pub timelines: Sample<Timeline>,
    /// Each phase is sampled by itself, so that a lone prompt step is never lost.
    ordinals: BTreeMap<Phase, u64>,
    /// The last step's graph, and the number of its pattern.
    last: Option<(Arc<Graph>, usize)>,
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
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Slices {
    pub accesses: Vec<u64>,
    pub disk_bytes: Vec<u64>,
}

impl Series {
    /// `traces` is the number of those that share a page, and so its room.
    pub fn new(includes_warmup: bool, traces: usize) -> Self {
        Self {
            includes_warmup,
            traces: traces.max(1),
            ..Self::default()
        }
    }

    /// Takes every step, in order, warm-up included.
    pub fn add(&mut self, step: &Step, info: &Info) {
        let number = self.next_number;
        self.next_number += 1;
        let is_left_out = step.phase == Phase::Warmup && !self.includes_warmup;
        if let Some(bytes) = step.disk_bytes.filter(|_| is_left_out) {
            grow(self.warmup_disk_bytes.get_or_insert(0), bytes);
        }
        if step.phase == Phase::Load || is_left_out || !self.window.holds(step) {
            return;
        }
        let new_models = info.models[self.slices.len()..].iter();
        let unread = new_models.map(|model| vec![Slices::default(); model.tensors.len()]);
        self.slices.extend(unread);
        for miss in step.misses.iter().flatten() {
            let slices = &mut self.slices[miss.model as usize][miss.tensor as usize];
            if let Some(expert) = miss.expert {
                grow(entry(&mut slices.disk_bytes, expert as usize), miss.bytes);
            }
        }
        let model = info.context_of(step).model;
        let known = self.models.entry((model, info.is_draft(step)));
        let series = known.or_insert_with(|| ModelSeries::new(self.traces));

        let pattern = series.pattern_number(&step.graph, model);
        let routing: Vec<_> = step.routing.iter().map(Chosen::of).collect();
        for (tensors, chosen) in series.patterns[pattern].routed.iter().zip(&routing) {
            for &tensor in tensors {
                let accesses = &mut self.slices[model as usize][tensor as usize].accesses;
                for &expert in &chosen.experts {
                    *entry(accesses, expert as usize) += 1;
                }
            }
        }

        let next = series.ordinals.entry(step.phase).or_default();
        let ordinal = std::mem::replace(next, *next + 1);
        series.steps.offer(ordinal, || (figures(number, step), 1));
        series.reads.offer(ordinal, || {
            let misses = step.misses.iter().flatten();
            let reads = Reads {
                step: number,
                pattern,
                routing,
                misses: misses.filter(|miss| miss.model == model).copied().collect(),
            };
            let choices = reads.routing.iter().map(|each| 1 + each.experts.len());
            let weight = 4 + choices.sum::<usize>() + MISS_WEIGHT * reads.misses.len();
            (reads, weight)
        });
        series.timelines.offer(ordinal, || {
            let timeline = Timeline {
                step: number,
                graph: Arc::clone(&step.graph),
                costs: self.costs.of(step, info).0.to_vec(),
            };
            (timeline, 1 + step.graph.nodes.len())
        });
    }

    /// What the costs in the timelines point to.
    pub fn labels(&self) -> &[Label] {
        self.costs.labels()
    }

    /// By tensor, for those of one of [`Self::models`] whose experts were read.
    pub fn slices(&self, model: u32) -> BTreeMap<u32, &Slices> {
        let all = (0..).zip(&self.slices[model as usize]);
        all.filter(|(_, it)| **it != Slices::default()).collect()
    }
}

impl ModelSeries {
    fn new(traces: usize) -> Self {
        Self {
            ordinals: BTreeMap::new(),
            last: None,
            patterns: IndexSet::new(),
            steps: Sample::new(MOST_STEPS),
            reads: Sample::new(MOST_READS / traces),
            timelines: Sample::new(MOST_NODES / traces),
        }
    }

    fn pattern_number(&mut self, graph: &Arc<Graph>, model: u32) -> usize {
        let known = self.last.take_if(|(last, _)| Arc::ptr_eq(last, graph));
        let last = known.unwrap_or_else(|| {
            let (number, _) = self.patterns.insert_full(Pattern::of(graph, model));
            (Arc::clone(graph), number)
        });
        self.last.insert(last).1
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
