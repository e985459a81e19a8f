//! The operators of the sampled steps. Steps repeat most of them, so each is stored once.

use indexmap::IndexSet;
use serde_json::{Value, json};
use tokenroof_analysis::cost::{Cost, Label};
use tokenroof_analysis::series::ModelSeries;
use tokenroof_trace::{Node, Operand, Role};

/// `page/src/trace/data.js` describes the result.
pub(super) fn timelines(number: u32, model: &ModelSeries, labels: &[Label]) -> Value {
    let mut operators = IndexSet::new();
    let mut steps = Vec::new();
    for timeline in &model.timelines.items {
        let number_of = |cost: &Cost| {
            operators
                .insert_full((cost.label, cost.nodes(&timeline.graph)))
                .0
        };
        let ids: Vec<_> = timeline.costs.iter().map(number_of).collect();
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
    let mut operands = IndexSet::new();
    let describe = |&(label, nodes): &(usize, &[Node])| {
        let mut id = |operand: &Operand| operands.insert_full(operand.clone()).0;
        let sources = nodes.iter().flat_map(|node| &node.sources);
        let sources: Vec<_> = sources.map(&mut id).collect();
        json!([label, id(&nodes[nodes.len() - 1].result), sources])
    };
    let operators: Value = operators.iter().map(describe).collect();
    json!({
        "stride": model.timelines.stride,
        "labels": labels,
        "operands": Value::from_iter(operands.iter().map(|each| operand(each, number))),
        "operators": operators,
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
