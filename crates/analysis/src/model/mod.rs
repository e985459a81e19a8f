//! What a model's header tells: its sizes, its operators, its faults, and how it differs from another.

mod check;
mod diff;
mod inspection;
mod steps;
mod summary;

pub use check::{Cause, Flaw, Problem, ProblemKind, check};
pub use diff::{Change, Difference, diff};
pub use inspection::{Bandwidth, Ceiling, Inspection, inspect};
pub(crate) use steps::arguments;
pub use steps::{CountedCase, Omission, Steps, Underivable, steps};
pub use summary::{Group, Large, Layer, Note, Summary, Totals, UnknownReads, summarize};
