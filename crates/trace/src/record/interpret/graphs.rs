//! Turns ggml's nodes into the trace's: joins weights to their files and counts the bytes moved.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokenroof_llama::{Operator, is_cpu_backend, tensor_names as names};
use tokenroof_probe::records::{self as raw, Address, Buffer};
use tokenroof_probe::wire::Name;

use super::loads::Loads;
use super::{Output, shareable};
use crate::{Extent, Graph, Node, Operand, Place, Role, Weight};

/// A graph, and what its steps need to know of it.
pub(super) struct Joined {
    pub(super) graph: Arc<Graph>,
    /// ggml's index of each node.
    pub(super) indices: Vec<u32>,
    /// The load that its weights came from.
    pub(super) load: Option<usize>,
    /// A buffer of its KV cache, which names the context where no call does.
    pub(super) cache: Option<Address>,
    pub(super) cache_length: Option<u32>,
    pub(super) kv_buffers: BTreeMap<String, u64>,
    pub(super) compute_buffers: BTreeMap<String, u64>,
    pub(super) routers: Vec<Router>,
}

pub(super) struct Router {
    /// The probe's number for it.
    pub(super) number: u32,
    pub(super) layer: Option<u32>,
    pub(super) per_token: u32,
    pub(super) expert_count: u32,
}

struct Joiner<'a, 'b> {
    raw: &'a raw::Graph,
    loads: &'a Loads,
    load: Option<usize>,
    output: &'a mut Output<'b>,
    unknown: Vec<String>,
}

/// `parts` are those of a step that ran the graph.
pub(super) fn join(
    raw: &raw::Graph,
    parts: &[raw::Part],
    loads: &Loads,
    output: &mut Output,
) -> Joined {
    let sources = raw.nodes.iter().flat_map(|node| &node.sources);
    let mut stored = sources.filter_map(|source| source.stored.as_ref());
    let is_cache = |stored: &&raw::Stored| is_in_cache(stored, loads);
    let caches: Vec<_> = stored.clone().filter(is_cache).collect();
    let load = stored.find_map(|stored| loads.owners.get(&stored.buffer).copied());
    let mut joiner = Joiner {
        raw,
        loads,
        load,
        output,
        unknown: Vec::new(),
    };
    let (mut nodes, mut routers) = (Vec::<Node>::with_capacity(raw.nodes.len()), Vec::new());
    for node in &raw.nodes {
        let part = parts.partition_point(|part| part.first_node + part.node_count <= node.index);
        let backend = parts.get(part).map(|part| shareable(part.backend));
        let last_layer = nodes.last().and_then(|node| node.layer);
        nodes.push(joiner.node(node, backend.unwrap_or_default(), last_layer, &mut routers));
    }
    match joiner.unknown.first() {
        Some(_) if load.is_none() => output.notice(
            "the program's weights came from no GGUF file, so their bytes are counted but not named".to_owned(),
        ),
        Some(name) => output.notice(format!(
            "some weights, such as {name}, are in no file that was opened, and are not joined"
        )),
        None => {}
    }

    let is_cache = |buffer: &&Buffer| {
        !buffer.holds_weights && caches.iter().any(|cache| cache.buffer == buffer.address)
    };
    let kv_buffers = || raw.buffers.iter().filter(is_cache);
    let keys = caches
        .iter()
        .filter(|cache| cache.name.starts_with("cache_k_l"));
    let cache_length = keys.map(|it| (it.dims[1] * it.dims[2]) as u32).max();
    Joined {
        graph: Arc::new(Graph { nodes }),
        indices: raw.nodes.iter().map(|node| node.index).collect(),
        load,
        cache: kv_buffers().next().map(|buffer| buffer.address),
        cache_length: cache_length.filter(|&length| length > 1),
        kv_buffers: totals(kv_buffers().map(|buffer| (buffer.name, buffer.bytes))),
        compute_buffers: totals(raw.compute_buffers.iter().copied()),
        routers,
    }
}

