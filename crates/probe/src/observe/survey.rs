//! Finds the tensors whose values the probe reads. This comes before the scheduler splits the graph,
//! which swaps sources for copies that hold their value only for a moment.

use std::collections::BTreeMap;

use super::settings;
use crate::host::ggml::{self, Ggml, OUTPUT_FLAG, Op, Tensor, WEIGHTS_USAGE};
use crate::records::Address;

#[derive(Default)]
pub(super) struct Survey {
    /// The tensors that hold expert ids.
    pub(super) routers: Vec<Address>,
    /// For each node that takes expert ids, an index into `routers`.
    pub(super) router_of: BTreeMap<Address, u32>,
    /// By their ids, the factors that routers give their choices, if those are to be recorded.
    pub(super) weights_of: BTreeMap<Address, Address>,
    /// Each node that picks rows of a weight by an input, and that input.
    pub(super) lookups: Vec<(Address, Address)>,
    pub(super) positions: Option<Address>,
    /// A GPU's expert cache gives nodes slot numbers for ids, so only the router's own result serves.
    pub(super) has_expert_cache: bool,
}

impl Survey {
    pub(super) fn of(ggml: &Ggml, graph: Address) -> Self {
        let mut survey = Self::default();
        let mut last_choice = None;
        let wants_weights = settings().is_some_and(|it| it.records_router_weights);
        // Ollama's own engine does not flag its inputs.
        let is_input =
            |tensor: &&Tensor| tensor.root().source(0).is_none() && !ggml.is_weight(tensor);
        for node in ggml.nodes(graph).iter().map(|&node| ggml::tensor(node)) {
            if node.name().starts_with(b"ffn_moe_topk-") && !node.name().contains(&b' ') {
                last_choice = Some(node);
            }
            if wants_weights {
                survey.add_weights(ggml, node);
            }
            let Some(first) = node.source(0).map(Tensor::root) else {
                continue;
            };
            survey.has_expert_cache |= first.name().starts_with(b"moe_cache.");
            match ggml.op(node) {
                Op::Routed => {
                    let ids = last_choice
                        .filter(|_| survey.has_expert_cache)
                        .or(node.source(2));
                    if let Some(ids) = ids.filter(|ids| ids.holds_integers()) {
                        survey.add_routed(node, ids.address());
                    }
                }
                Op::GetRows
                    if first.buffer != 0
                        && (ggml.call.buffer_usage)(first.buffer) == WEIGHTS_USAGE =>
                {
                    let rows = node.source(1).filter(is_input);
                    survey
                        .lookups
                        .extend(rows.map(|rows| (node.address(), rows.address())));
                }
                Op::Rope if survey.positions.is_none() => {
                    survey.positions = node.source(1).filter(is_input).map(Tensor::address);
                }
                _ => {}
            }
        }
        survey
    }

    fn add_routed(&mut self, node: &Tensor, ids: Address) {
        let known = self.routers.iter().rposition(|&known| known == ids);
        let router = known.unwrap_or_else(|| {
            self.routers.push(ids);
            self.routers.len() - 1
        });
        self.router_of.insert(node.address(), router as u32);
    }

    /// A router's weights are picked by its ids, and then perhaps normalised. The last node to take them
    /// scales the experts' rows. Its own name differs between builds.
    fn add_weights(&mut self, ggml: &Ggml, node: &Tensor) -> Option<Address> {
        let weights = node
            .source(1)
            .filter(|it| it.name().starts_with(b"ffn_moe_weights"))?;
        let mut origins = std::iter::successors(Some(weights), |it| it.source(0));
        let ids = origins.find(|it| ggml.op(it) == Op::GetRows)?.source(1)?;
        self.weights_of.insert(ids.address(), weights.address())
    }

    /// Marks the weights as outputs, and the ids too if `with_ids`, so that no later node is given their memory.
    /// Gives each tensor's former flags, to be put back in order once memory is planned: the mark would
    /// forbid fusions.
    pub(super) fn keep_routers(&self, with_ids: bool) -> Vec<(Address, i32)> {
        let with_root = |&kept: &Address| [kept, ggml::tensor(kept).root().address()];
        let mark = |tensor| {
            let flags = ggml::tensor(tensor).flags | OUTPUT_FLAG;
            (tensor, ggml::replace_flags(tensor, flags))
        };
        let kept = self
            .routers
            .iter()
            .filter(|_| with_ids)
            .chain(self.weights_of.values());
        let mut former: Vec<_> = kept.flat_map(with_root).map(mark).collect();
        former.reverse();
        former
    }
}
