//! What `page/src/model/families.js` is told of each component, so that it matches on no label.

use serde_json::{Value, json};
use tokenroof_analysis::cost::{Holder, Label};
use tokenroof_model::{Block, Component, Purpose, Tower};

/// The style of each label of a weight or of an operator.
pub(super) fn styles<'a>(
    weights: impl Iterator<Item = (&'a String, Component)>,
    operators: impl Iterator<Item = &'a Label>,
) -> Value {
    let operators = operators.map(|label| match label.holder {
        Holder::Weight(component) => (&label.component, style(component)),
        Holder::KvCache => (&label.component, json!({ "family": "attention" })),
        _ => (&label.component, Value::Null),
    });
    let weights = weights.map(|(label, component)| (label, style(component)));
    weights.chain(operators).collect()
}

fn style(component: Component) -> Value {
    let family = match component.block() {
        _ if component.is_norm() => None,
        _ if component.purpose() == Purpose::Router => Some("router"),
        Block::Embeddings => Some("embeddings"),
        Block::Attention | Block::LatentAttention | Block::CrossAttention => Some("attention"),
        Block::StateSpace | Block::Recurrent => Some("recurrent"),
        Block::FeedForward | Block::SharedExpert => Some("feed_forward"),
        Block::Experts | Block::VisualExpert => Some("experts"),
        Block::Output => Some("output"),
        _ => None,
    };
    let shade = match component.purpose() {
        Purpose::Gate | Purpose::Key => Some("light"),
        Purpose::Down | Purpose::Value => Some("dark"),
        _ => None,
    };
    json!({ "family": family, "shade": shade, "tower": component.tower().map(Tower::label) })
}
