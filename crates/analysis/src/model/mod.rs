//! What a model's header tells: its sizes, its KV cache, its faults, and how it differs from another.

mod check;
mod diff;
mod inspection;
mod kv_cache;
mod settings;
mod steps;
mod summary;
mod usage;
mod windows;

pub use check::{Problem, ProblemKind, check};
pub use diff::{Change, Difference, diff};
pub use inspection::{Bandwidth, Ceiling, Inspection, inspect};
pub use kv_cache::{Attention, KvCache, KvLayer, KvType, KvTypes, kv_cache};
pub use steps::{Call, Steps, Underivable, steps};
pub use summary::{Group, Large, Layer, Shape, Summary, Totals, summarize};
pub use usage::{TensorUse, tensor_uses};
