//! Foretells a router's choices from the input of the router before it. The hidden state changes
//! little from layer to layer, so most come true.

use std::cmp::Reverse;

use crate::host::cpu::{Cpu, Rows};
use crate::host::ggml::{F32_TYPE, Ggml, Tensor};
use crate::records::Address;

/// No router has more nodes between its product and its choice.
const LONGEST_PATH: usize = 16;
/// A guess is read if guesses of its rank have come true this often.
const WORTH_READING: f32 = 0.4;
/// What an old guess still counts for after each new one.
const MEMORY: f32 = 0.97;

/// What a router does to its scores that may change their order.
enum Stage {
    Bias(Vec<f32>),
    Sigmoid,
    Softmax,
    Softplus,
    Root,
}

/// How the guesses of one rank have fared. Each is trusted at first as far as the router would be.
#[derive(Clone, Copy)]
struct Record {
    came_true: f32,
    made: f32,
}

pub(super) struct Forecast {
    matrix: Rows,
    /// Holds the matrix if it is on a GPU.
    _copy: Vec<u8>,
    /// The weight of the norm before the router, or none.
    norm: Vec<f32>,
    stages: Vec<Stage>,
    records: Vec<Record>,
    /// The absent experts that were last foretold, each with its rank.
    pending: Vec<(usize, u32)>,
}

impl Forecast {
    /// Follows the graph back from a router's `ids`. Groups of experts are passed over, which only
    /// makes the guesses worse.
    pub(super) fn of(ggml: &Ggml, ids: &Tensor, experts: u64) -> Option<Self> {
        let weight_of = |node: &Tensor| {
            let weight = node.source(1).filter(|it| ggml.is_weight(it));
            weight.and_then(|weight| ggml.floats(weight))
        };
        let (mut node, mut stages) = (ids, Vec::new());
        for _ in 0..LONGEST_PATH {
            match (ggml.call.op_description)(node).name().bytes() {
                b"MUL_MAT" => break,
                b"ADD" => stages.extend(weight_of(node).map(Stage::Bias)),
                b"SIGMOID" => stages.push(Stage::Sigmoid),
                b"SOFT_MAX" => stages.push(Stage::Softmax),
                b"SOFTPLUS" => stages.push(Stage::Softplus),
                b"SQRT" => stages.push(Stage::Root),
                _ => {}
            }
            node = node.source(0)?;
        }
        stages.reverse();
        let is_router = |it: &&Tensor| ggml.is_weight(it) && it.dims[1..] == [experts, 1, 1];
        let weight = node.source(0).filter(is_router)?;
        let is_on_host = (ggml.call.buffer_is_host)(weight.root().buffer);
        let copy = if is_on_host { None } else { Some(weight) };
        let copy = copy.map_or(Some(Vec::new()), |weight| ggml.bytes(weight))?;
        let input = node.source(1)?;
        let is_scaled = ggml.describes(input, b"MUL");
        let chosen = ids.dims[0] as usize;
        let record = |rank| Record {
            came_true: f32::from(rank < chosen),
            made: 1.0,
        };
        Some(Self {
            matrix: Rows {
                address: match is_on_host {
                    true => weight.data,
                    false => copy.as_ptr() as Address,
                },
                data_type: weight.data_type,
                columns: weight.dims[0] as usize,
                count: experts as usize,
            },
            _copy: copy,
            norm: weight_of(input).filter(|_| is_scaled).unwrap_or_default(),
            stages,
            records: (0..(2 * chosen).min(experts as usize))
                .map(record)
                .collect(),
            pending: Vec::new(),
        })
    }

