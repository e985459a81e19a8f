//! The vector layer that every kernel is written against, once for all instruction sets.

mod block;
mod float;
mod half_precision;
pub(crate) mod math;
pub(crate) mod memory;
mod span;

pub(crate) use block::{BLOCK, Block};
pub use float::Float;
pub(crate) use span::{Span, each_span};
