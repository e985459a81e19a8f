//! One `MUL_MAT_ID`, computed out of the arena by all of ggml's workers.

use std::cell::RefCell;
use std::ffi::c_int;
use std::ops::Range;
use std::ptr;

use super::blocks::TILE_ROWS;
use super::{Pieces, Share, Stream, Work};
use crate::host::cpu::{Cpu, Rows};
use crate::host::ggml::Tensor;
use crate::pager::pressure;
use crate::records::Address;

/// So that the workers finish together, each gets about this many shares or more.
const SHARES_A_WORKER: usize = 8;
/// Smaller shares would have the workers queue for their next.
const LEAST_SHARE_BYTES: usize = 128 << 10;

/// One of a token's choices.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Choice {
    expert: u32,
    token: u32,
    rank: u32,
}

pub(in crate::pager) struct Product {
    cpu: &'static Cpu,
    work: Work,
    /// In order, so that each expert's inputs lie together.
    choices: Vec<Choice>,
    /// An input for each choice, in the type that the experts take.
    inputs: Rows,
    input_bytes: usize,
}

thread_local!(static OUTPUTS: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });

/// The address of a row of a tensor that has one for each choice, or for each token.
fn row_of(tensor: &Tensor, choice: Choice) -> Address {
    let rank = choice.rank as usize % tensor.dims[1] as usize;
    tensor.data + rank * tensor.strides[1] + choice.token as usize * tensor.strides[2]
}

fn source(node: &Tensor, index: usize) -> &Tensor {
    node.source(index).expect("the operator has three sources")
}

impl Product {
    /// `scratch` must be left alone until the product is complete.
    pub(in crate::pager) fn begin(
        cpu: &'static Cpu,
        stream: &Stream,
        (node, tensor): (&Tensor, Pieces),
        workers: usize,
        scratch: &mut Vec<u128>,
    ) -> Self {
        let (weights, ids) = (source(node, 0), source(node, 2));
        let (each, experts) = (ids.dims[0] as u32, cpu.ggml.integers(ids));
        let choice = |(index, expert): (u32, u32)| Choice {
            expert,
            token: index / each,
            rank: index % each,
        };
        let experts = experts.expect("the CPU's nodes have their ids in its memory");
        let mut choices: Vec<_> = (0..).zip(experts).map(choice).collect();
        choices.sort_unstable();
        // An id of -1 stands for no expert.
        let valid = choices.partition_point(|it| u64::from(it.expert) < weights.dims[2]);
        for choice in choices.drain(valid..) {
            // SAFETY: the node has this row, and no other worker has begun.
            unsafe { ptr::write_bytes(row_of(node, choice) as *mut f32, 0, tensor.slice.rows) };
        }
        let mut experts: Vec<_> = choices.iter().map(|choice| choice.expert).collect();
        experts.dedup();
        let rows = tensor.slice.rows * experts.len() / (workers * SHARES_A_WORKER);
        let rows = rows.max(LEAST_SHARE_BYTES / tensor.slice.row_bytes);

        let data_type = (cpu.call.traits)(weights.data_type).input_type;
        let columns = weights.dims[0] as usize;
        let input_bytes = cpu.ggml.row_bytes(data_type, columns);
        let words = (input_bytes * choices.len()).div_ceil(size_of::<u128>());
        if words > scratch.len() {
            pressure::make_way_for(words * size_of::<u128>());
            *scratch = vec![0; words];
        }
        Self {
            cpu,
            work: stream.work(tensor, &experts, rows.max(1).next_multiple_of(TILE_ROWS)),
            inputs: Rows {
                address: scratch.as_mut_ptr() as Address,
                data_type,
                columns,
                count: choices.len(),
            },
            choices,
            input_bytes,
        }
    }

    /// Each worker converts its part. All must have finished before any multiplies.
    pub(in crate::pager) fn convert_inputs(&self, node: &Tensor, worker: usize, workers: usize) {
        let (given, count) = (source(node, 1), self.choices.len());
        let convert = (self.cpu.call.traits)(self.inputs.data_type).from_floats;
        let convert = convert.filter(|_| given.data_type != self.inputs.data_type);
        // A token's choices often share one input, which is then converted once.
        let mut converted = vec![None; given.dims[2] as usize];
        for index in count * worker / workers..count * (worker + 1) / workers {
            let (choice, to) = (self.choices[index], self.input(index));
            let twin = converted[choice.token as usize].filter(|_| given.dims[1] == 1);
            match (convert, twin) {
                (Some(convert), None) => convert(row_of(given, choice), to, self.inputs.columns),
                _ => {
                    let from = twin.unwrap_or(row_of(given, choice)) as *const u8;
                    // SAFETY: both are rows of this length, and only this worker writes the second.
                    unsafe { ptr::copy_nonoverlapping(from, to as *mut u8, self.input_bytes) };
                }
            }
            converted[choice.token as usize] = Some(to);
        }
    }

    /// Gives the time for which this worker waited for the disk, and whether it had to give up.
    pub(in crate::pager) fn multiply(&self, stream: &Stream, node: &Tensor) -> (u64, bool) {
        let data_type = source(node, 0).data_type;
        let waited_ns = stream.share_out(&self.work, |it| self.multiply_share(node, data_type, it));
        // The step will fail, but ggml must get to its end, and may not on arbitrary numbers.
        let abandoned = self.work.abandon();
        for (expert, rows) in abandoned.iter().cloned() {
            for &choice in &self.choices[self.choices_of(expert)] {
                let row = row_of(node, choice) as *mut f32;
                // SAFETY: the node has these outputs, and no worker has taken them.
                unsafe { ptr::write_bytes(row.add(rows.start), 0, rows.len()) };
            }
        }
        (waited_ns, !abandoned.is_empty())
    }

    fn input(&self, index: usize) -> Address {
        self.inputs.address + index * self.input_bytes
    }

    fn choices_of(&self, expert: u32) -> Range<usize> {
        let before = |expert| self.choices.partition_point(|it| it.expert < expert);
        before(expert)..before(expert + 1)
    }

    /// All of an expert's inputs go in one call, since ggml chooses its kernel by their number.
    fn multiply_share(&self, node: &Tensor, data_type: c_int, share: &Share) {
        let (own, rows) = (self.choices_of(share.expert), share.rows.len());
        let matrix = Rows {
            address: share.address,
            data_type,
            count: rows,
            ..self.inputs
        };
        let inputs = Rows {
            address: self.input(own.start),
            count: own.len(),
            ..self.inputs
        };
        let output = |choice| row_of(node, choice) + share.rows.start * size_of::<f32>();
        if let [choice] = self.choices[own.clone()] {
            // SAFETY: the share's rows are in memory, and only this worker has their outputs.
            return unsafe { self.cpu.multiply(node, matrix, inputs, output(choice)) };
        }
        OUTPUTS.with_borrow_mut(|outputs| {
            outputs.resize(rows * own.len(), 0.0);
            // SAFETY: as above, and `outputs` has room.
            unsafe {
                (self.cpu).multiply(node, matrix, inputs, outputs.as_mut_ptr() as Address);
                for (&choice, from) in self.choices[own].iter().zip(outputs.chunks(rows)) {
                    ptr::copy_nonoverlapping(from.as_ptr(), output(choice) as *mut f32, rows);
                }
            }
        });
    }
}
