//! How closely the order of a step's accesses follows the file's.

use serde::Serialize;
use tokenroof_trace::{Access, Info};

use super::{grow, ratio};

/// An access this near the end of the last one needs no seek. It allows for padding.
const PAGE: u64 = 4096;

/// Where accesses begin, seen from the end of the one before them in their step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct FileOrder {
    pub accesses: u64,
    pub sequential: u64,
    pub forward_jumps: u64,
    /// Those into another file too.
    pub backward_jumps: u64,
    pub sequential_share: Option<f64>,
    /// The bytes read between one jump and the next.
    pub mean_run_bytes: Option<f64>,
}

#[derive(Clone, Default)]
pub(super) struct OrderTally {
    order: FileOrder,
    bytes: u64,
}

impl OrderTally {
    pub(super) fn add(&mut self, accesses: &[Access], info: &Info) {
        let mut last = None;
        for access in accesses {
            let tensor = &info.models[access.model as usize].tensors[access.tensor as usize];
            let file = (access.model, tensor.file);
            let leap = |(last_file, end)| (last_file == file, access.file_offset.checked_sub(end));
            match last.map(leap) {
                None => {}
                Some((true, Some(..PAGE))) => self.order.sequential += 1,
                Some((true, Some(_))) => self.order.forward_jumps += 1,
                Some(_) => self.order.backward_jumps += 1,
            }
            last = Some((file, access.file_offset + access.bytes));
            grow(&mut self.bytes, access.bytes);
        }
        self.order.accesses += accesses.len() as u64;
    }

    pub(super) fn finish(self) -> FileOrder {
        let order = self.order;
        let followers = order.sequential + order.forward_jumps + order.backward_jumps;
        FileOrder {
            sequential_share: ratio(order.sequential, followers),
            mean_run_bytes: ratio(self.bytes, order.accesses - order.sequential),
            ..order
        }
    }
}
