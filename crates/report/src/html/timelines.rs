//! The operators of the sampled steps. Steps repeat most of them, so each is stored once.

use std::collections::HashMap;
use std::hash::Hash;

use serde_json::{Value, json};
use tokenroof_analysis::cost::{Cost, Label};
use tokenroof_analysis::series::ModelSeries;
use tokenroof_trace::{Node, Operand, Role};

/// Gives each distinct key a number, and keeps what the page shows of it.
struct Numbered<Key> {
    numbers: HashMap<Key, usize>,
    values: Vec<Value>,
}

impl<Key: Eq + Hash> Numbered<Key> {
    fn new() -> Self {
        Self {
            numbers: HashMap::new(),
            values: Vec::new(),
        }
    }

    fn number(&mut self, key: Key, value: impl FnOnce() -> Value) -> usize {
        *self.numbers.entry(key).or_insert_with(|| {
            self.values.push(value());
            self.values.len() - 1
        })
    }
}

/// `page/src/trace/data.js` describes the result.
pub(super) fn timelines(number: u32, model: &ModelSeries, labels: &[Label]) -> Value {
    let (mut operators, mut operands) = (Numbered::new(), Numbered::new());
    let mut steps = Vec::new();
    for timeline in &model.timelines.items {
        let mut ids = Vec::new();
        for cost in &timeline.costs {
            let nodes: &[Node] =
                &timeline.graph.nodes[cost.node as usize..][..cost.node_count as usize];
            ids.push(operators.number((cost.label, nodes), || {
                let mut id = |each| operands.number(each, || operand(each, number));
                let sources = nodes.iter().flat_map(|node| &node.sources);
                let sources: Vec<_> = sources.map(&mut id).collect();
                json!([cost.label, id(&nodes[nodes.len() - 1].result), sources])
            }));
        }
        let column = |of: fn(&Cost) -> Value| timeline.costs.iter().map(of).collect::<Value>();
        steps.push(json!({
            "step": timeline.step,
            "operators": ids,
            "start_ns": column(|cost| cost.start_ns.into()),
            "time_ns": column(|cost| cost.time_ns.into()),
            "weight_bytes": column(|cost| cost.weight_bytes.into()),
            "kv_bytes": column(|cost| cost.kv_bytes.into()),
        }));
    }
    json!({
        "stride": model.timelines.stride,
        "labels": labels,
        "operands": operands.values,
        "operators": operators.values,
        "steps": steps,
    })
}

fn operand(operand: &Operand, model: u32) -> Value {
    let (role, tensor) = match operand.role {
        Role::Activation => (json!("activation"), None),
        Role::KvCache => (json!("KV cache"), None),
        Role::UnknownWeight => (json!("unknown weight"), None),
        Role::Weight(weight) => (
            json!(weight.place),
            (weight.model == model).then_some(weight.tensor),
        ),
    };
    let rank = operand.dims.iter().rposition(|&dim| dim != 1).unwrap_or(0) + 1;
    json!([
        operand.name,
        operand.data_type,
        operand.dims[..rank],
        operand.bytes,
        role,
        tensor
    ])
}
