//! Follows a step through its nodes, and requests each weight when it is due.

use super::crew::Crew;
use super::keeper::Keeper;
use super::needs::{self, Need};
use crate::host::ggml::{self, Ggml, Op};
use crate::records::Address;

pub(super) struct Schedule {
    pub(super) ggml: &'static Ggml,
    pub(super) scheduler: Address,
    nodes: &'static [Address],
    position: usize,
    /// The next is last.
    needs: Vec<Need>,
    pub(super) tokens: u32,
    pub(super) crew: Option<Box<Crew>>,
    /// The nodes that point to the crew.
    marked: Vec<Address>,
    /// False if weights are due, and neither a node nor the scheduler's callback has said when.
    pub(super) has_heard: bool,
}

impl Schedule {
    /// `None` if the weights are left alone.
    pub(super) fn begin(
        ggml: &'static Ggml,
        call: [Address; 2],
        keeper: &mut Keeper,
    ) -> Option<Self> {
        let [scheduler, graph] = call;
        let nodes = ggml.nodes(graph);
        let mut tokens = 1;
        for &node in nodes {
            if ggml.op(ggml::tensor(node)) == Op::Routed {
                tokens = tokens.max(ggml::tensor(node).dims[2] as u32);
                // An exception may have ended the last step before its marks were taken off.
                ggml::set_mark(node, 0);
            }
        }
        let mut needs = needs::of(ggml, nodes);
        keeper.catalogue.notice(ggml, &needs);
        keeper.begin_step(ggml, scheduler, tokens).then_some(())?;
        needs.retain(|need| {
            need.weight.used != needs::Use::Rows
                && !keeper.is_settled(keeper.catalogue.items(need.weight.address))
        });
        needs.sort_by_key(|need| need.due);
        needs.reverse();

        let crew = keeper.homes.streaming.clone().map(Crew::new);
        let is_streamed = |need: &&Need| {
            need.weight.experts().is_some_and(|it| it.slice.is_some())
                && keeper.catalogue.weights[&need.weight.address]
                    .pieces
                    .is_some()
        };
        let marked: Vec<_> = needs.iter().filter(is_streamed).map(|it| it.node).collect();
        for &node in &marked {
            ggml::set_mark(node, crew.as_deref().map_or(0, Crew::address));
        }
        Some(Self {
            ggml,
            scheduler,
            nodes,
            position: 0,
            has_heard: crew.is_some() || needs.is_empty(),
            needs,
            tokens,
            crew,
            marked,
        })
    }

    /// Gives the time for which a worker waited for the disk, if the workers were ours.
    pub(super) fn end(self) -> Option<u64> {
        (self.marked.iter()).for_each(|&node| ggml::set_mark(node, 0));
        self.crew.map(|crew| crew.waited_ns())
    }

    #[inline]
    fn place_of(&self, node: Address) -> Option<usize> {
        let mut ahead = self.nodes[self.position..].iter();
        Some(self.position + ahead.position(|&other| other == node)?)
    }

    /// Gives whether a weight is due.
    #[inline]
    pub(super) fn advance_to(&mut self, node: Address) -> bool {
        self.position = self.place_of(node).unwrap_or(self.position);
        self.needs
            .last()
            .is_some_and(|need| need.due <= self.position)
    }

    /// The node after `node`, if the next weights are due there.
    pub(super) fn due_after(&self, node: Address) -> Option<Address> {
        let next = self.place_of(node)? + 1;
        let is_due = self.needs.last()?.due <= next;
        self.nodes.get(next).copied().filter(|_| is_due)
    }

    /// They go as one request, so that none evicts another.
    pub(super) fn request_due(&mut self, keeper: &mut Keeper) {
        let (mut request, mut has_routed) = (Vec::new(), false);
        while let Some(need) = self.needs.pop_if(|need| need.due <= self.position) {
            let items = keeper.catalogue.items(need.weight.address);
            // At any other node, the ids are not yet written or no longer there.
            let ids = need.ids.filter(|_| need.due == self.position);
            let ids = ids.and_then(|ids| self.ggml.integers(ggml::tensor(ids)));
            let Some((mut chosen, experts)) = ids.zip(need.weight.experts()) else {
                request.extend(items);
                continue;
            };
            if let Some(router) = keeper.catalogue.routers.get_mut(&need.weight.address)
                && let Some(forecast) = &mut router.forecast
            {
                forecast.learn(&chosen[..experts.per_token as usize]);
            }
            chosen.retain(|&expert| (expert as usize) < items.len());
            // The node reads them in this order.
            chosen.sort_unstable();
            request.extend(chosen.iter().map(|expert| items.start + expert));
            has_routed = true;
        }
        keeper.request(&request);
        if has_routed {
            keeper.guess(&[], false);
        }
    }
}
