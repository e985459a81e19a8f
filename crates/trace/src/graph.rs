//! The operators of a step, which many steps share.

use serde::{Deserialize, Serialize};
use tokenroof_llama::{Operator, is_cpu_backend};

/// The nodes that do work, in running order. Views and reshapes are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Graph {
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    /// ggml's name, such as `MUL_MAT`; for `UNARY` and `GLU`, the function's, such as `SWIGLU`.
    pub op: String,
    /// Such as `CPU`, `BLAS` or `Vulkan0`.
    pub backend: String,
    pub layer: Option<u32>,
    /// What the node writes. Its name is the node's.
    pub result: Operand,
    pub sources: Vec<Operand>,
    /// Which of [`Step::routing`](crate::Step::routing) chooses this node's experts.
    pub routing: Option<u32>,
    /// Those that bear on its time and that no shape tells: for `ROPE`, its columns and its mode.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Operand {
    pub name: String,
    pub data_type: String,
    /// The first varies fastest.
    #[serde(skip)]
    pub dims: [u64; 4],
    /// The bytes that the node reads or writes of it. For [`Extent::Experts`], those of all experts.
    #[serde(skip)]
    pub bytes: u64,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Activation,
    /// The KV cache, or a recurrent model's state.
    KvCache,
    Weight(Weight),
    /// A weight that no tensor table names.
    UnknownWeight,
}

/// A source that was joined to a model's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Weight {
    /// An index into [`Info::models`](crate::Info::models).
    pub model: u32,
    /// An index into that model's tensors.
    pub tensor: u32,
    pub extent: Extent,
    pub place: Place,
}

/// Which part of a weight is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// [`Operand::bytes`] from this offset in the tensor; usually all of it.
    From(u64),
    /// Rows picked by number, [`Operand::bytes`] in all.
    Rows,
    /// The slices that [`Node::routing`] chooses.
    Experts,
}

/// Where a weight is read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// The mapped file, so through the page cache.
    Mapped,
    /// A copy in host memory, perhaps repacked.
    Copied,
    /// A GPU's memory.
    Device,
    /// Host memory, sent to a GPU for this step.
    Uploaded,
    Unknown,
}

impl Place {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mapped => "mapped",
            Self::Copied => "copied",
            Self::Device => "device",
            Self::Uploaded => "uploaded",
            Self::Unknown => "unknown",
        }
    }
}

impl Node {
    pub fn operator(&self) -> Operator {
        Operator::named(&self.op)
    }

    /// Whether it ran on a GPU or the like.
    pub fn is_on_device(&self) -> bool {
        !self.backend.is_empty() && !is_cpu_backend(&self.backend)
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand> + Clone {
        self.sources.iter().chain([&self.result])
    }

    pub fn weights(&self) -> impl Iterator<Item = (&Operand, Weight)> {
        self.sources.iter().filter_map(|source| match source.role {
            Role::Weight(weight) => Some((source, weight)),
            _ => None,
        })
    }
}

impl Graph {
    pub fn weights(&self) -> impl Iterator<Item = Weight> {
        let read = self.nodes.iter().flat_map(Node::weights);
        read.map(|(_, weight)| weight)
    }

    /// The numbers that change with the batch and the KV length, five for each operand.
    pub(crate) fn sizes_mut(&mut self) -> impl Iterator<Item = &mut u64> {
        let nodes = self.nodes.iter_mut();
        let operands =
            nodes.flat_map(|node| [&mut node.result].into_iter().chain(&mut node.sources));
        operands.flat_map(|operand| operand.dims.iter_mut().chain([&mut operand.bytes]))
    }
}
