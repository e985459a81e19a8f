//! Internal to tokenroof, with no stable API: what models and traces say, as plain data.
#![doc(hidden)]

mod by_model;
pub mod cache;
pub mod contention;
pub mod cost;
pub mod diff;
pub mod findings;
mod gaps;
pub mod handover;
pub mod live;
pub mod model;
pub mod model_cases;
pub mod notices;
pub mod outliers;
pub mod pace;
pub mod plan;
pub mod polled;
pub mod replay;
pub mod requests;
pub mod routing;
pub mod series;
pub mod serving;
pub mod step_cost;
pub mod summary;
mod tallies;
pub mod usage;
