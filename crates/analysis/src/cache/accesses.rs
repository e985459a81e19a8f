//! A run's reads of weights, in the form that the simulator replays.

use std::ops::Range;

use tokenroof_trace::{Access, Extent, Info, Phase, Step, TensorRow};

/// A hundred times those of the largest real model.
const MAX_ITEMS: u64 = 1 << 23;

/// A model's tensors and expert slices, numbered.
#[derive(Clone, Debug, Default)]
pub struct Items {
    pub(crate) sizes: Vec<u64>,
    pub(crate) tensors: Vec<u32>,
    pub(super) is_expert: Vec<bool>,
    /// Each tensor's first item, and the end of the last.
    starts: Vec<u32>,
}

impl Items {
    /// `None` if there are too many to be a real model's.
    pub fn of(tensors: &[TensorRow]) -> Option<Self> {
        let slices = |tensor: &TensorRow| u64::from(tensor.experts.unwrap_or(1));
        if tensors.iter().map(slices).sum::<u64>() > MAX_ITEMS {
            return None;
        }
        let mut items = Self::default();
        for (index, tensor) in (0..).zip(tensors) {
            items.starts.push(items.sizes.len() as u32);
            let end = items.sizes.len() + slices(tensor) as usize;
            items.sizes.resize(end, tensor.size / slices(tensor));
            items.tensors.resize(end, index);
            items.is_expert.resize(end, tensor.experts.is_some());
        }
        items.starts.push(items.sizes.len() as u32);
        Some(items)
    }

    /// In the order of their numbers: each one's tensor, its expert if it is a slice, and its bytes.
    pub fn each(&self) -> impl Iterator<Item = (u32, Option<u32>, u64)> {
        (0..).zip(&self.tensors).map(|(item, &tensor)| {
            let expert = item - self.starts[tensor as usize];
            (
                tensor,
                self.is_expert[item as usize].then_some(expert),
                self.sizes[item as usize],
            )
        })
    }

    pub(crate) fn of_tensor(&self, tensor: u32) -> Range<u32> {
        self.starts[tensor as usize]..self.starts[tensor as usize + 1]
    }

    /// The bytes of each tensor that the generated tokens of `runs` read in all.
    pub(crate) fn generating_bytes(&self, runs: &[AccessLog]) -> Vec<f64> {
        let mut bytes = vec![0.0; self.starts.len() - 1];
        let steps = runs.iter().flat_map(|run| &run.steps);
        for &Use { item, .. } in steps.flat_map(Requests::generating_uses) {
            bytes[self.tensors[item as usize] as usize] += self.sizes[item as usize] as f64;
        }
        bytes
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Use {
    pub(crate) item: u32,
    pub(crate) tokens: u32,
}

/// One step's requests: each a dense tensor, or every slice that one router chose.
#[derive(Clone, Debug)]
pub(crate) struct Requests {
    pub(crate) tokens: u32,
    pub(crate) generates: bool,
    uses: Vec<Use>,
    /// Indices into `uses`; neighbours enclose a request.
    bounds: Vec<usize>,
}

impl Requests {
    pub(crate) fn new(tokens: u32, generates: bool) -> Self {
        Self {
            tokens,
            generates: generates && tokens > 0,
            uses: Vec::new(),
            bounds: vec![0],
        }
    }

    pub(crate) fn push(&mut self, request: impl IntoIterator<Item = Use>) {
        self.uses.extend(request);
        if self.bounds.last() != Some(&self.uses.len()) {
            self.bounds.push(self.uses.len());
        }
    }

    pub(super) fn each(&self) -> impl Iterator<Item = &[Use]> {
        let request = |ends: &[usize]| &self.uses[ends[0]..ends[1]];
        self.bounds.windows(2).map(request)
    }

    /// None, unless the step generates.
    pub(super) fn generating_uses(&self) -> &[Use] {
        if self.generates { &self.uses } else { &[] }
    }
}

/// The steps of one run.
#[derive(Clone, Debug, Default)]
pub struct AccessLog {
    pub(super) steps: Vec<Requests>,
    accesses: usize,
}

impl AccessLog {
    pub fn accesses(&self) -> usize {
        self.accesses
    }

    pub fn generated_tokens(&self) -> u64 {
        let generating = self.steps.iter().filter(|step| step.generates);
        generating.map(|step| u64::from(step.tokens)).sum()
    }

    pub(super) fn uses(&self) -> impl DoubleEndedIterator<Item = &Use> {
        self.steps.iter().flat_map(|step| &step.uses)
    }

    /// Whether one run is the start of the other, as when a prompt is run twice without sampling.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        self.uses().zip(other.uses()).all(|(a, b)| a == b)
    }

    /// Rows looked up in a table are left out: they are a few kilobytes a token.
    pub fn add(&mut self, step: &Step, info: &Info, items: &Items) {
        let model = info.contexts[step.context as usize].model;
        let mut accesses = Vec::new();
        step.accesses(info, &mut accesses);
        let node = |access: &Access| &step.graph.nodes[access.node as usize];
        accesses.retain(|access| {
            let mut weights = node(access).weights().map(|(_, weight)| weight);
            access.model == model
                && !weights.any(|read| read.tensor == access.tensor && read.extent == Extent::Rows)
        });
        let router = |access: &Access| access.expert.and(node(access).routing);
        let mut choices = Vec::new();
        let mut requests = Requests::new(step.tokens, step.phase == Phase::Generate);
        for request in accesses.chunk_by(|a, b| router(a).is_some() && router(a) == router(b)) {
            let Some(routing) = router(&request[0]) else {
                let whole = items.of_tensor(request[0].tensor);
                let tokens = step.tokens;
                requests.push(whole.map(|item| Use { item, tokens }));
                continue;
            };
            choices.clone_from(&step.routing[routing as usize].experts);
            choices.sort_unstable();
            requests.push(request.iter().filter_map(|access| {
                let expert = access.expert?;
                let tokens = choices.partition_point(|&id| id <= expert)
                    - choices.partition_point(|&id| id < expert);
                Some(Use {
                    item: items.of_tensor(access.tensor).start + expert,
                    tokens: tokens as u32,
                })
            }));
        }
        self.push(requests);
    }

    pub(crate) fn push(&mut self, step: Requests) {
        self.accesses += step.uses.len();
        self.steps.push(step);
    }

    pub(crate) fn only(&self, keep: impl Fn(u32) -> bool) -> Self {
        let mut log = Self::default();
        for step in &self.steps {
            let mut kept = Requests::new(step.tokens, step.generates);
            for request in step.each() {
                kept.push(request.iter().copied().filter(|used| keep(used.item)));
            }
            log.push(kept);
        }
        log
    }
}
