//! What each operator of a step cost in time and bytes, and what it is charged to.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use serde::Serialize;
use tokenroof_llama::{Operator, is_blas_backend, is_cpu_backend};
use tokenroof_model::Component;
use tokenroof_trace::{Extent, Graph, Info, Node, Place, Role, Routing, Step, Timing, Token};

/// A server alternates between a few graphs.
const REMEMBERED_GRAPHS: usize = 32;

/// What a cost is charged to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Label {
    /// Nodes that were timed as one are joined, as in `RMS_NORM+MUL`.
    pub op: String,
    /// The first of them.
    #[serde(skip)]
    pub operator: Operator,
    /// How `holder` is shown. For a weight, it is the label that the trace stores.
    pub component: String,
    #[serde(skip)]
    pub holder: Holder,
    /// The type of that weight.
    pub data_type: Option<String>,
    /// For a product with that weight, the length and the number of a matrix's rows.
    #[serde(skip)]
    pub shape: Option<[u64; 2]>,
    pub layer: Option<u32>,
    pub backend: String,
}

/// An operator on weights of one type and shape, in whichever layers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Kernel {
    pub op: String,
    pub data_type: Option<String>,
    pub shape: Option<[u64; 2]>,
    pub backend: String,
}

impl Kernel {
    /// Whether the same code is likely to do most of the work of both.
    pub(crate) fn is_kin(&self, other: &Self) -> bool {
        match self.shape.and(other.shape) {
            Some(_) => self.data_type == other.data_type,
            None => self.op == other.op,
        }
    }
}

/// What holds the data that an operator mainly reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    /// The largest of its weights.
    Weight(Component),
    /// Weights that no tensor table names.
    UnknownWeight,
    KvCache,
    Activations,
}

impl Label {
    pub fn kernel(&self) -> Kernel {
        Kernel {
            op: self.op.clone(),
            data_type: self.data_type.clone(),
            shape: self.shape,
            backend: self.backend.clone(),
        }
    }

    pub(crate) fn is_on_blas(&self) -> bool {
        is_blas_backend(&self.backend)
    }

    /// Whether the operator reads the host's memory, so that its bandwidth is the limit.
    pub fn is_on_cpu(&self) -> bool {
        is_cpu_backend(&self.backend)
    }
}

/// One node, with those that were fused to it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// The first node's index in the step's graph.
    pub node: u32,
    pub node_count: u32,
    /// An index into [`Costs::labels`].
    pub label: usize,
    /// From the start of the step; 0 if not measured.
    pub start_ns: u64,
    /// `None` if not measured.
    pub time_ns: Option<u64>,
    /// Only the rows and the experts that were read.
    pub weight_bytes: u64,
    /// The part of `weight_bytes` that was sent to a GPU.
    pub uploaded_bytes: u64,
    /// Read and written. An upper bound where the tokens' positions were not seen.
    pub kv_bytes: u64,
    /// Multiplications and additions in matrix products.
    pub flops: f64,
    /// Whether unseen routing makes `weight_bytes` a lower bound.
    pub partial: bool,
}

/// Turns steps into costs, reusing its work on a graph that repeats. Use one for each trace.
#[derive(Clone, Default)]
pub struct Costs {
    labels: Vec<Label>,
    numbers: HashMap<Label, usize>,
    graphs: VecDeque<Prepared>,
    /// Those of the last step.
    costs: Vec<Cost>,
}

/// A graph's costs, but for what changes from step to step.
#[derive(Clone)]
struct Prepared {
    graph: Arc<Graph>,
    fused: Vec<bool>,
    costs: Vec<Cost>,
    routed: Vec<Routed>,
    /// Flash attention on the CPU is given a padded view of the KV cache, and skips masked cells.
    /// These are the costs that do so, each with the cells in its view.
    masked: Vec<(usize, u64)>,
}

/// Expert weights, whose bytes depend on the routing.
#[derive(Clone)]
struct Routed {
    cost: usize,
    routing: usize,
    experts: u32,
    slice_bytes: u64,
    uploaded: bool,
}

