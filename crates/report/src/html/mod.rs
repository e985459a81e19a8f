//! Self-contained pages. Their scripts and styles are in the crate's `page` folder.

mod data;
mod devices;
mod document;
mod families;
mod model;
mod model_diff;
mod names;
mod plan;
mod rooflines;
mod run_diff;
mod timelines;
mod trace;

pub use devices::{bench, compare};
pub use document::is_page;
pub use model::model;
pub use model_diff::model_diff;
pub use plan::{choice, plan, trial};
pub use run_diff::run_diff;
pub use trace::trace;
