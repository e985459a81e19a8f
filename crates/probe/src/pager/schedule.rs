//! Which weights a step needs at which node.

use super::keeper::{Keeper, Use, Weight};
use crate::host::ggml::{self, Ggml, Op, Tensor, WEIGHTS_USAGE};
use crate::records::Address;

struct Need {
    /// The node, by its place in the graph, before which the weight is requested.
    due: usize,
    weight: Weight,
    /// The tensor that names the experts.
    ids: Option<Address>,
}

pub(super) struct Schedule {
    pub(super) ggml: &'static Ggml,
    nodes: &'static [Address],
    position: usize,
    /// The next is last.
    needs: Vec<Need>,
}

impl Schedule {
    pub(super) fn begin(ggml: &'static Ggml, graph: Address, keeper: &mut Keeper) -> Self {
        let nodes = ggml.nodes(graph);
        let mut needs: Vec<Need> = Vec::new();
        let mut tokens = 1;
        for (index, node) in nodes.iter().map(|&node| ggml::tensor(node)).enumerate() {
            let op = ggml.op(node);
            for tensor in node.sources().map(Tensor::root).filter(|_| op != Op::View) {
                if tensor.buffer == 0
                    || (ggml.call.buffer_usage)(tensor.buffer) != WEIGHTS_USAGE
                    || !(ggml.call.buffer_is_host)(tensor.buffer)
                {
                    continue;
                }
                let ids = node
                    .source(2)
                    .filter(|_| op == Op::Routed && tensor.dims[2] > 1);
                let used = match ids {
                    Some(ids) => Use::Experts(tensor.dims[2] as u32, ids.dims[0] as u32),
                    None if op == Op::GetRows => Use::Rows,
                    None => Use::Whole,
                };
                tokens = tokens.max(ids.map_or(1, |ids| ids.dims[1] as u32));
                let ids = ids.map(Tensor::address);
                let same_router = needs
                    .iter()
                    .rev()
                    .find(|need| ids.is_some() && need.ids.is_some());
                let due = match same_router.filter(|need| need.ids == ids) {
                    Some(first) => first.due,
                    // A norm's weight is read by the node before, when the two are fused.
                    None if tensor.dims[1] == 1 => index.saturating_sub(1),
                    None => index,
                };
                let bytes = tensor.strides[3] * tensor.dims[3] as usize;
                let weight = Weight {
                    address: tensor.data,
                    buffer: tensor.buffer,
                    bytes,
                    used,
                    router: due,
                };
                needs.push(Need { due, weight, ids });
            }
        }
        keeper.begin_step(needs.iter().map(|need| need.weight), tokens);
        needs.retain(|need| need.weight.used != Use::Rows);
        needs.sort_by_key(|need| need.due);
        needs.reverse();
        Self {
            ggml,
            nodes,
            position: 0,
            needs,
        }
    }

    /// Gives whether a weight is due.
    #[inline]
    pub(super) fn advance_to(&mut self, node: Address) -> bool {
        let ahead = self.nodes[self.position..]
            .iter()
            .position(|&other| other == node);
        self.position += ahead.unwrap_or(0);
        self.needs
            .last()
            .is_some_and(|need| need.due <= self.position)
    }

    /// They go as one request, so that none evicts another.
    pub(super) fn request_due(&mut self, keeper: &mut Keeper) {
        let mut request = Vec::new();
        while let Some(need) = self.needs.pop_if(|need| need.due <= self.position) {
            let items = keeper.items(need.weight.address);
            // At any other node, the ids are not yet written or no longer there.
            let ids = need.ids.filter(|_| need.due == self.position);
            match ids.and_then(|ids| self.ggml.integers(ggml::tensor(ids))) {
                Some(mut experts) => {
                    experts.retain(|&expert| (expert as usize) < items.len());
                    // The node reads them in this order.
                    experts.sort_unstable();
                    request.extend(experts.iter().map(|expert| items.start + expert));
                }
                None => request.extend(items),
            }
        }
        keeper.request(&request);
    }
}
