//! The join: which bytes of the model's files a node read.

use crate::{Extent, Info, Place, Routing, Step};

/// One weight, or one expert's slice of it, read by one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// An index into the step's graph.
    pub node: u32,
    pub model: u32,
    pub tensor: u32,
    pub expert: Option<u32>,
    /// For rows whose numbers were not recorded, the tensor's own offset.
    pub file_offset: u64,
    pub bytes: u64,
    pub place: Place,
}

impl Step {
    /// Replaces `accesses` with the step's, node by node. An expert that several tokens chose is
    /// read once, and a node reads its experts in ascending order, as ggml does.
    pub fn accesses(&self, info: &Info, accesses: &mut Vec<Access>) {
        accesses.clear();
        let chosen: Vec<_> = self.routing.iter().map(Routing::chosen).collect();
        for (index, node) in (0..).zip(&self.graph.nodes) {
            for (source, weight) in node.weights() {
                let tensor = info.row_of(weight);
                let access = |expert, offset, bytes| Access {
                    node: index,
                    model: weight.model,
                    tensor: weight.tensor,
                    expert,
                    file_offset: tensor.offset + offset,
                    bytes,
                    place: weight.place,
                };
                match weight.extent {
                    Extent::From(offset) => accesses.push(access(None, offset, source.bytes)),
                    Extent::Rows => match self.rows.iter().find(|rows| rows.node == index) {
                        None => accesses.push(access(None, 0, source.bytes)),
                        Some(rows) => {
                            let bytes = source.bytes / rows.numbers.len().max(1) as u64;
                            let start_of =
                                |&row: &u32| bytes.saturating_mul(row.into()).min(tensor.size);
                            let starts = rows.numbers.iter().map(start_of);
                            accesses.extend(starts.map(|start| access(None, start, bytes)));
                        }
                    },
                    Extent::Experts => {
                        let Some(routing) = node.routing.filter(|_| tensor.experts.is_some())
                        else {
                            continue;
                        };
                        let bytes = tensor.slice_bytes();
                        let experts = chosen[routing as usize].iter();
                        accesses.extend(
                            experts.map(|&id| access(Some(id), bytes * u64::from(id), bytes)),
                        );
                    }
                }
            }
        }
    }
}
