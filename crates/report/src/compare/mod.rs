//! Views of a comparison.

mod csv;
mod json;
mod markdown;
pub(crate) mod ranks;
pub(crate) mod ratio_table;
mod remarks;
mod summary;
mod text;
pub(crate) mod words;

pub use csv::write_csv;
pub use json::document;
pub use markdown::{markdown, published};
pub use remarks::{Remark, verdict, warnings};
pub use text::text;
pub(crate) use text::{device_facts, key};
