//! The vector layer that every kernel is written against, once for all instruction sets.

mod block;
mod element;
pub(crate) mod float;
mod half_precision;
pub(crate) mod math;
pub(crate) mod memory;
pub(crate) mod outline;
pub(crate) mod sorting;
mod span;
mod sum;

pub(crate) use block::{BLOCK, Block};
pub(crate) use element::Element;
pub use float::Float;
pub(crate) use outline::outline;
pub(crate) use span::{Span, each_span, largest};
pub(crate) use sum::{BLOCKS_PER_PARTIAL_SUM, LongSum};
