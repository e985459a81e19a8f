//! Internal to tokenroof, with no stable API: operators, their cases, inputs and references, and workloads.
#![doc(hidden)]

pub mod case;
pub mod check;
pub mod dtype;
mod fill;
mod float8;
pub mod formats;
pub mod operators;
pub mod params;
mod problem;
mod remarks;
pub mod selection;
pub mod tensor;
pub mod workload;
pub mod xpu_perf;
