//! How much of a model was in memory.

use serde::Serialize;

/// The bytes of the model's files in the page cache, over the steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Resident {
    pub least_bytes: u64,
    pub most_bytes: u64,
    pub last_bytes: u64,
}

impl Resident {
    pub(super) fn with(earlier: Option<Self>, bytes: u64) -> Self {
        Self {
            least_bytes: earlier.map_or(bytes, |earlier| earlier.least_bytes.min(bytes)),
            most_bytes: earlier.map_or(bytes, |earlier| earlier.most_bytes.max(bytes)),
            last_bytes: bytes,
        }
    }
}
