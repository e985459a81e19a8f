//! Which token made each of a router's choices.

use tokenroof_trace::{Routing, Step};

/// Each routed token's index within its step, where that is known, with the experts it chose.
///
/// The last layer routes only the tokens whose output is wanted.
pub fn by_token<'a>(
    step: &'a Step,
    routing: &'a Routing,
) -> impl Iterator<Item = (Option<u32>, &'a [u32])> {
    let rows = routing.experts.chunks(routing.per_token as usize);
    let in_order = rows.len() == step.tokens as usize || !routing.complete;
    let only_outputs = rows.len() == step.outputs as usize;
    let mut outputs = ((0..).zip(&step.batch)).filter_map(|(at, token)| token.output.then_some(at));
    (0..).zip(rows).map(move |(row, experts)| {
        let token = if in_order {
            Some(row)
        } else if !only_outputs {
            None
        } else if step.batch.is_empty() {
            // A single output is a prompt's last token.
            step.tokens.checked_sub(1).filter(|_| step.outputs == 1)
        } else {
            outputs.next()
        };
        (token.filter(|&token| token < step.tokens), experts)
    })
}
