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
    let works = |node: &Tensor| ggml.does_work(node) && node.flags & runs == runs;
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

/// Equal for graphs that do the same work with the same weights. It costs a small part of describing one.
pub(super) fn fingerprint(ggml: &Ggml, graph: Address) -> u64 {
    let mut print = 0_u64;
    let mut add =
        |word: u64| print = (print.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for node in ggml.nodes(graph).iter().map(|&node| ggml::tensor(node)) {
        add((node.op as u64) << 32 | node.data_type as u64);
        node.dims.into_iter().for_each(&mut add);
        if ggml.op(node) != Op::View {
            add(node.op_params[0].into());
            for source in node.sources() {
                add(if ggml.is_weight(source) {
                    source.data as u64
                } else {
                    0
                });
                source.dims.into_iter().for_each(&mut add);
            }
        }
    }
    print
}

fn operand(ggml: &Ggml, tensor: &Tensor) -> Operand {
    let (root, data_type) = (tensor.root(), tensor.data_type);
    let usage = (root.buffer != 0).then(|| (ggml.call.buffer_usage)(root.buffer));
    let stored = usage
        .filter(|&usage| usage != COMPUTE_USAGE)
        .map(|usage| Stored {
            name: String::from_utf8_lossy(root.name()).into_owned(),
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
