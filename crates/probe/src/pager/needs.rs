//! Which weights a graph needs at which node.

use std::collections::BTreeMap;

use super::stream::blocks::Slice;
use crate::host::ggml::{self, Ggml, Op, Tensor};
use crate::records::Address;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// A few rows a step, which take no share of the budget.
    Rows,
    Whole,
    Experts(Experts),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Experts {
    pub(super) count: u32,
    pub(super) per_token: u32,
    /// Names the router: the address of the first weight whose experts it chooses.
    pub(super) router: Address,
    /// `None` if the node takes a view of the tensor, which is left to ggml.
    pub(super) slice: Option<Slice>,
}

/// A weight in host memory, as a graph reads it.
#[derive(Clone, Copy)]
pub(super) struct Weight {
    pub(super) address: Address,
    pub(super) buffer: Address,
    pub(super) bytes: usize,
    pub(super) used: Use,
}

impl Weight {
    pub(super) fn experts(&self) -> Option<Experts> {
        match self.used {
            Use::Experts(experts) => Some(experts),
            _ => None,
        }
    }
}

/// The bytes of some weights.
#[derive(Clone, Copy, Default)]
pub(super) struct Sizes {
    pub(super) dense: u64,
    pub(super) experts: u64,
    /// The most that one token takes of one router's experts.
    pub(super) layer: u64,
}

impl Sizes {
    pub(super) fn of(weights: impl Iterator<Item = Weight>) -> Self {
        let (mut sizes, mut layers) = (Self::default(), BTreeMap::new());
        for weight in weights {
            let bytes = weight.bytes as u64;
            let Some(experts) = weight.experts() else {
                sizes.dense += bytes;
                continue;
            };
            let layer = layers.entry(experts.router).or_insert(0);
            *layer += bytes / u64::from(experts.count) * u64::from(experts.per_token);
            (sizes.experts, sizes.layer) = (sizes.experts + bytes, sizes.layer.max(*layer));
        }
        sizes
    }
}

pub(super) struct Need {
    pub(super) node: Address,
    /// The node, by its place in the graph, before which the weight is requested.
    pub(super) due: usize,
    pub(super) weight: Weight,
    /// The tensor that names the experts.
    pub(super) ids: Option<Address>,
}

/// In the order of the graph.
pub(super) fn of(ggml: &Ggml, nodes: &[Address]) -> Vec<Need> {
    let mut needs: Vec<Need> = Vec::new();
    // Its ids, when it is due, and its first weight.
    let mut last_router = (0, 0, 0);
    for (index, node) in nodes.iter().map(|&node| ggml::tensor(node)).enumerate() {
        let op = ggml.op(node);
        for source in node.sources().filter(|_| op != Op::View) {
            let tensor = source.root();
            if !ggml.is_weight(tensor) || !(ggml.call.buffer_is_host)(tensor.buffer) {
                continue;
            }
            let ids = node.source(2);
            let ids = ids.filter(|_| op == Op::Routed && tensor.dims[2] > 1);
            let (used, due) = match ids {
                Some(ids) => {
                    if last_router.0 != ids.address() {
                        last_router = (ids.address(), index, tensor.data);
                    }
                    let experts = Experts {
                        count: tensor.dims[2] as u32,
                        per_token: ids.dims[0] as u32,
                        router: last_router.2,
                        slice: slice_of(source),
                    };
                    (Use::Experts(experts), last_router.1)
                }
                None if op == Op::GetRows => (Use::Rows, index),
                // A norm's weight is read by the node before, when the two are fused.
                None if tensor.dims[1] == 1 => (Use::Whole, index.saturating_sub(1)),
                None => (Use::Whole, index),
            };
            let weight = Weight {
                address: tensor.data,
                buffer: tensor.buffer,
                bytes: tensor.strides[3] * tensor.dims[3] as usize,
                used,
            };
            needs.push(Need {
                node: node.address(),
                due,
                weight,
                ids: ids.map(Tensor::address),
            });
        }
    }
    needs
}

fn slice_of(weight: &Tensor) -> Option<Slice> {
    (weight.address() == weight.root().address() && weight.dims[3] == 1).then_some(Slice {
        rows: weight.dims[1] as usize,
        row_bytes: weight.strides[1],
    })
}
