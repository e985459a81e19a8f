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
    #[serde(skip)]
    bytes: u64,
}

impl FileOrder {
    /// The accesses that are not the first of their step.
    pub fn followers(&self) -> u64 {
        self.sequential + self.forward_jumps + self.backward_jumps
    }

    pub(super) fn add(&mut self, accesses: &[Access], info: &Info) {
        let mut last = None;
        for access in accesses {
            let tensor = &info.models[access.model as usize].tensors[access.tensor as usize];
            let file = (access.model, tensor.file);
            let leap = |(last_file, end)| (last_file == file, access.file_offset.checked_sub(end));
            match last.map(leap) {
                None => {}
                Some((true, Some(..PAGE))) => self.sequential += 1,
                Some((true, Some(_))) => self.forward_jumps += 1,
                Some(_) => self.backward_jumps += 1,
            }
            last = Some((file, access.file_offset + access.bytes));
            grow(&mut self.bytes, access.bytes);
        }
        self.accesses += accesses.len() as u64;
        self.sequential_share = ratio(self.sequential, self.followers());
        self.mean_run_bytes = ratio(self.bytes, self.accesses - self.sequential);
    }
}