fn is_in_cache(stored: &raw::Stored, loads: &Loads) -> bool {
    names::is_cache(&stored.name) || loads.caches.contains(&stored.buffer)
}

/// Only llama.cpp names its caches. In another program, they are what a graph writes to and keeps.
pub(super) fn unnamed_caches(raw: &raw::Graph) -> Vec<Address> {
    let stores = |node: &&raw::Node| {
        matches!(
            Operator::named(&node.op.text()),
            Operator::SetRows | Operator::Copy
        )
    };
    let written = raw
        .nodes
        .iter()
        .filter(stores)
        .filter_map(|node| node.result.stored.as_ref());
    let has_names = written.clone().any(|it| names::is_cache(&it.name));
    let holds_weights = |buffer: &Address| {
        raw.buffers
            .iter()
            .any(|it| it.address == *buffer && it.holds_weights)
    };
    written
        .map(|it| it.buffer)
        .filter(|buffer| !has_names && !holds_weights(buffer))
        .collect()
}

fn totals(buffers: impl Iterator<Item = (Name, u64)>) -> BTreeMap<String, u64> {
    let mut totals = BTreeMap::new();
    for (name, bytes) in buffers.filter(|&(_, bytes)| bytes > 0) {
        *totals.entry(shareable(name)).or_default() += bytes;
    }
    totals
}

/// The bytes of as many elements of `whole` as `part` has.
fn share(whole: &Operand, part: &Operand) -> u64 {
    let elements = |operand: &Operand| operand.dims.map(u128::from).iter().product::<u128>();
    (u128::from(whole.bytes) * elements(part) / elements(whole).max(1)) as u64
}

impl Joiner<'_, '_> {
    fn node(
        &mut self,
        raw: &raw::Node,
        backend: String,
        last_layer: Option<u32>,
        routers: &mut Vec<Router>,
    ) -> Node {
        let mut node = Node {
            op: raw.op.to_string(),
            backend,
            params: raw.params.clone(),
            result: self.operand(&raw.result),
            sources: raw.sources.iter().map(|it| self.operand(it)).collect(),
            ..Node::default()
        };
        if !matches!(node.result.role, Role::KvCache) {
            node.result.role = Role::Activation;
        }
        match (node.operator(), node.sources.as_mut_slice()) {
            (Operator::GetRows, [table, ..]) => {
                table.bytes = share(table, &node.result);
                set_extent(table, Extent::Rows);
            }
            // These list their destination as a source too, but only write to it.
            (Operator::SetRows, [rows, ..]) => {
                node.result.bytes = share(&node.result, rows);
                node.sources.truncate(2);
            }
            // It takes only the shape of the kernel, which the product after it reads.
            (Operator::Im2Col, [_, _, ..]) => drop(node.sources.remove(0)),
            (Operator::Copy, _) => node.sources.truncate(1),
            _ => {}
        }
        let of_weights = node.weights().find_map(|(_, it)| self.row(it).layer);
        let follows = names::is_unnamed(&node.result.name)
            && (node.weights().next().is_none() || node.operator() == Operator::Rope);
        let of_name = names::layer(&node.result.name);
        node.layer = of_weights.or(of_name).or(last_layer.filter(|_| follows));
        if let Some(number) = raw.router {
            self.route(&mut node, number, routers);
        }
        node
    }

