//! Internal to tokenroof, with no stable API: what models and traces say, as plain data.
#![doc(hidden)]

pub mod cost;
pub mod findings;
pub mod model;
pub mod routing;
pub mod summary;
pub mod usage;
