//! Internal to tokenroof, with no stable API: operator cases, checking, timing and results.
#![doc(hidden)]

mod aliases;
pub mod backend;
pub mod case;
pub mod check;
pub mod compare;
pub mod dtype;
mod fill;
mod float8;
pub mod host;
pub mod job;
pub mod memory;
pub mod ops;
pub mod params;
pub mod record;
mod remarks;
pub mod results;
pub mod resume;
pub mod runner;
pub mod sampling;
mod saved;
pub mod selection;
pub mod step_cost;
pub mod tensor;
pub mod workload;
