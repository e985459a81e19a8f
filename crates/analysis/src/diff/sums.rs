//! Adds up steps, and tells the wait for the disk from the operators that it hides in.

use std::collections::{BTreeMap, HashMap, HashSet};

use tokenroof_trace::{Info, Node, Phase, Place, Step, Timer, Weight};

use crate::cost::{Cost, Kernel, Label};
use crate::handover::Handover;
use crate::outliers::Sifted;

/// Where time went. A step's parts add up to the time from the end of the one before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Operator(Label),
    /// What operators took beyond their usual time, while their weights came from disk.
    Disk,
    Uploads,
    /// The CPU and a GPU, for each other.
    Waiting,
    /// In the graph, but in no operator that could be timed.
    Untimed,
    /// In the decoding call, around the graph.
    Overhead,
    /// In a draft's context.
    Drafting,
    Between,
}

/// Consecutive steps of one phase.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub(super) tokens: f64,
    pub(super) nanoseconds: Vec<(Part, f64)>,
}

#[derive(Clone, Default)]
pub(super) struct Sums {
    pub(super) steps: u64,
    /// Those whose times are not carried over from another.
    pub(super) own_steps: u64,
    pub(super) tokens: f64,
    pub(super) positions: f64,
    pub(super) disk_bytes: f64,
    /// By label: with the weights in memory, then while they came from disk.
    operators: Vec<[Work; 2]>,
    /// By label, its least time for a token in any step.
    fastest_ns: Vec<Option<f64>>,
    upload_ns: f64,
    waiting_ns: f64,
    untimed_ns: f64,
    overhead_ns: f64,
    between_ns: f64,
    drafting_ns: f64,
    /// Those that were run, with a draft's rejected ones.
    pub(super) evaluated: f64,
    /// Those that were run behind a sequence's sampled one.
    pub(super) drafted: f64,
}

#[derive(Clone, Copy, Default)]
struct Work {
    nanoseconds: f64,
    bytes: f64,
}

impl Work {
    fn add(&mut self, other: Self) {
        self.nanoseconds += other.nanoseconds;
        self.bytes += other.bytes;
    }
}

pub(super) fn merged(sums: &[Sums]) -> Sums {
    let mut all = Sums::default();
    sums.iter().for_each(|sums| all.merge(sums));
    all
}

impl Sums {
    pub(super) fn merge(&mut self, other: &Self) {
        self.steps += other.steps;
        self.tokens += other.tokens;
        self.positions += other.positions;
        self.disk_bytes += other.disk_bytes;
        self.upload_ns += other.upload_ns;
        self.waiting_ns += other.waiting_ns;
        self.own_steps += other.own_steps;
        self.untimed_ns += other.untimed_ns;
        self.overhead_ns += other.overhead_ns;
        self.between_ns += other.between_ns;
        self.drafting_ns += other.drafting_ns;
        self.evaluated += other.evaluated;
        self.drafted += other.drafted;
        let labels = self.operators.len().max(other.operators.len());
        self.operators.resize(labels, Default::default());
        let own = self.operators.iter_mut().flatten();
        let pairs = own.zip(other.operators.iter().flatten());
        pairs.for_each(|(own, &other)| own.add(other));
        self.note_times(&other.fastest_ns);
    }

    fn note_times(&mut self, by_label: &[Option<f64>]) {
        self.fastest_ns.resize(self.operators.len(), None);
        for (fastest, &time_ns) in self.fastest_ns.iter_mut().zip(by_label) {
            *fastest = fastest.iter().copied().chain(time_ns).reduce(f64::min);
        }
    }

    /// A token's nanoseconds in each kernel, if every layer ran as in its best step.
    pub(super) fn at_best(&self, labels: &[Label]) -> BTreeMap<Kernel, f64> {
        let mut times = BTreeMap::new();
        for (label, fastest) in labels.iter().zip(&self.fastest_ns) {
            if let Some(time_ns) = fastest {
                *times.entry(label.kernel()).or_default() += time_ns;
            }
        }
        times
    }

