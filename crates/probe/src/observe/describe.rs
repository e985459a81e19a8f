//! Copies out a graph's nodes.

use super::survey::Survey;
use crate::host::ggml::{self, COMPUTE_FLAG, COMPUTE_USAGE, Ggml, Op, Tensor, WEIGHTS_USAGE};
use crate::records::{Address, Node, Operand, Stored};
use crate::wire::Name;

/// The nodes that do work.
pub(super) fn nodes(ggml: &Ggml, graph: Address, survey: &Survey) -> Vec<Node> {
    let all = || ggml.nodes(graph).iter().map(|&node| ggml::tensor(node));
    // Newer graphs hold branches that do not run, and flag those that do.
    let has_flags = all().any(|node| node.flags & COMPUTE_FLAG != 0);
    let runs = if has_flags { COMPUTE_FLAG } else { 0 };
    let works = |node: &Tensor| {
        ggml.op(node) != Op::View && node.elements() > 0 && node.flags & runs == runs
    };
    let describe = |(index, node): (u32, &Tensor)| Node {
        index,
        op: (ggml.call.op_description)(node).name(),
        result: operand(ggml, node),
        sources: node.sources().map(|source| operand(ggml, source)).collect(),
        params: match ggml.op(node) {
            Op::Rope => node.op_params[1..3].into(),
            _ => Vec::new(),
        },
        router: survey.router_of.get(&node.address()).copied(),
    };
    (0..)
        .zip(all())
        .filter(|(_, node)| works(node))
        .map(describe)
        .collect()
}

fn operand(ggml: &Ggml, tensor: &Tensor) -> Operand {
    let (root, data_type) = (tensor.root(), tensor.data_type);
    let usage = (root.buffer != 0).then(|| (ggml.call.buffer_usage)(root.buffer));
    let stored = usage
        .filter(|&usage| usage != COMPUTE_USAGE)
        .map(|usage| Stored {
            name: Name::new(root.name()),
            dims: root.dims,
            buffer: root.buffer,
            offset: if usage == WEIGHTS_USAGE {
                tensor.view_offset as u64
            } else {
                0
            },
        });
    Operand {
        name: Name::new(tensor.name()),
        data_type: (ggml.call.type_name)(data_type).name(),
        dims: tensor.dims,
        bytes: tensor.elements() * (ggml.call.block_bytes)(data_type)
            / (ggml.call.block_elements)(data_type).max(1),
        stored,
    }
}
