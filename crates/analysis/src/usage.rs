//! How often each tensor was read, and which of its bytes never were.

use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_trace::{Access, Extent, Info, ModelTable, Step, TensorRow};

use crate::tallies::{entry, grow};

/// Counts the accesses of one trace.
#[derive(Clone, Default)]
pub struct Usage {
    by_model: Vec<Vec<Tally>>,
}

#[derive(Clone, Default)]
struct Tally {
    accesses: u64,
    bytes_read: u64,
    disk_bytes: u64,
    whole: bool,
    experts: Vec<bool>,
    /// Where each part that was read begins and ends.
    parts: BTreeMap<u64, u64>,
    /// Rows whose numbers were not recorded, counted as if none repeated.
    unplaced_bytes: u64,
    unseen_routing: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TensorUse {
    #[serde(rename = "tensor_name")]
    pub name: String,
    #[serde(rename = "layer_id")]
    pub layer: Option<u32>,
    #[serde(rename = "component_type")]
    pub component: String,
    pub size_bytes: u64,
    /// An expert's slice is one access.
    pub accesses: u64,
    pub bytes_read: u64,
    /// Bytes that no step can have read. Those that it may have are left out.
    pub never_read_bytes: u64,
    /// Whether routing that was not seen leaves accesses out.
    pub partial: bool,
    pub packs_experts: bool,
    pub disk_bytes: u64,
}

impl Usage {
    /// `accesses` are those of `step`.
    pub fn add(&mut self, step: &Step, accesses: &[Access], info: &Info) {
        for model in &info.models[self.by_model.len()..] {
            self.by_model
                .push(vec![Tally::default(); model.tensors.len()]);
        }
        for access in accesses {
            let (model, tensor) = (access.model as usize, access.tensor as usize);
            self.by_model[model][tensor].add(access, &info.models[model].tensors[tensor], step);
        }
        for miss in step.misses.iter().flatten() {
            let tally = &mut self.by_model[miss.model as usize][miss.tensor as usize];
            grow(&mut tally.disk_bytes, miss.bytes);
        }
        if step.routing.is_empty() || step.routing.iter().any(|routing| !routing.complete) {
            self.mark_unseen_routing(step);
            for access in unnamed_experts(step, info) {
                let tally = &mut self.by_model[access.model as usize][access.tensor as usize];
                tally.accesses += 1;
                grow(&mut tally.bytes_read, access.bytes);
            }
        }
    }

    fn mark_unseen_routing(&mut self, step: &Step) {
        for node in &step.graph.nodes {
            let routing = node.routing.map(|at| &step.routing[at as usize]);
            let seen = routing.is_some_and(|routing| routing.complete);
            for (_, weight) in node.weights() {
                if weight.extent == Extent::Experts && !seen {
                    let tally = &mut self.by_model[weight.model as usize][weight.tensor as usize];
                    tally.unseen_routing = true;
                }
            }
        }
    }

    /// One entry for each tensor of `table`, which is model number `model`.
    pub fn tensors(&self, model: usize, table: &ModelTable) -> Vec<TensorUse> {
        let unread = Tally::default();
        let uses = table.tensors.iter().enumerate().map(|(index, tensor)| {
            let tally = self.by_model.get(model).map_or(&unread, |all| &all[index]);
            TensorUse {
                name: tensor.name.clone(),
                layer: tensor.layer,
                component: tensor.component.clone(),
                size_bytes: tensor.size,
                accesses: tally.accesses,
                bytes_read: tally.bytes_read,
                never_read_bytes: tensor.size.saturating_sub(tally.most_covered(tensor)),
                partial: tally.unseen_routing,
                packs_experts: tensor.experts.is_some(),
                disk_bytes: tally.disk_bytes,
            }
        });
        uses.collect()
    }
}

impl Tally {
    fn add(&mut self, access: &Access, tensor: &TensorRow, step: &Step) {
        self.accesses += 1;
        grow(&mut self.bytes_read, access.bytes);
        if let Some(expert) = access.expert {
            *entry(&mut self.experts, expert as usize) = true;
        } else if self.whole {
        } else if has_unnumbered_rows(access, step) {
            grow(&mut self.unplaced_bytes, access.bytes);
        } else if access.bytes >= tensor.size {
            self.whole = true;
        } else {
            let end = self.parts.entry(access.file_offset).or_default();
            *end = (*end).max(access.file_offset + access.bytes);
        }
    }

    fn most_covered(&self, tensor: &TensorRow) -> u64 {
        if self.whole || self.unseen_routing {
            return tensor.size;
        }
        let slices = self.experts.iter().filter(|&&read| read).count() as u64;
        let mut covered = slices * tensor.slice_bytes();
        let mut reached = 0;
        for (&start, &end) in &self.parts {
            covered += end.saturating_sub(start.max(reached));
            reached = reached.max(end);
        }
        covered.saturating_add(self.unplaced_bytes)
    }
}

/// What [`Step::accesses`] leaves out where routing was not seen: for each weight, the slices that
/// one token must have read beyond those that are named, at the tensor's own offset.
pub fn unnamed_experts<'a>(step: &'a Step, info: &'a Info) -> impl Iterator<Item = Access> + 'a {
    let unseen = (0..).zip(&step.graph.nodes).filter_map(|(index, node)| {
        let routing = &step.routing[node.routing? as usize];
        (!routing.complete).then_some((index, node, routing))
    });
    unseen.flat_map(move |(index, node, routing)| {
        let named = routing.chosen().len() as u64;
        node.weights().filter_map(move |(_, weight)| {
            let tensor = info.row_of(weight);
            let slices = u64::from(routing.per_token.min(tensor.experts?)).saturating_sub(named);
            (weight.extent == Extent::Experts && slices > 0).then_some(Access {
                node: index,
                model: weight.model,
                tensor: weight.tensor,
                expert: None,
                file_offset: tensor.offset,
                bytes: slices * tensor.slice_bytes(),
                place: weight.place,
            })
        })
    })
}

fn has_unnumbered_rows(access: &Access, step: &Step) -> bool {
    let mut weights = step.graph.nodes[access.node as usize].weights();
    weights.any(|(_, weight)| weight.tensor == access.tensor && weight.extent == Extent::Rows)
        && step.rows.iter().all(|rows| rows.node != access.node)
}