    /// Each token's likeliest experts, best first. `node` is the first product of `before`'s experts.
    pub(super) fn rank(&self, cpu: &'static Cpu, before: &Self, node: &Tensor) -> Vec<Vec<u32>> {
        let (columns, experts) = (self.matrix.columns, self.matrix.count);
        let fits = |it: &&Tensor| it.data_type == F32_TYPE && it.dims[0] as usize == columns;
        let Some(given) = node.source(1).filter(fits) else {
            return Vec::new();
        };
        let mut inputs = Vec::new();
        for token in 0..given.dims[2] as usize {
            let row = (given.data + token * given.strides[2]) as *const f32;
            // SAFETY: the node is being computed, so its input is in memory and stays as it is.
            inputs.extend_from_slice(unsafe { std::slice::from_raw_parts(row, columns) });
            let weights = self.norm.iter().zip(&before.norm);
            for (value, (own, other)) in inputs[token * columns..].iter_mut().zip(weights) {
                *value *= if other.abs() > 1e-6 { own / other } else { 0.0 };
            }
        }
        let inputs = Rows {
            address: inputs.as_ptr() as Address,
            data_type: F32_TYPE,
            columns,
            count: given.dims[2] as usize,
        };
        let mut scores = vec![0.0; experts * inputs.count];
        // SAFETY: the matrix is a live weight or our copy of one, and `scores` has room.
        unsafe { cpu.multiply(node, self.matrix, inputs, scores.as_mut_ptr() as Address) };
        let ranked = scores.chunks_mut(experts).map(|scores| {
            self.stages.iter().for_each(|stage| stage.apply(scores));
            let mut order: Vec<_> = (0..experts as u32).collect();
            order.sort_unstable_by(|&a, &b| scores[b as usize].total_cmp(&scores[a as usize]));
            order.truncate(self.records.len());
            order
        });
        ranked.collect()
    }

    /// The experts that are likely enough to be kept or read, the likeliest first.
    pub(super) fn choose(
        &mut self,
        ranked: &[Vec<u32>],
        is_absent: impl Fn(u32) -> bool,
    ) -> Vec<u32> {
        let mut unused = vec![1.0; self.matrix.count];
        self.pending.clear();
        for (token, order) in ranked.iter().enumerate() {
            for (rank, (&expert, record)) in order.iter().zip(&self.records).enumerate() {
                unused[expert as usize] *= 1.0 - record.came_true / record.made;
                if token == 0 && is_absent(expert) {
                    self.pending.push((rank, expert));
                }
            }
        }
        let mut likely: Vec<_> = (0..self.matrix.count as u32).collect();
        likely.retain(|&expert| 1.0 - unused[expert as usize] >= WORTH_READING);
        let place = |expert| ranked[0].iter().position(|&other| other == expert);
        likely.sort_by_key(|&expert| {
            let chance = (100.0 * (1.0 - unused[expert as usize])) as u8;
            (Reverse(chance), place(expert))
        });
        likely
    }

    /// `chosen` are the experts that the first token did take.
    pub(super) fn learn(&mut self, chosen: &[u32]) {
        for (rank, expert) in self.pending.drain(..) {
            let record = &mut self.records[rank];
            record.came_true = record.came_true * MEMORY + f32::from(chosen.contains(&expert));
            record.made = record.made * MEMORY + 1.0;
        }
    }
}

impl Stage {
    fn apply(&self, scores: &mut [f32]) {
        let mut each = |change: &dyn Fn(f32) -> f32| {
            scores.iter_mut().for_each(|score| *score = change(*score));
        };
        match self {
            Self::Sigmoid => each(&|score| 1.0 / (1.0 + (-score).exp())),
            Self::Softplus => each(&|score| score.exp().ln_1p()),
            Self::Root => each(&f32::sqrt),
            Self::Softmax => {
                let largest = scores.iter().copied().fold(f32::MIN, f32::max);
                scores.iter_mut().for_each(|it| *it = (*it - largest).exp());
                let sum: f32 = scores.iter().sum();
                scores.iter_mut().for_each(|score| *score /= sum);
            }
            Self::Bias(bias) => {
                (scores.iter_mut().zip(bias)).for_each(|(score, bias)| *score += bias);
            }
        }
    }
}
