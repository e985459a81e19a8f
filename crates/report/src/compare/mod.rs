//! Views of a comparison.

mod csv;
mod json;
mod markdown;
mod ranks;
mod text;
mod text_table;
mod verdict;
mod words;

pub use csv::csv;
pub use json::json;
pub use markdown::markdown;
pub use text::text;
pub use verdict::{Remark, remarks};