    pub(super) fn add(&mut self, sifted: &Sifted, costs: &[Cost], labels: usize, between_ns: u64) {
        let step = &sifted.step;
        self.steps += 1;
        self.tokens += f64::from(sifted.tokens);
        self.evaluated += f64::from(step.tokens);
        self.drafting_ns += sifted.drafting_ns as f64;
        if step.phase == Phase::Generate {
            let pairs = step.batch.windows(2);
            self.drafted += pairs
                .filter(|pair| pair[0].sequence == pair[1].sequence)
                .count() as f64;
        }
        let positions = step.batch.iter().map(|token| f64::from(token.position));
        self.positions += positions.sum::<f64>();
        self.disk_bytes += step.disk_bytes.unwrap_or(0) as f64;
        self.overhead_ns += step.overhead_ns.unwrap_or(0) as f64;
        self.between_ns += between_ns as f64;
        let handover = Handover::of(step).unwrap_or_default();
        self.upload_ns += handover.upload_ns as f64;
        self.waiting_ns += handover.waiting_ns as f64;
        self.untimed_ns +=
            step.duration_ns as f64 - (handover.upload_ns + handover.waiting_ns) as f64;
        self.operators.resize(labels, Default::default());
        let (is_missed, mut a_token) = (missed_in(step), vec![None; labels]);
        for cost in costs {
            let Some(time_ns) = cost.time_ns else {
                continue;
            };
            let (nanoseconds, bytes) = (time_ns as f64, cost.weight_bytes as f64);
            let mut weights = cost.nodes(&step.graph).iter().flat_map(Node::weights);
            let from_disk = usize::from(weights.any(|(_, weight)| is_missed(weight)));
            self.operators[cost.label][from_disk].add(Work { nanoseconds, bytes });
            self.untimed_ns -= nanoseconds;
            *a_token[cost.label].get_or_insert(0.0) += nanoseconds / f64::from(step.tokens);
        }
        if step
            .timers
            .iter()
            .all(|&(_, timer)| timer != Timer::Carried)
        {
            self.own_steps += 1;
            self.note_times(&a_token);
        }
    }

    /// For each label, the nanoseconds that a byte of weights takes when it is in memory: its own,
    /// or else that of like operators, of all products, or of the memory itself.
    pub(super) fn warm_paces(&self, labels: &[Label], info: &Info) -> Vec<f64> {
        let mut alike = HashMap::<_, Work>::new();
        let mut products = Work::default();
        for (label, [warm, _]) in labels.iter().zip(&self.operators) {
            let kind = (&label.op, &label.data_type);
            alike.entry(kind).or_default().add(*warm);
            if label.operator.is_product() && label.data_type.is_some() {
                products.add(*warm);
            }
        }

        let memory = info.memory_speed().filter(|&speed| speed > 0.0);
        let memory = memory.map(|speed| 1e9 / speed);
        let pace = |(label, [warm, _]): (&Label, &[Work; 2])| {
            let known = [*warm, alike[&(&label.op, &label.data_type)], products];
            let known = known.into_iter().find(|work| work.bytes > 0.0);
            let pace = known.map(|work| work.nanoseconds / work.bytes);
            pace.or(memory).unwrap_or(0.0)
        };
        labels.iter().zip(&self.operators).map(pace).collect()
    }

    pub(super) fn parts(&self, labels: &[Label], warm_paces: &[f64]) -> Stretch {
        let mut nanoseconds = Vec::new();
        let mut disk = 0.0;
        for ((label, [warm, cold]), pace) in labels.iter().zip(&self.operators).zip(warm_paces) {
            let usual = cold.nanoseconds.min(cold.bytes * pace);
            disk += cold.nanoseconds - usual;
            if warm.nanoseconds + usual > 0.0 {
                nanoseconds.push((Part::Operator(label.clone()), warm.nanoseconds + usual));
            }
        }
        nanoseconds.extend([
            (Part::Disk, disk),
            (Part::Uploads, self.upload_ns),
            (Part::Waiting, self.waiting_ns),
            (Part::Untimed, self.untimed_ns),
            (Part::Overhead, self.overhead_ns),
            (Part::Drafting, self.drafting_ns),
            (Part::Between, self.between_ns),
        ]);
        Stretch {
            tokens: self.tokens,
            nanoseconds,
        }
    }
}

/// Tells the weights that a step waited for.
fn missed_in(step: &Step) -> impl Fn(Weight) -> bool {
    let misses = step.misses.iter().flatten();
    let missed: HashSet<_> = misses.map(|miss| (miss.model, miss.tensor)).collect();
    // The disk was read, but the trace does not say for what.
    let any_mapped = step.misses.is_none() && step.disk_bytes.or(step.major_faults) > Some(0);
    move |it| missed.contains(&(it.model, it.tensor)) || any_mapped && it.place == Place::Mapped
}
