//! Makes a step of one graph's records, working out from sizes what they do not state.

use std::sync::Arc;

use tokenroof_llama::Operator;
use tokenroof_llama::tensor_names::{is_cache, is_outside_layers};

use super::join::Join;
use super::record::{Input, Record};
use crate::{
    Extent, Graph, ModelTable, Node, Operand, Phase, Place, Role, Routing, Step, TensorRow, Timing,
    Weight,
};

/// With two experts, using both is no sign of warm-up.
const FEWEST_EXPERTS_TO_TELL: u32 = 3;

/// The fork has a mode that records nothing else.
pub(super) fn has_only_experts(records: &[Record]) -> bool {
    records
        .iter()
        .all(|record| record.operator().picks_experts())
}

/// `records` is not empty. The step's start is left at 0.
pub(super) fn build(
    records: &[Record],
    next: Option<&Record>,
    may_warm_up: bool,
    join: &mut Join,
    table: &ModelTable,
) -> Step {
    let mut draft = Draft::default();
    let (start, only_experts) = (records[0].time_ns, has_only_experts(records));
    if only_experts {
        draft.nodes.push(unrecorded());
        draft.timings.push(Timing::NotMeasured);
    }
    let mut start_ns = 0;
    for (index, record) in records.iter().enumerate() {
        let after = records.get(index + 1);
        let end_ns = after.map(|after| after.time_ns.saturating_sub(start).max(start_ns));
        if record.operator() != Operator::View {
            draft.add_node(record, join, table);
            draft.timings.push(match end_ns.filter(|_| !only_experts) {
                Some(end_ns) => Timing::Measured {
                    start_ns,
                    duration_ns: end_ns - start_ns,
                },
                None => Timing::NotMeasured,
            });
        }
        start_ns = end_ns.unwrap_or(start_ns);
    }
    let mut step = draft.finish(records[0].generating, may_warm_up);
    let followed = next.filter(|next| next.generating && step.phase != Phase::Warmup);
    step.duration_ns = followed
        .map_or(0, |next| next.time_ns.saturating_sub(start))
        .max(start_ns);
    step
}

/// Stands for every operator that is missing, so that their weights do not pass for unread.
fn unrecorded() -> Node {
    Node {
        op: "NOT_RECORDED".into(),
        backend: "CPU".into(),
        sources: vec![Operand {
            role: Role::UnknownWeight,
            ..Operand::default()
        }],
        ..Node::default()
    }
}

#[derive(Default)]
struct Draft<'a> {
    nodes: Vec<Node>,
    timings: Vec<Timing>,
    routers: Vec<Router<'a>>,
    tokens: Option<u32>,
    outputs: Option<u32>,
}

/// The operators that share one tensor of expert ids.
struct Router<'a> {
    layer: Option<u32>,
    ids: Option<&'a Input>,
    seen: &'a [u32],
    expert_count: Option<u32>,
    /// Of each product's input: a row a token going up, and one for each of its experts going down.
    rows: Vec<u32>,
}

impl<'a> Draft<'a> {
    fn add_node(&mut self, record: &'a Record, join: &mut Join, table: &ModelTable) {
        let mut node = Node {
            op: record.op.into(),
            backend: "CPU".into(),
            ..Node::default()
        };
        node.result.name.clone_from(&record.name);
        let mut first_weight = None;
        for source in &record.sources {
            let index = source.file_offset.and_then(|_| join.tensor(source, table));
            let weight = index.map(|index| (index, &table.tensors[index as usize]));
            first_weight = first_weight.or(weight.map(|(_, tensor)| tensor));
            node.sources.push(match weight {
                Some((index, tensor)) => weight_operand(record, source, index, tensor),
                None => other_operand(record, source),
            });
        }
        let last_layer = self.nodes.last().and_then(|last| last.layer);
        let last_layer = last_layer.filter(|_| !is_outside_layers(&record.name));
        let of_weight = first_weight.and_then(|tensor| tensor.layer);
        node.layer = of_weight.or(layer_in_name(record)).or(last_layer);
        if is_cache(&record.name) {
            node.result.role = Role::KvCache;
        }
        let width = first_weight.and_then(|tensor| tensor.dims.first().copied());
        let rows = width.and_then(|width| record.rows_of(1, width));
        match record.operator() {
            Operator::GetRows if first_weight.is_some() => {
                self.tokens = self.tokens.or(record.rows_of(1, 1))
            }
            Operator::MulMat if record.name == "result_output" => self.outputs = rows,
            operator if operator.picks_experts() => {
                let router = self.router(record, node.layer);
                let experts = first_weight.and_then(|tensor| tensor.experts);
                router.expert_count = router.expert_count.or(experts);
                router.rows.extend(rows.filter(|_| operator.is_product()));
                node.routing = Some(self.routers.len() as u32 - 1);
            }
            _ => {}
        }
        self.nodes.push(node);
    }