impl Costs {
    /// Every label so far. Their numbers never change.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The step's costs in running order, and the labels that they point to.
    pub fn of(&mut self, step: &Step, info: &Info) -> (&[Cost], &[Label]) {
        let known = self.graphs.iter().position(|graph| graph.fits(step));
        let known = known.and_then(|index| self.graphs.remove(index));
        let prepared = known.unwrap_or_else(|| self.prepare(step, info));
        self.costs.clone_from(&prepared.costs);
        prepared.route(step, &mut self.costs);
        prepared.mask(step, &mut self.costs);
        self.graphs.truncate(REMEMBERED_GRAPHS);
        self.graphs.push_front(prepared);
        for cost in &mut self.costs {
            (cost.start_ns, cost.time_ns) = match step.timings[cost.node as usize] {
                Timing::Measured {
                    start_ns,
                    duration_ns,
                } => (start_ns, Some(duration_ns)),
                Timing::Fused | Timing::NotMeasured => (0, None),
            };
        }
        (&self.costs, &self.labels)
    }

    fn prepare(&mut self, step: &Step, info: &Info) -> Prepared {
        let fused: Vec<_> = step.timings.iter().map(is_fused).collect();
        let (mut costs, mut routed, mut masked) = (Vec::new(), Vec::new(), Vec::new());
        let mut first = 0;
        for group in fused.chunk_by(|_, &next| next) {
            let nodes = &step.graph.nodes[first..first + group.len()];
            let label = self.number(label_of(nodes, info));
            let mut cost = Cost {
                node: first as u32,
                node_count: nodes.len() as u32,
                label,
                ..Cost::default()
            };
            nodes.iter().for_each(|node| cost.add_fixed(node, info));
            for node in nodes {
                for (_, weight) in node.weights() {
                    let tensor = info.row_of(weight);
                    if let (Extent::Experts, Some(routing), Some(experts)) =
                        (weight.extent, node.routing, tensor.experts)
                    {
                        routed.push(Routed {
                            cost: costs.len(),
                            routing: routing as usize,
                            experts,
                            slice_bytes: tensor.slice_bytes(),
                            uploaded: weight.place == Place::Uploaded,
                        });
                    }
                }
            }
            masked.extend(cells_in_view(nodes).map(|cells| (costs.len(), cells)));
            costs.push(cost);
            first += group.len();
        }
        Prepared {
            graph: Arc::clone(&step.graph),
            fused,
            costs,
            routed,
            masked,
        }
    }

    fn number(&mut self, label: Label) -> usize {
        *self.numbers.entry(label).or_insert_with_key(|label| {
            self.labels.push(label.clone());
            self.labels.len() - 1
        })
    }
}

impl Prepared {
    fn fits(&self, step: &Step) -> bool {
        let fused = step.timings.iter().map(is_fused);
        Arc::ptr_eq(&self.graph, &step.graph) && fused.eq(self.fused.iter().copied())
    }

    fn mask(&self, step: &Step, costs: &mut [Cost]) {
        let filled = filled_cells(&step.batch).unwrap_or(u64::MAX);
        for &(cost, cells) in &self.masked {
            let read = u128::from(costs[cost].kv_bytes) * u128::from(filled.min(cells));
            costs[cost].kv_bytes = (read / u128::from(cells)) as u64;
        }
    }

    fn route(&self, step: &Step, costs: &mut [Cost]) {
        let chosen: Vec<_> = step.routing.iter().map(Routing::chosen).collect();
        for routed in &self.routed {
            let (routing, cost) = (&step.routing[routed.routing], &mut costs[routed.cost]);
            let mut slices = chosen[routed.routing].len() as u64;
            if !routing.complete {
                // One token takes `per_token` different experts, whichever they are.
                slices = slices.max(routing.per_token.min(routed.experts).into());
                cost.partial |= step.tokens != 1 && slices < routed.experts.into();
            }
            cost.add_weight(slices * routed.slice_bytes, routed.uploaded);
        }
    }
}