    fn route(&self, node: &mut Node, number: u32, routers: &mut Vec<Router>) {
        let (packed, experts_axis) = if node.operator() == Operator::AddId {
            (1, 1)
        } else {
            (0, 2)
        };
        let [.., ids] = node.sources.as_slice() else {
            return;
        };
        let known = routers.iter().rposition(|router| router.number == number);
        let index = known.unwrap_or_else(|| {
            let per_token = ids.dims[0].max(1) as u32;
            routers.push(Router {
                number,
                layer: node.layer,
                per_token,
                expert_count: 1 << 16,
            });
            routers.len() - 1
        });
        node.routing = Some(index as u32);
        let choices = ids.dims[0] * ids.dims[1];
        let source = &mut node.sources[packed];
        let Role::Weight(weight) = source.role else {
            return;
        };
        let count = source.dims[experts_axis].max(1);
        if self.row(weight).experts == Some(count as u32) {
            routers[index].expert_count = routers[index].expert_count.min(count as u32);
            set_extent(source, Extent::Experts);
        } else {
            // The table does not know where this tensor's slices lie.
            source.bytes = source.bytes / count * choices.min(count);
        }
    }

    fn row(&self, weight: Weight) -> &crate::TensorRow {
        self.output.info.row_of(weight)
    }

    fn operand(&mut self, raw: &raw::Operand) -> Operand {
        let mut operand = Operand {
            name: shareable(raw.name),
            data_type: raw.data_type.to_string(),
            dims: raw.dims,
            bytes: raw.bytes,
            role: Role::Activation,
        };
        let joined = match (&raw.stored, names::copied(&operand.name, Name::MAX_LEN)) {
            (Some(stored), _) if is_in_cache(stored, self.loads) => Some(Role::KvCache),
            (Some(stored), _) => self.stored_weight(stored),
            (None, Some(copied)) if names::is_cache(copied.name) => Some(Role::KvCache),
            (None, Some(copied)) => self.uploaded_weight(copied),
            (None, None) => None,
        };
        operand.role = joined.unwrap_or_default();
        if let Role::Weight(weight) = operand.role {
            operand.name.clone_from(&self.row(weight).name);
        }
        operand
    }

    fn stored_weight(&mut self, stored: &raw::Stored) -> Option<Role> {
        let mut buffers = self.raw.buffers.iter();
        let buffer = buffers.find(|buffer| buffer.address == stored.buffer)?;
        let find = |load: usize| self.loads.find(load, &stored.name, self.output);
        let found = match self.loads.owners.get(&buffer.address) {
            Some(&load) => find(load),
            // An adapter's buffer is not always declared.
            None => (0..self.loads.loads.len())
                .rev()
                .filter(|&load| self.loads.loads[load].buffers.is_empty())
                .find_map(find),
        };
        let Some((table, tensor)) = found else {
            self.unknown
                .extend(buffer.holds_weights.then(|| stored.name.clone()));
            return buffer.holds_weights.then_some(Role::UnknownWeight);
        };
        let place = match buffer {
            Buffer { mapped: true, .. } => Place::Mapped,
            Buffer { on_host: true, .. } => Place::Copied,
            _ => Place::Device,
        };
        Some(self.weight(table, tensor, stored.offset, place))
    }

    fn uploaded_weight(&mut self, copied: names::Copied) -> Option<Role> {
        let table = self.loads.loads[self.load?].table;
        let cut = || {
            self.output.tables[table]
                .find_cut(copied.name)
                .filter(|_| copied.is_cut)
        };
        let whole = self.loads.find(self.load?, copied.name, self.output);
        let tensor = whole.map(|(_, tensor)| tensor).or_else(cut)?;
        // The scheduler also copies a device's weight for a node that only the CPU can run.
        let place = match is_cpu_backend(copied.backend) {
            true => Place::Device,
            false => Place::Uploaded,
        };
        Some(self.weight(table, tensor, 0, place))
    }

    fn weight(&mut self, table: usize, tensor: u32, offset: u64, place: Place) -> Role {
        let size = self.output.tables[table].model.tensors[tensor as usize].size;
        Role::Weight(Weight {
            model: self.output.model_number(table),
            tensor,
            extent: Extent::From(offset.min(size)),
            place,
        })
    }
}

fn set_extent(operand: &mut Operand, extent: Extent) {
    if let Role::Weight(weight) = &mut operand.role {
        weight.extent = extent;
    }
}
