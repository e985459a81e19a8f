//! The case that stands for a traced node, or for nodes that ran as one.

use tokenroof_llama::Operator;
use tokenroof_trace::{Node, Operand, Place};

use crate::model::arguments;

/// An embedding's table needs no more rows than this for its lookups to cost the same.
const MOST_TABLE_ROWS: u64 = 1024;
/// The bit of RoPE's mode by which a column pairs with one in the other half.
const PAIRS_HALVES: u32 = 2 | 8;

/// What a node's shapes do not tell.
#[derive(Clone, Copy)]
pub(super) struct Circumstances {
    pub(super) repacks: bool,
    /// This and the next are 0 if they were not seen.
    pub(super) filled_cells: u64,
    pub(super) used_experts: u64,
}

type Request = (&'static str, Vec<(&'static str, String)>);

fn rows(operand: &Operand) -> u64 {
    operand.dims[1..]
        .iter()
        .copied()
        .fold(1, u64::saturating_mul)
}

/// `None` if `bench` has no such operator.
pub(super) fn request_for(op: &str, nodes: &[Node], given: Circumstances) -> Option<Request> {
    let node = nodes.first()?;
    let is_repacked = given.repacks && node.weights().any(|(_, it)| it.place == Place::Copied);
    let layout = if is_repacked { "usual" } else { "plain" };
    match (node.operator(), nodes.len(), node.sources.as_slice()) {
        (Operator::MulMat, 1, [weight, input]) => {
            let ([depth, width, ..], batch) =
                (weight.dims, rows(weight).checked_div(weight.dims[1])?);
            let tokens = rows(input).checked_div(batch)?;
            let arguments = arguments!(
                dtype = weight.data_type,
                M = tokens,
                K = depth,
                N = width,
                batch = batch,
                layout = layout
            );
            Some(("mul_mat", arguments))
        }
        (Operator::MulMatId, 1, [weight, input, ids]) => {
            let ([depth, width, experts, _], [chosen, tokens, ..]) = (weight.dims, ids.dims);
            let most = experts.min(tokens.saturating_mul(chosen));
            let used = Some(given.used_experts).filter(|used| (chosen..most).contains(used));
            let arguments = arguments!(
                dtype = weight.data_type,
                M = tokens,
                K = depth,
                N = width,
                num_experts = experts,
                topk = chosen,
                used_experts = used.unwrap_or(0),
                input = if input.dims[1] == 1 {
                    "token"
                } else {
                    "choice"
                },
                layout = layout,
            );
            Some(("mul_mat_id", arguments))
        }
        (Operator::FlashAttention, 1, [query, keys, values, ..]) => {
            // Each of several sequences has a cache of its own, as more heads would.
            let ([width, tokens, heads, sequences], [_, cells, kv_heads, caches]) =
                (query.dims, keys.dims);
            let filled = given
                .filled_cells
                .checked_div(caches)
                .filter(|filled| (tokens..cells).contains(filled));
            let arguments = arguments!(
                dtype = keys.data_type,
                M = tokens,
                cells = cells,
                masked_cells = cells - filled.unwrap_or(cells),
                q_head_num = heads.saturating_mul(sequences),
                kv_head_num = kv_heads.saturating_mul(caches),
                head_dim = width,
                v_head_dim = if values.dims[0] == width {
                    0
                } else {
                    values.dims[0]
                },
            );
            (keys.data_type == values.data_type).then_some(("flash_attn_ext", arguments))
        }
        (_, _, [first, others @ ..]) => row_op(op, nodes, first, others.first()),
        _ => None,
    }
}

fn row_op(op: &str, nodes: &[Node], first: &Operand, second: Option<&Operand>) -> Option<Request> {
    let (node, mut op) = (&nodes[0], op.to_ascii_lowercase());
    let shape = if op == "sum_rows" {
        first
    } else {
        &node.result
    };
    let (mut dtype, mut own) = ("f32", [rows(shape), shape.dims[0]]);
    let mut other = second.map_or([0; 2], |it| [rows(it), it.dims[0]]);
    match node.operator() {
        Operator::GetRows => {
            (dtype, other) = (&first.data_type, [rows(first).min(MOST_TABLE_ROWS), 0])
        }
        Operator::SetRows => {
            (dtype, own, other) = (&node.result.data_type, [rows(first), first.dims[0]], [0; 2])
        }
        Operator::Copy | Operator::Contiguous => {
            (op, dtype, own) = (
                "cpy".to_owned(),
                &node.result.data_type,
                [rows(first), first.dims[0]],
            );
        }
        Operator::Rope => {
            // An older trace does not say, and most models rotate the whole head.
            let [columns, mode] = node.params.first_chunk().copied().unwrap_or([0; 2]);
            op += if mode & PAIRS_HALVES == 0 {
                ""
            } else {
                "_neox"
            };
            other = [shape.dims[2], columns.into()];
        }
        Operator::SoftMax => other = [second.map_or(0, |_| shape.dims[1]), 0],
        _ if op == "rms_norm+mul" => {
            let weight = nodes.last()?.sources.get(1)?;
            other = [rows(weight), weight.dims[0]];
        }
        _ => {}
    }
    // A size that is the same as the first operand's is left out, but for the rows of a mask.
    for axis in usize::from(node.operator() == Operator::SoftMax)..2 {
        other[axis] *= u64::from(other[axis] != own[axis]);
    }
    let arguments = arguments!(
        op = op,
        dtype = dtype,
        rows = own[0],
        width = own[1],
        other_rows = other[0],
        other_width = other[1]
    );
    tokenroof_ops::operators::ggml::is_row_op(&op).then_some(("row_op", arguments))
}