impl Cost {
    /// `graph` is that of its step.
    pub fn nodes<'a>(&self, graph: &'a Graph) -> &'a [Node] {
        &graph.nodes[self.node as usize..][..self.node_count as usize]
    }

    fn add_weight(&mut self, bytes: u64, uploaded: bool) {
        self.weight_bytes = self.weight_bytes.saturating_add(bytes);
        if uploaded {
            self.uploaded_bytes = self.uploaded_bytes.saturating_add(bytes);
        }
    }

    fn add_fixed(&mut self, node: &Node, info: &Info) {
        for source in &node.sources {
            match source.role {
                Role::Weight(weight) if weight.extent == Extent::Experts => {
                    self.partial |= node.routing.is_none() || info.row_of(weight).experts.is_none();
                }
                Role::Weight(weight) => {
                    self.add_weight(source.bytes, weight.place == Place::Uploaded);
                }
                Role::UnknownWeight if may_pick_less(node, source.bytes) || source.bytes == 0 => {
                    self.partial = true
                }
                Role::UnknownWeight => self.add_weight(source.bytes, false),
                Role::KvCache => self.kv_bytes += source.bytes,
                Role::Activation => {}
            }
        }
        if node.result.role == Role::KvCache {
            self.kv_bytes += node.result.bytes;
        }
        if node.operator().is_product()
            && let Some(matrix) = node.sources.first()
        {
            let results: f64 = node.result.dims.iter().map(|&dim| dim as f64).product();
            self.flops += 2.0 * matrix.dims[0] as f64 * results;
        }
    }
}

/// Over all its streams, if `nodes` are flash attention on the CPU.
fn cells_in_view(nodes: &[Node]) -> Option<u64> {
    let [node] = nodes else { return None };
    let keys = node.sources.iter().find(|it| it.role == Role::KvCache)?;
    let cells = keys.dims[1].saturating_mul(keys.dims[3]);
    (node.operator() == Operator::FlashAttention && node.backend == "CPU" && cells > 0)
        .then_some(cells)
}

/// The most cells that a batch can attend to: each of its sequences, up to its last token.
pub(crate) fn filled_cells(batch: &[Token]) -> Option<u64> {
    let mut lengths = HashMap::<u32, u64>::new();
    for token in batch {
        let length = lengths.entry(token.sequence).or_default();
        *length = (*length).max(u64::from(token.position) + 1);
    }
    (!lengths.is_empty()).then(|| lengths.values().sum())
}

fn is_fused(timing: &Timing) -> bool {
    matches!(timing, Timing::Fused)
}

/// Rows that are looked up take no more room in their table than in the result.
fn may_pick_less(node: &Node, bytes: u64) -> bool {
    node.operator().picks_experts()
        || node.operator() == Operator::GetRows && bytes > node.result.bytes
}

fn label_of(nodes: &[Node], info: &Info) -> Label {
    let weights = nodes.iter().flat_map(Node::weights);
    let largest = weights.max_by_key(|(source, _)| source.bytes);
    let weight = largest.map(|(_, weight)| info.row_of(weight));
    let operands = nodes.iter().flat_map(Node::operands);
    let touches = |role| operands.clone().any(|operand| operand.role == role);
    let (holder, component) = match weight {
        Some(tensor) => match Component::of_gguf_name(&tensor.name) {
            // The lookup takes a few rows; a product with the same tensor makes the logits.
            Component::TOKEN_EMBEDDINGS if nodes[0].operator() == Operator::MulMat => {
                let output = Component::OUTPUT_PROJECTION;
                (Holder::Weight(output), output.to_string())
            }
            component => (Holder::Weight(component), tensor.component.clone()),
        },
        None if touches(Role::UnknownWeight) => (Holder::UnknownWeight, "Unknown Weights".into()),
        None if touches(Role::KvCache) => (Holder::KvCache, "KV Cache".into()),
        None => (Holder::Activations, "Activations".into()),
    };
    let mut ops: Vec<_> = nodes.iter().map(|node| node.op.as_str()).collect();
    ops.dedup();
    Label {
        op: ops.join("+"),
        operator: nodes[0].operator(),
        component,
        holder,
        data_type: weight.map(|tensor| tensor.data_type.clone()),
        shape: (weight.filter(|_| nodes[0].operator().is_product()))
            .and_then(|it| it.dims.first_chunk().copied()),
        layer: weight.map_or(nodes[0].layer, |tensor| tensor.layer),
        backend: nodes[0].backend.clone(),
    }
}
