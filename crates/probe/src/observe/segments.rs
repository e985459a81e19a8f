//! Where a part can be cut without changing a result. Nodes that a back end fuses stay together.

use crate::host::ggml::{self, Ggml, Op, Tensor};
use crate::records::Address;

const PRODUCTS: &[&[u8]] = &[b"MUL_MAT", b"MUL_MAT_ID"];
/// No fusion has one of these, or a product, anywhere but at its start.
const OTHER_LARGE_OPS: &[&[u8]] = &[
    b"FLASH_ATTN_EXT",
    b"IM2COL",
    b"CONV_2D",
    b"SSM_SCAN",
    b"GATED_DELTA_NET",
];

/// What a segment begins with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cuts {
    /// For the CPU and BLAS.
    EachNode,
    LargeNodes,
    /// Where the CPU is about to read a layer's choice of experts.
    Experts,
}

/// The number of nodes up to the next cut, which is at least one.
pub(super) fn first_len(ggml: &Ggml, nodes: &[Address], cuts: Cuts) -> usize {
    let all = nodes.iter().map(|&node| ggml::tensor(node)).enumerate();
    let mut working = all.filter(|(_, node)| ggml.does_work(node));
    let Some((_, first)) = working.next() else {
        return nodes.len();
    };
    let source = |node: &Tensor, index| node.source(index).map(Tensor::address);
    let is_large =
        |node: &Tensor| ggml.is_any(node, PRODUCTS) || ggml.is_any(node, OTHER_LARGE_OPS);
    // CUDA runs the gate, the up projection and their activation as one kernel, and a shared
    // expert's with them. The router has the same input, but stands alone.
    let input = |node: &Tensor| {
        node.source(1)
            .filter(|_| ggml.is_any(node, PRODUCTS))
            .map(|it| it.root().address())
    };
    let is_gate = |at: usize, node: &Tensor| {
        let is_after_router = ggml.op(first) != Op::Routed && ggml.op(node) == Op::Routed;
        let later = nodes[at..].iter().map(|&node| ggml::tensor(node));
        let mut alike = later
            .take_while(|it| !is_large(it) || input(it).is_some() && input(it) == input(first));
        !is_after_router && alike.any(|it| ggml.is_any(it, &[b"GLU"]))
    };
    let cut = working.find(|&(at, node)| match cuts {
        Cuts::EachNode => !(ggml.is_any(first, &[b"RMS_NORM"]) && ggml.is_any(node, &[b"MUL"])),
        Cuts::LargeNodes => is_large(node) && !is_gate(at, node),
        Cuts::Experts => ggml.op(node) == Op::Routed && source(node, 2) != source(first, 2),
    });
    cut.map_or(nodes.len(), |(at, _)| at)
}
