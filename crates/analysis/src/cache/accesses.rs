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

    pub(crate) fn of_tensor(&self, tensor: u32) -> Range<u32> {
        self.starts[tensor as usize]..self.starts[tensor as usize + 1]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Use {
    pub(crate) item: u32,
    pub(crate) tokens: u32,
}

#[derive(Clone, Debug)]
struct StepSpan {
    tokens: u32,
    generates: bool,
    /// Indices into [`Run::bounds`]; neighbours enclose a request.
    requests: Range<usize>,
}

/// Steps, each a row of requests: one dense tensor, or every slice that one router chose.
#[derive(Clone, Debug)]
pub struct Run {
    pub(super) uses: Vec<Use>,
    bounds: Vec<usize>,
    steps: Vec<StepSpan>,
}

/// One step of a [`Run`].
#[derive(Clone, Copy)]
pub(crate) struct Requests<'a> {
    pub(crate) tokens: u32,
    pub(crate) generates: bool,
    uses: &'a [Use],
    bounds: &'a [usize],
}

impl<'a> Requests<'a> {
    pub(crate) fn each(self) -> impl Iterator<Item = &'a [Use]> {
        (self.bounds.windows(2)).map(move |ends| &self.uses[ends[0]..ends[1]])
    }

    pub(crate) fn uses(self) -> &'a [Use] {
        &self.uses[self.bounds[0]..self.bounds[self.bounds.len() - 1]]
    }
}

impl Default for Run {
    fn default() -> Self {
        Self {
            uses: Vec::new(),
            bounds: vec![0],
            steps: Vec::new(),
        }
    }
}

impl Run {
    pub fn accesses(&self) -> usize {
        self.uses.len()
    }

    pub fn generated_tokens(&self) -> u64 {
        let generating = self.steps().filter(|step| step.generates);
        generating.map(|step| u64::from(step.tokens)).sum()
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = Requests<'_>> {
        self.steps.iter().map(|step| Requests {
            tokens: step.tokens,
            generates: step.generates,
            uses: &self.uses,
            bounds: &self.bounds[step.requests.clone()],
        })
    }

    /// Whether one run is the start of the other, as when a prompt is run twice without sampling.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        self.uses.starts_with(&other.uses) || other.uses.starts_with(&self.uses)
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
        for request in accesses.chunk_by(|a, b| router(a).is_some() && router(a) == router(b)) {
            let Some(routing) = router(&request[0]) else {
                let whole = items.of_tensor(request[0].tensor);
                let tokens = step.tokens;
                self.push_request(whole.map(|item| Use { item, tokens }));
                continue;
            };
            choices.clone_from(&step.routing[routing as usize].experts);
            choices.sort_unstable();
            self.push_request(request.iter().filter_map(|access| {
                let expert = access.expert?;
                let tokens = choices.partition_point(|&id| id <= expert)
                    - choices.partition_point(|&id| id < expert);
                Some(Use {
                    item: items.of_tensor(access.tensor).start + expert,
                    tokens: tokens as u32,
                })
            }));
        }
        self.end_step(step.tokens, step.phase == Phase::Generate);
    }

    pub(crate) fn push_request(&mut self, uses: impl IntoIterator<Item = Use>) {
        self.uses.extend(uses);
        if self.bounds.last() != Some(&self.uses.len()) {
            self.bounds.push(self.uses.len());
        }
    }

    pub(crate) fn end_step(&mut self, tokens: u32, generates: bool) {
        let start = self.steps.last().map_or(0, |step| step.requests.end - 1);
        self.steps.push(StepSpan {
            tokens,
            generates: generates && tokens > 0,
            requests: start..self.bounds.len(),
        });
    }

    pub(crate) fn only(&self, keep: impl Fn(u32) -> bool) -> Self {
        let mut kept = Self::default();
        for step in self.steps() {
            for request in step.each() {
                kept.push_request(request.iter().copied().filter(|used| keep(used.item)));
            }
            kept.end_step(step.tokens, step.generates);
        }
        kept
    }
}