    fn router(&mut self, record: &'a Record, layer: Option<u32>) -> &mut Router<'a> {
        let (ids, seen) = (record.sources.get(2), &*record.experts);
        let is_same = |last: &mut Router| (last.layer, last.ids, last.seen) == (layer, ids, seen);
        let router = self.routers.pop_if(is_same).unwrap_or(Router {
            layer,
            ids,
            seen,
            expert_count: None,
            rows: Vec::new(),
        });
        let index = self.routers.len();
        self.routers.push(router);
        &mut self.routers[index]
    }

    fn finish(self, generating: bool, may_warm_up: bool) -> Step {
        let routed = self.routers.first().and_then(Router::tokens);
        let tokens = self.tokens.or(routed).unwrap_or(1);
        let usual_outputs = if generating { tokens } else { 1 };
        let outputs = self.outputs.unwrap_or(usual_outputs).min(tokens);
        let routing: Vec<_> = self.routers.iter().map(|it| it.routing(tokens)).collect();
        let takes_all = |(router, routing): (&Router, &Routing)| {
            router.expert_count == Some(routing.per_token)
                && routing.per_token >= FEWEST_EXPERTS_TO_TELL
        };
        let phase = if may_warm_up && self.routers.iter().zip(&routing).any(takes_all) {
            Phase::Warmup
        } else if generating && outputs == tokens {
            Phase::Generate
        } else {
            Phase::Prompt
        };
        Step {
            graph: Arc::new(Graph { nodes: self.nodes }),
            timings: self.timings,
            phase,
            tokens,
            outputs,
            prompt_tokens: if phase == Phase::Prompt { tokens } else { 0 },
            routing,
            ..Step::default()
        }
    }
}

impl Router<'_> {
    fn tokens(&self) -> Option<u32> {
        self.rows.iter().copied().min()
    }

    fn routing(&self, step_tokens: u32) -> Routing {
        let tokens = self.tokens().unwrap_or(step_tokens).min(step_tokens);
        let listed = self.seen.len() as u32;
        let from_sizes = match (tokens, self.ids) {
            (1, Some(ids)) => ids.size / 4,
            _ => self.rows.iter().max().map_or(0, |most| most / tokens),
        };
        let per_token = match listed {
            1..16 => listed,
            _ => from_sizes.max(listed).max(1),
        };
        let complete = tokens == 1 && listed == per_token;
        Routing {
            layer: self.layer,
            per_token,
            experts: self.seen.to_vec(),
            complete,
        }
    }
}

fn weight_operand(record: &Record, source: &Input, index: u32, tensor: &TensorRow) -> Operand {
    let dims: [u64; 4] = std::array::from_fn(|axis| tensor.dims.get(axis).copied().unwrap_or(1));
    let (extent, bytes) = if record.operator() == Operator::GetRows {
        let rows = dims[1..].iter().map(|&dim| dim.max(1));
        let row_bytes = tensor.size / rows.fold(1, u64::saturating_mul);
        let taken = record.rows_of(1, 1).unwrap_or(1);
        (Extent::Rows, row_bytes.saturating_mul(taken.into()))
    } else if record.operator().picks_experts() {
        (Extent::Experts, tensor.size)
    } else if source.is_view() {
        (Extent::From(0), tensor.size.min(source.size.into()))
    } else {
        (Extent::From(0), tensor.size)
    };
    Operand {
        name: tensor.name.clone(),
        data_type: tensor.data_type.clone(),
        dims,
        bytes,
        role: Role::Weight(Weight {
            model: 0,
            tensor: index,
            extent,
            place: Place::Unknown,
        }),
    }
}

fn other_operand(record: &Record, source: &Input) -> Operand {
    let role = match source.file_offset {
        Some(_) => Role::UnknownWeight,
        None if is_cache(&source.name) => Role::KvCache,
        None => Role::Activation,
    };
    // These name the whole cache and touch a few rows, whose size the record lacks.
    let touches_rows =
        role == Role::KvCache && matches!(record.operator(), Operator::SetRows | Operator::GetRows);
    Operand {
        name: source.name.clone(),
        bytes: if touches_rows { 0 } else { source.size.into() },
        role,
        ..Operand::default()
    }
}

/// llama.cpp names a layer's results as in `ffn_out-12`.
fn layer_in_name(record: &Record) -> Option<u32> {
    let (_, digits) = record.name.split(' ').next()?.rsplit_once('-')?;
    let layer: u16 = digits.parse().ok().filter(|_| record.name_is_whole)?;
    Some(layer.into())
}
