//! Views of a comparison.

mod csv;
mod json;
mod markdown;
pub(crate) mod ranks;
mod text;
mod text_table;
mod verdict;
pub(crate) mod words;

pub use csv::csv;
pub(crate) use json::document;
pub use json::json;
pub use markdown::markdown;
pub(crate) use text::device_facts;
pub use text::text;
pub use verdict::{Remark, remarks};
