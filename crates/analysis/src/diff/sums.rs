//! Adds up steps, and tells the wait for the disk from the operators that it hides in.

use std::collections::{HashMap, HashSet};

use tokenroof_trace::{Info, Place, Step};

use super::profile::{Part, Stretch};
use crate::cost::{Cost, Label};

#[derive(Clone, Default)]
pub(super) struct Sums {
    pub(super) steps: u64,
    pub(super) tokens: f64,
    pub(super) positions: f64,
    pub(super) disk_bytes: f64,
    /// By label: with the weights in memory, then while they came from disk.
    operators: Vec<[Work; 2]>,
    untimed_ns: f64,
    overhead_ns: f64,
    between_ns: f64,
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
        self.untimed_ns += other.untimed_ns;
        self.overhead_ns += other.overhead_ns;
        self.between_ns += other.between_ns;
        let labels = self.operators.len().max(other.operators.len());
        self.operators.resize(labels, Default::default());
        let own = self.operators.iter_mut().flatten();
        (own.zip(other.operators.iter().flatten())).for_each(|(own, &other)| own.add(other));
    }

    pub(super) fn add(&mut self, step: &Step, costs: &[Cost], labels: usize, between_ns: u64) {
        self.steps += 1;
        self.tokens += f64::from(step.tokens);
        self.positions += (step.batch.iter().map(|token| f64::from(token.position))).sum::<f64>();
        self.disk_bytes += step.disk_bytes.unwrap_or(0) as f64;
        self.overhead_ns += step.overhead_ns.unwrap_or(0) as f64;
        self.between_ns += between_ns as f64;
        self.untimed_ns += step.duration_ns as f64;
        self.operators.resize(labels, Default::default());
        let missed = Missed::in_step(step);
        for cost in costs {
            let Some(time_ns) = cost.time_ns else {
                continue;
            };
            let (nanoseconds, bytes) = (time_ns as f64, cost.weight_bytes as f64);
            let from_disk = usize::from(missed.by(cost, step));
            self.operators[cost.label][from_disk].add(Work { nanoseconds, bytes });
            self.untimed_ns -= nanoseconds;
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
        let memory = (info.end.as_ref()).and_then(|end| end.speeds.memory_bytes_per_second);
        let memory = memory.filter(|&speed| speed > 0.0).map(|speed| 1e9 / speed);
        let pace = |(label, [warm, _]): (&Label, &[Work; 2])| {
            let known = [*warm, alike[&(&label.op, &label.data_type)], products];
            let known = known.into_iter().find(|work| work.bytes > 0.0);
            (known.map(|work| work.nanoseconds / work.bytes).or(memory)).unwrap_or(0.0)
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
            (Part::Untimed, self.untimed_ns),
            (Part::Overhead, self.overhead_ns),
            (Part::Between, self.between_ns),
        ]);
        let tokens = self.tokens;
        Stretch {
            tokens,
            nanoseconds,
        }
    }
}

/// The weights that a step waited for.
enum Missed {
    Nothing,
    Tensors(HashSet<(u32, u32)>),
    /// The disk was read, but the trace does not say for what.
    AnyMapped,
}

impl Missed {
    fn in_step(step: &Step) -> Self {
        let read_disk = step.disk_bytes.or(step.major_faults).unwrap_or(0) > 0;
        match &step.misses {
            Some(misses) if !misses.is_empty() => Self::Tensors(
                misses
                    .iter()
                    .map(|miss| (miss.model, miss.tensor))
                    .collect(),
            ),
            None if read_disk => Self::AnyMapped,
            _ => Self::Nothing,
        }
    }

    fn by(&self, cost: &Cost, step: &Step) -> bool {
        let nodes = &step.graph.nodes[cost.node as usize..][..cost.node_count as usize];
        let mut weights = nodes.iter().flat_map(|node| node.weights());
        match self {
            Self::Nothing => false,
            Self::Tensors(missed) => weights.any(|(_, it)| missed.contains(&(it.model, it.tensor))),
            Self::AnyMapped => weights.any(|(_, weight)| weight.place == Place::Mapped),
        }
    }
}
